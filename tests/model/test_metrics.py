import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics as reference

from widedeep.model.metrics import compute_metrics

SEEDS = st.integers(0, 2**32)


@given(SEEDS)
def test_binary_metrics_agree_with_scikit_learn_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    labels, logits, weights = random.permutation(40) % 2, random.normal(size=40).round(1), random.uniform(0.1, 3, 40)
    metrics, weighted = compute_metrics("binary", labels[:, None], logits[:, None], weights), {"sample_weight": weights}
    assert metrics["auc"] == pytest.approx(reference.roc_auc_score(labels, logits, **weighted))
    assert metrics["auc_precision_recall"] == pytest.approx(
        reference.average_precision_score(labels, logits, **weighted)
    )
    assert metrics["average_loss"] == pytest.approx(reference.log_loss(labels, expit(logits), **weighted))
    for name in ("accuracy", "precision", "recall"):
        assert metrics[name] == pytest.approx(getattr(reference, f"{name}_score")(labels, logits > 0, **weighted))


@given(SEEDS)
def test_multiclass_and_regression_metrics_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels, logits, weights = random.permutation(30) % 3, random.normal(size=(30, 3)), random.uniform(0.1, 3, 30)
    metrics, weighted = compute_metrics("multiclass", labels[:, None], logits, weights), {"sample_weight": weights}
    assert metrics["average_loss"] == pytest.approx(reference.log_loss(labels, softmax(logits, axis=1), **weighted))
    assert metrics["accuracy"] == pytest.approx(reference.accuracy_score(labels, logits.argmax(axis=1), **weighted))
    metrics = compute_metrics("regression", labels[:, None], logits[:, :1], weights)
    assert metrics["rmse"] == pytest.approx(reference.root_mean_squared_error(labels, logits[:, 0], **weighted))
    assert metrics["mae"] == pytest.approx(reference.mean_absolute_error(labels, logits[:, 0], **weighted))
