"""How often the segments' intervals hold, how often a sound model is said to have a weak one, and their time.

python -m benchmarks.segments
"""

import time
from collections import defaultdict

import numpy as np

from widedeep.core.config.data import DataConfig
from widedeep.core.tasks.logistic import sigmoid
from widedeep.evaluation.estimates import LabelledSample
from widedeep.evaluation.segments.division import Segment
from widedeep.evaluation.segments.measure import measure_segments

CASES = ("even classes", "3% positives", "groups of 10, weighted", "skewed numbers")
SEGMENTS, REPEATS = 20, 60
RANDOM = np.random.default_rng(0)


def drawn(case: str, rows: int) -> tuple[LabelledSample, np.ndarray]:
    """Rows of one distribution, and a calibrated model's logits."""
    units = np.arange(rows) // (10 if "groups" in case else 1)
    weights = RANDOM.lognormal(0, 0.5, rows) if "weighted" in case else np.ones(rows)
    logits = 1.5 * RANDOM.normal(size=(rows, 1)) - (4.5 if "3%" in case else 0.5)
    if "numbers" in case:
        task = DataConfig(types={}, label="y", task="regression").make_task()
        labels = logits + RANDOM.gamma(2, size=(rows, 1)) - 2
    else:
        task = DataConfig(types={}, label="y").make_task(["no", "yes"])
        labels = (RANDOM.random(rows)[units, None] < sigmoid(logits)).astype(float)  # a group shares its luck
    return LabelledSample(task, labels, weights, units), logits


def main() -> None:
    for case, size in ((case, size) for case in CASES for size in (100, 1000)):
        sample, logits = drawn(case, 500_000)
        truth, held, blamed = sample.metrics(logits) | {"bias": 0.0}, defaultdict(list), 0
        segments = [Segment("part", str(n), np.arange(size) + n * size) for n in range(SEGMENTS)]
        for _ in range(REPEATS):
            report = measure_segments(*drawn(case, size * SEGMENTS), segments)
            blamed += bool(report.proven)
            for name, figure in (pair for segment in report.segments for pair in segment.metrics.items()):
                if figure.low is not None and figure.high is not None:
                    held[name].append(figure.low <= truth[name] <= figure.high)
        shares = ", ".join(f"{name} {np.mean(own):.1%}" for name, own in held.items())
        print(f"{case}, {size} rows a segment: {blamed} of {REPEATS} reports name a weak one. Held: {shares}")

    sample, logits = drawn(CASES[0], 1_000_000)
    columns = (RANDOM.integers(5, size=len(logits)) for _ in range(20))
    segments = [Segment(str(n), str(v), np.flatnonzero(own == v)) for n, own in enumerate(columns) for v in range(5)]
    started = time.process_time()
    measure_segments(sample, logits, segments)
    print(f"A million rows by 20 columns: {time.process_time() - started:.1f} CPU seconds")


if __name__ == "__main__":
    main()
