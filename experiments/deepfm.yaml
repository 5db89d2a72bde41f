# @package _global_
# A model_fn of one's own. This one needs a single logit, and embeddings that all have one dimension.
model:
  model_fn: experiments/deepfm.py:model_fn
  params: {fm_weight: 1.0}
