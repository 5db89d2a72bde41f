"""Inputs, the label and the split's key are renamed in a project that has a champion. All that was old still works."""

import io
import json
import re
import shutil
from contextlib import redirect_stderr

import numpy as np
import polars as pl
import pytest

import widedeep
from tests import kit
from tests.workflows.serve.serving import client_of
from widedeep.core.config.project import Project
from widedeep.serving.folder import ModelFolder
from widedeep.tracking.store import Store
from widedeep.workflows.serve.follower import Follower

NEW = {"age": "years", "city": "town", "bought": "purchased", "id": "number"}
OLD_ROWS = kit.examples(300, seed=5)
NEW_ROWS = OLD_ROWS.rename(NEW)


@pytest.fixture(scope="module")
def root(finished_project, tmp_path_factory):
    root = shutil.copytree(finished_project, tmp_path_factory.mktemp("renamed") / "shop")
    Store.of(Project.at(root)).client.set_registered_model_alias("shop", "champion", "1")
    kit.examples().rename(NEW).write_csv(root / "data/raw/shop.csv")
    for path in (root / "conf" / group / "shop.yaml" for group in ("data", "features")):
        path.write_text(re.sub(rf"\b({'|'.join(NEW)})\b", lambda name: NEW[name[0]], path.read_text()))
    with (root / "conf/data/shop.yaml").open("a") as file:
        file.write(f"earlier_names: {json.dumps({new: old for old, new in NEW.items()})}\n")
    kit.replace_in(root / "conf/training/default.yaml", "warm_start: null", "warm_start: models:/shop@champion")
    with redirect_stderr(io.StringIO()) as said:
        kit.run_stages(root)
    (root / "said.txt").write_text(said.getvalue())
    OLD_ROWS.write_csv(root / "old.csv")
    NEW_ROWS.write_csv(root / "new.csv")
    return root


@pytest.fixture(scope="module")
def expected(root):
    return widedeep.load(root / "model").predict(NEW_ROWS)["probability"].to_list()


def test_the_warm_start_keeps_every_column(root, finished_project):
    assert "Warm start from models:/shop@champion. All is carried over." in (root / "said.txt").read_text()
    model, parent = ModelFolder(root / "model"), ModelFolder(finished_project / "model")
    assert model.config.deep_columns == ["years", "town", "plan"]  # in the order of the parent's weights
    assert model.statistics.columns["town"].vocabulary == parent.statistics.columns["city"].vocabulary


def test_files_and_frames_with_the_old_names_are_scored(root, expected, tmp_path):
    model = widedeep.load(root / "model")
    assert model.predict(OLD_ROWS)["probability"].to_list() == expected
    assert model.evaluate(OLD_ROWS) == model.evaluate(NEW_ROWS)
    assert kit.cli(root, "predict", "model", "old.csv", "new.csv", "--keep", "id", "-o", tmp_path / "out.parquet") == 0
    assert pl.read_parquet(tmp_path / "out.parquet")["probability"].to_list() == expected * 2
    with pytest.raises(widedeep.InputError, match="'years' and 'age' are one column"):
        model.predict(OLD_ROWS.with_columns(years=1))


def test_the_server_and_mlflow_take_either_name(root, expected):
    import mlflow.pyfunc

    mixed = [OLD_ROWS.row(0, named=True), NEW_ROWS.row(1, named=True)]
    old = OLD_ROWS.head(2).select("age", "city", "plan")
    bodies = [{"json": {"dataframe_records": mixed}}, {"json": {"inputs": old.to_dict(as_series=False)}}]
    bodies += [{"content": old.write_csv(), "headers": {"content-type": "text/csv"}}]
    with client_of(Follower(str(root / "model"), Project.at(root))) as client:
        for body in bodies:
            answer = client.post("/invocations", **body).json()
            assert [row["probability"] for row in answer["predictions"]] == pytest.approx(expected[:2])
            assert not {"age", "years"} & set(answer.get("unused", ()))
        refused = client.post("/invocations", json={"dataframe_records": [mixed[1] | {"age": 1}]})
        assert refused.status_code == 400 and "one column" in refused.text

    newest = max((root / "mlruns").rglob("MLmodel"), key=lambda path: "years" in path.read_text())
    logged = mlflow.pyfunc.load_model(str(newest.parent))
    for rows in (OLD_ROWS, NEW_ROWS):
        assert logged.predict(rows.to_pandas())["probability"].to_list() == expected


def test_the_exported_file_keeps_the_first_names(root, expected, tmp_path):
    from widedeep.serving.onnx.runtime import OnnxModel

    assert kit.cli(root, "export", "model", "-o", tmp_path / "model.onnx") == 0
    file = OnnxModel(tmp_path / "model.onnx")
    assert {own.name for own in file.interface.inputs if own.holds == "values"} == {"age", "city", "plan"}
    assert np.allclose(file(NEW_ROWS, ["probability"])["probability"], expected)


@pytest.mark.parametrize("rows", [[], ["--data", "old.csv"], ["--data", "new.csv"]])
def test_the_gate_compares_with_the_champion_that_knows_only_the_old_names(root, rows, capsys, finished_project):
    kit.cli(root, "promote", "--dry-run", "--json", *rows)
    verdict = json.loads(capsys.readouterr().out)
    results = {check["rule"]: check["status"] for check in verdict["checks"]}
    assert (results["same labels"], results["same inputs"]) == ("passed", "passed")
    assert not any("unknown rows" in warning for warning in verdict["warnings"])
    reported = json.loads((finished_project / "reports/metrics.json").read_text())["test"]
    own = widedeep.load(finished_project / "model").evaluate(OLD_ROWS) if rows else reported
    assert verdict["metrics"]["champion"]["average_loss"] == pytest.approx(own["average_loss"])


def test_monitor_reads_old_rows_for_the_new_model_and_new_rows_for_the_old(root, capsys, finished_project, tmp_path):
    def auc(folder, *arguments):
        kit.cli(folder, "monitor", *arguments, "--json")
        return json.loads(capsys.readouterr().out)["realised"]["metrics"]["auc"]

    assert auc(tmp_path, root / "model", root / "old.csv") == widedeep.load(root / "model").evaluate(NEW_ROWS)["auc"]
    old = finished_project / "model"
    told = [f"-Sdata.earlier_names.{new}={name}" for name, new in NEW.items()]
    assert (
        auc(root, old, "new.csv") == auc(tmp_path, old, root / "new.csv", *told) == auc(tmp_path, old, root / "old.csv")
    )
