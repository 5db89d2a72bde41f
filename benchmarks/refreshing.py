"""What new events cost `ingest` and a running server, in CPU seconds, as a recommender's log grows.

python -m benchmarks.refreshing [--days 50 500]

The log is generated: a file a day with 2,000 events in orders, of two kinds, among 50,000 items.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import measure
from widedeep.core.config.project import Project
from widedeep.workflows.serve.follower import Follower
from widedeep.workflows.serve.recommend import recommend

_EVENTS_A_DAY, _ITEMS, _USERS, _LINES = 2000, 50_000, 20_000, 4


def events_of(day: int) -> pl.DataFrame:
    """A user keeps to one of 100 categories, and to its first items most."""
    random, orders = np.random.default_rng(day), np.arange(_EVENTS_A_DAY) // _LINES
    users = random.integers(_USERS, size=_EVENTS_A_DAY)[orders]
    items = users % 100 + 100 * ((_ITEMS // 100) * random.random(_EVENTS_A_DAY) ** 3).astype(int)
    times = 1_700_006_400 + 86_400 * day + 40 * np.arange(_EVENTS_A_DAY)
    kinds = np.where(orders % 3, "view", "purchase")
    rows = pl.DataFrame({"user": users, "item": items, "time": times, "order": day * 1000 + orders, "kind": kinds})
    return rows.with_columns(user=pl.format("u{}", "user"), item=pl.format("i{}", "item"), time=pl.from_epoch("time"))


def refreshed(follower: Follower) -> float:
    served, started = follower.served, time.process_time()
    follower.check_tables()
    follower.check_tables()
    assert follower.served is not served and not follower.problem
    return time.process_time() - started


def request_ms(follower: Follower) -> float:
    started = time.process_time()
    for user in range(50):
        recommend(follower.served.predictor, b'{"user": "u%d"}' % user)
    return 1000 * (time.process_time() - started) / 50


def time_day(root: Path, log: Path, days: int) -> None:
    for day in range(days):
        events_of(day).write_csv(log / f"{day:04}.csv")
    shutil.rmtree(root / ".widedeep/cache", ignore_errors=True)
    whole = measure(["widedeep", "stage", "ingest"], root).cpu_seconds
    events_of(days).write_csv(log / f"{days:04}.csv")
    further = measure(["widedeep", "stage", "ingest"], root).cpu_seconds
    size = sum(path.stat().st_size for path in (root / "data/splits/tables").rglob("*")) / 2**20
    print(f"ingest: {whole:.1f} for all, and {further:.1f} for one more day. Its tables take {size:.0f} MiB.")


def time_server(root: Path, log: Path, items: Path, days: int) -> None:
    started = time.process_time()
    follower = Follower(str(root / "model"), Project.at(root))
    print(f"a server: {time.process_time() - started:.1f} to start, and {request_ms(follower):.1f} ms a request")
    seconds = []
    for number, rows in enumerate(events_of(days + 1).head(1000).iter_slices(200)):
        with (log / f"{days + 1:04}.csv").open("a") as file:
            file.write(rows.write_csv(include_header=not number))
        seconds.append(refreshed(follower))
    print(f"200 more events: a median of {statistics.median(seconds):.2f}, and at most {max(seconds):.2f}")
    with items.open("a") as file:
        file.write(f"new after {days},c0\n")
    print(f"a new item: {refreshed(follower):.2f}, and then {request_ms(follower):.1f} ms a request")
    seconds = []
    for day in range(days + 2, days + 13):
        events_of(day).write_csv(log / f"{day:04}.csv")
        seconds.append(refreshed(follower))
    print(f"a day: a mean of {statistics.mean(seconds):.2f}, and at most {max(seconds):.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--days", type=int, nargs="+", default=[50, 500])
    sizes = parser.parse_args().days
    with tempfile.TemporaryDirectory() as scratch:
        (log := Path(scratch, "events")).mkdir()
        for day in range(5):
            events_of(day).write_csv(log / f"{day:04}.csv")
        listed = {"item": [f"i{n}" for n in range(_ITEMS)], "category": [f"c{n % 100}" for n in range(_ITEMS)]}
        pl.DataFrame(listed).write_csv(Path(scratch, "items.csv"))
        roles = "--user user --item item --time time --order order --event-kind kind --join items.csv"
        small = "-S training.threads=1 -S training.max_epochs=1 -S data.split.refit=false"
        measure(["widedeep", "init", "shop", "--data", "events", *roles.split(), *small.split()], Path(scratch))
        root = Path(scratch, "shop")
        for stage in ("compose", "ingest", "prepare", "train"):
            measure(["widedeep", "stage", stage], root)
        for days in sorted(sizes):
            print(f"{days * _EVENTS_A_DAY:,} events")
            for path in (log := root / "data/raw/train").iterdir():
                path.unlink()
            time_day(root, log, days)
            (items := root / "data/raw/items.csv").chmod(0o644)
            time_server(root, log, items, days)


if __name__ == "__main__":
    main()
