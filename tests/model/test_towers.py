"""What every registered tower must do."""

import numpy as np
import polars as pl
import pytest
import tensorflow as tf

from tests import kit
from widedeep.core.config.model import MONOTONE, SIDE_OF_TOWER
from widedeep.evaluation.explain.contributions import Explainer
from widedeep.features.encoder import Encoder
from widedeep.features.tensors import raw_tensors
from widedeep.model.network import TOWERS, Network
from widedeep.model.spec import Mode
from widedeep.serving.predictor import Predictor
from widedeep.serving.save import assemble

ROWS = kit.examples(40, seed=1).select("age", "city", "plan")


def config_for(tower, **changes):
    if tower == MONOTONE:  # beside a side without columns
        own = {
            "model__monotone": {"age": "increasing"},
            "model__deep_optimizer": {"name": "adam", "learning_rate": 0.03},
        }
        return kit.config(model__sides=["wide"], features__wide=[], **own, **changes)
    return kit.config(model__sides=[tower], data__label="tier", data__task="multiclass", **changes)


@pytest.fixture(scope="module", params=TOWERS)
def trained(request, tmp_path_factory):
    return request.param, kit.fit(tmp_path_factory.mktemp("tower"), config_for(request.param))


def test_settings_know_every_tower():
    assert list(SIDE_OF_TOWER) == list(TOWERS)


def test_it_learns_alone_and_its_sides_optimizer_moves_every_variable(trained, tmp_path):
    name, model = trained
    assert model.record.history.best.metrics["average_loss"] < 0.89 * np.log(len(model.task.classes))  # a constant's
    first, again = (assemble(model.config, model.statistics, tmp_path).network for _ in range(2))
    state = model.state()
    assert all(key.startswith(f"{name}/") for key in first.towers[name].variables)
    assert first.variables(SIDE_OF_TOWER[name]).keys() == first.variables().keys()
    for key, variable in first.variables().items():
        assert tf.reduce_all(variable == again.variables()[key]), key
        assert (state[key] != variable.numpy()).any(), key


@pytest.fixture(scope="module")
def constrained(tmp_path_factory):
    config = kit.config(model__monotone={"age": "decreasing"}, model__members=2, model__frequencies=2)
    return config, kit.encode(tmp_path_factory.mktemp("constrained"), config).statistics


@pytest.mark.parametrize("name", TOWERS)
def test_whatever_its_weights_it_keeps_the_order_of_a_monotone_input(constrained, name):
    config, statistics = constrained
    config = config.model_copy(update={"model": config.model.model_copy(update={"sides": list(TOWERS)[:-1]})})
    encoder, random = Encoder(config, statistics, config.used_columns), np.random.default_rng(0)
    network, ages = Network(config, encoder.layout, 3), [-1e300, -5, *range(15, 90, 6), 1e300]
    swept = [encoder(raw_tensors(ROWS.with_columns(age=pl.lit(age, pl.Float64)), encoder.inputs)) for age in ages]
    for deviation in (0.1, 1, 30):
        network.assign({key: random.normal(0, deviation, old.shape) for key, old in network.variables().items()})
        steps = np.diff([network.towers[name](features, Mode.PREDICT) for features in swept], axis=0)
        assert (steps <= 0).all() and steps.any() == (name == MONOTONE)


def test_an_explanation_names_it_and_adds_up(trained):
    name, model = trained
    table = Explainer(Predictor(model)).table(ROWS)
    np.testing.assert_allclose(table[f"{name}_logit"], table["logit"], atol=1e-6)
    summed = table["baseline"] + table.select("^contribution_.*$").sum_horizontal()
    np.testing.assert_allclose(summed, table["logit"], atol=1e-4)


def test_a_warm_start_begins_where_its_parent_ended(trained, tmp_path):
    name, model = trained
    config = config_for(name, training__warm_start="parent", training__max_steps=0)
    child = kit.fit(tmp_path, config, parent=model, export=False)
    assert child.record.history.best.metrics == pytest.approx(model.record.history.best.metrics)
