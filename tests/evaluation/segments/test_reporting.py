"""A column that the model doesn't read is named in conf/, and reaches every report with no training."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

import widedeep
from tests import kit
from widedeep.core.config.project import Project
from widedeep.core.config.report import ReportConfig
from widedeep.serving.folder import ModelFolder, write_folder
from widedeep.tracking.store import Store

ODD = "=a|b $\\frac$ <i>"


def with_team(rows):
    """Those of the odd team buy although the model expects that they don't."""
    is_odd = (rows["bought"] == "yes") & (rows["age"].fill_null(99) < 50)
    return rows.with_columns(pl.Series("=team", np.where(is_odd | (rows["id"] % 9 == 0), ODD, "usual")))


@pytest.fixture(scope="module")
def root(finished_project, tmp_path_factory):
    root = shutil.copytree(finished_project, tmp_path_factory.mktemp("segments") / "shop")
    with_team(kit.examples()).write_csv(root / "data/raw/shop.csv")
    with_team(kit.examples(1000, seed=3)).write_csv(root / "fresh.csv")
    before = {path.stem: path.read_text() for path in (root / ".stamps").iterdir()}
    kit.replace_in(root / "conf/report/default.yaml", "segments: null", "segments: ['=team', citty]")
    kit.run_stages(root, ["compose", "evaluate", "register"])
    changed = {name for name, text in before.items() if (root / ".stamps" / f"{name}.json").read_text() != text}
    assert "evaluate" in changed and not changed & {"prepare", "train"}
    return root


def test_the_report_names_the_weakest_and_says_which_column_it_lacks(root, capsys):
    assert kit.cli(root, "report") == 0
    printed = capsys.readouterr()
    assert "The weakest of 2 segments of the test split" in printed.out
    assert "report.segments: data/raw/shop.csv has no column 'citty'. Did you mean 'city'?" in printed.err
    assert kit.cli(root, "report", "--by", "=team") == 0
    assert "=team = 'usual', on " in capsys.readouterr().out
    assert kit.cli(root, "report", "--by", "city") == 2

    tested = pl.read_parquet(root / "data/splits/test/*.parquet")["id"].cast(int)
    rows = with_team(kit.examples()).filter(pl.col("id").is_in(tested.implode()), pl.col("=team") == ODD)
    line = pl.read_csv(root / "reports/segments.csv").filter(metric="label/mean").row(0, named=True)
    assert (line["column"], line["rows"]) == ("'=team", rows.height)  # which no spreadsheet takes for a formula
    assert line["value"] == pytest.approx((rows["bought"] == "yes").mean())


def test_mlflow_and_the_model_card_have_them(root):
    client = Store.of(Project.at(root)).client
    version = client.get_model_version("shop", "1")
    assert "## The weakest of 2 segments" in version.description and "<i>" not in version.description
    assert "for =team = " in client.get_run(version.run_id).data.tags["widedeep.weakest_segments"]
    assert {"segments.json", "segments.csv"} <= {file.path for file in client.list_artifacts(version.run_id)}
    assert (root / "reports/plots/segments.png").is_file()


def test_a_card_that_a_user_has_added_to_stays(root, tmp_path):
    root = shutil.copytree(root, tmp_path / "shop")
    client = Store.of(Project.at(root)).client
    edited = client.get_model_version("shop", "1").description + "\n\nApproved by Ada."
    client.update_model_version("shop", "1", edited)
    (root / "reports/segments.json").write_text("{}")
    kit.run_stages(root, ["register"])
    assert client.get_model_version("shop", "1").description == edited


def test_monitor_follows_the_project(root, capsys):
    kit.cli(root, "monitor", "model", "fresh.csv", "--json")
    report = json.loads(capsys.readouterr().out)
    weakest = {found["metric"]: found["segment"] for found in report["realised"]["segments"]["weakest"]}
    assert weakest["recall"] == f"=team = {ODD!r}"
    assert any("no column 'citty'" in note for note in report["notes"])


def test_the_gate_follows_the_project(root, capsys):
    kit.replace_in(root / "conf/report/default.yaml", ", citty", "")
    kit.cli(root, "promote", "--dry-run", "--json")
    assert any(f"=team = {ODD!r}" in found for found in json.loads(capsys.readouterr().out)["weakest"])


def test_a_model_keeps_its_segments_for_use_outside_the_project(root, tmp_path, capsys):
    own = ModelFolder(shutil.copytree(root / "model", tmp_path / "model"))
    config = own.config.model_copy(update={"report": ReportConfig(segments=["=team"])})
    (own.path / "manifest.json").unlink()
    write_folder(own.path, config, own.statistics, own.rows, own.state(), own.record)
    assert ModelFolder(own.path).digest == own.digest

    model, rows = widedeep.load(own.path), pl.read_csv(root / "fresh.csv")
    model.evaluate(rows)
    assert "By segment: recall is 0." in (said := capsys.readouterr().err) and repr(ODD) in said
    line = model.segments(rows, by="city").filter(segment="city = 'Oslo'", metric="auc").row(0, named=True)
    assert line["value"] == pytest.approx(model.evaluate(rows.filter(city="Oslo"))["auc"])
    with pytest.raises(widedeep.InputError, match="no column 'sex'"):
        model.segments(rows, by="sex")
