import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from tests import kit
from widedeep.core.config.data import DataConfig
from widedeep.core.config.decision import DecisionConfig
from widedeep.core.tasks import TASKS
from widedeep.core.tasks.logistic import sigmoid
from widedeep.evaluation.estimates import LabelledSample
from widedeep.evaluation.segments.division import Segment
from widedeep.evaluation.segments.measure import measure_segments
from widedeep.evaluation.segments.uncertainty import student_quantile

BINARY = kit.task_named("binary")


def calibrated(rows, seed=0, shift=-1.0):
    random = np.random.default_rng(seed)
    logits = 1.5 * random.normal(size=(rows, 1)) + shift
    return (random.random((rows, 1)) < sigmoid(logits)).astype(float), logits


def measured(labels, logits, parts=2, task=BINARY, weights=None, units=None):
    count = len(labels)
    segments = [Segment("part", str(n), rows) for n, rows in enumerate(np.array_split(np.arange(count), parts))]
    weights, units = np.ones(count) if weights is None else weights, np.arange(count) if units is None else units
    return measure_segments(LabelledSample(task, labels, weights, units), logits, segments)


def bounds(figure):
    return figure.low, figure.high


def test_values_and_intervals_are_those_of_scikit_learn_and_scipy():
    labels, logits = calibrated(3000)
    found, actual, scores = measured(labels, logits).segments[0].metrics, labels[:1500, 0], sigmoid(logits[:1500, 0])
    hits = stats.binomtest(int((scores[actual == 1] > 0.5).sum()), int(actual.sum()))
    assert found["recall"].value == pytest.approx(metrics.recall_score(actual, scores > 0.5))
    assert bounds(found["recall"]) == pytest.approx(tuple(hits.proportion_ci(method="wilsoncc")))
    gaps = stats.ttest_1samp(scores - actual, 0).confidence_interval()
    assert bounds(found["bias"]) == pytest.approx(tuple(gaps), abs=1e-3)
    assert found["average_loss"].value == pytest.approx(metrics.log_loss(actual, scores))

    # DeLong's variance, from each row's place among the other class.
    wins = scores[actual == 1][:, None] > scores[actual == 0]
    error = np.sqrt(wins.mean(axis=1).var(ddof=1) / wins.shape[0] + wins.mean(axis=0).var(ddof=1) / wins.shape[1])
    assert found["auc"].value == pytest.approx(metrics.roc_auc_score(actual, scores))
    assert found["auc"].high - found["auc"].low == pytest.approx(2 * 1.96 * error, rel=0.3)


@pytest.mark.parametrize(("deviations", "freedom"), [(1.96, 3), (1.96, 31), (4.0, 5), (4.0, 1000)])
def test_students_quantile_is_scipys(deviations, freedom):
    expected = stats.t.isf(stats.norm.sf(deviations), freedom)
    assert student_quantile(deviations, freedom) == pytest.approx(expected, rel=0.05)


def test_nineteen_intervals_in_twenty_hold_and_no_segment_is_blamed_for_its_luck():
    report = measured(*calibrated(60_000), parts=300)
    for name in ("auc", "recall", "average_loss", "bias"):
        held = [own.metrics[name].low <= report.overall[name] <= own.metrics[name].high for own in report.segments]
        assert 0.92 <= np.mean(held) <= 0.99, name
    assert report.weakest and not report.proven


def test_a_segment_in_which_nothing_is_found_is_named():
    labels, logits = calibrated(3000)
    logits[:300] = np.minimum(logits[:300], -0.1) - 1
    report = measured(labels, logits, parts=10)
    proven = {found.metric: found for found in report.proven}
    assert {proven[name].segment for name in ("recall", "bias")} == {"part 0"}
    assert str(proven["recall"].figure).startswith("0.000 (0.000 to 0.04")
    assert f"recall is {report.overall['recall']:.3f} overall, but 0.000 for part 0" in report.findings()
    assert "precision" not in report.segments[0].metrics  # no row is predicted positive


def test_a_bias_that_all_rows_share_is_no_segments():
    labels, logits = calibrated(5000)
    assert measured(labels, logits + 1, parts=5).proven == []


def test_a_segment_with_one_class_has_the_metrics_that_it_can():
    labels, logits = calibrated(200)
    labels[:100] = 0
    found = measured(labels, logits).segments[0].metrics
    assert ("auc" in found, "recall" in found, found["label/mean"].low) == (False, False, 0)


def test_copies_of_a_row_add_no_certainty_and_rows_without_weight_count_nowhere():
    labels, logits = calibrated(1000)
    alone = measured(labels, logits).segments[0]
    copies = [np.repeat(own, 5, axis=0) for own in (labels, logits, np.arange(1000))]
    grouped = measured(*copies[:2], units=copies[2]).segments[0]
    weighted = measured(*copies[:2], weights=np.tile([7.0, 0, 0, 0, 0], 1000)).segments[0]
    assert (alone.rows, grouped.rows, weighted.rows) == (500, 2500, 500)
    for name in ("auc", "recall", "average_loss"):
        assert bounds(grouped.metrics[name]) == pytest.approx(bounds(alone.metrics[name]), rel=0.003)
        assert bounds(weighted.metrics[name]) == pytest.approx(bounds(alone.metrics[name]))


def test_a_large_segments_error_comes_from_a_sample():
    widths = [np.ptp(bounds(measured(*calibrated(rows)).segments[0].metrics["auc"])) for rows in (10_000, 160_000)]
    assert widths[0] / widths[1] == pytest.approx(4, rel=0.4)


def test_a_decisions_metric_comes_with_the_task():
    labels, logits = calibrated(400)
    task = BINARY.deciding(DecisionConfig(costs={"false_negative": 10}))
    found = measured(labels, logits, task=task).segments[1].metrics["cost"]
    assert found.low < found.value == pytest.approx(task.evaluate(labels[200:], logits[200:], np.ones(200))["cost"])


@pytest.mark.parametrize("name", ["regression", "poisson"])
def test_the_segment_that_an_interval_covers_least_is_named(name):
    task, random = kit.task_named(name).deciding(DecisionConfig(coverage=0.8)), np.random.default_rng(0)
    labels = random.poisson(np.repeat([2, 2, 2, 6], 200))[:, None].astype(float)
    report = measured(labels, np.tile([1.0, 1, 4], (800, 1)), parts=4, task=task)
    (weakest,) = (found for found in report.proven if found.metric == "interval_coverage")
    assert (weakest.segment, weakest.figure.value) == (
        "part 3",
        pytest.approx(np.isin(labels[600:], range(1, 5)).mean()),
    )


@pytest.mark.parametrize("name", TASKS)
def test_every_task_gets_its_own_metrics_and_a_bias(name):
    task, random = kit.task_named(name), np.random.default_rng(0)
    logits = random.normal(size=(400, len(task.outputs)))
    labels = random.integers(3 if name == "multiclass" else 2, size=(400, task.label_width)).astype(float)
    found = measured(labels, logits, task=task).segments[1].metrics
    expected = task.evaluate(labels[200:], logits[200:], np.ones(200))
    assert {key: found[key].value for key in expected} == pytest.approx(expected)
    assert all(figure.low <= figure.value <= figure.high for figure in found.values())
    assert sum(key.startswith("bias") for key in found) == len(task.outputs)


def test_each_of_several_targets_counts_the_rows_that_have_it():
    targets = {"click": {"classes": ["no", "yes"]}, "spend": {"task": "regression"}}
    task, (clicks, logits) = DataConfig(types={}, targets=targets).make_task(), calibrated(400)
    spent = np.arange(400)[:, None] % 2
    labels = np.hstack([clicks, np.ones((400, 1)), spent * (logits + 3), spent])
    found = measured(labels, np.hstack([logits - 9, logits]), task=task).segments[0].metrics
    assert found["bias/spend"].value == pytest.approx(-3)
    expected = stats.binomtest(0, int(clicks[:200].sum())).proportion_ci(method="wilsoncc")
    assert bounds(found["click/recall"]) == pytest.approx(tuple(expected))
