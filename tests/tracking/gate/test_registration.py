import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests import kit
from widedeep.core import markdown
from widedeep.data.ingest import ingest
from widedeep.data.splits.folder import Splits
from widedeep.evaluation.model_card import model_card
from widedeep.serving.folder import ModelFolder, Record, write_folder
from widedeep.tracking import registry, tags
from widedeep.tracking.model_uris import locate_model
from widedeep.tracking.records import ensure_run, record_training, register_model
from widedeep.tracking.runs import Run
from widedeep.tracking.store import fetch_artifact


def test_a_version_leads_to_its_run_config_commit_and_data(shop, tmp_path):
    version, splits = shop.store.client.get_model_version("shop", "1"), Splits(shop.root / "data/splits")
    commit = kit.git(shop.root, "rev-parse", "HEAD")

    def artifact(name):
        return fetch_artifact(shop.store, version.run_id, name, tmp_path / "fetched").read_text()

    assert version.run_id == ModelFolder(shop.root / "model").record.run_id
    assert version.tags[tags.GIT_COMMIT] == commit
    assert "label: bought" in artifact("config.yaml")
    assert json.loads(artifact("lineage/data.json"))["files"] == splits.sources
    card = artifact("model_card.md")
    assert version.description.replace("&emsp;", " ") == f"Run: first model\n\n{card}"
    assert (version.tags[tags.SETTINGS_IN_COMMIT], "the commit holds the same" in card) == ("True", True)
    for split in ("train", "validation", "test"):
        assert version.tags[tags.split_digest(split)] == splits.digest(split)
        assert f"| {split} | {splits.rows(split)} | {splits.digest(split)} |" in card
    metrics = json.loads((shop.root / "reports/metrics.json").read_text())
    assert f"| auc | {metrics['validation']['auc']:.5g} | {metrics['test']['auc']:.5g} |" in card
    assert f"| commit | {commit} |" in card
    assert "The positive class is yes" in card


def test_a_studys_winner_becomes_a_version_that_can_be_promoted(shop, tmp_path):
    weights, _ = shop.train(tmp_path / "weights", export=False, seed=2)
    trial = Run.start(
        shop.store,
        "shop",
    )
    assert f"Run {trial.id} is running" in shop.run("register", trial.id)[1]
    record_training(trial, weights)
    assert "neither a logged model nor weights" in shop.run("register", trial.id)[1]
    trial.log_folder(weights.path, "weights")
    study = Run.start(shop.store, "shop", tags={tags.STUDY: "it's big"})
    assert "has no finished trial" in shop.run("register", "it's big")[1]
    study.set_tags({tags.BEST_RUN: trial.id})

    shop.root /= "conf"  # MLflow would look for its store in the working folder
    status, printed = shop.run("register", "it's big")
    assert (status, printed.split(". To")[0]) == (0, f"models:/shop/4 is from run {trial.id}")
    assert not (shop.root / "mlflow.db").exists()
    for source in (study.id, trial.id[:8], f"runs:/{trial.id}/model", str(weights.path)):
        assert shop.run("register", source)[1].startswith("models:/shop/4 is from")

    assert shop.aliases() == {"challenger": "1"}
    assert locate_model("models:/shop/4", shop.project).digest == weights.digest
    _, verdict = shop.promote("4")
    assert verdict["outcome"] == "promoted"
    logged = shop.store.client.get_run(trial.id).data.metrics["test/auc"]
    assert verdict["metrics"]["candidate"]["auc"] == pytest.approx(logged)


def test_a_folder_with_no_run_and_no_data_needs_no_project(finished_project, tmp_path, empty_store, capsys):
    model, folder = ModelFolder(finished_project / "model"), tmp_path / "imported"
    shutil.copytree(model.path / "saved_model", folder / "saved_model")
    write_folder(folder, model.config, model.statistics, model.rows, model.state(), Record())
    shutil.copy(empty_store, tmp_path / "mlflow.db")
    kit.examples(300, seed=4).write_parquet(tmp_path / "rows.parquet")

    assert kit.cli(tmp_path, "register", "imported") == 0
    assert "widedeep promote 1 --name shop" in capsys.readouterr().out
    assert kit.cli(tmp_path, "promote", "1", "--name", "shop") == 2
    assert "has no test split. Give labelled rows with --data FILE" in capsys.readouterr().err
    assert kit.cli(tmp_path, "promote", "1", "--name", "shop", "--data", "rows.parquet") == 0
    assert "no record of its own rows" in capsys.readouterr().err


def test_new_test_files_update_the_version_that_the_weights_have(shop):
    kit.examples(200, seed=8).write_csv(shop.root / "data/raw/later.csv")
    model = ModelFolder(shop.root / "model")
    data = model.config.data.model_copy(update={"test_files": ["data/raw/later.csv"]})
    splits = ingest(data, shop.root, shop.root / "data/splits")
    assert register_model(ensure_run(shop.store, "shop", model), "shop", model, splits) == "1"
    assert shop.promote("--dry-run")[1]["rows"] == "the 200 rows of its test split"


def test_what_cannot_be_registered_is_named(shop):
    Run.start(shop.store, "shop", tags={tags.STUDY: "wider"})
    for source, message in [
        ("widr", "Did you mean 'wider'?"),
        ("0" * 32, "There is no study or run"),
        ("data/raw", "is not a model folder"),
        ("x' OR 'a'='a", "There is no study or run"),
    ]:
        status, printed = shop.run("register", source)
        assert (status, message in printed) == (2, True), printed
    assert len(registry.versions_of(shop.store, "shop")) == 3


@given(st.lists(st.sampled_from([*"<>&*_`[]()|\\!#~:@/. ab", "www.a.com", "http://a.b", "&lt;", "<b>", "\n"])))
def test_a_value_stays_text_in_markdown(pieces):
    value = f"a{''.join(pieces)}z"
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown.table(["h"], [[value]]))
    _, cell = (token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell.children] == [("text", value.replace("\n", " "))]


def test_the_card_keeps_names_as_text(finished_project):
    card = model_card("<img src=x>", ModelFolder(Path(finished_project, "model")), "[a](b)", {}, None)
    page = MarkdownIt("commonmark").enable("table").render(card)
    assert "&lt;img src=x&gt;" in page
    assert "<a " not in page
