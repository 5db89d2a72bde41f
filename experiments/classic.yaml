# @package _global_
# The columns and the network of TensorFlow's classic Wide & Deep tutorial, for comparison.
defaults:
  - override /features: classic

model:
  hidden_units: [100, 75, 50, 25]
  dropout: 0.0
  wide_optimizer: {learning_rate: 0.1}
  deep_optimizer: {learning_rate: 0.05}
