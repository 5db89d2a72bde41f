"""The wide side, the deep side, heads, optimizers and the model_fn. No files."""
