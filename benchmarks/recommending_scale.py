"""How a recommender's CPU time grows with ten times the events, and when one user has most of them.

python -m benchmarks.recommending_scale [--events 30000] [--active 20000]

The logs are generated, with 15 events a user and 10 an item. A user mostly moves on to one of the next few items.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import measure, verdict


def generated(count: int) -> pl.DataFrame:
    random, items = np.random.default_rng(0), count // 10
    users = np.sort(random.integers(count // 15, size=count))
    jumps = (np.diff(users, prepend=-1) > 0) | (random.random(count) < 0.3)
    starts, walked = (items * random.random(count) ** 2).astype(int), np.cumsum(random.integers(1, 6, count))
    last_jump = np.maximum.accumulate(np.arange(count) * jumps)
    times = random.integers(365 * 86_400, size=count)
    events = {"user": users, "item": (starts[last_jump] + walked - walked[last_jump]) % items}
    return pl.DataFrame(events | {"time": times[np.lexsort((times, users))]})


def cpu_seconds(name: str, events: pl.DataFrame) -> tuple[float, float]:
    """Of `dvc repro`, and of its stage `evaluate`."""
    with tempfile.TemporaryDirectory() as scratch:
        events.sort("time").write_csv(Path(scratch, "events.csv"))
        roles, root = ["--user", "user", "--item", "item", "--time", "time"], Path(scratch, "shop")
        measure(["widedeep", "init", "shop", "--data", "events.csv", *roles, "-Straining.threads=1"], root.parent)
        whole, stage = measure(["dvc", "repro"], root), measure(["widedeep", "stage", "evaluate"], root)
    costs = f"dvc repro {whole.cpu_seconds:.1f} CPU s and {whole.peak_mib:,.0f} MiB, evaluate {stage.cpu_seconds:.1f}"
    print(f"{name}: {costs}", flush=True)
    return whole.cpu_seconds, stage.cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=int, default=30_000)
    parser.add_argument("--active", type=int, default=20_000, help="how many of them the one user gets")
    given = parser.parse_args()
    events = generated(given.events)
    spread = cpu_seconds(f"{given.events:,} events", events)
    one_user = events.with_columns(user=pl.when(pl.int_range(pl.len()) < given.active).then(-1).otherwise("user"))
    active = cpu_seconds(f"with {given.active:,} of them by one user", one_user)
    for stage, slow, usual in zip(("dvc repro", "evaluate"), active, spread, strict=True):
        verdict(f"One very active user, {stage}", slow / usual, at_most=1.5)
    larger = cpu_seconds(f"{10 * given.events:,} events", generated(10 * given.events))
    verdict("Ten times the events, dvc repro", larger[0] / spread[0], at_most=12)


if __name__ == "__main__":
    main()
