# @package _global_
# Ratings on MovieLens 100k, with a film's genres as a list. Run it with python -m benchmarks.movielens.
defaults:
  - override /data: movielens
  - override /features: movielens

name: movielens
model:
  hidden_units: [128]
  dropout: 0.2
  embedding_l2: 0.1
  wide_optimizer: {learning_rate: 0.02}
  deep_optimizer: {learning_rate: 0.05}
training:
  average_weights: 0.7
