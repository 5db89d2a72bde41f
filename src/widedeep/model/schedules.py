"""The learning rate at a step."""

import math

import tensorflow as tf

from widedeep.config.model import OptimizerConfig, Schedule


def learning_rate(settings: OptimizerConfig, step: tf.Tensor, last_step: int = 1) -> tf.Tensor:
    rate, done = tf.constant(settings.learning_rate), tf.cast(step, tf.float32)
    if settings.warmup_steps:
        rate *= tf.minimum(1.0, (done + 1) / settings.warmup_steps)
    if settings.schedule:
        # FTRL divides by its rate, which must therefore stay above zero.
        rate = tf.maximum(
            rate * _decay(settings.schedule, done / (settings.schedule.steps or max(last_step, 1))), 1e-12
        )
    return rate


def _decay(schedule: Schedule, progress: tf.Tensor) -> tf.Tensor:
    progress = tf.floor(progress) if schedule.staircase else progress
    if schedule.kind == "exponential":
        return schedule.rate**progress
    if schedule.kind == "inverse_time":
        return 1 / (1 + schedule.rate * progress)
    progress = tf.minimum(progress, 1.0)
    left = 1 - progress if schedule.kind == "linear" else (1 + tf.cos(math.pi * progress)) / 2
    return schedule.rate + (1 - schedule.rate) * left
