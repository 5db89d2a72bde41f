"""`widedeep monitor` on the census model: alarms on unchanged test rows, and whether planted faults are found.

python -m benchmarks.monitoring [--samples 100] [--sizes 200,2000,16000] [--project FOLDER]
"""

import argparse
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import census_project, measure, verdict
from widedeep.core.environment import quieten_libraries

PROMOTED = """
from widedeep.cli.main import run
assert not any(run(["stage", name]) for name in "compose ingest prepare train evaluate register".split())
assert not run(["promote"])
"""
FLIPS = 10  # trials at each size, as which rows are flipped matters


def monitor_of(root, scratch):
    """Does what the command does, with the project's rules, but loads the model once and records no run."""
    from widedeep.core.config.project import Project
    from widedeep.evaluation.monitor.labels import OwnLabels
    from widedeep.evaluation.monitor.rows import MonitoredRows
    from widedeep.workflows import monitor

    project, path = Project.at(root), scratch / "rows.parquet"
    subject, rules = (
        monitor.find_model("models:/census@champion", project),
        monitor.rules_in(monitor.read_settings(project)),
    )
    monitor.Predictor = cache(monitor.Predictor)

    def alarms(frame):
        frame.write_parquet(path)
        rows = MonitoredRows({path: path.name}, subject.model)
        return monitor.monitor(subject, rows, OwnLabels(subject.model, rows.data), rules).alarms

    return alarms


def faults(test, random):
    """Each fault's kind, the columns that it is right to name first, and how to plant it."""
    numbers = [name for name, dtype in test.schema.items() if dtype == pl.Float64]
    texts = [name for name in test.columns if name not in (*numbers, "income")]
    for name in numbers:
        for factor in (100, 0.01):
            yield "a changed unit", [name], lambda rows, n=name, f=factor: rows.with_columns(pl.col(n) * f)
    for pair in (*combinations(numbers, 2), *combinations(texts, 2)):
        yield "two swapped columns", pair, lambda rows, p=pair: rows.rename({p[0]: p[1], p[1]: p[0]})
    for name in texts:
        ranked = test[name].drop_nulls().value_counts().sort("count", name, descending=True)[name]
        for kind, old in (("the commonest category renamed", ranked[0]), ("the second commonest renamed", ranked[1])):
            yield kind, [name], lambda rows, n=name, o=old: rows.with_columns(pl.col(n).replace(o, f"{o} (new)"))
    for name in (*numbers, *texts):
        yield "a column gone null", [name], lambda rows, n=name: rows.with_columns(rows[n].clear(rows.height))

    def flipped(rows):
        is_flipped = pl.Series(random.permutation(rows.height) < rows.height // 10)
        other = pl.col("income").replace({"<=50K": ">50K", ">50K": "<=50K"})
        return rows.with_columns(income=pl.when(is_flipped).then(other).otherwise("income"))

    for _ in range(FLIPS):
        yield "labels flipped in a tenth of the rows", ["income"], flipped


def count_false_alarms(alarms, test, samples):
    random, raised = np.random.default_rng(0), 0
    for size in np.geomspace(200, 16_000, samples).round().astype(int):
        if found := alarms(test[random.permutation(test.height)[:size]]):
            raised += 1
            print(f"  {size:,} rows: {found[0].column}: {found[0].detail}", flush=True)
    verdict(f"Alarms on {samples} samples of 200 to 16,000 test rows", raised, at_most=0.02 * samples)


def plant_faults(alarms, test, size):
    random, planted, named, missed = np.random.default_rng(size), Counter(), Counter(), []
    for kind, columns, plant in faults(test, random):
        found = alarms(plant(test[random.permutation(test.height)[:size]]))
        planted[kind] += 1
        named[kind] += bool(found) and found[0].column in columns
        if not found or found[0].column not in columns:
            missed.append(
                f"  {kind}, in {' and '.join(columns)}: {f'{found[0].column} came first' if found else 'no alarm'}"
            )
    for kind, count in planted.items():
        verdict(f"{size:,} rows, {kind}: found and named first, of {count}", named[kind], at_least=count)
    print(*missed, sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--sizes", default="200,2000,16000", help="of the files in which faults are planted")
    parser.add_argument("--project", type=Path, help="a census project that has a champion; by default a new one")
    given = parser.parse_args()
    quieten_libraries()
    from widedeep.data.splits.folder import Splits

    with ExitStack() as stack:
        root = given.project or stack.enter_context(census_project())
        if not given.project:
            measure([sys.executable, "-c", PROMOTED], root)
        alarms = monitor_of(root, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        test = Splits(root / "data/splits").scan("test").collect()
        if given.samples:
            count_false_alarms(alarms, test, given.samples)
        for size in filter(None, given.sizes.split(",")):
            plant_faults(alarms, test, int(size))


if __name__ == "__main__":
    main()
