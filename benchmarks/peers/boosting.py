"""CatBoost with its defaults on one table of `benchmarks.tables`. Prints its test error and time as JSON."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics


def read_table(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_csv(path)
    split = table.pop("split")
    return table[split == "train"], table[split == "test"]


def error_of(labels: pd.Series, predicted: np.ndarray, classes: list[str]) -> float:
    """`predicted` has a column for each class, or one for a number."""
    if not classes:
        return metrics.root_mean_squared_error(labels, predicted.ravel())
    if len(classes) == 2:
        return 1 - metrics.roc_auc_score(labels == classes[1], predicted[:, 1])
    places = labels.map({name: place for place, name in enumerate(classes)})
    return metrics.log_loss(places, predicted / predicted.sum(axis=1, keepdims=True), labels=range(len(classes)))


def main() -> None:
    import catboost

    train, test = read_table(Path(sys.argv[1]))
    labels = train.pop("target"), test.pop("target")
    texts = [name for name in train if not pd.api.types.is_numeric_dtype(train[name])]
    train, test = (rows.fillna(dict.fromkeys(texts, "")) for rows in (train, test))
    is_number = pd.api.types.is_numeric_dtype(labels[0])
    kind = catboost.CatBoostRegressor if is_number else catboost.CatBoostClassifier
    started = time.perf_counter()
    model = kind(cat_features=texts, silent=True, allow_writing_files=False).fit(train, labels[0])
    predicted = model.predict(test) if is_number else model.predict_proba(test)
    seconds = time.perf_counter() - started
    classes = [] if is_number else list(model.classes_)
    print(json.dumps({"error": error_of(labels[1], predicted, classes), "seconds": seconds}))


if __name__ == "__main__":
    main()
