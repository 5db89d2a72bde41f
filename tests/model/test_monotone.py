"""`model.monotone` holds for the whole model, whatever its weights and whatever the values."""

import numpy as np
import polars as pl
import pytest

from tests import kit
from widedeep.core.errors import InputError
from widedeep.serving.onnx.model_graph import write_graph
from widedeep.serving.onnx.runtime import OnnxModel
from widedeep.serving.predictor import Predictor
from widedeep.serving.save import restore
from widedeep.serving.saved_model import SavedModel
from widedeep.serving.saved_model_export import Serving

MONOTONE = {"age": "increasing", "Debt (k.EUR)": "decreasing", "since": "increasing", "visits": "decreasing"}
FAR = [0, 1e-300, 1, 1e3, 1e9, 1e16, 1e39, 1e300]
VALUES = {
    "age": pl.Series(np.unique([*np.arange(10, 90, 2.5), *FAR, *-np.array(FAR)])),
    "Debt (k.EUR)": pl.Series(np.unique([*np.geomspace(0.01, 100, 30), *FAR, *-np.array(FAR)])),
    "since": pl.Series(np.unique([*(1.6e9 + 86_400 * np.arange(-20, 400, 11)), -1e12, 0, 1e12])),
    "visits": pl.Series([-(2**62), -1, *range(12), 1000, 2**62]),
}


def examples(rows=900, seed=0):
    """The labels zigzag with each constrained input, so that a model which may follow them does."""
    random, frame = np.random.default_rng(seed), kit.examples(rows, seed)
    debt, days, visits = random.lognormal(size=rows), random.integers(0, 365, rows), random.integers(0, 9, rows)
    age = frame["age"].fill_null(50).to_numpy()
    signal = age / 20 + 2 * np.sin(age / 5) - np.sin(3 * np.log(debt)) + (days % 7 < 2) + visits % 2 - visits / 4
    signal += 1.5 * (frame["city"] == "Lima").to_numpy() + random.normal(size=rows) / 2 - 2
    return frame.with_columns(
        pl.Series("Debt (k.EUR)", debt),
        since=pl.Series(1_600_000_000_000 + 86_400_000 * days).cast(pl.Datetime("ms")),
        visits=visits,
        birth=2024 - age + random.normal(size=rows),  # of which the trees would take a difference with the age
        bought=pl.Series(np.where(signal > 0, "yes", "no")),
        spend=signal,
    )


def config(**changes):
    """Every way in which a number can reach a model."""
    settings = kit.settings()
    types = {"Debt (k.EUR)": "number", "since": "datetime", "visits": "integer", "birth": "number"}
    features = settings["features"]
    features["columns"] |= {
        "age": {"kind": "numeric", "normalize": "robust", "pieces": 8},
        "age_raw": {"kind": "numeric", "source": "age", "normalize": "raw"},
        "age_x_city": {"kind": "crossed", "of": ["age_band", "city"], "buckets": 50},
        "birth": {"kind": "numeric"},
        "debt": {"kind": "numeric", "source": "Debt (k.EUR)", "normalize": "log"},
        "plan_by_debt": {"kind": "vocabulary", "source": "plan", "weights": "Debt (k.EUR)"},
        "since": {"kind": "numeric", "normalize": "quantile"},
        "weekday": {"kind": "date_part", "source": "since", "part": "weekday"},
        "visits": {"kind": "numeric"},
        "visits_id": {"kind": "vocabulary", "source": "visits"},
        "visits_hash": {"kind": "hashed", "source": "visits", "buckets": 30},
        "visits_x_plan": {"kind": "crossed", "of": [{"source": "visits"}, "plan"], "buckets": 90},
    }
    features["wide"] += ["age_raw", "age_x_city", "plan_by_debt", "weekday", "visits_id", "visits_hash"]
    features["wide"] += ["visits_x_plan"]
    features["deep"] |= {name: {"as": "value"} for name in ("birth", "debt", "since", "visits")}
    features["deep"] |= {"visits_id": {"as": "embedding", "dimension": 2}}
    own = {"data__types": settings["data"]["types"] | types, "features": features, "model__monotone": MONOTONE}
    return kit.config(**own | changes)


def awkward_rows(predictor):
    """Usual rows, and those whose other inputs are missing, unseen or far out, which switches the fallbacks on."""
    rows = predictor.parse(examples(36, seed=1).select(*predictor.inputs))
    place = pl.int_range(pl.len())
    return rows.with_columns(
        *(pl.when(place % 9 != n).then(name).alias(name) for n, name in enumerate(rows.columns) if name != "city"),
        city=pl.when(place % 4 == 0).then(pl.lit("Bern")).otherwise("city"),
    ).with_columns(birth=pl.when(place % 7 == 0).then(1e12).otherwise("birth"))


def broken(predictor):
    """The inputs against whose direction some logit moves. There is no tolerance: not even rounding may do so."""
    rows, found = awkward_rows(predictor), set()
    for name, direction in MONOTONE.items():
        frames = (rows.with_columns(pl.lit(value, rows[name].dtype).alias(name)) for value in VALUES[name])
        steps = np.diff([predictor.logits(frame) for frame in frames], axis=0)
        assert np.isfinite(steps).all() and steps.any(), name
        found |= {name} if (steps * (1 if direction == "increasing" else -1) < 0).any() else set()
    return found


def through_onnx(assembly, model, folder):
    write_graph(assembly, Serving(assembly), folder / "other.onnx")
    return Predictor(model, OnnxModel(folder / "other.onnx"))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Networks, trees, and a variant of each. The towers' contract suite has the other towers."""
    mix = {
        "small": {"kind": "networks", "weight": 0.1, "model": {"batch_norm": False, "frequencies": 0}},
        "stumps": {"kind": "trees", "weight": 0.2, "model": {"trees": {"leaves": 3}}},
    }
    model = {"members": 2, "hidden_units": [4], "batch_norm": True, "frequencies": 2, "monotone": MONOTONE}
    model |= {"trees": {"count": 40, "learning_rate": 0.3, "leaf_rows": 3}, "mix": mix}
    settings = config(model=model, training__calibrate=True, training__max_epochs=2)
    return kit.fit(tmp_path_factory.mktemp("whole"), settings, examples())


def test_a_trained_mix_keeps_the_order_in_onnx_and_in_tensorflow(whole):
    assert whole.statistics.member_weights.keys() == {"networks", "trees", "small", "stumps"}
    assert whole.has_graph and whole.statistics.fallbacks.corrections
    assert not broken(Predictor(whole)) and not broken(Predictor(whole, SavedModel(whole)))


def test_so_does_one_with_random_weights(whole, tmp_path):
    assembly, random, state = restore(whole), np.random.default_rng(0), whole.state()
    for name, array in state.items():
        if "trees/" not in name and "variance" not in name and array.dtype == np.float32:
            state[name] = random.normal(size=array.shape).astype(np.float32)
    assembly.assign(state)
    assert not broken(through_onnx(assembly, whole, tmp_path))


def test_without_the_setting_every_order_breaks(tmp_path):
    model = kit.fit(tmp_path, config(model__monotone={}, training__max_epochs=2), examples())
    assert broken(Predictor(model)) == MONOTONE.keys()


def test_it_learns_a_slope_that_depends_on_another_input(tmp_path):
    rows = kit.examples(1500).drop_nulls().with_columns(slope=pl.when(city="Lima").then(3.0).otherwise(0.0))
    rows = rows.with_columns(spend=-pl.col("slope") * pl.col("age").clip(upper_bound=50))
    settings = kit.config(
        data__label="spend",
        data__task="regression",
        model__monotone={"age": "decreasing"},
        model__deep_optimizer={"name": "adam", "learning_rate": 0.02, "schedule": {"kind": "linear", "rate": 0}},
        training__max_epochs=20,
    )
    predictor = Predictor(kit.fit(tmp_path, settings, rows))
    asked = pl.DataFrame({"age": [20, 50, 75] * 2, "city": ["Lima"] * 3 + ["Oslo"] * 3, "plan": "pro"})
    np.testing.assert_allclose(predictor.predict_raw(asked)["prediction"], [-60, -150, -150, 0, 0, 0], atol=8)


def test_a_warm_start_can_add_a_constraint(tmp_path, capsys):
    parent = kit.fit(tmp_path / "parent", kit.config(training__max_epochs=1), export=False)
    settings = kit.config(model__monotone={"age": "increasing"}, training__warm_start="p", training__max_steps=0)
    child = kit.fit(tmp_path, settings, parent=parent, export=False)
    assert len(child.statistics.columns["age"].piece_edges) == 17
    np.testing.assert_array_equal(child.state()["deep/table_4"], parent.state()["deep/table_4"])
    said = capsys.readouterr().err
    assert "the monotone tower, as model.monotone" in said and "'age_band' on the wide side, now unused" in said


def test_every_member_shares_the_constraints():
    variant = {"kind": "networks", "weight": 0.5, "model": {"monotone": None}}
    with pytest.raises(InputError, match=r"all members share model\.monotone"):
        config(model__mix={"free": variant})
