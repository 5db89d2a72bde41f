"""MAPIE with LightGBM on one table of `benchmarks.intervals`. It runs in the environment of mapie.txt.

It prints, as JSON, the test rows' bounds by conformalized quantile regression. Given a file of a model's errors in
place of a table, it prints the half-width of MAPIE's split-conformal interval for them.
"""

import json
import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn.dummy import DummyRegressor


def bounds(table: pd.DataFrame, coverage: float) -> list[list[float]]:
    """`split` says `train`, `calibration` or `test`."""
    split, labels = table.pop("split"), table.pop("target")
    numbers = table.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.astype("category").cat.codes)
    rows = {name: (numbers[split == name].to_numpy(float), labels[split == name]) for name in split.unique()}
    trees = LGBMRegressor(objective="quantile", alpha=0.5, n_estimators=400, learning_rate=0.05, n_jobs=1, verbosity=-1)
    model = ConformalizedQuantileRegressor(trees, coverage).fit(*rows["train"]).conformalize(*rows["calibration"])
    return model.predict_interval(rows["test"][0], symmetric_correction=True)[1][:, :, 0].T.tolist()


def half_width(errors: np.ndarray, coverage: float) -> float:
    nothing = np.zeros((len(errors), 1))
    zero = DummyRegressor(strategy="constant", constant=0.0).fit(nothing, errors)
    model = SplitConformalRegressor(zero, coverage, prefit=True).conformalize(nothing, errors)
    return float(model.predict_interval(nothing[:1])[1][0, 1, 0])


if __name__ == "__main__":
    given, share = pd.read_csv(sys.argv[1]), float(sys.argv[2])
    print(json.dumps(half_width(given["error"].to_numpy(), share) if "error" in given else bounds(given, share)))
