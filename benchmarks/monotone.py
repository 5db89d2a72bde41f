"""What monotone constraints cost `widedeep.fit` and LightGBM, and how many rows break them without.

The tables are those of `benchmarks.tables`, in any of the given folders. LightGBM has its defaults at a rate of 0.05,
and is the mean of five models that each stop on a fold of their own. A test row is out of order if its prediction ever
moves the wrong way as one constrained column takes on 21 quantiles of its training values.
"""

import argparse
import io
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import widedeep
from benchmarks.peers.on_table import error_of, read_table

SIGNS = {
    "telco": {"tenure": -1},
    "credit_g": {"duration": 1, "installment_commitment": 1, "age": -1},
    "california": {"MedInc": 1, "AveOccup": -1},
    "ames": dict.fromkeys(["OverallQual", "OverallCond", "GrLivArea", "TotalBsmtSF", "LotArea", "GarageCars"], 1),
}
_SWEPT_ROWS = 1000
Predict = Callable[[pd.DataFrame], np.ndarray]


def ours(train: pd.DataFrame, signs: dict[str, int], seed: int) -> Predict:
    monotone = {name: "increasing" if sign > 0 else "decreasing" for name, sign in signs.items()}
    settings = {"model.monotone": monotone, "seed": seed, "training.threads": 1}
    with redirect_stderr(io.StringIO()):
        model = widedeep.fit(train, "target", task=None if _has_classes(train) else "regression", settings=settings)
    return lambda rows: model.predict(rows).iloc[:, -1].to_numpy(np.float64)


def theirs(train: pd.DataFrame, signs: dict[str, int], seed: int) -> Predict:
    inputs, has_classes = train.drop(columns="target"), _has_classes(train)
    types = {name: inputs[name].astype("category").dtype for name in inputs.select_dtypes(exclude="number")}
    options = {"objective": "binary" if has_classes else "regression", "learning_rate": 0.05, "seed": seed}
    options |= {"monotone_constraints": [signs.get(name, 0) for name in inputs], "num_threads": 1, "verbosity": -1}
    rows = lightgbm.Dataset(inputs.astype(types), train["target"] == "yes" if has_classes else train["target"])
    stop = [lightgbm.early_stopping(50, verbose=False)]
    found = lightgbm.cv(options, rows, 2000, stratified=False, callbacks=stop, seed=seed, return_cvbooster=True)
    return lambda rows: np.mean(found["cvbooster"].predict(rows[inputs.columns].astype(types), num_threads=1), axis=0)


def _has_classes(table: pd.DataFrame) -> bool:
    return not pd.api.types.is_numeric_dtype(table["target"])


def error(predict: Predict, test: pd.DataFrame) -> float:
    predicted = predict(test)
    if _has_classes(test):
        return error_of(test["target"], np.column_stack([1 - predicted, predicted]), ["no", "yes"])
    return error_of(test["target"], predicted, [])


def share_out_of_order(predict: Predict, train: pd.DataFrame, rows: pd.DataFrame, signs: dict[str, int]) -> float:
    """With no tolerance."""
    is_broken = np.zeros(len(rows), bool)
    for name, sign in signs.items():
        values = train[name].quantile(np.linspace(0, 1, 21), interpolation="nearest").unique()
        swept = np.stack([predict(rows.assign(**{name: value})) for value in values])
        is_broken |= (sign * np.diff(swept, axis=0) < 0).any(axis=0)
    return float(is_broken.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--tables", nargs="+", choices=SIGNS, default=list(SIGNS))
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    for table in arguments.tables:
        train, test = read_table(next(path for folder in arguments.folders for path in folder.glob(f"{table}.csv*")))
        for name, fit in (("widedeep", ours), ("LightGBM", theirs)):
            for title, signs in (("free", {}), ("monotone", SIGNS[table])):
                started = time.process_time()
                models = [fit(train, signs, seed) for seed in range(arguments.seeds)]
                seconds = (time.process_time() - started) / len(models)
                errors = [error(model, test) for model in models]
                share = share_out_of_order(models[0], train, test.head(_SWEPT_ROWS), SIGNS[table])
                print(
                    f"{table:11} {name} {title:9} error {np.mean(errors):.4f} ({min(errors):.4f}–{max(errors):.4f}), "
                    f"{share:.1%} of rows out of order, {seconds:.0f} s a fit",
                    flush=True,
                )


if __name__ == "__main__":
    main()
