"""What every kind of member must do. A kind that the config must ask for has an entry in SETTINGS."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import tensorflow as tf

from tests import kit
from widedeep.features.encoder import Encoder
from widedeep.features.folds.holdout import Holdout, Refit
from widedeep.features.tensors import raw_tensors
from widedeep.model.members import MEMBERS
from widedeep.model.training.history import MemberScore
from widedeep.model.training.input_fn import chunks_of
from widedeep.model.training.validation import Validated
from widedeep.model.training.workers import ALONE
from widedeep.serving.save import assemble
from widedeep.workflows.train import set_up

SETTINGS = {"model__trees": {"count": 90, "learning_rate": 0.2}}
ROWS = kit.examples(50, seed=1)


def config(**changes):
    return kit.config(**{"model__members": 3, "data__task": "multiclass", "data__label": "tier"} | SETTINGS | changes)


def logits(member, features):
    head = member.assembly.head
    return head.offset + head.scale * tf.add_n(list(member.logits(features).values())).numpy()


def encoded(ensemble, rows=ROWS):
    encoder = Encoder(ensemble.config, ensemble.statistics, ensemble.config.used_columns)
    return encoder(raw_tensors(rows, encoder.inputs))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return kit.encode(tmp_path_factory.mktemp("members"), config())


@pytest.fixture(scope="module", params=MEMBERS)
def fitted(request, data):
    with set_up(config(), data, data.folder, None, ALONE, Holdout()) as (ensemble, context):
        member = ensemble.members[request.param]
        return SimpleNamespace(member=member, state=member.fit(context), context=context, ensemble=ensemble)


def test_it_learns_and_its_ops_give_the_logits_that_it_was_judged_by(fitted, data):
    held_out = fitted.member.held_out(fitted.context, "validation")
    rows = Validated.unscored(data, "validation", fitted.ensemble.head)._replace(logits=held_out)
    assert rows.metrics(fitted.ensemble.head)["average_loss"] < 0.9 * np.log(3)

    (chunk,) = chunks_of(data, "validation", fitted.ensemble.layout)
    features, _ = tf.nest.map_structure(tf.constant, chunk).batch(fitted.ensemble.layout, 0, len(held_out))
    np.testing.assert_allclose(logits(fitted.member, features), held_out, atol=1e-5)


def test_its_state_is_plain_arrays_from_which_it_comes_back(fitted, data):
    assert all(array.dtype.kind in "fiub" for array in fitted.state.values())
    again = assemble(config(), data.statistics, data.folder).members[fitted.member.name]
    again.assign(fitted.state)
    features = encoded(fitted.ensemble)
    np.testing.assert_array_equal(logits(again, features), logits(fitted.member, features))


def test_a_refit_on_the_same_rows_repeats_it_exactly_without_judging_any(fitted, data):
    name, networks = fitted.member.name, fitted.ensemble.networks
    history = networks.history if fitted.member is networks else SimpleNamespace(members={})
    history.members[name] = MemberScore(weight=1, metrics={}, choices=fitted.member.choices)
    with set_up(config(), data, data.folder, None, ALONE, Refit(replayed=history)) as (ensemble, context):
        context.input_fn.has_validation = False
        ensemble.members[name].fit(context)
    features = encoded(ensemble)
    np.testing.assert_array_equal(logits(ensemble.members[name], features), logits(fitted.member, features))


@pytest.mark.parametrize("task", ["quantile", "poisson", "multilabel"])
def test_every_kind_keeps_each_logit_in_the_order_of_a_monotone_input(task, tmp_path):
    # The label rises with the age, but falls again from 45 to 60. A second input follows the age closely.
    rows = kit.examples(600).with_columns(y=(pl.col("age") // 15).replace(3, 0).fill_null(1) + pl.col("id") % 2)
    rows = rows.with_columns(birth=pl.col("id") % 5 - pl.col("age").fill_null(50))
    if task == "multilabel":
        rows = rows.with_columns(y=pl.concat_list(pl.col("y").clip(1, 3).cast(pl.String), "plan"))
    settings = kit.config(
        **SETTINGS,
        data__task=task,
        data__label="y",
        data__types__birth="number",
        features__columns__birth={"kind": "numeric"},
        features__deep__birth={"as": "value"},
        model__monotone={"age": "increasing"},
        training__max_epochs=1,
    )
    with set_up(settings, kit.encode(tmp_path, settings, rows), tmp_path, None, ALONE) as (ensemble, context):
        ages = [-1e300, *range(15, 90, 7), 1e300]
        swept = [encoded(ensemble, rows[:48].with_columns(age=pl.lit(age, pl.Float64))) for age in ages]
        assert ensemble.members.keys() == MEMBERS.keys()
        for member in ensemble.members.values():
            member.fit(context)
            steps = np.diff([logits(member, features) for features in swept], axis=0)
            assert (steps >= 0).all() and steps.any(), member.name


def test_no_kind_is_judged_on_a_group_that_it_learned_from(tmp_path):
    # Coin flips, each on six rows of one customer, whose id a member can learn by heart.
    flips = np.random.default_rng(0).choice(["no", "yes"], 400)
    rows = pl.DataFrame({"id": np.arange(2400) // 6, "row": np.arange(2400), "bought": np.repeat(flips, 6)})
    settings = kit.config(
        data__types={"id": "integer", "row": "number"},
        data__split={"by": "group", "column": "id", "validation": 0.2, "test": 0},
        features={"columns": {"id": {"kind": "identity", "buckets": 400}}, "wide": ["id"]},
        model={"members": 4, "wide_optimizer": {"name": "ftrl", "learning_rate": 1.0}},
        training__patience=None,
        **SETTINGS,
    )
    with set_up(settings, kit.encode(tmp_path, settings, rows), tmp_path, None, ALONE) as (ensemble, context):
        judged = Validated.unscored(context.data, "validation", ensemble.head)
        assert ensemble.members.keys() == MEMBERS.keys() and len(judged.labels) == rows.height
        for member in ensemble.members.values():
            member.fit(context)
            scores = judged._replace(logits=member.held_out(context, "validation")).metrics(ensemble.head)
            assert scores["auc"] == pytest.approx(0.5, abs=0.1)
