"""The fit of an interval, on errors whose distribution is known."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from widedeep.model.intervals.bounds import Interval
from widedeep.model.intervals.conformal import Errors, conformal_quantile, fit_interval


def rows_of(x, predictions, labels, weights=None, draws=None):
    count = len(x)
    draws = np.random.default_rng(1).random(count) if draws is None else draws
    weights = np.ones(count) if weights is None else weights
    return Errors(x.astype("f4"), np.zeros((count, 0), int), predictions, labels - predictions, weights, draws)


def reach_of(fitted, rows):
    """By the graph's own ops: how far the interval reaches below and above each prediction."""
    interval = Interval(lambda *_: (tf.constant(rows.plain), rows.keys), *fitted[:3])
    features, centre = SimpleNamespace(size=len(rows.plain)), tf.constant(rows.predictions[:, None], tf.float32)
    return interval._reach(SimpleNamespace(layout=None), features, centre, 0.0).numpy().T


def covered(fitted, rows):
    below, above = reach_of(fitted, rows)
    return (-below <= rows.errors) & (rows.errors <= above)


def drawn(kind, count, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 3))
    mean = np.exp(x[:, 0])
    labels = {
        "spread by an input": mean + np.exp(x[:, 1]) * random.normal(size=count),
        "skewed": mean * random.lognormal(-0.5, 1, count),
        "outliers": mean + np.exp(x[:, 1]) * random.standard_cauchy(count) ** 3,
        "counts": random.poisson(3 * mean) / 3,
    }[kind]
    return rows_of(x, mean * random.lognormal(0, 0.05, count), labels)


@pytest.mark.parametrize("kind", ["spread by an input", "skewed", "outliers", "counts"])
def test_new_rows_are_covered_overall_and_in_every_quarter_of_an_input(kind):
    new = drawn(kind, 8000, 1)
    hits = covered(fit_interval(drawn(kind, 3000, 0), 0.8, 2, 0), new)
    assert hits.mean() == pytest.approx(0.8, abs=0.03)
    for order in np.argsort(new.plain[:, :2], axis=0).T:
        assert [hits[rows].mean() for rows in np.split(order, 4)] == pytest.approx([0.8] * 4, abs=0.08)


def test_skewed_labels_are_missed_as_often_on_either_side():
    new = drawn("skewed", 8000, 1)
    below, above = reach_of(fit_interval(drawn("skewed", 2000, 0), 0.8, 2, 0), new)
    assert [(new.errors < -below).mean(), (new.errors > above).mean()] == pytest.approx([0.1, 0.1], abs=0.03)


def test_a_few_rows_give_the_coverage_on_average():
    new = drawn("skewed", 500, 99)
    shares = [covered(fit_interval(drawn("skewed", 20, seed), 0.8, 2, 0), new).mean() for seed in range(12)]
    assert 0.75 < np.mean(shares) < 0.9


def test_the_conformal_quantile_is_the_rank_that_the_guarantee_needs():
    scores = np.random.default_rng(0).permutation(np.arange(1.0, 100))
    assert [conformal_quantile(scores, np.ones(99), c) for c in (0.5, 0.9, 0.901, 0.99)] == [50, 90, 91, 99]


def test_rows_count_by_their_weights():
    def weighted(seed):  # nothing that the trees see tells the heavy rows, whose errors are five times as large
        random = np.random.default_rng(seed)
        is_heavy, x = random.random(3000) < 0.3, random.normal(size=(3000, 1))
        return rows_of(x, np.zeros(3000), random.normal(size=3000) * (1 + 4 * is_heavy), 1 + 9.0 * is_heavy)

    hits = covered(fit_interval(weighted(0), 0.8, 2, 0), new := weighted(1))
    assert np.average(hits, weights=new.weights) == pytest.approx(0.8, abs=0.04)
    assert hits.mean() > 0.88


def test_many_sure_zeros_leave_the_other_rows_an_interval():
    def sparse(seed):
        random = np.random.default_rng(seed)
        x = random.random((4000, 1))
        is_busy = x[:, 0] > 0.85
        return rows_of(x, 10.0 * is_busy, is_busy * random.normal(10, 2, 4000))

    hits = covered(fit_interval(sparse(0), 0.8, 2, 0), new := sparse(1))
    assert hits[new.predictions == 0].all()
    assert 0.64 < hits[new.predictions > 0].mean() < 0.85


def test_the_width_goes_on_growing_beyond_the_predictions_that_it_has_seen():
    def growing(seed, low):
        random = np.random.default_rng(seed)
        mean = low * np.exp(2 * random.random(2000))
        return rows_of(np.zeros((2000, 1)), mean, mean * random.normal(1, 0.1, 2000))

    assert covered(fit_interval(growing(0, 1), 0.8, 2, 0), growing(1, 20)).mean() == pytest.approx(0.8, abs=0.1)


def test_the_bounds_never_jump_with_the_prediction():
    rows = drawn("skewed", 2000, 0)
    fitted = fit_interval(
        rows._replace(plain=0 * rows.plain, errors=rows.errors * (1 + 5 * (rows.predictions > 1))), 0.8, 2, 0
    )
    above = reach_of(fitted, rows_of(np.zeros((4001, 3)), np.linspace(0.5, 2, 4001), np.zeros(4001)))[1]
    assert above[-1] > 10 * above[0]
    assert np.abs(np.diff(np.log(above))).max() < 0.01


def test_groups_that_err_together_neither_teach_their_own_scores_nor_count_as_many_rows():
    def grouped(seed):
        random = np.random.default_rng(seed)
        x, errors, draws = (np.repeat(own, 40, axis=0) for own in (random.random((60, 2)), *random.random((2, 60))))
        return rows_of(x, np.zeros(2400), errors - 0.5 + 0.01 * random.normal(size=2400), draws=draws)

    fitted = fit_interval(grouped(0), 0.8, 2, 0)
    assert np.mean([covered(fitted, grouped(seed)).mean() for seed in range(1, 6)]) > 0.68
    assert fitted.least < 0.74 < 0.78 < fit_interval(drawn("skewed", 2400, 0), 0.8, 2, 0).least + 0.005


@pytest.mark.parametrize("errors", [np.zeros(30), np.ones(30), np.eye(30)[0] * 1e12])
def test_errors_without_any_spread_give_finite_bounds_that_hold(errors):
    rows = rows_of(np.zeros((30, 0)), np.full(30, 5.0), 5 + errors)
    below, above = reach_of(fit_interval(rows, 0.8, 2, 0), rows)
    assert np.isfinite([below, above]).all()
    assert np.mean((-below <= errors) & (errors <= above * 1.0001)) >= 0.8
