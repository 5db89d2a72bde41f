import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.metrics import precision_score, recall_score

from tests import kit
from widedeep.core.config.decision import DecisionConfig
from widedeep.core.errors import InputError
from widedeep.core.tasks.base import Scored
from widedeep.core.tasks.decision import Decision
from widedeep.core.tasks.thresholds import choose_threshold, moved_threshold
from widedeep.evaluation.plots import draw_curve

COSTS = {"false_negative": 10}
TWO_TARGETS = {"types": {}, "targets": {"a": {"classes": ["no", "yes"]}, "b": {"task": "regression"}}}
POPULATION = np.random.default_rng(99).normal(-1.5, 1.6, 20_000)
CHANCES = expit(POPULATION)


def drawn(rows, seed=0):
    """Labels, and the true logits that they were drawn from."""
    random = np.random.default_rng(seed)
    logits = random.normal(-1.5, 1.6, rows)
    return (random.random(rows) < expit(logits)).astype(float), logits


def chosen(labels, logits, weights=None, **wanted):
    weights = np.ones(len(labels)) if weights is None else weights
    return choose_threshold(DecisionConfig(**wanted), np.array(labels), np.array(logits), np.array(weights))


def true_cost(cut):
    return np.where(cut < POPULATION, 1 - CHANCES, 10 * CHANCES).mean()


def test_on_few_rows_costs_beat_the_threshold_that_is_cheapest_on_those_rows():
    ours, cheapest = [], []
    for labels, logits in (drawn(300, seed) for seed in range(40)):
        ours.append(true_cost(chosen(labels, logits, costs=COSTS).cut))
        cheapest.append(true_cost(min(logits, key=lambda cut: np.where(logits > cut, 1 - labels, 10 * labels).sum())))
    assert np.mean(ours) < 1.01 * true_cost(logit(1 / 11)) < np.mean(cheapest) - 0.01


@pytest.mark.parametrize(("slope", "shift"), [(1, 0), (1, -1), (1, 3), (1.5, 0)])
def test_costs_find_the_chance_of_one_in_eleven_however_the_model_is_calibrated(slope, shift):
    labels, logits = drawn(40_000)
    cut = chosen(labels, slope * logits + shift, costs=COSTS).cut
    assert expit((cut - shift) / slope) == pytest.approx(1 / 11, abs=0.01)


def test_rows_that_say_nothing_leave_the_ratio_of_the_costs():
    assert chosen([], [], costs=COSTS).cut == pytest.approx(np.log(1 / 10))
    assert chosen(*drawn(100), costs={"false_positive": 1e30}).cut == pytest.approx(np.log(1e30))


@pytest.mark.parametrize("metric", ["precision", "recall"])
def test_a_floor_holds_on_new_rows_most_of_the_time_and_not_by_much(metric):
    found = []
    for seed in range(100):
        acted = chosen(*drawn(1500, seed), **{f"min_{metric}": 0.6}).cut < POPULATION
        found.append(CHANCES[acted].sum() / (acted.sum() if metric == "precision" else CHANCES.sum()))
    assert np.mean(np.array(found) >= 0.6) >= 0.9
    assert np.mean(found) < 0.66


def test_a_floor_out_of_reach_is_reported_and_still_promised():
    decision = chosen([1, 0] * 50 + [0] * 100, [2] * 100 + [0] * 100, min_precision=0.9)
    assert (decision.cut, decision.promises) == (1, {"precision": (0.9, 1)})
    assert "had a precision of 0.5 and is sure of 0.419" in decision.warnings[0]  # Wilson's bound for 50 of 100
    decision = chosen([1, 1, 0], [2, 1, 0], min_recall=0.9)
    assert expit(decision.cut) == 0
    assert "acts on all rows" in decision.warnings[0]


def test_a_share_counts_weights_and_never_parts_tied_rows():
    assert chosen([0] * 5, [5, 4, 3, 2, 1], [1, 0, 3, 4, 2], top_share=0.4).cut == 2.5
    tied = chosen([0] * 1000, [1] * 300 + [0] * 700, top_share=0.1)
    assert tied.cut == 0.5
    assert "the nearest share is 0.3" in tied.warnings[0]


@pytest.mark.parametrize("wanted", [{"costs": COSTS}, {"min_precision": 0.6}, {"min_recall": 0.6}, {"top_share": 0.2}])
def test_only_the_ratios_of_weights_matter(wanted):
    (labels, logits), weights = drawn(500), np.arange(500) % 3
    usual = chosen(labels, logits - 1, weights, **wanted).cut
    assert chosen(labels, logits - 1, 1e6 * weights, **wanted).cut == pytest.approx(usual)


@pytest.mark.parametrize(
    ("key", "loose", "tight"), [("min_precision", 0.3, 0.7), ("min_recall", 0.5, 0.99), ("top_share", 0.9, 0.1)]
)
def test_a_limit_moves_the_cheapest_threshold_only_if_it_binds(key, loose, tight):
    rows = drawn(5000)
    assert chosen(*rows, costs=COSTS, **{key: loose}).cut == chosen(*rows, costs=COSTS).cut
    assert chosen(*rows, costs=COSTS, **{key: tight}).cut == chosen(*rows, **{key: tight}).cut


def test_a_refit_whose_scores_are_all_higher_acts_on_the_same_rows():
    labels, logits = drawn(500)
    before = chosen(labels, logits, top_share=0.2)
    assert moved_threshold(before, logits + 0.7, np.ones(500)).cut == pytest.approx(before.cut + 0.7, abs=1e-3)


def test_metrics_and_curves_go_by_the_models_own_class(tmp_path):
    (labels, logits), weights = drawn(1000), 1.0 + np.arange(1000) % 3
    task = kit.config(decision={"costs": COSTS}).make_task(["no", "yes"], Decision(cut=logit(0.03)))
    acted = expit(logits) > 0.03
    cost = np.average(np.where(acted, 1 - labels, 10 * labels), weights=weights)
    metrics = task.evaluate(labels[:, None], logits[:, None], weights)
    assert metrics["cost"] == pytest.approx(cost)
    assert metrics["precision"] == pytest.approx(precision_score(labels, acted, sample_weight=weights))
    assert metrics["recall"] == pytest.approx(recall_score(labels, acted, sample_weight=weights))

    curves = task.curves(Scored(task, labels[:, None], logits[:, None]), weights)
    tables = {name: pl.DataFrame(columns) for name, columns in curves.items()}
    assert tables["confusion"].filter(predicted="yes")["rows"].sum() == acted.sum()
    positives = np.average(labels, weights=weights)
    expected = {"threshold": 0.03, "cost": cost, "act_on_all": 1 - positives, "act_on_none": 10 * positives}
    assert tables["cost"].filter("chosen").drop("chosen").to_dicts() == [pytest.approx(expected)]
    for name, column in (("roc", "true_positive_rate"), ("precision_recall", "recall"), ("thresholds", "recall")):
        recalls = [(weights * labels) @ (expit(logits) > own) / (weights @ labels) for own in tables[name]["threshold"]]
        assert tables[name][column].to_list() == pytest.approx(recalls)
    for name in ("cost", "thresholds"):
        draw_curve(name, tables[name], tmp_path / f"{name}.png")


def test_tied_rows_share_their_deciles_lift():
    task, labels = kit.task_named("binary"), np.array([1, 1, 0, 1, 0, 1, 0, 0, 0, 0.0])[:, None]
    lift = task.curves(Scored(task, labels, np.array([9, 8, 8, 7, 6, 5, 4, 3, 2, 1])[:, None]), np.ones(10))["lift"]
    assert lift["lift"] == pytest.approx([2.5, 1.25, 1.25, 2.5, 0, 2.5, 0, 0, 0, 0])
    assert lift["cumulative_lift"][[0, 3, 9]] == pytest.approx([2.5, 1.875, 1])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"decision": {"min_recall": 0.5, "top_share": 0.1}}, "min_recall and top_share each fix the threshold"),
        ({"decision": {"top_share": 10}}, "decision.top_share: 10 is not allowed"),
        ({"decision": {"costs": {"false_negative": 0}}}, "decision.costs.false_negative: 0 is not allowed"),
        ({"decision": {"costs": COSTS}, "data__task": "multiclass"}, "costs doesn't apply to the multiclass task"),
        ({"decision": {"top_share": 0.1}, "data": TWO_TARGETS}, "doesn't apply to a model with several targets"),
        ({"training__metric": "cost"}, "It needs a model with decision.costs"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(changes, words):
    with pytest.raises(InputError, match=words):
        kit.config(**changes)
