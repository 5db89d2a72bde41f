# @package _global_
# The best of 20 trials of sweep=default on the census, judged on 30% of the training file.
model:
  hidden_units: [97]
  dropout: 0.473
  wide_optimizer: {learning_rate: 0.52}
  deep_optimizer: {learning_rate: 0.0567}
training:
  metric: average_loss
  average_weights: 0.7
