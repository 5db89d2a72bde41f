sides: [wide, deep]  # and cross, for DCN-v2's cross network

hidden_units: [64, 32]
activation: relu
dropout: 0.1
batch_norm: false

cross_layers: 2
cross_rank: null

# The learning rates suit a loss that is summed over the batch.
loss_reduction: sum

wide_optimizer:
  name: ftrl
  learning_rate: 0.5
  l1: 0.0
  l2: 0.0

deep_optimizer:
  name: adagrad
  learning_rate: 0.03
