"""Prepare, train and evaluate on explicit paths, for stages, trials and the Python API alike."""
