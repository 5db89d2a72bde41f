# @package _global_
# App usage on Frappe: ten id columns. The environment variable FRAPPE names the folder of the three CSV files.
# The dropout, the penalty and the wide rate are the best of a four-trial study on the validation file.
defaults:
  - override /data: frappe
  - override /features: frappe

name: frappe
model:
  hidden_units: [256, 128]
  dropout: 0.109
  batch_norm: true
  loss_reduction: mean
  embedding_stddev: 0.01
  embedding_l2: 0.0162
  wide_optimizer: {learning_rate: 0.0816}
  deep_optimizer:
    name: adam
    learning_rate: 0.003
    lazy: false  # the penalty has to reach rare ids too, and these tables are small
    schedule: {kind: cosine, steps: 2000, rate: 0.01}
training:
  batch_size: 2048
  max_epochs: 20
  patience: 4
