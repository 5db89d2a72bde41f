import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from tests.kit import task_named
from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.config.validation import validate_section
from widedeep.core.errors import InputError
from widedeep.evaluation import estimates
from widedeep.evaluation.estimates import LabelledSample
from widedeep.tracking.gate import rules

TASKS = ["binary", "multiclass", "multilabel", "regression", "poisson"]
DEFAULTS = PromotionConfig()


def drawn(task, rows=3000, seed=0, offset=0.0):
    """Labels, and the true logits that they were drawn from."""
    random = np.random.default_rng(seed)
    logits = random.normal(size=(rows, 3 if task.startswith("multi") else 1)) * (1 if task == "poisson" else 2) + offset
    labels = {
        "multiclass": lambda: (logits + random.gumbel(size=logits.shape)).argmax(axis=1)[:, None],
        "regression": lambda: logits + random.normal(size=logits.shape),
        "poisson": lambda: random.poisson(np.exp(logits)),
    }.get(task, lambda: logits + random.logistic(size=logits.shape) > 0)()
    return LabelledSample(task_named(task), labels.astype(float), np.ones(rows), np.arange(rows)), logits


def blurred(logits, by, seed=1):
    return logits + by * np.random.default_rng(seed).normal(size=logits.shape)


def test_the_interval_agrees_with_scipys_paired_bootstrap():
    sample, logits = drawn("binary", 400)
    new, old = blurred(logits, 0.5), blurred(logits, 1.5, seed=2)
    gain, low, high = estimates.gain_interval(sample, new, old, "auc", 0.95)
    labels = sample.labels[:, 0]
    assert gain == pytest.approx(roc_auc_score(labels, new) - roc_auc_score(labels, old))

    def auc(labels, scores):
        positives = labels.sum()
        return (stats.rankdata(scores) @ labels - positives * (positives + 1) / 2) / (positives * (1 - labels).sum())

    expected = stats.bootstrap(
        (labels, new[:, 0], old[:, 0]),
        lambda labels, new, old: auc(labels, new) - auc(labels, old),
        paired=True,
        n_resamples=1500,
        confidence_level=0.9,
        method="percentile",
        rng=1,
    ).confidence_interval
    assert (low, high) == pytest.approx(expected, abs=0.003)


def test_copies_of_a_group_add_no_confidence():
    sample, logits = drawn("regression", 100)
    new, old, rows = blurred(logits, 0.5), blurred(logits, 0.5, seed=2), np.repeat(np.arange(100), 9)
    grouped = LabelledSample(task_named("regression"), sample.labels[rows], np.ones(900), rows)
    once = estimates.gain_interval(sample, new, old, "rmse", 0.95)
    assert estimates.gain_interval(grouped, new[rows], old[rows], "rmse", 0.95) == pytest.approx(once)
    values = new[:, 0]
    assert estimates.mean_and_error(values[rows], np.ones(900), rows) == pytest.approx(
        (values.mean(), stats.sem(values))
    )


@pytest.mark.parametrize("task", TASKS)
def test_the_defaults_pass_an_equal_retrain_and_refuse_a_worse_model(task):
    sample, logits = drawn(task)
    champion, retrained, worse = blurred(logits, 0.05), blurred(logits, 0.05, seed=2), blurred(logits, 1.0, seed=3)
    halves = {"first": np.arange(1500), "second": np.arange(1500, 3000)}

    assert [check.status for check in rules.check_floors(sample, retrained, DEFAULTS)] == ["passed"]
    assert rules.check_comparison(sample, retrained, champion, DEFAULTS).status == "passed"
    assert rules.check_calibration(sample, retrained, None, DEFAULTS.calibration).status == "passed"
    assert rules.check_slices(sample, retrained, champion, halves.items(), DEFAULTS).status == "passed"

    noise = blurred(sample.constant_logits(), 0.2)
    assert [check.status for check in rules.check_floors(sample, noise, DEFAULTS)] == ["failed"]
    assert rules.check_comparison(sample, worse, champion, DEFAULTS).status == "failed"
    shifted = logits + np.eye(logits.shape[1])[0] * 2
    assert rules.check_calibration(sample, shifted, champion, DEFAULTS.calibration).status == "failed"


def test_a_proven_gain_is_opt_in():
    sample, logits = drawn("binary")
    strict, champion = PromotionConfig(require_gain=True), blurred(logits, 1.0)
    assert rules.check_comparison(sample, champion, champion, DEFAULTS).status == "passed"
    assert rules.check_comparison(sample, champion, champion, strict).status == "failed"
    assert rules.check_comparison(sample, logits, champion, strict).status == "passed"


def test_too_few_rows_prove_nothing():
    sample, logits = drawn("binary", 12)
    check = rules.check_comparison(sample, logits, logits, DEFAULTS)
    assert (check.status, check.detail[:19]) == ("failed", "12 rows are too few")


def test_floors_and_the_constant_by_hand():
    sample = LabelledSample(task_named("regression"), np.array([[0.0], [4.0]]), np.array([3.0, 1.0]), np.arange(2))
    config = PromotionConfig(floors={"rmse": 0.4, "mae": 0.25})
    constant, rmse, mae = rules.check_floors(sample, np.array([[0.0], [3.0]]), config)
    assert constant.figures == pytest.approx({"candidate": 0.5, "constant": 3**0.5})  # the weighted mean is 1
    assert [check.status for check in (constant, rmse, mae)] == ["passed", "failed", "passed"]


def test_calibration_by_hand():
    # 0.8 is predicted and half are positive: a gap of 0.3, less its error of 0.04, over a spread of 0.5.
    sample = LabelledSample(task_named("binary"), np.tile([[0.0], [1.0]], (50, 1)), np.ones(100), np.arange(100))
    assert estimates.calibration_error(sample, np.full((100, 1), np.log(4))) == pytest.approx(0.52)


def test_calibration_notices_rare_events_and_forgives_few_rows():
    sample, logits = drawn("binary", 50_000, offset=-7)
    assert sample.labels.mean() < 0.01
    assert estimates.calibration_error(sample, logits) < 0.05 < 0.3 < estimates.calibration_error(sample, logits + 1)
    assert max(estimates.calibration_error(*drawn("binary", 150, seed)) for seed in range(50)) < DEFAULTS.calibration
    assert rules.check_calibration(sample, logits + 1, logits + 2, DEFAULTS.calibration).status == "passed"


def test_a_harmed_slice_is_named_although_the_whole_is_better():
    sample, logits = drawn("binary", 10_000)
    candidate, champion = logits.copy(), blurred(logits, 1.0)
    candidate[:400] = blurred(logits[:400], 3.0, seed=5)
    slices = {"few": np.arange(100), "harmed": np.arange(400), "rest": np.arange(400, 10_000)}
    assert rules.check_comparison(sample, candidate, champion, DEFAULTS).status == "passed"
    check = rules.check_slices(sample, candidate, champion, slices.items(), DEFAULTS)
    assert (check.status, check.detail[:31]) == ("failed", "clearly worse in 1 of 2: harmed")


def test_many_slices_raise_no_false_alarm():
    sample, logits = drawn("binary", 40_000)
    slices = [(str(number), rows) for number, rows in enumerate(np.split(np.arange(40_000), 200))]
    config = PromotionConfig(slice_margin=0)
    assert rules.check_slices(sample, blurred(logits, 0.5), blurred(logits, 0.5, 2), slices, config).status == "passed"


def test_slices_of_a_few_groups_seldom_refuse_an_equal_model():
    sample, logits = drawn("regression", 6000)
    sample = LabelledSample(sample.task, sample.labels, sample.weights, np.arange(6000) // 100)
    slices = [(str(number), rows) for number, rows in enumerate(np.split(np.arange(6000), 20))]  # of three groups

    def fails(seed):
        new, old = logits + np.random.default_rng(seed).normal(0, 0.7, (2, 60, 1))[:, sample.units]
        return rules.check_slices(sample, new, old, slices, DEFAULTS).status == "failed"

    assert sum(map(fails, range(40))) <= 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"floors": {"acuracy": 0.5}}, "Did you mean 'accuracy'"),
        ({"metric": "loss"}, "no metric 'loss'"),
        ({"margin": -1}, "margin: -1 is not allowed"),
        ({"confidence": 95}, "confidence: 95 is not allowed"),
        ({"slice": []}, "Did you mean 'slices'"),
    ],
)
def test_bad_rules_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        validate_section(PromotionConfig, settings)
