import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import tensorflow  # noqa: F401  (so that conftest gives it one thread)
import yaml

import widedeep
from tests import kit
from widedeep.core.config.project import Project
from widedeep.data.ingest import ingest_frames
from widedeep.serving.folder import ModelFolder
from widedeep.tracking import tags
from widedeep.tracking.store import Store
from widedeep.workflows import provenance
from widedeep.workflows.experiment import Experiment

MODEL_FN = """
def model_fn(features, labels, mode, params, config=None):
    network = params["network"]
    parts = {"wide": 0.5 * network.wide(features), "deep": network.deep(features, mode, config)}
    return params["head"].create_spec(mode, parts, labels, features.weights)
"""


@pytest.fixture
def root(finished_project, tmp_path):
    return shutil.copytree(finished_project, tmp_path / "shop")


def everything(root):
    with closing(sqlite3.connect(root / "mlflow.db")) as connection:
        store = list(connection.iterdump())
    files = (path for path in root.rglob("*") if path.is_file() and path.name != "mlflow.db")
    return store, {
        path: path.read_bytes() for path in files if not {".widedeep", "tmp"} & set(path.relative_to(root).parts)
    }


def change(path, **settings):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings, sort_keys=False))


def test_an_uncommitted_version_is_rebuilt_after_all_that_it_read_has_changed(root, tmp_path, capsys):
    client = Store.of(Project.at(root)).client
    client.set_registered_model_alias("shop", "champion", "1")
    (root / "experiments/own.py").write_text(MODEL_FN)
    (tmp_path / "cities.txt").write_text("Oslo\nLima\nPune\nGraz\n")
    (tmp_path / "plans.csv").write_text("plan,price\nfree,0\nplus,5\npro,9\n")
    settings = kit.settings(data__types__price="number", features__columns__city__file="../cities.txt")
    joins = [{"files": str(tmp_path / "plans.csv"), "key": "plan", "columns": ["price"]}]
    change(root / "conf/data/shop.yaml", **settings["data"] | {"files": "data/raw/*.csv", "joins": joins})
    change(root / "conf/features/shop.yaml", **settings["features"])
    change(root / "conf/model/wide_deep.yaml", model_fn="experiments/own.py:model_fn")
    change(root / "conf/training/default.yaml", warm_start="models:/shop@champion", max_epochs=1)
    kit.run_stages(root)
    digest, version = ModelFolder(root / "model").digest, client.get_model_version("shop", "2")
    assert version.tags[tags.SETTINGS_IN_COMMIT] == "False"
    assert "the commit differs in data.files" in version.description

    client.set_registered_model_alias("shop", "champion", "2")
    kit.git(root, "checkout", "conf")
    (root / "experiments/own.py").write_text(MODEL_FN.replace("0.5", "2.0"))
    for name in ("shop.csv", "later.csv"):
        kit.examples(seed=3).write_csv(root / "data/raw" / name)
    (archive := tmp_path / "archive").mkdir()
    for name in ("cities.txt", "plans.csv"):
        (tmp_path / name).rename(archive / f"old {name}")
    (tmp_path / "cities.txt").write_text("Graz\n")
    before = everything(root)

    assert kit.cli(root, "reproduce", "champion", "--data", archive / "old cities.txt") == 2
    assert f"trained on {tmp_path / 'plans.csv'} (gone)" in capsys.readouterr().err
    assert kit.cli(root, "reproduce", "models:/shop@champion", "--data", archive, "--json") == 0
    printed = capsys.readouterr()
    assert "runs the version's own code, experiments/own.py:model_fn" in printed.err
    report = json.loads(printed.out)
    assert ModelFolder(root / report["folder"] / "model").digest == digest
    assert len(report["outputs"]) == 6
    assert all(output["stored"] == output["rebuilt"] for output in report["outputs"])
    assert report["files"]["data/raw/shop.csv"] == f"commit {kit.git(root, 'rev-parse', 'HEAD')[:8]}"
    assert "training.warm_start" in report["uncommitted_settings"]
    assert everything(root) == before


def test_a_difference_is_traced_to_its_stage_and_measured(project, tmp_path, capsys, monkeypatch):
    config = kit.config(data__files=[], training__max_epochs=1)
    experiment = Experiment(Project.at(tmp_path), config)
    experiment.splits = ingest_frames(config.data, tmp_path / "splits", [kit.examples(400)])  # as `fit` does
    experiment.prepare(tmp_path / "encoded")
    stored = experiment.train(tmp_path / "model")
    assert kit.cli(project, "register", stored.path) == 0
    assert kit.cli(project, "reproduce", "1") == 2
    assert "Give the same rows" in capsys.readouterr().err

    kit.examples(300).write_csv(tmp_path / "other.csv")
    upgraded = provenance._environment() | {"pyarrow": "99.0", "keras": "99.0"}
    monkeypatch.setattr(provenance, "_environment", lambda: upgraded)
    assert kit.cli(project, "reproduce", "1", "--data", tmp_path / "other.csv", "-o", tmp_path / "again") == 1
    printed = " ".join(capsys.readouterr().out.split())
    assert "The first stage to differ is ingest" in printed
    assert "no digest of its data" in printed
    assert f"pyarrow: {stored.record.environment['pyarrow']} then, 99.0 now" in printed
    assert "keras" not in printed  # which ingest doesn't use

    rows = pl.concat(ingest_frames(config.data, tmp_path / "other", [kit.examples(300)]).batches("test"))
    was, now = (widedeep.load(path).predict(rows)["probability"] for path in (stored.path, tmp_path / "again/model"))
    gaps = np.abs(np.array(was) - np.array(now))
    assert f"probability differs by {gaps.mean():.2g} on average and {gaps.max():.2g} at most" in printed


def test_equal_weights_with_another_side_table_are_not_the_same_model(project, tmp_path, capsys):
    prices = project / "prices.csv"
    prices.write_text("plan,price\nfree,0\nplus,5\npro,9\ngold,20\n")  # no training row has the last plan
    (rows := kit.examples(400)).write_csv(tmp_path / "rows.csv")
    joins = [{"files": str(prices), "key": "plan", "columns": ["price"]}]
    config = kit.config(data__files=[], data__joins=joins, data__types__price="number", training__max_epochs=1)
    experiment = Experiment(Project.at(tmp_path), config)
    experiment.splits = ingest_frames(config.data, tmp_path / "splits", [rows])
    experiment.prepare(tmp_path / "encoded")
    assert kit.cli(project, "register", experiment.train(tmp_path / "model").path) == 0
    kit.replace_in(prices, "gold,20", "gold,99")
    capsys.readouterr()
    assert kit.cli(project, "reproduce", "1", "--data", tmp_path / "rows.csv", "--json") == 1
    outputs = json.loads(capsys.readouterr().out)["outputs"]
    assert [own["output"] for own in outputs if own["stored"] != own["rebuilt"]] == ["training rows"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["models:/shop/9"], "Its versions: 1"),
        (["runs:/abc/model"], "use widedeep register"),
        (["1", "-o", "conf"], "conf is in the way"),
        (["1", "-o", "absent/../conf"], "conf is in the way"),
        (["1", "--data", "absent.csv"], "--data: No file matches"),
    ],
)
def test_bad_arguments_are_refused(finished_project, capsys, arguments, words):
    assert kit.cli(finished_project, "reproduce", *arguments) == 2
    assert words in capsys.readouterr().err


def test_a_failure_has_a_status_of_its_own_and_leaves_no_folder(root, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Experiment, "prepare", lambda *_: 1 / 0)
    assert kit.cli(root, "reproduce", "1", "-o", tmp_path / "again", "--json") == 3
    printed = capsys.readouterr()
    assert (json.loads(printed.out)["outcome"], "ZeroDivisionError" in printed.err) == ("error", True)
    assert [path.name for path in tmp_path.iterdir()] == ["shop"]
