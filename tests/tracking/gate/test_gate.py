import errno
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from tests import kit
from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.files import read_yaml
from widedeep.data.values.parse import canonical_frame
from widedeep.serving.predictor import Predictor
from widedeep.tracking.gate import gate, probes
from widedeep.tracking.model_uris import locate_model
from widedeep.tracking.records import ensure_run, register_model


def verdicts_of(shop, version):
    run = shop.store.client.get_run(shop.store.client.get_model_version("shop", version).run_id)
    return sorted((shop.root / "mlruns").glob(f"*/{run.info.run_id}/artifacts/promotion/*"))


def folder_of(shop, version):
    return locate_model(f"models:/shop/{version}", shop.project)


def test_the_first_model_needs_only_the_floors_and_the_dry_run(shop):
    shop.rules(latency_ms=1e-6, calibration=1e-6)
    status, verdict = shop.promote()

    assert (status, verdict["outcome"]) == (0, "promoted")
    assert verdict["results"] == {"beats a constant": "passed", "dry run": "passed"}
    assert verdict["warnings"] == []
    reported = json.loads((shop.root / "reports/metrics.json").read_text())["test"]
    assert verdict["metrics"]["candidate"]["auc"] == pytest.approx(reported["auc"], abs=1e-5)
    assert shop.aliases() == {"challenger": "1", "champion": "1"}
    kept, page = verdicts_of(shop, 1)
    assert json.loads(kept.read_text())["checks"] == verdict["checks"]
    assert "| dry run | passed |" in page.read_text()
    assert shop.run("promote") == (0, "Version 1 is the champion already.")


def test_a_row_of_totals_is_left_out_for_both_models_and_their_slices(shop):
    shop.crown(1)
    rows = pl.read_csv(shop.root / "fresh.csv")
    total = rows.select(city=pl.lit("Total"), age=pl.col("age").sum())
    pl.concat([rows, total], how="diagonal").write_csv(shop.root / "summed.csv")
    plain, summed = (shop.promote("2", "--dry-run", "--data", name)[1] for name in ("fresh.csv", "summed.csv"))
    assert (summed["metrics"], summed["details"]["slices"]) == (plain["metrics"], plain["details"]["slices"])


def test_a_healthy_retrain_passes_on_the_same_rows_as_the_champion(shop):
    shop.crown(1)
    shop.rules(latency_ms=5000)
    status, verdict = shop.promote("2", "--data", "fresh.csv")

    assert (status, shop.aliases()["champion"]) == (0, "2"), verdict["details"]
    named = [
        "same labels",
        "same inputs",
        "beats a constant",
        "no worse",
        "calibration",
        "slices",
        "dry run",
        "latency",
    ]
    assert verdict["results"] == dict.fromkeys(named, "passed")
    assert verdict["details"]["slices"].startswith(
        "clearly worse in none of 11; it lost most in "
    )  # cities, plans, ages
    rows = pl.read_csv(shop.root / "fresh.csv")
    for role, version in (("candidate", 2), ("champion", 1)):
        scorer = Predictor(folder_of(shop, version))
        scores, labels = scorer.predict(canonical_frame(rows, scorer.inputs))["probability"], rows["bought"] == "yes"
        assert verdict["metrics"][role]["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-5)
        assert verdict["metrics"][role]["average_loss"] == pytest.approx(log_loss(labels, scores), abs=1e-5)
    change = shop.json("history")[1]["changes"][-1]
    assert (change["previous"], change["figures"]) == ("1", verdict["metrics"])


def test_a_worse_model_is_refused_until_it_is_forced(shop):
    shop.crown(1)
    shop.rules(slices=["plan", "age"], slice_rows=30, floors={"auc": 0.8}, latency_ms=1e-6)
    before = shop.json("history")

    # Its splits hold neither plan nor age, which the champion and the slices need.
    status, verdict = shop.promote("3", "--dry-run")
    assert (status, verdict["outcome"], verdicts_of(shop, 3)) == (1, "refused", [])
    failed = [rule for rule, result in verdict["results"].items() if result == "failed"]
    assert {"floor on auc", "no worse", "slices", "latency"} <= set(failed)
    assert " of 7: " in verdict["details"]["slices"]  # three plans, and the quarters of age
    reported = json.loads((shop.root / "reports/metrics.json").read_text())["test"]
    assert verdict["metrics"]["champion"]["auc"] == pytest.approx(reported["auc"], abs=1e-5)

    status, printed = shop.run("promote", "v3")
    assert (status, shop.json("history"), len(verdicts_of(shop, 3))) == (1, before, 2)
    assert "no worse failed" in printed
    assert "Version 1 stays the champion." in printed

    status, verdict = shop.promote("3", "--force", "--reason", "[red]The\n\x1b[2Jcity <b>alone</b>")
    assert (status, verdict["outcome"], shop.aliases()["champion"]) == (0, "forced", "3")
    change = shop.json("history")[1]["changes"][-1]
    assert (change["overridden"], change["reason"]) == (failed, "[red]The [2Jcity <b>alone</b>")
    assert "[red]The" in shop.run("history")[1]
    assert not any("<b>" in path.read_text() for path in verdicts_of(shop, 3) if path.suffix == ".md")


def test_new_inputs_and_rows_that_were_trained_on_are_flagged(shop):
    shop.crown(3)
    rows = kit.examples()
    pl.concat([rows, kit.examples(1200, seed=9)]).write_csv(shop.root / "mixed.csv")
    status, verdict = shop.promote("1", "--data", "mixed.csv")

    assert (status, verdict["results"]["no worse"]) == (1, "passed")
    assert verdict["details"]["same inputs"] == "it needs 'age', 'plan', which the champion's callers don't send"
    assert verdict["results"]["new rows"] == "failed"
    summary = json.loads((shop.root / "data/splits/summary.json").read_text())["splits"]
    share = (summary["train"]["rows"] + summary["validation"]["rows"]) / 2400
    assert [warning.split(" of these")[0] for warning in verdict["warnings"]] == [
        f"The candidate, version 1, may have trained on {share:.1%}",
        f"The champion, version 3, may have trained on {share:.1%}",
    ]
    kit.examples(1200, seed=9).drop("id").write_csv(shop.root / "alike.csv")  # many are equal by chance
    assert "new rows" not in shop.promote("1", "--data", "alike.csv")[1]["results"]


def test_other_labels_are_flagged_and_classes_are_matched_by_name(shop, tmp_path):
    for classes in (["low", "mid", "top"], ["top", "low", "mid"]):
        data = kit.settings(data__label="tier", data__task="multiclass", data__classes=classes)["data"]
        features = {"columns": {"age": {"kind": "bucketized", "quantiles": 5}}, "wide": ["age"]}
        model, splits = shop.train(tmp_path / classes[0], data=data, features=features)
        register_model(ensure_run(shop.store, "shop", model), "shop", model, splits)
    shop.crown(1)
    status, verdict = shop.promote("4")
    assert (status, verdict["results"]["same labels"], verdict["results"]["no worse"]) == (1, "failed", "skipped")
    assert "its task is 'multiclass', not 'binary'" in verdict["details"]["same labels"]

    shop.crown(4)
    _, verdict = shop.promote("5")
    assert verdict["results"]["same labels"] == verdict["results"]["no worse"] == "passed"
    assert verdict["metrics"]["champion"] == pytest.approx(verdict["metrics"]["candidate"], abs=1e-4)


@pytest.mark.parametrize(("value", "case"), [(None, "'age' missing"), (-987_654.5, "'age' unseen")])
def test_the_dry_run_finds_a_model_that_breaks_on_a_gap_or_a_new_value(shop, monkeypatch, value, case):
    outputs = Predictor.outputs

    def fragile(self, frame, *arguments):
        breaks = frame.height == 1 and frame["age"][0] == value
        return {"logits": np.array([[np.nan]])} if breaks else outputs(self, frame, *arguments)

    monkeypatch.setattr(Predictor, "outputs", fragile)
    status, verdict = shop.promote()
    assert (status, verdict["details"]["dry run"]) == (1, f"with {case}, its prediction is not a finite number")


def test_a_champion_that_changes_during_the_gate_is_not_overwritten(shop, monkeypatch):
    def overtaken(*arguments):
        shop.crown(2)
        return probes.probe(*arguments)

    monkeypatch.setattr(gate, "probe", overtaken)
    status, verdict = shop.promote("1", "--force", "--reason", "in a hurry")
    assert (status, verdict["results"]["same champion"], shop.aliases()["champion"]) == (1, "failed", "2")


def test_a_version_that_was_rolled_back_needs_force(shop):
    shop.rules(latency_ms=None)
    shop.crown(1)
    assert shop.promote("2", "--data", "fresh.csv")[0] == 0
    assert shop.run("rollback", "--reason", "complaints")[0] == 0
    status, verdict = shop.promote("2", "--data", "fresh.csv")
    assert (status, [rule for rule, result in verdict["results"].items() if result == "failed"]) == (
        1,
        ["not rolled back"],
    )
    assert "complaints" in verdict["details"]["not rolled back"]
    assert shop.promote("2", "--force", "--reason", "they were about something else")[1]["outcome"] == "forced"


def test_a_damaged_candidate_cannot_be_forced_but_a_damaged_champion_can_be_replaced(shop):
    (folder_of(shop, 2).path / "state.npz").write_bytes(b"cut short")
    status, printed = shop.run("promote", "2", "--force", "--reason", "why not")
    assert status == 2
    assert "Version 2 of shop can't be loaded" in printed

    shop.crown(2)
    status, verdict = shop.promote("1")
    assert (status, verdict["results"]["champion scores"]) == (1, "failed")
    assert shop.promote("1", "--force", "--reason", "the champion is damaged")[0] == 0


def test_a_failure_of_the_machine_is_told_from_a_refusal(shop, monkeypatch):
    def fails(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Predictor, "outputs", fails)
    status, verdict = shop.promote()
    assert (status, verdict["outcome"], "champion" in shop.aliases()) == (3, "error", False)
    assert "No space left" in verdict["error"]


def test_bad_input_is_named_and_changes_nothing(shop):
    rows = kit.examples(60, seed=3)
    files = {
        "unlabelled": rows.drop("bought"),
        "empty": rows.clear(),
        "alike": rows.with_columns(bought=pl.lit("no")),
        "third": rows.with_columns(bought=pl.lit("maybe")),
        "text": rows.with_columns(age=pl.lit("old")),
    }
    for name, frame in files.items():
        frame.write_csv(shop.root / f"{name}.csv")
    shop.crown(2)
    cases = [
        (["9"], {}, "no version '9'. Its versions: 1, 2, 3."),
        (["chalenger"], {}, "no alias 'chalenger'. Its aliases: challenger, champion."),
        (["models:/other/1"], {}, "is no version of shop"),
        (["--name", "shoq"], {}, "Did you mean 'shop'?"),
        (["--name", "a/b"], {}, "can't name a registered model"),
        (["--force"], {}, "--force needs --reason"),
        (["--force", "--reason", " "], {}, "--force needs --reason"),
        (["--reason", "x" * 1001], {}, "the limit is 1,000"),
        (["--data", "none.csv"], {}, "there is no file none.csv"),
        (["--data", "unlabelled.csv"], {}, "no column 'bought'"),
        (["--data", "empty.csv"], {}, "empty.csv has no rows"),
        (["--data", "alike.csv"], {}, "has the same label"),
        (["--data", "third.csv"], {}, "'maybe' is not one of the classes"),
        (["--data", "text.csv"], {}, "'old' is not a finite number"),
        ([], {"floors": {"rmse": 1}}, "promotion.floors: the binary task has no metric 'rmse'"),
        ([], {"slices": ["citty"]}, "Did you mean 'city'?"),
        ([], {"slices": ["bought"]}, "is the label"),
        ([], {"marign": 1}, "Did you mean 'margin'?"),
    ]
    for arguments, rules, message in cases:
        shop.rules(**rules)
        status, verdict = shop.promote(*arguments)
        assert (status, verdict["outcome"]) == (2, "error"), arguments
        assert message in verdict["error"]
    assert shop.aliases() == {"challenger": "1", "champion": "2"}


def test_the_shipped_rules_are_the_defaults_and_no_stage_depends_on_them():
    assert read_yaml(kit.REPOSITORY / "conf/promotion/default.yaml") == PromotionConfig().plain()
    stages = read_yaml(Path(kit.REPOSITORY, "dvc.yaml"))["stages"]
    assert not [key for stage in stages.values() for key in stage.get("params", ()) if key.startswith("promotion")]
    assert kit.config(promotion__margin=0.5).model_settings() == kit.config().model_settings()


def test_a_regression_on_lists_and_dates_with_weights_and_groups(new_shop, tmp_path):
    shop = new_shop
    rows = kit.examples(3000).with_columns(
        household=pl.col("id") // 3,
        apps=pl.format("{}|{}", "city", "plan"),
        uses=pl.lit("1|2"),
        joined=pl.format("{}.01.2024", pl.col("id") % 18 + 10),
        share=pl.col("id") % 4,
    )
    rows.write_csv(shop.root / "data/raw/shop.csv")
    joined = {"type": "datetime", "format": "%d.%m.%Y"}
    data = kit.settings(
        data__types={"age": "number", "apps": "text_list", "uses": "number_list", "joined": joined},
        data__label="spend",
        data__task="regression",
        data__weight="share",
        data__split={"by": "group", "column": "household", "test": 0.3},
    )["data"]
    columns = {
        "age": {"kind": "bucketized", "quantiles": 10},
        "apps": {"kind": "vocabulary", "weights": "uses"},
        "day": {"kind": "date_part", "source": "joined", "part": "weekday"},
    }
    for version, wide in enumerate((["age", "apps", "day"], ["apps", "day"]), 1):
        model, splits = shop.train(tmp_path / str(version), data=data, features={"columns": columns, "wide": wide})
        register_model(ensure_run(shop.store, "shop", model), "shop", model, splits)
    shop.rules(slices=["city", "joined"], slice_rows=30)

    assert shop.promote("1")[1]["results"] == {"beats a constant": "passed", "dry run": "passed"}
    status, verdict = shop.promote("2")
    assert (status, verdict["metric"], verdict["warnings"]) == (1, "rmse", [])
    assert verdict["results"]["no worse"] == verdict["results"]["slices"] == "failed"
    test, scorer = pl.concat(splits.batches("test")), Predictor(model)
    errors = scorer.predict(test)["prediction"] - test["spend"]
    expected = np.average(errors.to_numpy() ** 2, weights=test["share"].to_numpy()) ** 0.5
    assert verdict["metrics"]["candidate"]["rmse"] == pytest.approx(expected, rel=1e-5)
