"""One trainer for each contender in `benchmarks.speed`. Each runs in a process, and an environment, of its own."""

import resource
import sys
import time
from collections.abc import Callable

from benchmarks.shapes import SHAPES, Shape


def serve(prepare: Callable[[Shape], Callable[[], tuple[int, float]]]) -> None:
    """`prepare` returns a function that trains for a while, and gives its rows and seconds. Each input line runs it."""
    shape = SHAPES[sys.argv[1]]
    train = prepare(shape._replace(table_rows=int(sys.argv[2])) if sys.argv[2:] else shape)
    train()  # tracing, compilation and first touches of memory aren't the steady state
    print("RESULT ready", flush=True)
    for _ in sys.stdin:
        rows, seconds = train()
        print("RESULT", rows / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, flush=True)


def timed(rows: int, train: Callable[[], object]) -> Callable[[], tuple[int, float]]:
    def run() -> tuple[int, float]:
        started = time.perf_counter()
        train()
        return rows, time.perf_counter() - started

    return run
