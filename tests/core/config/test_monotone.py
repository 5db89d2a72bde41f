"""What `model.monotone` accepts, what it takes from the sides, and what it refuses."""

import re

import pytest

from tests import kit
from widedeep.core.config.composition import compose_config
from widedeep.core.config.overrides import merged, nested
from widedeep.core.config.project import Project
from widedeep.core.config.validation import validate
from widedeep.core.errors import InputError

DEBT = {"data__types__Debt k.EUR": "number", "features__columns__debt": {"kind": "numeric", "source": "Debt k.EUR"}}
FALLS_WITH_DEBT = {"Debt k.EUR": ("debt", "decreasing")}


def test_the_sides_lose_every_column_that_reads_the_input():
    config = kit.config(
        model__monotone={"age": "increasing"},
        features__columns__age_x_city={"kind": "crossed", "of": ["age_band", "city"], "buckets": 9},
        features__wide=["age_band", "age_x_city", "city"],
    )
    assert (config.wide_columns, config.deep_columns) == (["city"], ["city", "plan"])
    assert config.used_columns == ["age", "city", "plan"] and config.towers == ["wide", "deep", "monotone"]


@pytest.mark.parametrize(
    "overrides",
    [
        ["model.monotone.Debt k.EUR=decreasing"],
        ["model.monotone.debt=decreasing", "model.monotone.age=null"],
        {"model.monotone": {"Debt k.EUR": "decreasing"}},
        {"model": {"monotone": {"Debt k.EUR": "decreasing"}}},
    ],
)
def test_fit_and_init_take_any_name(overrides):
    assert validate(merged(kit.settings(**DEBT), nested(overrides))).constraints == FALLS_WITH_DEBT


def test_and_so_does_hydra(tmp_path):
    project = Project.at(kit.make_project(tmp_path))
    debt = ["+data.types={Debt k.EUR: number}", "+features.columns.debt={kind: numeric, source: Debt k.EUR}"]
    for override in ("+model.monotone.debt=decreasing", "+model.monotone={Debt k.EUR: decreasing}"):
        assert compose_config(project, [*debt, override]).constraints == FALLS_WITH_DEBT
    dotted = ["+data.types={a.b: number}", "+features.columns.ab={kind: numeric, source: a.b}"]
    assert compose_config(project, [*dotted, "+model.monotone.a.b=increasing"]).monotone_columns == {"ab": 1}


TARGETS = {"bought": {"classes": ["no", "yes"]}, "tier": {"task": "multiclass", "classes": ["low", "mid", "top"]}}


@pytest.mark.parametrize(
    ("monotone", "changes", "message"),
    [
        ({"agee": "increasing"}, {}, "model.monotone.agee: that is no input of the model. Did you mean 'age'?"),
        ({"age": "increase"}, {}, "model.monotone.age: 'increase' is unknown. Did you mean 'increasing'"),
        ("age", {}, "give each column a direction"),
        (["age"], {}, "give each column a direction"),
        ({"city": "increasing"}, {}, "'city' is text, which has no order"),
        ({"city_x_plan": "increasing"}, {}, "no input of the model"),
        ({"bought": "increasing"}, {}, "that is the label"),
        ({"age": "increasing", "age_band": "decreasing"}, {}, "'age' has both directions"),
        ({"id": "increasing"}, {"data__types__id": "integer"}, "features.columns: {kind: numeric, source: id}"),
        ({"age": "increasing"}, {"data__task": "multiclass", "data__label": "tier"}, "the classes of 'tier' can't"),
        ({"age": "increasing"}, {"data__task": "several", "data__targets": TARGETS}, "the classes of 'tier' can't"),
        ({"age": "increasing"}, {"model__model_fn": "own.py:model_fn"}, "a model_fn may do anything"),
        (
            {"age": "increasing"},
            {"data__joins": [{"files": "ages.csv", "key": "age", "columns": ["plan"]}]},
            "other inputs are made from 'age'",
        ),
        (
            {"age": "increasing"},
            {"data__types__day": {"type": "datetime", "hour": "age"}},
            "other inputs are made from 'age'",
        ),
    ],
)
def test_what_has_no_meaning_or_no_guarantee_is_refused(monotone, changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        kit.config(model__monotone=monotone, **changes)
