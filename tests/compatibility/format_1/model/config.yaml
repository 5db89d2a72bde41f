name: shop
seed: 0
data:
  files: [data/raw/shop.csv]
  validation_files: []
  test_files: []
  format: {kind: null, encoding: null, delimiter: null, decimal: null, skip_rows: null, names: null, comment: null, sheet: null}
  missing: []
  bad_rows: error
  types:
    age: {type: number, delimiter: '|', format: null, verbatim: false}
    city: {type: text, delimiter: '|', format: null, verbatim: false}
    plan: {type: text, delimiter: '|', format: null, verbatim: false}
  label: bought
  task: binary
  classes: null
  positive: null
  label_aliases: {}
  label_dimension: 1
  label_delimiter: '|'
  weight: null
  keep_negatives: 1.0
  split: {by: random, column: id, validation: 0.2, test: 0.2, validation_from: null, test_from: null, validation_period: null, test_period: null, format: null}
features:
  columns:
    age: {source: age, kind: numeric, normalize: standard, size: 1, default: null}
    age_band:
      source: age
      missing: own
      weights: null
      kind: bucketized
      boundaries: [30.0, 45.0, 60.0]
      quantiles: null
      size: 1
      default: null
    city: {source: city, missing: own, weights: null, kind: vocabulary, values: null, file: null, min_count: 1, max_size: null, oov_buckets: 1, default: null}
    plan: {source: plan, missing: own, weights: null, kind: hashed, buckets: 20}
    city_x_plan:
      kind: crossed
      of: [city, plan]
      buckets: 100
      hash_key: 956888297470
  wide: [age_band, city, plan, city_x_plan]
  deep:
    age: {as: value}
    city: {as: embedding, dimension: 4, combiner: mean, shared: null, max_norm: null, pretrained: null, trainable: true}
    plan: {as: indicator}
model:
  sides: [wide, deep]
  hidden_units: [8]
  activation: relu
  dropout: 0.0
  batch_norm: false
  batch_norm_momentum: 0.9
  embedding_stddev: 0.05
  embedding_l2: 0.0
  wide_combiner: sum
  loss_reduction: sum
  scale_label: true
  wide_optimizer: {name: ftrl, learning_rate: 0.1, schedule: null, warmup_steps: 0, clip_norm: null, clip_value: null, lazy: true, initial_accumulator: 0.1, l1: 0.0, l2: 0.0, l2_shrinkage: 0.0, learning_rate_power: -0.5, beta_1: 0.9, beta_2: 0.999, rho: 0.9, momentum: 0.0, epsilon: 1e-07}
  deep_optimizer: {name: adagrad, learning_rate: 0.03, schedule: null, warmup_steps: 0, clip_norm: null, clip_value: null, lazy: true, initial_accumulator: 0.1, l1: 0.0, l2: 0.0, l2_shrinkage: 0.0, learning_rate_power: -0.5, beta_1: 0.9, beta_2: 0.999, rho: 0.9, momentum: 0.0, epsilon: 1e-07}
  model_fn: null
  params: {}
training: {batch_size: 64, max_epochs: 4, max_steps: null, metric: null, patience: 3, eval_every_steps: null, plateau: null, average_weights: 0.0, class_weights: null, warm_start: null, xla: null, threads: 1}
