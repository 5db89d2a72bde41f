# @package _global_
# widedeep train -m sweep=default
defaults:
  - override /hydra/sweeper: optuna
  - override /hydra/sweeper/sampler: tpe    # or random, grid
  - override /hydra/sweeper/pruner: median  # or percentile, halving, none

hydra:
  sweeper:
    n_trials: 30      # in all, counting the current config and the trials of earlier commands
    n_jobs: null      # trials at a time; they share the cores
    timeout: null     # seconds after which no further trial starts
    metric: null      # on the validation split; null is the one that early stopping watches
    study_name: null  # null is a name that follows from the settings and the data
    storage: null     # null is optuna.db in the project
    params:
      # model.depth and model.width_N stand for model.hidden_units. A layer's width is drawn only if the layer exists.
      model.depth:
        search: int(interval(1, 3))
        when: model.sides contains deep
      model.width_1: tag(log, int(interval(16, 256)))
      model.width_2: tag(log, int(interval(16, 256)))
      model.width_3: tag(log, int(interval(16, 256)))
      model.dropout:
        search: interval(0.0, 0.5)
        when: model.sides contains deep
      model.deep_optimizer.learning_rate:
        search: tag(log, interval(0.001, 0.3))
        when: model.sides contains deep
      model.wide_optimizer.learning_rate:
        search: tag(log, interval(0.01, 3.0))
        when: model.sides contains wide
