"""`lower` and `upper` through every door."""

import json

import numpy as np
import polars as pl
import pytest

import widedeep
from tests import kit
from tests.tracking.gate.conftest import Shop
from tests.workflows.serve.serving import client_of
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.core.markdown import as_text
from widedeep.evaluation.explain.contributions import Explainer
from widedeep.evaluation.model_card import model_card
from widedeep.serving.folder import ModelFolder
from widedeep.serving.onnx.runtime import OnnxModel
from widedeep.serving.onnx.single_file import write_onnx_file
from widedeep.serving.predictor import Predictor
from widedeep.serving.save import export_folder
from widedeep.serving.saved_model import SavedModel
from widedeep.tracking.records import ensure_run, register_model
from widedeep.workflows.backtest.report import BacktestReport, PeriodScores
from widedeep.workflows.serve.follower import Follower
from widedeep.workflows.serve.request_log import RequestLog

NUMBER = {"data__label": "spend", "data__task": "regression", "decision": {"coverage": 0.8}}


def customers(rows, seed=0, noise=1.0):
    """What they spend is far harder to tell in Lima."""
    frame = kit.examples(rows, seed)
    spread = noise * np.where(frame["city"] == "Lima", 150_000, 10_000)
    return frame.with_columns(pl.col("spend") + spread * np.random.default_rng(seed + 1).normal(size=rows))


FRESH = customers(3000, seed=7)


def covered(predicted, labels):
    return ((predicted["lower"] <= labels) & (labels <= predicted["upper"])).to_numpy()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Split by time, so the model that ships is a refit."""
    root = kit.make_project(tmp_path_factory.mktemp("intervals") / "shop")
    customers(4000).write_csv(root / "data/raw/shop.csv")
    split = {"by": "time", "column": "id", "validation": 0.25, "test": 0.2}
    path = root / "conf/data/shop.yaml"
    path.write_text(json.dumps(kit.settings(data__split=split, **NUMBER)["data"]))
    kit.replace_in(root / "conf/decision/default.yaml", "coverage: null", "coverage: 0.8")
    kit.run_stages(root)
    FRESH.write_csv(root / "fresh.csv")
    customers(1000, seed=8, noise=2).write_csv(root / "wilder.csv")
    return root


def test_a_refit_covers_new_rows_in_each_city(project):
    model = widedeep.load(project / "model")
    predicted = model.predict(FRESH)
    assert predicted.columns == ["prediction", "lower", "upper"]
    assert ((predicted["lower"] < predicted["prediction"]) & (predicted["prediction"] < predicted["upper"])).all()
    hits, in_lima = covered(predicted, FRESH["spend"]), (FRESH["city"] == "Lima").to_numpy()
    assert [hits[in_lima].mean(), hits[~in_lima].mean()] == pytest.approx([0.8, 0.8], abs=0.1)
    widths = (predicted["upper"] - predicted["lower"]).to_numpy()
    assert widths[in_lima].mean() > 3 * widths[~in_lima].mean()
    metrics = model.evaluate(FRESH)
    assert [metrics["interval_coverage"], metrics["interval_width"]] == pytest.approx([hits.mean(), widths.mean()])
    assert model.predict_labels(FRESH).equals(predicted["prediction"])


def test_every_graph_gives_the_same_bounds(project, tmp_path):
    predictor = Predictor(folder := ModelFolder(project / "model"))
    rows = predictor.parse(FRESH)
    write_onnx_file(folder, rows, tmp_path / "model.onnx")
    for runtime in (SavedModel(folder), OnnxModel(tmp_path / "model.onnx")):
        for name, found in runtime(rows, ["lower", "upper"]).items():
            assert found.ravel() == pytest.approx(predictor.predict(rows)[name].to_numpy(), abs=1)
    assert Explainer(predictor).table(rows[:2])["prediction"].equals(predictor.predict(rows[:2])["prediction"])


def test_the_report_gives_the_coverage_and_the_width(project):
    test = json.loads((project / "reports/metrics.json").read_text())["test"]
    assert test["interval_coverage"] == pytest.approx(0.8, abs=0.06)
    share, low, high = (test[f"interval_coverage{end}"] for end in ("", "_low", "_high"))
    margin = 1.96 * (share * (1 - share) / 800) ** 0.5
    assert [low, high] == pytest.approx([share - margin, share + margin], abs=0.004)
    sentence = f"{share:.1%} of the test rows (95% interval: {low:.1%} to {high:.1%})"
    assert sentence in (project / "reports/notes.txt").read_text()
    assert as_text(sentence) in model_card("shop", ModelFolder(project / "model"), "run", {"test": test}, None)
    curve = json.loads((project / "reports/curves/intervals.json").read_text())
    assert np.mean([tenth["width"] for tenth in curve]) == pytest.approx(test["interval_width"], rel=0.01)


def test_the_gate_and_the_monitor_notice_when_the_coverage_falls(project, capsys):
    shop = Shop(project, capsys)
    shop.rules(latency_ms=None)
    for file, result in (("fresh.csv", "passed"), ("wilder.csv", "failed")):
        assert shop.promote("1", "--dry-run", "--data", file)[1]["results"]["promised interval_coverage"] == result
        alarms = shop.json("monitor", "model", file)[1]["alarms"]
        assert any("interval_coverage" in alarm["detail"] for alarm in alarms) == (result == "failed")


def test_the_server_answers_with_the_bounds_and_logs_a_shadows(project, tmp_path, capsys):
    served, shadow = (Follower(str(project / path), Project.at(tmp_path)) for path in ("model", "model/holdout"))
    rows = FRESH.head(500)
    with client_of(served, RequestLog(tmp_path / "log", ["id"], shadow)) as client:
        answer = client.post("/invocations", json={"dataframe_records": rows.to_dicts()}).json()["predictions"]
    expected = widedeep.load(project / "model").predict(rows)
    assert pl.DataFrame(answer).to_numpy() == pytest.approx(expected.to_numpy())
    labels = "--labels", project / "fresh.csv", "--key", "id"
    (found,) = Shop(tmp_path, capsys).json("monitor", project / "model", "log", *labels)[1]["realised"]["shadows"]
    width = widedeep.load(project / "model/holdout").evaluate(rows)["interval_width"]
    assert found["metrics"]["interval_width"] == pytest.approx(width)


def test_a_backtest_sums_up_the_coverage_of_its_periods():
    scores = [{"model": {"mae": 1, "interval_coverage": share, "interval_width": 3}} for share in (0.7, 0.8)]
    report = BacktestReport("mae", "day", "run", [PeriodScores("", "", 9, 9, "", own) for own in scores])
    assert report.intervals["interval_coverage"] == [0.7, 0.8]
    assert report.spread["interval_coverage"]["mean"] == pytest.approx(0.75)


def test_a_version_may_gain_an_interval_but_not_lose_it(project, capsys, tmp_path):
    shop = Shop(project, capsys)
    shop.rules(latency_ms=None, dry_run=False, slices=[], margin=1)
    data = kit.settings(**NUMBER)["data"]
    plain, splits = shop.train(tmp_path / "plain", data=data, decision={}, training={"max_epochs": 1, "threads": 1})
    register_model(ensure_run(shop.store, "shop", plain), "shop", plain, splits)
    shop.crown(2)
    status, verdict = shop.promote("1", "--data", "fresh.csv")
    assert status == 0
    assert ["interval_width" in verdict["metrics"][who] for who in ("candidate", "champion")] == [True, False]
    assert shop.promote("2", "--data", "fresh.csv")[1]["results"]["same outputs"] == "failed"


def test_counts_from_cross_validation_are_never_bounded_below_zero_and_a_trial_keeps_its_interval(tmp_path):
    def counted(frame):
        rates = np.exp((frame["age"].fill_null(49).to_numpy() - 49) / 15)
        return frame.with_columns(spend=np.random.default_rng(frame.height).poisson(rates))

    config = kit.config(**NUMBER | {"data__task": "poisson"}, model__members=2)
    trial = kit.fit(tmp_path, config, counted(kit.examples(2000)), export=False)
    fresh = counted(FRESH)
    predicted = Predictor(export_folder(trial, tmp_path / "exported")).predict_raw(fresh)
    assert predicted["lower"].min() == 0
    assert covered(predicted, fresh["spend"]).mean() == pytest.approx(0.8, abs=0.05)


def test_the_regressor_predicts_one_number_and_an_interval_around_a_quantile_far_from_zero():
    X = np.random.default_rng(0).normal(size=(1500, 2))
    y = 1e9 + X[:, 0] + X[:, 1]
    settings = {"decision.coverage": 0.5, "training.threads": 1}
    regressor = widedeep.WideDeepRegressor(preset="quick", loss="quantile", max_epochs=2, settings=settings)
    predicted, (lower, upper) = regressor.fit(X[:, :1], y).predict(X[:, :1]), regressor.predict_interval(X[:, :1]).T
    assert ((lower < predicted) & (predicted < upper)).all()
    assert ((lower <= y) & (y <= upper)).mean() == pytest.approx(0.5, abs=0.12)


def test_too_few_rows_are_refused_before_training(tmp_path):
    config = kit.config(**NUMBER | {"decision": {"coverage": 0.999}})
    with pytest.raises(InputError, match=r"covers 99\.9% needs 2,000 held-out rows, and there are 2\d\d\b"):
        kit.fit(tmp_path, config, on_validation=pytest.fail)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data__label": "bought", "data__task": "binary"}, "doesn't apply to the binary task"),
        ({"data__label_dimension": 2}, "for a label of one number"),
        ({"decision": {"coverage": 80}}, "less than 1"),
    ],
)
def test_what_has_no_interval_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        kit.config(**NUMBER | changes)
