# Composed from conf/ by `dvc repro`, which discards any edits here. f240182e
name: census
seed: 0
data:
  files: data/raw/adult.data.gz
  test_files: data/raw/adult.test.gz
  format:
    comment: '|'
    names: [age, workclass, fnlwgt, education, education_num, marital_status, occupation, relationship, race, sex, capital_gain, capital_loss, hours_per_week, native_country, income]
  missing: ['?']
  types: {age: number, workclass: text, fnlwgt: number, education: text, education_num: number, marital_status: text, occupation: text, relationship: text, race: text, sex: text, capital_gain: number, capital_loss: number, hours_per_week: number, native_country: text}
  label: income
  task: binary
  classes: [<=50K, '>50K']
  positive: '>50K'
  label_aliases: {<=50K.: <=50K, '>50K.': '>50K'}
  split: {by: random, validation: 0.1}
features:
  columns:
    age: {kind: numeric, normalize: standard}
    education_num: {kind: numeric, normalize: standard}
    hours_per_week: {kind: numeric, normalize: standard}
    capital_gain: {kind: numeric, normalize: log}
    capital_loss: {kind: numeric, normalize: log}
    fnlwgt: {kind: numeric, normalize: quantile}
    age_band: {kind: bucketized, source: age, quantiles: 16}
    hours_band:
      kind: bucketized
      source: hours_per_week
      boundaries: [20, 30, 35, 40, 41, 45, 50, 60]
    gain_band: {kind: bucketized, source: capital_gain, quantiles: 256}
    loss_band: {kind: bucketized, source: capital_loss, quantiles: 256}
    workclass: {kind: vocabulary}
    education: {kind: vocabulary}
    marital_status: {kind: vocabulary}
    occupation: {kind: vocabulary}
    relationship: {kind: vocabulary}
    race: {kind: vocabulary}
    sex: {kind: vocabulary}
    native_country: {kind: vocabulary, min_count: 5}
  wide: [gain_band, loss_band, age_band, hours_band, occupation, education, workclass, marital_status, relationship, race, sex]
  deep:
    age: {as: value}
    education_num: {as: value}
    hours_per_week: {as: value}
    capital_gain: {as: value}
    capital_loss: {as: value}
    fnlwgt: {as: value}
    age_band: {as: embedding, dimension: 8}
    hours_band: {as: embedding, dimension: 8}
    workclass: {as: embedding, dimension: 8}
    education: {as: embedding, dimension: 8}
    marital_status: {as: embedding, dimension: 8}
    occupation: {as: embedding, dimension: 8}
    relationship: {as: embedding, dimension: 8}
    race: {as: embedding, dimension: 8}
    native_country: {as: embedding, dimension: 8}
    sex: {as: indicator}
model:
  sides: [wide, deep]
  hidden_units: [64, 32]
  activation: relu
  dropout: 0.1
  batch_norm: false
  cross_layers: 2
  cross_rank: null
  loss_reduction: sum
  wide_optimizer: {name: ftrl, learning_rate: 0.5, l1: 0.0, l2: 0.0}
  deep_optimizer: {name: adagrad, learning_rate: 0.03}
training: {batch_size: 256, max_epochs: 30, metric: null, patience: 3, eval_every_steps: null, class_weights: null, warm_start: null, xla: null, bfloat16: false, threads: null}
decision:
  costs: {false_positive: null, false_negative: null}
  min_precision: null
  min_recall: null
  top_share: null
  coverage: null
report: {segments: null}
promotion:
  beat_constant: true
  floors: {}
  dry_run: true
  metric: null
  margin: null
  require_gain: false
  confidence: 0.95
  calibration: 0.15
  slices: null
  slice_rows: 200
  slice_margin: 0.05
  latency_ms: 50
monitoring:
  distance: 0.1
  prediction_distance: 0.1
  missing: 0.05
  unseen: 0.01
  ignore: []
  metric: null
  margin: null
  calibration: 0.15
  false_alarms: 0.01
