"""A threshold through every door."""

import shutil

import numpy as np
import polars as pl
import pytest

import widedeep
from tests import kit
from tests.tracking.gate.conftest import Shop
from tests.workflows.serve.serving import client_of
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.serving.folder import ModelFolder
from widedeep.serving.onnx.runtime import OnnxModel
from widedeep.serving.onnx.single_file import write_onnx_file
from widedeep.serving.predictor import Predictor
from widedeep.serving.saved_model import SavedModel
from widedeep.workflows.serve.follower import Follower
from widedeep.workflows.serve.request_log import RequestLog

FRESH = kit.examples(2000, seed=7)


@pytest.fixture(scope="module")
def decided(finished_project, tmp_path_factory):
    """Version 1 cuts at 0.5, and version 2 has the same weights and knows that a miss costs ten."""
    root = shutil.copytree(finished_project, tmp_path_factory.mktemp("decided") / "shop")
    kit.replace_in(root / "conf/decision/default.yaml", "false_negative: null", "false_negative: 10")
    kit.run_stages(root, ["compose", "train", "evaluate", "register"])
    FRESH.write_csv(root / "fresh.csv")
    return root


def cost_of(acted):
    bought = (FRESH["bought"] == "yes").to_numpy()
    return np.where(acted, ~bought, 10 * bought).mean()


def test_only_training_and_what_follows_it_run_again(finished_project, decided):
    stages = ("ingest", "prepare", "train")
    before, after = ([(root / f".stamps/{s}.json").read_text() for s in stages] for root in (finished_project, decided))
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, True, False]


def test_every_graph_cuts_at_the_threshold_that_the_report_names(decided, tmp_path):
    folder = ModelFolder(decided / "model")
    threshold = 1 / (1 + np.exp(-folder.task.cut))
    assert 0.04 < threshold < 0.2
    assert f"'yes' above a probability of {threshold:.4g}" in (decided / "reports/notes.txt").read_text()

    predictor = Predictor(folder)
    rows = predictor.parse(FRESH)
    expected = np.where(predictor.predict(rows)["probability"] > threshold, "yes", "no").tolist()
    assert predictor.predict(rows)["class"].to_list() == expected
    assert SavedModel(folder)(rows, ["classes"])["classes"][:, 0].astype(str).tolist() == expected
    write_onnx_file(folder, rows.head(50), tmp_path / "model.onnx")
    assert OnnxModel(tmp_path / "model.onnx")(rows, ["class"])["class"].astype(str).tolist() == expected
    assert widedeep.load(folder.path).evaluate(FRESH)["cost"] == pytest.approx(cost_of(np.array(expected) == "yes"))


def test_the_gate_charges_each_model_for_its_own_classes(finished_project, decided, capsys):
    shop = Shop(decided, capsys)
    shop.crown(1)
    shop.rules(metric="cost", require_gain=True, latency_ms=None, dry_run=False, slices=[])
    status, verdict = shop.promote("2", "--data", "fresh.csv")
    assert status == 0
    for who, root in (("champion", finished_project), ("candidate", decided)):
        acted = widedeep.load(root / "model").predict(FRESH)["class"] == "yes"
        assert verdict["metrics"][who]["cost"] == pytest.approx(cost_of(acted))
    assert "decision.costs.false_negative is 10, not off" in verdict["warnings"][0]


def test_a_shadow_is_monitored_by_its_own_threshold(finished_project, decided, tmp_path, capsys):
    served, shadow = (Follower(str(root / "model"), Project.at(tmp_path)) for root in (finished_project, decided))
    with client_of(served, RequestLog(tmp_path / "log", ["id"], shadow)) as client:
        answer = client.post("/invocations", json={"dataframe_records": FRESH.to_dicts()})
        assert answer.status_code == 200
    labels = "--labels", decided / "fresh.csv", "--key", "id"
    _, report = Shop(tmp_path, capsys).json("monitor", finished_project / "model", "log", *labels)
    (found,) = report["realised"]["shadows"]
    for key, root in (("model_metrics", finished_project), ("metrics", decided)):
        assert found[key]["recall"] == pytest.approx(widedeep.load(root / "model").evaluate(FRESH)["recall"])


def test_baselines_get_thresholds_of_their_own(decided, capsys):
    _, found = Shop(decided, capsys).json("baseline", "--metric", "cost")
    model, boosting, constant = (found["metrics"][who] for who in ("model", "boosting", "constant"))
    assert (constant["acted_share"], constant["cost"]) == (1, pytest.approx(1 - constant["label/mean"]))
    assert boosting["recall"] > 0.9
    assert found["verdicts"]["boosting"]["gain"] == pytest.approx(boosting["cost"] - model["cost"])


def test_a_refit_that_has_learned_a_new_level_keeps_its_share(tmp_path):
    """The newest rows buy more, which only the refit knows. Negatives are thinned too."""
    rows = kit.examples(4000).with_columns(
        bought=pl.when((pl.col("id") >= 2400) & (pl.col("id") % 3 > 0)).then(pl.lit("yes")).otherwise("bought")
    )
    split = {"by": "time", "column": "id", "validation": 0.2, "test": 0.2}
    model = kit.fit(
        tmp_path, kit.config(data__split=split, data__keep_negatives=0.5, decision={"top_share": 0.4}), rows
    )
    predictor = Predictor(model)
    logits = predictor.logits(predictor.parse(FRESH))
    assert (logits > model.task.cut).mean() == pytest.approx(0.4, abs=0.05)
    assert (logits > model.holdout.task.cut).mean() > 0.45


def test_the_classifier_predicts_by_the_threshold():
    X = np.random.default_rng(0).normal(size=(600, 2))
    settings = {"decision.top_share": 0.1, "training.threads": 1}
    classifier = widedeep.WideDeepClassifier(preset="quick", max_epochs=2, settings=settings)
    predicted = classifier.fit(X, np.where(X[:, 0] > 0, 7, 3)).predict(X)
    assert set(predicted) == {3, 7}
    assert (predicted == 7).mean() == pytest.approx(0.1, abs=0.07)


def test_the_classifier_refuses_to_choose_a_threshold_on_reweighted_classes():
    classifier = widedeep.WideDeepClassifier(class_weight="balanced", settings={"decision.min_precision": 0.6})
    with pytest.raises(InputError, match=r"training\.class_weights"):
        classifier.fit(np.arange(100.0)[:, None], np.arange(100) % 10 == 0)


def test_an_older_project_is_told_that_its_new_file_is_not_read(tmp_path, capsys):
    root = kit.make_project(tmp_path / "shop")
    assert "is not read" not in capsys.readouterr().err
    kit.replace_in(root / "conf/config.yaml", "  - decision: default\n", "")
    kit.run_stages(root, ["compose"])
    assert "conf/decision/default.yaml is not read" in capsys.readouterr().err


def test_a_decision_needs_validation_rows(tmp_path):
    config = kit.config(data__split={"by": "random", "validation": 0, "test": 0.2}, decision={"top_share": 0.1})
    with pytest.raises(InputError, match="the validation split has none"):
        kit.fit(tmp_path, config)


@pytest.mark.parametrize(("label", "decision"), [("bought", {"top_share": 0.1}), ("spend", {"coverage": 0.8})])
def test_a_decision_holds_for_known_groups_and_for_new_ones(tmp_path, label, decision):
    """A model knows much more of a customer whom it has met, so it gives them extremer scores and errs less."""
    random = np.random.default_rng(0)
    habits = 2 * random.normal(size=600)

    def visits(count, first):
        who, age = random.integers(first, first + 300, count), random.normal(size=count)
        signal = habits[who] + age
        bought = np.where(signal - 2 + random.logistic(size=count) > 0, "yes", "no")
        columns = {"city": who.astype(str), "age": 50 + 10 * age, "plan": "pro", "bought": bought}
        return pl.DataFrame(columns | {"spend": signal + random.normal(size=count) / 2})

    split = {"by": "group", "column": "city", "validation": 0.25, "known": 0.15, "test": 0}
    task = {"data__task": "regression"} if label == "spend" else {}
    config = kit.config(data__split=split, data__label=label, decision=decision, training__max_epochs=6, **task)
    folder = kit.fit(tmp_path, config, visits(6000, 0))
    assert folder.has_graph
    model = widedeep.load(folder.path)
    known, new = (model.evaluate(visits(3000, first)) for first in (0, 300))
    if "coverage" in decision:
        assert [known["interval_coverage"], new["interval_coverage"]] == pytest.approx([0.8, 0.8], abs=0.08)
        assert known["interval_width"] < new["interval_width"] / 2
    else:
        assert new["acted_share"] < known["acted_share"] == pytest.approx(0.1, abs=0.035)
