"""Measurements of speed, memory and accuracy. Run one with `python -m benchmarks.NAME`."""

import widedeep  # noqa: F401  (turns telemetry and start-up noise off)
