"""Ingest's speed and peak memory on a generated Criteo-shaped log: 13 numbers and 26 hex ids, with gaps.

python benchmarks/ingest.py FOLDER --rows 2000000 [--gzip] [--encoding utf-16]
"""

import argparse
import gzip
import multiprocessing
import resource
import shutil
import statistics
import time
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.config.data import DataConfig
from widedeep.data.ingest import ingest

TYPES = {**{f"I{place}": "number" for place in range(1, 14)}, **{f"C{place}": "text" for place in range(1, 27)}}
BLOCK_ROWS = 100_000


def write_log(path, rows, encoding):
    random = np.random.default_rng(0)
    ids = pl.Series([f"{number:08x}" for number in random.integers(2**32, size=1_000_000)])
    with gzip.open(path, "wt", 1, encoding) if path.suffix == ".gz" else path.open("w", encoding=encoding) as file:
        for start in range(0, rows, BLOCK_ROWS):
            size = min(BLOCK_ROWS, rows - start)
            columns = {"click": (random.random(size) < 0.25).astype(int)}
            for name, kind in TYPES.items():
                draws = random.zipf(1.2, size)
                values = pl.Series(draws % 5000) if kind == "number" else ids.gather(draws % len(ids))
                columns[name] = values.set(pl.Series(random.random(size) < 0.12), None)
            file.write(pl.DataFrame(columns).write_csv(include_header=not start))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--gzip", action="store_true")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()

    given.folder.mkdir(parents=True, exist_ok=True)
    path = given.folder / f"log-{given.rows}-{given.encoding}.csv{'.gz' if given.gzip else ''}"
    if not path.exists():  # in another process, whose memory doesn't count
        writer = multiprocessing.get_context("spawn").Process(target=write_log, args=(path, given.rows, given.encoding))
        writer.start()
        writer.join()
    config = DataConfig(files=path.name, types=TYPES, label="click")
    cache = given.folder / "ingest-cache"

    def timed():
        wall, processor = time.perf_counter(), time.process_time()
        ingest(config, given.folder, given.folder / "splits", cache=cache)
        return time.perf_counter() - wall, time.process_time() - processor

    runs = []
    for _ in range(given.repeats):
        shutil.rmtree(cache, ignore_errors=True)
        runs.append(timed())
    wall, processor = (statistics.median(times) for times in zip(*runs, strict=True))
    print(f"{given.rows / wall:,.0f} rows/s; {given.rows / processor:,.0f} rows per processor second")
    print(f"{wall:.1f} s cold, {timed()[0]:.1f} s from the cache")
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MiB at the peak")


if __name__ == "__main__":
    main()
