"""The gate's rules for `model.monotone`."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from tests import kit
from widedeep.evaluation.model_card import model_card
from widedeep.evaluation.monotone import out_of_order, swept_values
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import Predictor
from widedeep.tracking.gate.constraints import check_constraints, check_monotone
from widedeep.tracking.records import ensure_run, register_model


def test_a_monotone_version_is_swept_and_its_successor_must_stay_monotone(shop):
    model, splits = shop.train(shop.root / "monotone", model={"hidden_units": [8], "monotone": {"age": "increasing"}})
    register_model(ensure_run(shop.store, "shop", model), "shop", model, splits)
    assert "The prediction never falls as 'age' rises" in model_card("shop", model, "run", {}, splits)
    status, verdict = shop.promote("4")
    assert status == 0 and verdict["details"]["monotone"].startswith("it is increasing in 'age' for all of 66 rows")

    status, verdict = shop.promote("1")
    assert status and verdict["results"]["same constraints"] == "failed" and shop.aliases()["champion"] == "4"


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"model__monotone": {"age_band": "increasing"}}, "passed"),
        ({"model__monotone": {"age": "decreasing"}}, "failed"),
        ({}, "failed"),
        ({"model__sides": ["wide"], "features__wide": ["city"]}, "passed"),
    ],
)
def test_a_constraint_is_kept_unless_the_input_is_no_longer_read(changes, status):
    champion = SimpleNamespace(config=kit.config(model__monotone={"age": "increasing"}))
    (check,) = check_constraints(SimpleNamespace(config=kit.config(**changes)), champion)
    assert check.status == status


def test_the_scores_are_checked_and_not_the_settings(finished_project):
    predictor = Predictor(ModelFolder(finished_project / "model"))
    predictor.config = kit.config(model__monotone={"age": "decreasing"})
    (check,) = check_monotone(predictor, None)
    assert (check.status, check.detail) == ("failed", "it is not decreasing in 'age' for 16 of 16 rows")


def test_a_sweep_finds_the_rows_that_turn_far_beyond_the_usual_values():
    predictor = SimpleNamespace(
        inputs=kit.config(data__types__age="integer").inputs(),
        folder=SimpleNamespace(statistics=SimpleNamespace(typical_values={"age": [20, None, 70]})),
        logits=lambda rows: np.where(rows["age"] < rows["turn"], rows["age"].clip(0, 99), 98)[:, None],
    )
    rows = pl.DataFrame({"age": [30, None, 40], "turn": [1e30, 1e6, 1e30]})
    assert out_of_order(predictor, rows, swept_values(predictor, rows, "age"), 1).tolist() == [False, True, False]
