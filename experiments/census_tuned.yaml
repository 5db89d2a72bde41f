# @package _global_
# The best of 40 trials of sweep=default on the census, judged on 30% of the training file: 20 with the default
# wide columns, and 20 with only these two.
features:
  wide: [gain_band, loss_band]
model:
  hidden_units: [85]
  dropout: 0.037
  wide_optimizer: {learning_rate: 1.46}
  deep_optimizer: {learning_rate: 0.0209}
training:
  metric: average_loss
  average_weights: 0.7
