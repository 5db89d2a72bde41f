"""A recommender with `init`'s own choices: its NDCG@10, and the time and memory that it takes.

python -m benchmarks.recommending FOLDER [--copies 10] [-S data.split.test=0]

FOLDER has events.csv (user, item, time), items.csv, and next.csv: each user's next item, which the project never sees.
With --copies, the users are repeated under new names, and only `dvc repro` is measured.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from benchmarks.harness import measure, verdict

_REQUESTS = 300


def request_milliseconds(root: Path, users: list[str]) -> float:
    with subprocess.Popen(
        ["widedeep", "serve", "model", "--port", "0"], cwd=root, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = (
                next(line for line in server.stderr if "http://" in line)
                .split()[-1]
                .replace("invocations", "recommend")
            )
            with httpx.Client(trust_env=False) as client:
                seconds = []
                for user in users:
                    started = time.perf_counter()
                    client.post(url, json={"user": user}).raise_for_status()
                    seconds.append(time.perf_counter() - started)
        finally:
            server.terminate()
    return 1000 * statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("-S", action="append", default=[], help="a setting for init")
    given = parser.parse_args()
    events = pl.read_csv(given.folder / "events.csv")

    with tempfile.TemporaryDirectory() as scratch:
        root, log = Path(scratch) / "shop", Path(scratch) / "events.csv"
        pl.concat(events.with_columns(pl.col("user") + "+" * copy) for copy in range(given.copies)).write_csv(log)
        roles = ["--user", "user", "--item", "item", "--time", "time", "--join", given.folder.resolve() / "items.csv"]
        measure(["widedeep", "init", root, "--data", log, *roles, *(f"-S{setting}" for setting in given.S)])
        cost = measure(["dvc", "repro"], root)
        print(f"dvc repro on {events.height * given.copies:,} events: {cost.seconds:.0f} s, {cost.peak_mib:,.0f} MiB")
        print(json.dumps(json.loads((root / "reports/metrics.json").read_text())["test"]), flush=True)
        if given.copies > 1:
            return
        cost = measure(["widedeep", "recommend", "model", "-o", "top.parquet"], root)
        truth = pl.read_csv(given.folder / "next.csv")
        ranks = pl.read_parquet(root / "top.parquet").join(truth, on=["user", "item"])["rank"].to_numpy()
        print(f"NDCG@10 {(1 / np.log2(1 + ranks)).sum() / truth.height:.4f}, hit rate {len(ranks) / truth.height:.4f}")
        verdict(f"Top ten for {truth.height:,} users, in {cost.peak_mib:,.0f} MiB, s", cost.seconds, at_most=120)
        users = truth["user"].sample(_REQUESTS, seed=0).to_list()
        verdict("POST /recommend, median ms", request_milliseconds(root, users), at_most=25)


if __name__ == "__main__":
    main()
