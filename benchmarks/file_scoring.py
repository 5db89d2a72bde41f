"""`widedeep predict` on the census model: rows a second after start-up, and peak memory at two sizes.

python -m benchmarks.file_scoring [--rows 1000000 10000000] [--rounds 1]
"""

import argparse
import gzip
import statistics
import sys
from functools import partial

import yaml

from benchmarks.harness import census_project, interleave, measure, verdict

TRAIN = """
from widedeep.cli.main import run
assert not any(run(["stage", name]) for name in ("compose", "ingest", "prepare", "train"))
"""
# In a process of its own, as a child's peak memory starts from its parent's.
COUNT = """
import sys, polars as pl
scan = pl.scan_parquet if sys.argv[1].endswith("parquet") else pl.scan_csv
print(scan(sys.argv[1]).select(pl.len()).collect().item())
"""


def write_rows(root, rows):
    """The census test rows over and over, each with an id of its own."""
    data = yaml.safe_load((root / "conf/data/census.yaml").read_text())
    with gzip.open(root / data["test_files"], "rt") as file:
        lines = [line.replace(", ", ",") for line in file if "," in line]
    path = root / f"rows-{rows}.csv"
    with path.open("w") as file:
        file.write(",".join(["id", *data["format"]["names"]]) + "\n")
        file.writelines(f"{row},{lines[row % len(lines)]}" for row in range(rows))
    return path


def score(root, path, rows, suffix):
    out = root / f"scores.{suffix}"
    cost = measure(["widedeep", "predict", "model", path, "--keep", "id", "-o", out], root)
    if (written := int(measure([sys.executable, "-c", COUNT, out]).output)) != rows:
        raise SystemExit(f"{rows:,} rows went in, and {written:,} came out.")
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=[1_000_000, 10_000_000])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--to", nargs="+", choices=["csv", "parquet"], default=["csv", "parquet"])
    given = parser.parse_args()
    small, large = sorted(given.rows)

    with census_project() as root:
        measure([sys.executable, "-c", TRAIN], root)
        files = {rows: write_rows(root, rows) for rows in (1, small, large)}
        for suffix in given.to:
            contenders = {rows: partial(score, root, path, rows, suffix) for rows, path in files.items()}
            costs = interleave(contenders, given.rounds)
            seconds = {rows: statistics.median(cost.seconds for cost in costs[rows]) for rows in costs}
            peaks = {rows: statistics.median(cost.peak_mib for cost in costs[rows]) for rows in costs}
            for rows in costs:
                print(f"CSV to {suffix}, {rows:,} row(s): {seconds[rows]:.1f} s, {peaks[rows]:,.0f} MiB at the peak")
            verdict("Rows a second after start-up", round(large / (seconds[large] - seconds[1])), at_least=100_000)
            verdict(f"Peak memory, {large:,} rows over {small:,}", peaks[large] / peaks[small], at_most=1.25)


if __name__ == "__main__":
    main()
