"""Metrics by segment, for the report, the model card, the gate and `monitor`."""
