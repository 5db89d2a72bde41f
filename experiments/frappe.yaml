# @package _global_
# App usage on Frappe: ten id columns. The environment variable FRAPPE names the folder of the three CSV files.
# The layers, the two widths, the dropout, the penalty, both rates and the averaging are the best of an 18-trial
# study on the validation file.
defaults:
  - override /data: frappe
  - override /features: frappe

name: frappe
features:
  deep:
    user: {dimension: 32}
    item: {dimension: 32}
model:
  hidden_units: [512, 256, 128]
  dropout: 0.049
  batch_norm: true
  loss_reduction: mean
  embedding_stddev: 0.01
  embedding_l2: 0.0552
  wide_optimizer: {learning_rate: 0.907}
  deep_optimizer:
    name: adam
    learning_rate: 0.00119
    lazy: false  # the penalty has to reach rare ids too, and these tables are small
    schedule: {kind: cosine, steps: 2000, rate: 0.01}
training:
  batch_size: 2048
  max_epochs: 20
  patience: 10
  average_weights: 0.7
