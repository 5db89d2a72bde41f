"""Predictions from a model folder."""
