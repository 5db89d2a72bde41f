"""80% intervals on held-out rows, beside one of constant width and MAPIE's conformalized quantile regression.

python -m benchmarks.intervals PYTHON [TABLE ...] [--bike hour.csv]

PYTHON is that of an environment with benchmarks/peers/mapie.txt. A table is as for benchmarks.tables, and its training
rows are split at random. hour.csv is of UCI's Bike Sharing data. It is scored split at random, and as a forecast one
day ahead for four periods of 28 days.

The constant interval lies around widedeep's own predictions. Each half of the test rows calibrates the other's.
The score is Winkler's: the width, plus 10 times the distance by which a label lies outside. Lower is better.
"""

import argparse
import io
import json
import subprocess
import tempfile
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pandas as pd

import widedeep
from benchmarks.forecasting import BIKE_CUTOFFS
from benchmarks.harness import REPOSITORY, verdict
from benchmarks.peers.on_table import read_table
from widedeep.model.intervals.conformal import conformal_quantile

COVERAGE = 0.8
_SETTINGS = {"decision.coverage": COVERAGE, "training.threads": 1}
_CALIBRATED = 0.2  # of MAPIE's training rows
Bounds = dict[str, np.ndarray]  # by contender, [2, test rows]


def mapie(python: str, table: pd.DataFrame) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(path := Path(scratch, "rows.csv"), index=False)
        command = [python, REPOSITORY / "benchmarks/peers/mapie_intervals.py", path, str(COVERAGE)]
        return np.array(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def contenders(python: str, predicted: pd.DataFrame, labels: pd.Series, table: pd.DataFrame) -> Bounds:
    """`table` is MAPIE's. No contender is charged for reaching below zero where no label does."""
    centre = predicted.iloc[:, 0].to_numpy(float)
    errors, half = labels.to_numpy() - centre, np.random.default_rng(0).permutation(len(labels)) % 2
    reach = np.array([conformal_quantile(abs(errors[half != h]), np.ones((half != h).sum()), COVERAGE) for h in (0, 1)])
    found = {
        "widedeep": predicted[["lower", "upper"]].to_numpy(float).T,
        "constant": centre + np.outer([-1, 1], reach[half]),
        "MAPIE": mapie(python, table),
    }
    return {name: bounds.clip(0) if table["target"].min() >= 0 else bounds for name, bounds in found.items()}


def at_random(python: str, train: pd.DataFrame, test: pd.DataFrame) -> Bounds:
    split = {"data.split.by": "random", "data.split.column": None}
    with redirect_stderr(io.StringIO()):
        predicted = widedeep.fit(train, "target", task="regression", settings=_SETTINGS | split).predict(test)
    parts = np.where(np.random.default_rng(0).random(len(train)) < _CALIBRATED, "calibration", "train")
    return contenders(
        python, predicted, test["target"], pd.concat([train.assign(split=parts), test.assign(split="test")])
    )


def by_time(python: str, hours: pd.DataFrame, cutoff: str) -> tuple[Bounds, pd.DataFrame]:
    """MAPIE gets lags that are at least a day old, and calibrates on the newest tenth, as widedeep does."""
    times = pd.to_datetime(hours["dteday"]) + pd.to_timedelta(hours["hr"], unit="h")
    is_past, is_known = times < cutoff, times < pd.Timestamp(cutoff) + pd.Timedelta(days=28)
    test = hours[is_known & ~is_past]
    with redirect_stderr(io.StringIO()):
        model = widedeep.fit(hours[is_past], "target", time=["dteday", "hr"], horizon="1d", settings=_SETTINGS)
        predicted = model.predict(test.drop(columns="target"), events=test)
    series = hours["target"].set_axis(times).asfreq("h")
    lags = {f"lag_{lag}": series.shift(lag) for lag in (24, 48, 168, 336)}
    lags |= {f"mean_{size}": series.shift(24).rolling(size, min_periods=1).mean() for size in (24, 168)}
    table = hours.drop(columns="dteday").assign(**{name: own[times].to_numpy() for name, own in lags.items()})
    parts = np.select([~is_past, times > times[is_past].quantile(0.9)], ["test", "calibration"], "train")
    return contenders(python, predicted, test["target"], table.assign(split=parts)[is_known].fillna(-1)), test


def show(name: str, found: Bounds, test: pd.DataFrame) -> dict[str, pd.Series]:
    """Returns which rows each contender covers."""
    labels, covered, cells = test["target"], {}, []
    for contender, (lower, upper) in found.items():
        outside = np.maximum(lower - labels, 0) + np.maximum(labels - upper, 0)
        score = np.mean(upper - lower + 2 / (1 - COVERAGE) * outside)
        covered[contender] = outside == 0
        cells.append(
            f"{contender} {covered[contender].mean():.1%}, width {np.mean(upper - lower):.4g}, score {score:.4g}"
        )
    print(f"{name}, {len(test):,} rows (± {_error(len(test)):.1f} points): {'; '.join(cells)}", flush=True)
    return covered


def show_hours(name: str, found: Bounds, test: pd.DataFrame) -> None:
    shares = {contender: 100 * own.groupby(test["hr"]).mean() for contender, own in show(name, found, test).items()}
    print(f"By hour, each ± {_error(len(test) / 24):.1f} points if its rows are independent:")
    print(pd.DataFrame(shares).T.round().astype(int).to_string())
    verdict(f"{name}, the worst hour's gap in points", (shares["widedeep"] - 100 * COVERAGE).abs().max(), at_most=10)


def _error(rows: float) -> float:
    """The standard error of a coverage, in points."""
    return 100 * (COVERAGE * (1 - COVERAGE) / rows) ** 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python")
    parser.add_argument("tables", type=Path, nargs="*")
    parser.add_argument("--bike", type=Path)
    arguments = parser.parse_args()

    errors = np.random.default_rng(0).standard_t(3, 137)
    ours = conformal_quantile(abs(errors), np.ones(len(errors)), COVERAGE)
    theirs = mapie(arguments.python, pd.DataFrame({"error": errors}))
    print(f"The conformal quantile of {len(errors)} errors: {ours:.9g}, and MAPIE's {theirs:.9g}", flush=True)

    for path in arguments.tables:
        train, test = read_table(path)
        covered = show(name := path.name.partition(".")[0], at_random(arguments.python, train, test), test)
        verdict(f"{name}, the gap in points", 100 * abs(covered["widedeep"].mean() - COVERAGE), at_most=3)
    if arguments.bike:
        hours = pd.read_csv(arguments.bike).drop(columns=["instant", "casual", "registered"])
        hours = hours.rename(columns={"cnt": "target"})
        rows, is_test = hours.drop(columns="dteday"), np.random.default_rng(1).random(len(hours)) < 0.25
        show_hours("Bike, at random", at_random(arguments.python, rows[~is_test], rows[is_test]), rows[is_test])
        periods = []
        for cutoff in BIKE_CUTOFFS:
            periods.append(by_time(arguments.python, hours, cutoff))
            show(f"Bike from {cutoff}", *periods[-1])
        joined = {name: np.hstack([found[name] for found, _ in periods]) for name in periods[0][0]}
        show_hours("Bike, by time", joined, pd.concat([test for _, test in periods]))


if __name__ == "__main__":
    main()
