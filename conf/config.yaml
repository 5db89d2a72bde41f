defaults:
  - _self_
  - data: census
  - features: census
  - model: wide_deep
  - training: default
  - decision: default
  - report: default
  - promotion: default
  - monitoring: default
  - experiments: null  # experiments=NAME lays experiments/NAME.yaml over the rest
  - sweep: null        # widedeep train -m sweep=NAME runs the study in conf/sweep/NAME.yaml
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: census  # of the registered model and the MLflow experiment
seed: 0

hydra:
  searchpath: ["file://."]  # where Hydra finds experiments/
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
