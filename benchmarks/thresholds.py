"""What the threshold of `widedeep.fit` costs on test rows, where a missed positive costs ten false ones.

The tables are those of `benchmarks.tables`. scikit-learn's TunedThresholdClassifierCV chooses among the same model's
thresholds, on the same held-out scores. Those scores also choose a threshold for each of the other settings.
"""

import argparse
import io
from contextlib import redirect_stderr
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

import widedeep
from benchmarks.peers.on_table import read_table
from widedeep.core.config.decision import DecisionConfig
from widedeep.core.tasks import binary, thresholds

MISS = 10


class Given(ClassifierMixin, BaseEstimator):
    """Its one input is its probability."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Given":
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([1 - X, X])


def cost(positive: np.ndarray, acted: np.ndarray | bool) -> int:
    return int(np.where(acted, 1 - positive, MISS * positive).sum())


def measure(path: Path) -> None:
    train, test = read_table(path)
    settings = {"decision.costs.false_negative": MISS, "training.threads": 1}
    with (
        redirect_stderr(io.StringIO()),
        mock.patch.object(binary, "choose_threshold", wraps=thresholds.choose_threshold) as spy,
    ):
        predicted = widedeep.fit(train, "target", positive="yes", settings=settings).predict(test)
    _, labels, logits, weights = spy.call_args.args
    positive, chances = (test["target"] == "yes").to_numpy(int), predicted["probability"].to_numpy()

    scores, scorer = expit(logits)[:, None], make_scorer(cost, greater_is_better=False)
    tuned = TunedThresholdClassifierCV(Given().fit(scores, labels), scoring=scorer, cv="prefit", refit=False)
    costs = {
        "at 0.5": cost(positive, chances > 0.5),
        "ours": cost(positive, predicted["class"] == "yes"),
        "scikit-learn": cost(positive, chances >= tuned.fit(scores, labels).best_threshold_),
        "in hindsight": min(cost(positive, chances >= threshold) for threshold in np.unique(chances)),
        "all": cost(positive, True),
        "none": cost(positive, False),
    }
    print(f"{path.name}, {len(test):,} test rows:", ", ".join(f"{name} {own:,}" for name, own in costs.items()))
    for key, value in {"min_precision": 0.6, "min_recall": 0.8, "top_share": 0.1}.items():
        acted = chances > expit(
            thresholds.choose_threshold(DecisionConfig(**{key: value}), labels, logits, weights).cut
        )
        found = {"min_precision": positive[acted], "min_recall": acted[positive > 0], "top_share": acted}[key]
        print(f"  {key} {value} gave {found.mean():.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    for table in parser.parse_args().tables:
        measure(table)
