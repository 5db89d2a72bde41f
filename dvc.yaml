# Settings live in conf/. The first stage composes them into params.yaml, and writes a stamp for each later stage:
# digests of the code, the libraries and the outside files that the stage uses.
stages:
  compose:
    cmd: widedeep stage compose
    always_changed: true
    deps: [conf]
    outs:
      - params.yaml: {cache: false, persist: true}
      - .stamps: {persist: true}

  ingest:
    cmd: widedeep stage ingest
    deps: [.stamps/ingest.json, data/raw]
    params: [data]
    outs:
      - data/splits: {persist: true}  # so that the earlier days' files stay as they are

  prepare:
    cmd: widedeep stage prepare
    deps: [.stamps/prepare.json, data/splits]
    params: [data, features.columns]
    outs: [data/encoded]

  train:
    cmd: widedeep stage train
    deps: [.stamps/train.json, data/encoded]
    params: [seed, data, features, model, training]  # and decision, through the stamp
    outs: [model]

  evaluate:
    cmd: widedeep stage evaluate
    deps: [.stamps/evaluate.json, data/splits, model]  # the stamp holds the settings of report
    outs: [reports]

  register:
    cmd: widedeep stage register
    deps: [.stamps/register.json, data/splits, model, reports]
    params: [name]

metrics: [reports/metrics.json]

plots:
  - reports/learning.csv: {x: epoch, y: validation_metric, title: Learning curve}
  - reports/plots
