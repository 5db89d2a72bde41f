"""What every registered task and each of its metrics must do."""

import numpy as np
import polars as pl
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.kit import task_named
from widedeep.columns.statistics import LabelStatistics
from widedeep.inference.plots import draw_curve
from widedeep.tasks import TASKS, comparable_metrics, higher_is_better
from widedeep.tasks.metrics import Scored

pytestmark = pytest.mark.parametrize("name", TASKS)
ROWS = 80


def drawn(name, seed=0):
    """A task with encoded labels, logits that rise within a row, and weights."""
    task, random = task_named(name), np.random.default_rng(seed)
    if task.classes and task.label_is_list:
        labels = [[str(c) for c in random.choice(task.classes, random.integers(1, 3))] for _ in range(ROWS)]
    else:
        labels = random.permutation(np.resize(task.classes or np.arange(7.0), ROWS))
    logits = np.sort(random.normal(size=(ROWS, len(task.outputs))), axis=1)
    return task, task.encode(pl.Series(labels)), logits, random.uniform(0.5, 2, ROWS)


def test_the_graph_and_numpy_agree_on_the_loss_and_the_link(name):
    task, labels, logits, _ = drawn(name)
    raw = tf.constant(logits, tf.float32)
    losses = task.training_losses(raw, tf.constant(labels, tf.float32), np.float32(0), np.float32(1))
    assert losses.numpy().mean(axis=1) == pytest.approx(task.losses(labels, logits), rel=1e-4, abs=1e-5)
    outputs = {key: tensor.numpy() for key, tensor in task.predictions(raw).items()}
    assert task.predicted_numbers(outputs) == pytest.approx(task.expectations(logits), rel=1e-4)
    assert len(task.prediction_columns) == len(task.outputs) + ("class_ids" in outputs)
    if "class_ids" in outputs:
        assert outputs["class_ids"][:, 0].tolist() == task.called(logits).tolist()


def test_the_residuals_point_down_the_slope_of_the_loss(name):
    task, labels, logits, _ = drawn(name)
    steps = 1e-7 * np.eye(logits.shape[1])
    falls = np.stack([task.losses(labels, logits - s) - task.losses(labels, logits + s) for s in steps], axis=1)
    residuals = task.residuals(labels, logits)
    assert falls / np.abs(falls).sum() == pytest.approx(residuals / np.abs(residuals).sum(), abs=1e-7)
    assert (task.curvatures(logits) > 0).all()


def test_no_constant_has_a_lower_loss_than_the_tasks_own(name):
    task, labels, logits, weights = drawn(name)
    best = np.tile(task.constant_logits(labels, weights), (ROWS, 1))
    others = [weights @ task.losses(labels, best + step * size) for step in logits[:20] for size in (0.01, 1)]
    assert weights @ task.losses(labels, best) <= min(others) + 1e-9


def test_scaling_gives_an_offset_and_a_scale_for_every_output(name):
    task = task_named(name)
    offset, scale = task.scaling(LabelStatistics(classes=task.classes, mean=[3.0], deviation=[2.0]))
    assert np.isfinite(np.broadcast_to(offset + task.sampling_offset(None), len(task.outputs))).all()
    assert (np.broadcast_to(scale, len(task.outputs)) > 0).all()


@given(seed=st.integers(0, 10_000))
def test_a_weight_counts_as_that_many_copies_of_a_row(name, seed):
    task, labels, logits, _ = drawn(name, seed)
    logits, copies = logits.round(), np.random.default_rng(seed).integers(0, 4, ROWS)  # rounding makes ties
    rows = np.repeat(np.arange(ROWS), copies)
    expected = task.evaluate(labels[rows], logits[rows], np.ones(len(rows)))
    assert task.evaluate(labels, logits, copies) == pytest.approx(expected)


def test_each_metric_prefers_the_model_that_knows_the_labels(name):
    task, labels, logits, weights = drawn(name)
    informed = logits
    for _ in range(300):
        informed = informed + 0.05 * task.residuals(labels, informed)
    before, after = (task.evaluate(labels, scores, weights) for scores in (logits - 1, informed))
    for metric in [*comparable_metrics(task), task.baseline_metric]:
        assert (after[metric] > before[metric]) == higher_is_better(metric), metric


def test_every_curve_can_be_drawn(name, tmp_path):
    task, labels, logits, weights = drawn(name)
    curves = task.curves(Scored(task, labels, logits), weights)
    for title, columns in curves.items():
        draw_curve(title, pl.DataFrame(columns), tmp_path / f"{title}.png")
    assert len(list(tmp_path.iterdir())) == len(curves) > 0
