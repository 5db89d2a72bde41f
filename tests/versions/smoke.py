"""The Python API, in the environment that is being tried. It runs in a copy of the repository, after `make`."""

import sys
from pathlib import Path

import pandas as pd

import widedeep

assert Path(sys.prefix).samefile(".venv"), sys.prefix
assert Path(widedeep.__file__).samefile("src/widedeep/__init__.py"), widedeep.__file__

rows = pd.read_parquet("shop.parquet").astype({"plan": "category"})
features, labels = rows.drop(columns="bought"), rows["bought"]
model = widedeep.fit(rows, "bought", preset="quick")
assert model.evaluate(rows)["auc"] > 0.75
model.save("shop-model")
assert (widedeep.load("shop-model").predict(features)["class"] == labels).mean() > 0.65
assert widedeep.WideDeepClassifier(preset="quick").fit(features, labels).score(features, labels) > 0.65
