"""A release's project and models, as record.py archived them, still open, resume, score and train the same.

Only public commands and names are used. The tolerance allows for another processor's rounding. On the kind of processor
that made the recording, WIDEDEEP_TEST_EXACT=1 asks for equal bits.
"""

import json
import os
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

import widedeep
from tests import kit
from tests.compatibility.record import LONG_RUN, MODELS, STUDY

STORED = Path(__file__).with_name("format_1")
IS_EXACT = bool(os.environ.get("WIDEDEEP_TEST_EXACT"))


def unpack(name, folder):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for path in (folder / name).rglob("*"):
        os.utime(path)  # checkpoints and caches that are weeks old get removed
    return folder / name


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return unpack("models", tmp_path_factory.mktemp("stored"))


@pytest.fixture
def shop(tmp_path):
    return unpack("project", tmp_path) / "shop"


def assert_same_table(found, recorded):
    assert_frame_equal(found, recorded, rel_tol=1e-4, abs_tol=1e-4)


def assert_same_weights(found, recorded):
    tolerance = 0 if IS_EXACT else 2e-3
    with np.load(found) as new, np.load(recorded) as old:
        assert sorted(new) == sorted(old)
        for name in old:
            np.testing.assert_allclose(new[name], old[name], tolerance, tolerance, err_msg=name, strict=True)


def answer(root, capsys, *arguments):
    capsys.readouterr()
    assert kit.cli(root, *arguments, "--json") == 0
    return json.loads(capsys.readouterr().out)


def query(database, statement):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize("command", ["predict", "explain"])
@pytest.mark.parametrize("name", [*MODELS, "estimator"])
def test_a_model_answers_what_it_did(name, command, models, tmp_path):
    assert kit.cli(models / name, command, "model", "rows.parquet", "-o", tmp_path / "out.parquet") == 0
    assert_same_table(pl.read_parquet(tmp_path / "out.parquet"), pl.read_parquet(models / name / f"{command}.parquet"))


@pytest.mark.parametrize("name", MODELS)
def test_a_models_settings_and_rows_train_to_its_weights_and_metrics(name, models, tmp_path, monkeypatch):
    monkeypatch.chdir(models)  # where the own model_fn is
    stored, rows = widedeep.load(f"{name}/model"), pl.read_parquet(f"{name}/rows.parquet")
    retrained = widedeep.fit(pl.read_parquet(f"{name}/train.parquet"), settings=stored.settings)
    retrained.save(tmp_path / "model")

    assert_same_weights(tmp_path / "model/state.npz", f"{name}/model/state.npz")
    assert retrained.classes == stored.classes
    for section, settings in stored.settings.items():  # a new fit also writes the data keys that the release lacked
        found = retrained.settings[section]
        assert ({key: found[key] for key in settings} if section == "data" else found) == settings
    recorded = pl.read_parquet(f"{name}/evaluate.parquet").row(0, named=True)
    assert {metric: stored.evaluate(rows)[metric] for metric in recorded} == pytest.approx(recorded, rel=1e-4)
    assert_frame_equal(retrained.predict(rows), stored.predict(rows), rel_tol=1e-2, abs_tol=1e-2)


def test_the_registry_keeps_its_history_and_aliases_and_goes_on(shop, capsys):
    expected = shop.parent / "expected"
    assert answer(shop, capsys, "history") == json.loads((expected / "history.json").read_text())
    assert answer(shop, capsys, "runs") == json.loads((expected / "runs.json").read_text())
    for alias in ("champion", "challenger"):
        assert kit.cli(shop, "predict", f"models:/shop@{alias}", expected / "rows.csv", "-o", "out.csv") == 0
        assert_same_table(pl.read_csv(shop / "out.csv"), pl.read_csv(expected / f"{alias}.csv"))

    assert kit.cli(shop, "promote", "--force", "--reason", "It was better after all") == 0
    changes = answer(shop, capsys, "history")["changes"]
    assert [change["version"] for change in changes] == ["1", "2", "1", "2"]
    assert changes[-1]["overridden"][-1:] == ["not rolled back"]


@pytest.mark.parametrize("stages", [("train", "evaluate"), kit.STAGES], ids=["from its encoded data", "from its files"])
def test_the_pipeline_trains_the_projects_model_again(stages, shop, tmp_path):
    params, metrics = (yaml.safe_load((shop / name).read_text()) for name in ("params.yaml", "reports/metrics.json"))
    recorded = (shop / "model").rename(tmp_path / "recorded")
    kit.run_stages(shop, stages)

    assert yaml.safe_load((shop / "params.yaml").read_text()) == params
    assert_same_weights(shop / "model/state.npz", recorded / "state.npz")
    for split, found in json.loads((shop / "reports/metrics.json").read_text()).items():
        assert found == pytest.approx(metrics[split], abs=5e-3)


def test_the_same_command_finishes_the_study_and_its_winner_is_adopted(shop):
    ((name,),) = query(shop / "optuna.db", "SELECT study_name FROM studies")
    assert kit.cli(shop, *STUDY) == 0

    assert query(shop / "optuna.db", "SELECT study_name FROM studies") == [(name,)]
    states = [state for (state,) in query(shop / "optuna.db", "SELECT state FROM trials ORDER BY number")]
    assert states[:4] == ["COMPLETE", "COMPLETE", "FAIL", "COMPLETE"]
    assert states[4:] in (["COMPLETE"], ["PRUNED"])
    assert kit.cli(shop, "adopt", name) == 0
    assert yaml.safe_load((shop / "conf/training/default.yaml").read_text())["max_epochs"] == 4


def test_a_trial_of_the_study_is_registered(shop):
    ((name,),) = query(shop / "optuna.db", "SELECT study_name FROM studies")
    assert kit.cli(shop, "register", name) == 0
    assert kit.cli(shop, "predict", "models:/shop/3", "../expected/rows.csv", "-o", "out.csv") == 0
    assert pl.read_csv(shop / "out.csv")["probability"].is_between(0, 1).sum() == 30


def test_the_same_command_resumes_the_checkpoint_and_its_run(shop, capsys):
    (run_file,) = (shop / ".widedeep/checkpoints").glob("*.run")
    run_id = run_file.read_text()
    assert kit.cli(shop, *LONG_RUN) == 0

    printed = "".join(capsys.readouterr())
    assert "Resuming from the checkpoint" in printed
    assert f"MLflow run {run_id}." in printed
    (weights,) = shop.glob("outputs/*/*/model/state.npz")
    assert_same_weights(weights, shop.parent / "expected/unbroken.npz")
