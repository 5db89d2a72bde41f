"""TensorFlow's thread pools, which a process can size only once."""

import tensorflow as tf

from widedeep.core.environment import usable_cores
from widedeep.core.terminal import warn


def use_threads(wanted: int | None, spare: int = 0) -> int:
    """Size the pools, by default to every core. Returns the number of threads that is really in use."""
    threading, count = tf.config.threading, wanted or usable_cores()
    try:
        threading.set_intra_op_parallelism_threads(count)
        threading.set_inter_op_parallelism_threads(count + spare)
    except RuntimeError:
        count = threading.get_intra_op_parallelism_threads() or usable_cores()
        if wanted and wanted != count:
            warn(f"TensorFlow already runs on {count} threads, so training.threads={wanted} needs a new process.")
    return count


def fix_threads(count: int | None) -> None:
    """Size the pools for good, so that a config which asks for every core gets this many."""
    use_threads(count)
    tf.constant(0)  # the first op fixes their size
