"""A recommender with `init`'s own choices: its NDCG@10, and the CPU time and memory that it takes.

python -m benchmarks.recommending FOLDER [-S data.split.by=last] [--als PYTHON] [--catalogue 1000000] [--forward]

FOLDER has events.csv (user, item, time), items.csv, and next.csv: each user's next items, which the project never sees.
--als names the Python of an environment with peers/implicit.txt. With --catalogue, requests are timed too, after
items without events are added up to that number. With --forward, the project never sees the log's last tenth, and its
lists are scored on each known user's first visit in there, which is what its report should foretell.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil

from benchmarks.harness import measure

_REQUESTS = 100


def ndcg(top: pl.DataFrame, truth: pl.DataFrame) -> float:
    gains = top.join(truth, on=["user", "item"]).group_by("user").agg(gain=(1 / (1 + pl.col("rank")).log(2)).sum())
    users = truth.group_by("user").len().join(gains, on="user", how="left").fill_null(0)
    best = np.cumsum(1 / np.log2(np.arange(2, 12)))[users["len"].clip(1, 10).to_numpy() - 1]
    return float(np.mean(users["gain"].to_numpy() / best))


def cut(events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first nine tenths of a log, and its users' first visits after them."""
    is_later = pl.col("time") >= events["time"].sort()[events.height * 9 // 10]
    earlier, later = events.filter(~is_later), events.filter(is_later)
    later = later.join(earlier, on="user", how="semi").filter(pl.col("time") == pl.col("time").min().over("user"))
    return earlier, later.select("user", "item")


@contextmanager
def served(root: Path, items: Path) -> Iterator[Callable[[list[dict]], str]]:
    """Yields a function that sends these bodies, and says how long one takes."""
    command = ["widedeep", "serve", "model", "--port", "0", "--tables", str(items)]
    with subprocess.Popen(command, cwd=root, stderr=subprocess.PIPE, text=True) as server:
        url = next(line for line in server.stderr if "http://" in line).split()[-1].replace("invocations", "recommend")

        def timed(bodies: list[dict]) -> str:
            client.post(url, json={"user": "first"}).raise_for_status()
            seconds, used = [], sum(psutil.Process(server.pid).cpu_times()[:2])
            for body in bodies:
                started = time.perf_counter()
                client.post(url, json=body).raise_for_status()
                seconds.append(time.perf_counter() - started)
            used = sum(psutil.Process(server.pid).cpu_times()[:2]) - used
            return f"a median of {1000 * statistics.median(seconds):.1f} ms, and {1000 * used / len(bodies):.1f} CPU ms"

        try:
            with httpx.Client(trust_env=False, timeout=120) as client:
                yield timed
        finally:
            server.terminate()


def time_requests(root: Path, items: pl.DataFrame, users: list[str], catalogue: int) -> None:
    more = items.sample(max(catalogue - items.height, 0), with_replacement=True, seed=0)
    items = pl.concat([items, more.with_columns(item="new" + pl.int_range(pl.len()).cast(pl.String))])
    items.write_parquet(path := root.parent / "items.parquet")
    requests = {
        "plain": [{"user": user} for user in users],
        "the same condition": [{"user": user, "where": "item like '%7'"} for user in users],
        "a new condition each": [{"user": user, "where": f"item like '%{n}'"} for n, user in enumerate(users[:40])],
        "a new one that 1 item in 100,000 meets": [
            {"user": user, "where": f"item like '%{10_000 + n}'"} for n, user in enumerate(users[:20])
        ],
        "200,000 excluded": [{"user": user, "exclude": items["item"].head(200_000).to_list()} for user in users[:5]],
        "20,000 items": [{"user": user, "items": items["item"].head(20_000).to_list()} for user in users[:10]],
    }
    with served(root, path) as timed:
        for name, bodies in requests.items():
            print(f"POST /recommend among {items.height:,} items, {name}: {timed(bodies)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--catalogue", type=int)
    parser.add_argument("--forward", action="store_true")
    parser.add_argument("--als", type=Path)
    parser.add_argument("-S", action="append", default=[], help="a setting for init")
    given = parser.parse_args()
    folder = given.folder.resolve()
    events, truth = (pl.read_csv(folder / f"{name}.csv") for name in ("events", "next"))
    if given.forward:
        events, truth = cut(events)

    with tempfile.TemporaryDirectory() as scratch:
        root, log = Path(scratch) / "shop", Path(scratch) / "events.csv"
        events.write_csv(log)
        roles = ["--user", "user", "--item", "item", "--time", "time", "--join", folder / "items.csv"]
        measure(["widedeep", "init", root, "--data", log, *roles, *(f"-S{setting}" for setting in given.S)])
        cost = measure(["dvc", "repro"], root)
        print(f"dvc repro on {events.height:,} events: {cost.cpu_seconds:.0f} CPU s, {cost.peak_mib:,.0f} MiB")
        print(json.dumps(reported := json.loads((root / "reports/metrics.json").read_text())["test"]), flush=True)
        print((root / "reports/notes.txt").read_text(), end="")
        cost = measure(["widedeep", "recommend", "model", "-o", top := root / "top.parquet"], root)
        print(
            f"NDCG@10 {ndcg(pl.read_parquet(top), truth):.4f}; {cost.cpu_seconds:.0f} CPU s, {cost.peak_mib:,.0f} MiB"
        )
        if given.als:
            repeats = ["--repeats"] * ("favourites/ndcg_at_10" in reported)
            cost = measure([given.als, Path(__file__).with_name("peers") / "als.py", log.parent, top, *repeats])
            print(f"{cost.output.splitlines()[-1]}, and has an NDCG@10 of {ndcg(pl.read_parquet(top), truth):.4f}")
        if given.catalogue is not None:
            users = truth["user"].sample(_REQUESTS, seed=0).to_list()
            time_requests(root, pl.read_csv(folder / "items.csv"), users, given.catalogue)


if __name__ == "__main__":
    main()
