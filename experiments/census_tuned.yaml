# @package _global_
model:
  hidden_units: [128]
  dropout: 0.3
  wide_optimizer: {learning_rate: 1.5}
  deep_optimizer: {learning_rate: 0.02}
training:
  average_weights: 0.7
  metric: average_loss
