"""From a log to recommendations, by every way in."""

import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal
from sklearn.metrics import log_loss

import widedeep
from tests import kit
from tests.recommend import logs
from tests.workflows.serve.serving import client_of
from widedeep.core.config.project import Project
from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.errors import InputError
from widedeep.data.splits.folder import Splits
from widedeep.evaluation.evaluator import evaluator_of
from widedeep.features.encoded import EncodedData
from widedeep.features.layout import build_layout
from widedeep.model.training.workers import ALONE
from widedeep.recommend.input_fn import SampledInputFn
from widedeep.serving.folder import ModelFolder
from widedeep.serving.log_format import METADATA_KEY, Header, LoggedModel
from widedeep.serving.predictor import Predictor
from widedeep.tracking.gate.rows import FileRows, SplitRows
from widedeep.tracking.gate.rules import check_further
from widedeep.workflows.backtest import replay
from widedeep.workflows.serve.follower import Follower

EVENTS, ITEMS = logs.shop()
ROLES = {"user": "user", "item": "item", "time": "time"}


def output(shop, tmp_path, command, *arguments, model="model", **tables):
    """A command's table. Each of `tables` is written to a file, for the flag of its name or else as an argument."""
    for name, table in tables.items():
        pl.DataFrame(table).write_csv(tmp_path / f"{name}.csv")
        arguments += (*([] if name == "rows" else [f"--{name}"]), tmp_path / f"{name}.csv")
    assert kit.cli(shop, command, model, *arguments, "-o", tmp_path / "out.parquet") == 0
    return pl.read_parquet(tmp_path / "out.parquet")


@pytest.fixture(scope="module")
def client(shop):
    with client_of(Follower(str(shop / "model"), Project.at(shop))) as client:
        yield client


def test_the_report_is_what_recommend_gives_from_the_log_before_the_test_split(shop, tmp_path):
    reported = json.loads((shop / "reports/metrics.json").read_text())["test"]
    is_earlier = pl.col("time").dt.epoch("s") < Splits(shop / "data/splits").scan("test").collect()["time"].min()
    (earlier := EVENTS.filter(is_earlier)).write_csv(tmp_path / "earlier.csv")
    later = EVENTS.filter(~is_earlier, pl.col("user").is_in(earlier["user"].implode()))
    wanted = later.join(earlier, on=["user", "item"], how="anti").sort("time").unique("user", keep="first")
    top = output(shop, tmp_path, "recommend", "--tables", tmp_path / "earlier.csv")
    ranks = top.join(wanted, on=["user", "item"])["rank"].to_numpy()
    gains = np.append(1 / np.log2(1 + ranks), np.zeros(wanted.height - len(ranks)))
    assert (reported["ndcg_at_10"], reported["ranked_users"]) == (pytest.approx(gains.mean(), abs=1e-6), wanted.height)
    notes, new = (shop / "reports/notes.txt").read_text(), EVENTS["user"].n_unique() - earlier["user"].n_unique()
    assert f"ndcg_at_10 is {gains.mean():.3f} ± {1.96 * gains.std(ddof=1) / len(gains) ** 0.5:.3f} for lists" in notes
    assert f"{wanted.height} users who came back, of {earlier['user'].n_unique()} known ones" in notes
    assert f"live_ndcg_at_10 is {reported['live_ndcg_at_10']:.3f}" in notes
    assert f"{wanted.height + new} users, {new} of them new" in notes
    assert 0.5 < reported["coverage_at_10"] <= 1
    assert reported["candidate_recall"] > reported["hit_rate_at_10"] > 0.6
    assert reported["ndcg_at_10"] > reported["neighbours/ndcg_at_10"] > reported["ease/ndcg_at_10"]
    assert reported["neighbours/ndcg_at_10"] > 5 * reported["popularity/ndcg_at_10"]
    assert (shop / "reports/plots/hit_rates.png").exists()


def test_every_user_gets_items_that_no_split_has_for_them(shop, tmp_path):
    top = output(shop, tmp_path, "recommend", "-k", "5")
    assert top.columns == ["user", "rank", "item", "score"]
    assert top["rank"].to_list() == [1, 2, 3, 4, 5] * EVENTS["user"].n_unique()
    assert top.join(EVENTS, on=["user", "item"]).is_empty()
    assert top.select((pl.col("score").diff().over("user") > 0).any()).item() is False
    scored = output(shop, tmp_path, "predict", rows=top.select("item", "user"))
    np.testing.assert_allclose(scored["score"], top["score"], atol=1e-5)
    everything = output(shop, tmp_path, "recommend", "-k", "500", "--include-seen", users={"user": ["u1"]})
    assert everything["item"].sort().equals(ITEMS["item"].sort())


def test_new_users_own_events_and_new_items(shop, tmp_path, capsys):
    events = {"user": ["fan", "fan", "fan"], "item": ["i3", "i4", "gone"]}
    top = output(shop, tmp_path, "recommend", "-k", "20", users={"user": ["nobody", "fan"]}, events=events)
    assert "1 of 3 rows are left out" in capsys.readouterr().err
    fan = top.filter(user="fan")["item"].to_list()
    assert (fan[0], top.filter(user="nobody").height) == ("i5", 20)
    assert not {"i3", "i4"} & set(fan)

    # i125 has no events, and the brand of i3 and i4.
    limited = output(
        shop, tmp_path, "recommend", events=events, users={"user": ["fan"]}, items={"item": ["i55", "i125", "i4"]}
    )
    assert limited["item"].to_list() == ["i125", "i55"]
    brand = EVENTS.join(ITEMS, on="item").filter(user="u1").sort("time")["brand"][-1]
    own, other = output(shop, tmp_path, "predict", rows={"user": "u1", "item": "unlisted", "brand": [brand, "none"]})[
        "score"
    ]
    assert own > other


def test_an_ambiguous_date_is_refused_until_its_format_is_given(shop, tmp_path, capsys):
    (tmp_path / "late.csv").write_text("User;Item;Time\nu2;i31;01/02/2026\n")
    assert kit.cli(shop, "recommend", "model", "--events", tmp_path / "late.csv") == 2
    assert "-S data.types.time.format=" in capsys.readouterr().err
    given = ("--events", tmp_path / "late.csv", "-S", "data.types.time.format=%d/%m/%Y")
    found = output(shop, tmp_path, "recommend", *given, users={"user": ["u2"]})
    events = {"user": ["u2"], "item": ["i31"], "time": ["2026-02-01"]}
    assert found.equals(output(shop, tmp_path, "recommend", users={"user": ["u2"]}, events=events))


def test_the_server_python_and_mlflow_agree_with_the_command(shop, client, tmp_path):
    import mlflow.pyfunc

    events = [{"user": "u2", "item": "i31", "time": "2026-01-01"}]
    expected = output(shop, tmp_path, "recommend", "-k", "3", users={"user": ["u2", "7"]}, events=events)
    answer = client.post("/recommend", json={"users": ["u2", 7], "k": 3, "events": events}).json()
    assert_frame_equal(pl.DataFrame(answer["recommendations"]), expected, check_dtypes=False, abs_tol=1e-5)
    limited = client.post("/recommend", json={"user": "nobody", "items": ["i1", "?", "i2"], "events": ["!"]}).json()
    assert {row["item"] for row in limited["recommendations"]} == {"i1", "i2"}
    assert (limited["unknown_items"], "unknown_items" in answer) == (["?", "!"], False)

    pairs = expected.tail(3).select("user", "item")
    logged = mlflow.pyfunc.load_model(str(next((shop / "mlruns").rglob("MLmodel")).parent))
    served = client.post("/invocations", json={"dataframe_records": pairs.to_dicts()}).json()["predictions"]
    for scores in (
        widedeep.load(shop / "model").predict(pairs),
        logged.predict(pairs.to_pandas()),
        pl.DataFrame(served),
    ):
        np.testing.assert_allclose(scores["score"], expected["score"][3:], atol=1e-5)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({}, 400, "`users`"),
        ({"users": ["u1"], "k": 0}, 400, "k"),
        ({"users": ["u1"], "top": 3}, 400, "top"),
        ({"users": ["u1"], "events": [{"user": "u1"}]}, 400, "'item'"),
        ({"users": ["u1"], "events": [{"user": "u1", "item": "i1", "time": "soon"}]}, 400, "soon"),
        ({"user": "u1", "events": [{"item": "i1", "weight": 3}]}, 400, "events: this model doesn't read 'weight'"),
        ({"users": [{"user": "u1", "kind": "view"}]}, 400, "doesn't read 'kind'"),
        ({"users": ["u1"] * 6000}, 413, "200,000"),
    ],
)
def test_a_bad_request_is_named(body, status, words, client):
    answer = client.post("/recommend", json=body)
    assert (answer.status_code, words in answer.json()["message"]) == (status, True), answer.text


def test_the_log_stays_with_the_project_and_a_newer_one_needs_no_training(shop, tmp_path, capsys):
    stored = [path for place in ("model", "mlruns") for path in (shop / place).rglob("*") if path.is_file()]
    assert not [path for path in stored if "tables" in path.parts or b"u123" in path.read_bytes()]

    late = pl.DataFrame({"user": "fan", "item": ["i3", "i4"], "time": EVENTS["time"].tail(2)})
    (newer := pl.concat([EVENTS, late])).write_csv(tmp_path / "newer.csv")
    root = shutil.copytree(shop, tmp_path / "shop")
    before = output(root, tmp_path, "recommend")
    (log := root / "data/raw/events.csv").unlink()
    newer.write_csv(log)
    after = output(root, tmp_path, "recommend")
    assert (before.filter(user="fan").height, after.filter(user="fan")["item"][0]) == (0, "i5")

    widedeep.load(shop / "model").save(alone := tmp_path / "alone")
    assert kit.cli(tmp_path, "recommend", alone, "--tables", shop.parent / "items.csv") == 2
    assert "the event log data/raw/events.csv" in capsys.readouterr().err
    for log, expected in ((shop.parent / "events.csv", before), (tmp_path / "newer.csv", after)):
        given = ("--tables", log, "--tables", shop.parent / "items.csv")
        assert output(tmp_path, tmp_path, "recommend", *given, model=alone).equals(expected)


def test_negatives_are_fresh_each_epoch_and_follow_from_the_seed(shop):
    data, config = EncodedData(shop / "data/encoded"), ModelFolder(shop / "model").config
    config = config.model_copy(update={"training": config.training.model_copy(update={"batch_size": 10**6})})
    layout = build_layout(config, data.statistics, config.features.columns)
    input_fn = SampledInputFn(data, layout, config, ALONE)
    first, second, again = (
        input_fn.training_batches(step, 1).rows.ids[:, layout["brand"].position] for step in (0, 1, 0)
    )
    assert (first == again).all()
    assert sorted(first[::9]) == sorted(second[::9])
    assert sorted(first) != sorted(second)


def test_export_explain_and_monitor_take_a_ranker(shop, tmp_path):
    assert kit.cli(shop, "export", "model", "-o", tmp_path / "ranker.onnx") == 0
    table = output(shop, tmp_path, "explain", rows=EVENTS.head(3))
    np.testing.assert_allclose(
        table["baseline"] + table.select("^contribution_.*$").sum_horizontal(), table["logit"], atol=1e-4
    )
    assert kit.cli(tmp_path, "monitor", shop / "model", shop.parent / "events.csv") == 0


def test_the_gate_a_sweep_and_a_model_without_users(shop, tmp_path, capsys):
    root = shutil.copytree(shop, tmp_path / "shop")
    assert kit.cli(root, "promote") == 0
    kit.replace_in(root / "conf/data/shop.yaml", "keep_users: true", "keep_users: false")
    with (root / "conf/model/wide_deep.yaml").open("a") as file:
        file.write("include_tables: true\n")
    kit.replace_in(root / "conf/data/shop.yaml", "candidates: 40", "candidates: 10")
    kit.replace_in(root / "conf/training/default.yaml", "max_epochs: 3", "max_epochs: 3\nmax_steps: 0")
    kit.replace_in(root / "conf/promotion/default.yaml", "metric: null", "metric: ndcg_at_3")
    kit.run_stages(root)
    capsys.readouterr()
    assert kit.cli(root, "promote", "--json") == 1
    verdict = json.loads(capsys.readouterr().out)
    reported = json.loads((shop / "reports/metrics.json").read_text())["test"]
    own = json.loads((root / "reports/metrics.json").read_text())["test"]
    assert "A simple rule recommends better than this model" in (root / "reports/warnings.txt").read_text()
    assert own["candidate_recall"] < reported["candidate_recall"]  # so each must be judged on its own lists
    for name in ("ndcg_at_10", "candidate_recall"):
        assert verdict["metrics"]["champion"][name] == pytest.approx(reported[name])
        assert verdict["metrics"]["candidate"][name] == pytest.approx(own[name])
    assert "ndcg_at_3" in next(check for check in verdict["checks"] if check["rule"] == "no worse")["detail"]

    (events := EVENTS.filter(pl.col("user").str.contains("^u1"))).write_csv(tmp_path / "some.csv")
    kit.replace_in(root / "conf/promotion/default.yaml", "metric: ndcg_at_3", "metric: average_loss")
    assert kit.cli(root, "promote", "--json", "--data", tmp_path / "some.csv") == 1
    verdict = json.loads(capsys.readouterr().out)
    for role, project in (("candidate", root), ("champion", shop)):
        assert verdict["metrics"][role]["mrr"] == pytest.approx(
            widedeep.load(project / "model").evaluate(events)["mrr"]
        )
    assert "can't compare" in next(check for check in verdict["checks"] if check["rule"] == "no worse")["detail"]

    assert not any(b"u123" in path.read_bytes() for path in (root / "model").rglob("*") if path.is_file())
    assert not (root / "model/tables/events/users").exists()
    assert kit.cli(root, "recommend", "model") == 2
    assert "holds no users" in capsys.readouterr().err
    assert output(root, tmp_path, "recommend", events=EVENTS.head(1)).height == 10

    search = ("sweep=default", "hydra.sweeper.n_trials=1", "hydra.sweeper.metric=mrr", "training.max_steps=5")
    assert kit.cli(root, "train", "-m", *search) == 0
    assert "mrr" in "".join(capsys.readouterr())
    for sweeper, setting in (([], "training.metric"), (["sweep=default"], "hydra.sweeper.metric")):
        assert kit.cli(root, "train", "-m", *sweeper, "data.events.candidates=10,40") == 2
        assert f"Set {setting}=ndcg_at_10" in capsys.readouterr().err


COMMANDS = {
    "predict": "predict model rows.csv",
    "explain": "explain model rows.csv",
    "recommend": "recommend model --users users.csv",
}
# The weights go to the second device, as they would to a GPU. A graph that spans devices can hang.
ON_TWO_DEVICES = f"""
from tests import conftest, kit
import polars as pl
import tensorflow as tf
cpu, two = tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(cpu, two)
import mlflow.pyfunc, os, sys, widedeep
from tests.workflows.serve.serving import client_of
from widedeep.core.config.project import Project
from widedeep.workflows.serve.follower import Follower
from widedeep.tracking.store import Store

os.chdir(sys.argv[1])
rows, users = pl.read_csv("rows.csv"), pl.read_csv("users.csv").to_series().to_list()
with tf.device("CPU:1"):
    for command in ("stage evaluate", "stage register", "promote", "monitor model rows.csv", "export model -o m.onnx"):
        assert kit.cli(".", *command.split()) == 0, command
    for name, command in {COMMANDS}.items():
        assert kit.cli(".", *command.split(), "-o", name + ".parquet") == 0, command
    model = widedeep.load("model")
    assert "CPU:1" in model._scorer._runtime._signature.variables[0].device
    model.predict(rows).write_parquet("python.parquet")
    mlflow.set_tracking_uri(Store.of(Project.find()).uri)
    mlflow.pyfunc.load_model("models:/shop@champion").predict(rows.to_pandas()).to_parquet("mlflow.parquet")
    follower = Follower("model", Project.find())
with client_of(follower) as client:
    answer = client.post("/invocations", json={{"dataframe_records": rows.to_dicts()}}).json()
    pl.DataFrame(answer["predictions"]).write_parquet("server.parquet")
    client.post("/recommend", json={{"users": users}}).raise_for_status()
"""


def test_tensorflow_on_two_devices_scores_as_onnx_runtime_does(shop, tmp_path, empty_store):
    """Every way to score, as a recommender has them all."""
    root = shutil.copytree(shop, tmp_path / "shop", ignore=shutil.ignore_patterns("mlruns"))
    shutil.copy(empty_store, root / "mlflow.db")
    rows = pl.read_csv(shop.parent / "events.csv").tail(5)
    rows.write_csv(root / "rows.csv")
    rows.select("user").unique(maintain_order=True).write_csv(root / "users.csv")
    for name, command in COMMANDS.items():
        assert kit.cli(root, *command.split(), "-o", tmp_path / f"{name}.parquet") == 0

    manifest = json.loads((root / "model/manifest.json").read_text())
    del manifest["files"]["model.onnx"]  # as of a model_fn that doesn't convert
    (root / "model/manifest.json").write_text(json.dumps(manifest))
    (root / "model/model.onnx").unlink()
    subprocess.run([sys.executable, "-c", ON_TWO_DEVICES, root], cwd=kit.REPOSITORY, check=True, timeout=300)

    for name in COMMANDS:
        found, expected = (pl.read_parquet(folder / f"{name}.parquet") for folder in (root, tmp_path))
        assert_frame_equal(found, expected, abs_tol=1e-4)
    scores = pl.read_parquet(tmp_path / "predict.parquet").select("score")
    for way in ("python", "mlflow", "server"):
        assert_frame_equal(pl.read_parquet(root / f"{way}.parquet"), scores, abs_tol=1e-4, check_dtypes=False)


@pytest.fixture(scope="module")
def ads(tmp_path_factory):
    """Each event is a click, beside three items that were shown with it and passed over."""
    tmp_path = tmp_path_factory.mktemp("ads")
    others = ITEMS["item"].sample(3 * EVENTS.height, with_replacement=True, seed=0)
    shown = pl.concat([EVENTS.with_columns(click=1), pl.concat([EVENTS] * 3).with_columns(item=others, click=0)])
    shown.with_columns(device=pl.Series(["app", "web"]).sample(shown.height, with_replacement=True, seed=1)).write_csv(
        tmp_path / "shown.csv"
    )
    ITEMS.write_csv(tmp_path / "items.csv")
    roles = [part for role in ROLES for part in (f"--{role}", role)]
    small = [
        "--preset",
        "quick",
        "-S",
        "training.metric=gauc",
        "-S",
        "data.label_aliases={clicked: '1'}",
        "-S",
        "training.max_epochs=3",
        "-S",
        "training.threads=1",
    ]
    assert (
        kit.cli(
            tmp_path, "init", "ads", "--data", "shown.csv", "--label", "click", *roles, "--join", "items.csv", *small
        )
        == 0
    )
    kit.run_stages(tmp_path / "ads", kit.STAGES[:-1])
    return tmp_path / "ads"


def test_with_a_label_it_is_a_calibrated_click_model(ads, tmp_path):
    reported = json.loads((ads / "reports/metrics.json").read_text())["test"]
    assert reported["gauc"] > 0.85
    assert reported["prediction/mean"] == pytest.approx(0.25, abs=0.04)
    assert reported["catalogue/ndcg_at_10"] > 3 * reported["popularity/ndcg_at_10"]

    top = output(ads, tmp_path, "recommend", users={"user": ["u1"]})
    np.testing.assert_allclose(output(ads, tmp_path, "predict", rows=top)["probability"], top["score"], atol=1e-6)
    passed_over = {"user": ["u1"], "item": top["item"][:1], "click": [0]}
    assert output(ads, tmp_path, "recommend", users={"user": ["u1"]}, events=passed_over).equals(top)


def test_the_catalogue_is_ranked_without_the_other_columns_of_the_true_row(ads, tmp_path):
    class Watched(Predictor):
        def logits(self, frame):
            assert frame["device"].is_null().all() and frame["time"].is_null().all()  # as for `recommend`
            assert not any(frame[name].has_nulls() for name in ("user", "item", "brand"))
            return super().logits(frame)

    predictor = Watched(ModelFolder(ads / "model"))
    assert "device" in predictor.inputs
    assert evaluator_of(predictor.config.data).test(predictor, Splits(ads / "data/splits"), tmp_path).further


def test_a_backtest_sets_only_rules_beside_the_model_and_only_on_the_same_lists(shop, ads, tmp_path):
    for root, name in ((shop, "ndcg_at_10"), (ads, "catalogue/ndcg_at_10")):
        found = replay.scores(Predictor(ModelFolder(root / "model").holdout), Splits(root / "data/splits"), tmp_path)
        assert found.keys() - {"favourites"} == {"model", "popularity", "neighbours", "ease"}
        assert all(name in own for own in found.values())
    assert [who for who, own in found.items() if "ndcg_at_10" in own] == ["model"]


def test_with_a_label_the_gate_judges_the_first_step_too(ads, tmp_path):
    good, poor = ModelFolder(ads / "model").holdout, ModelFolder(ads / "model").holdout
    data = good.config.data
    events = data.events.model_copy(update={"candidates": 10, "sources": {"popular": 1.0}})
    poor.config = good.config.model_copy(update={"data": data.model_copy(update={"events": events})})
    rows = SplitRows(Splits(ads / "data/splits"), data, [], ads, tmp_path)
    worse, better = (
        check_further(evaluator_of(data).further_scores(rows, *models), PromotionConfig())
        for models in ((poor, good), (good, poor))
    )
    assert (worse.rule, worse.status, better.status) == ("recommendations", "failed", "passed")
    reported = json.loads((ads / "reports/metrics.json").read_text())["test"]["catalogue/ndcg_at_10"]
    assert worse.figures["champion"] == pytest.approx(reported) == better.figures["candidate"]


def test_a_callers_labels_are_read_as_in_training(ads, tmp_path, capsys):
    def offered(label):
        events = {"user": ["new"], "item": ["i3"], "click": [label]}
        asked = {"users": {"user": ["new"]}, "items": {"item": ["i3", "i4"]}}
        return sorted(output(ads, tmp_path, "recommend", "--exclude-seen", events=events, **asked)["item"])

    assert (offered("Clicked"), offered("0")) == (["i4"], ["i3", "i4"])
    (tmp_path / "events.csv").write_text("user,item,click\nnew,i3,1\nnew,i4,clikced\n")
    assert kit.cli(ads, "recommend", "model", "--events", tmp_path / "events.csv") == 2
    assert "events.csv: row 2, column 'click': the label 'clikced' is not one" in capsys.readouterr().err


def test_python_evaluates_a_click_model(ads):
    model, rows = widedeep.load(ads / "model"), pl.read_csv(ads.parent / "shown.csv").sample(500, seed=0)
    expected = log_loss(rows["click"], model.predict(rows)["probability"])
    assert model.evaluate(rows)["average_loss"] == pytest.approx(expected, 1e-4)


def monitored(model, rows, tmp_path, capsys):
    rows.write_csv(tmp_path / "rows.csv")
    capsys.readouterr()
    assert kit.cli(tmp_path, "monitor", model, "rows.csv", "--json") in (0, 1)
    return json.loads(capsys.readouterr().out)


def test_monitor_computes_any_cutoff_and_says_that_it_has_no_earlier_figure(ads, tmp_path, capsys):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/config.yaml").write_text("monitoring: {metric: hit_rate_at_1}")
    shutil.copy(ads / "dvc.yaml", tmp_path)
    rows = pl.read_csv(ads.parent / "shown.csv").filter(pl.col("user").str.contains("^u1"))
    scored = rows.hstack(widedeep.load(ads / "model").predict(rows)).sort("probability", -pl.col("click"))
    report = monitored(ads / "model", rows, tmp_path, capsys)
    expected = scored.group_by("user").last()["click"].mean()
    assert report["realised"]["metrics"]["hit_rate_at_1"] == pytest.approx(expected, abs=0.02)
    assert any("no hit_rate_at_1 from validation" in note for note in report["notes"])


def test_monitor_gives_a_files_rows_the_histories_that_evaluate_does(ads, tmp_path, capsys):
    rows = pl.read_csv(ads.parent / "shown.csv").head(600).with_columns(user="new " + pl.col("user"))
    model = widedeep.load(ads / "model")
    found = monitored(ads / "model", rows, tmp_path, capsys)["realised"]["metrics"]["average_loss"]
    assert found == pytest.approx(model.evaluate(rows)["average_loss"], 1e-5)
    assert found != pytest.approx(log_loss(rows["click"], model.predict(rows)["probability"], labels=[0, 1]), 1e-3)


def test_labelled_rows_without_a_time_are_not_judged(ads, shop, tmp_path, capsys):
    rows = pl.read_csv(ads.parent / "shown.csv").sample(300, seed=0)
    some = rows.with_columns(time=pl.when(pl.int_range(300) >= 100).then("time"))
    for project, table in ((ads, rows.drop("time")), (ads, some), (shop, some)):
        with pytest.raises(InputError, match="rows with no 'time'"):
            widedeep.load(project / "model").evaluate(table)
    some.write_csv(tmp_path / "some.csv")
    assert kit.cli(shop, "promote", "--dry-run", "--data", tmp_path / "some.csv") == 2
    assert "some.csv has rows with no 'time'" in capsys.readouterr().err
    report = monitored(ads / "model", some, tmp_path, capsys)
    assert report["realised"]["rows"] == 200
    assert any(note.startswith("100 labelled rows have no 'time'") for note in report["notes"])


@pytest.mark.parametrize("is_own", [True, False])
def test_a_request_log_needs_no_times_for_the_model_that_answered(is_own, ads, tmp_path, capsys):
    digest = ModelFolder(ads / "model").digest if is_own else "another"
    header = Header(model=LoggedModel(name="ads", version=None, digest=digest, task={}, outputs=[]))
    rows = pl.read_csv(ads.parent / "shown.csv").sample(300, seed=0).with_columns(time=pl.lit(None, pl.Float64))
    rows.write_parquet(tmp_path / "log.parquet", metadata={METADATA_KEY: header.model_dump_json()})
    capsys.readouterr()
    assert kit.cli(tmp_path, "monitor", ads / "model", "log.parquet", "--json") in (0, 1)
    assert bool(json.loads(capsys.readouterr().out)["realised"]) == is_own


def test_judged_rows_have_each_other_in_their_histories(ads, tmp_path):
    days = [f"2027-01-0{day}" for day in range(1, 5)]
    new = pl.DataFrame({"user": "new", "item": ["i3", "i50", "i4", "i3"], "time": days, "click": [1, 0, 1, 1]})
    known = pl.read_csv(ads.parent / "shown.csv").filter(user="u1").drop("device")
    pl.concat([new.reverse(), known]).write_csv(tmp_path / "rows.csv")
    model = ModelFolder(ads / "model")
    rows = pl.concat(FileRows(tmp_path / "rows.csv").read_inputs(model))
    own = rows.head(4).reverse()
    assert own["history_items"].to_list() == [[], ["i3"], ["i3"], ["i3", "i4"]]
    assert own["history_user_rate"].to_list() == pytest.approx([0, 1 / 11, 1 / 12, 2 / 13])
    logged = rows.tail(-4)  # which don't count twice
    assert_frame_equal(logged, model.tables.complete(logged))
    scores = Predictor(model).predict(own)["probability"]
    assert widedeep.load(model.path).evaluate(new)["average_loss"] == pytest.approx(
        log_loss(new["click"], scores), 1e-4
    )


def test_evaluate_scores_a_users_list_on_their_next_visit(shop, tmp_path):
    top = output(shop, tmp_path, "recommend", users={"user": ["u1"]})["item"]
    later = pl.DataFrame({"user": "u1", "item": top[[2, 4, 0]], "time": ["2027-01-01", "2027-01-01", "2027-01-02"]})
    expected = (1 / np.log2(4) + 1 / np.log2(6)) / (1 + 1 / np.log2(3))
    assert widedeep.load(shop / "model").evaluate(later)["ndcg_at_10"] == pytest.approx(expected)


def test_a_model_of_several_classes_is_reported_on_but_recommends_nothing(tmp_path, capsys):
    rows = EVENTS.head(600).with_columns(event=pl.Series(["view", "cart", "buy"] * 200))
    rows.write_csv(tmp_path / "rows.csv")
    roles = [part for role in ROLES for part in (f"--{role}", role)]
    small = ("--preset", "quick", "-S", "training.max_epochs=1", "-S", "training.threads=1")
    small += ("-S", "data.split.refit=false")
    assert kit.cli(tmp_path, "init", "kinds", "--data", "rows.csv", "--label", "event", *roles, *small) == 0
    kit.run_stages(root := tmp_path / "kinds", kit.STAGES[:-1])
    reported = json.loads((root / "reports/metrics.json").read_text())["test"]
    assert "accuracy" in reported
    assert "catalogue/ndcg_at_10" not in reported
    assert "The catalogue's metrics are left out" in (root / "reports/warnings.txt").read_text()
    capsys.readouterr()
    assert kit.cli(root, "recommend", "model") == 2
    assert "no one score ranks items" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "--label or"),
        (["--user", "user", "--item", "item"], "all of --user, --item and --time"),
        (["--user", "user", "--item", "itme", "--time", "time"], "no column 'itme'"),
        (["--user", "user", "--item", "time", "--time", "item"], "which is no time"),
    ],
)
def test_init_names_what_is_wrong_with_the_roles(arguments, words, shop, tmp_path, capsys):
    assert kit.cli(tmp_path, "init", "new", "--data", shop.parent / "events.csv", *arguments) == 2
    assert words in capsys.readouterr().err


def test_another_model_recommends_nothing(finished_project, capsys):
    assert kit.cli(finished_project, "recommend", "model") == 2
    assert "no event log" in capsys.readouterr().err


def test_init_measures_repeats_on_whole_users_and_splits_by_time(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("widedeep.workflows.init.sample._MAX_ROWS", 300)  # of which few would repeat another
    roles = [part for role in ROLES for part in (f"--{role}", role)]
    for name, events in (("again", EVENTS), ("once", EVENTS.unique(["user", "item"]))):
        events.write_csv(tmp_path / f"{name}.csv")
        assert kit.cli(tmp_path, "init", name, "--data", f"{name}.csv", *roles) == 0
        share = 1 - events.n_unique(["user", "item"]) / events.height
        assert f"{share:.0%} of the events are of an item that the user has had" in capsys.readouterr().out
        data = yaml.safe_load((tmp_path / name / f"conf/data/{name}.yaml").read_text())
        assert (data["events"]["repeats"], data["split"]["by"], data["split"]["refit"]) == (share > 0, "time", True)
