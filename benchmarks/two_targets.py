"""Census-KDD: one model of income and of never having married, beside a model of each.

python -m benchmarks.two_targets FOLDER

FOLDER has UCI's Census-Income (KDD) files without headers, with `train` and `test` in their names.
"""

import argparse
from pathlib import Path

import polars as pl
from sklearn.metrics import roc_auc_score

import widedeep

_MARITAL_STATUS, _SAMPLING_WEIGHT, _INCOME = 7, 24, 41
TARGETS = ["income", "never_married"]


def read(path: Path) -> pl.DataFrame:
    rows = pl.read_csv(path, has_header=False, infer_schema=False, new_columns=[f"c{place}" for place in range(42)])
    return rows.with_columns(
        income=rows.to_series(_INCOME).str.contains("+", literal=True),
        never_married=rows.to_series(_MARITAL_STATUS).str.contains("Never"),
    ).drop(f"c{place}" for place in (_MARITAL_STATUS, _SAMPLING_WEIGHT, _INCOME))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    train, test = (read(next(parser.parse_args().folder.glob(f"*{split}*"))) for split in ("train", "test"))
    for name in TARGETS:
        predicted = widedeep.fit(train, name, positive=True, drop=set(TARGETS) - {name}).predict(test)["probability"]
        print(f"{name} alone: AUC {roc_auc_score(test[name], predicted):.4f}", flush=True)
    for tower in ("deep", "mmoe"):
        predicted = widedeep.fit(train, TARGETS, settings={"model.sides": ["wide", tower]}).predict(test)
        areas = (f"{name} {roc_auc_score(test[name], predicted[f'{name}_probability']):.4f}" for name in TARGETS)
        print(f"both, {tower}: AUC {', '.join(areas)}", flush=True)


if __name__ == "__main__":
    main()
