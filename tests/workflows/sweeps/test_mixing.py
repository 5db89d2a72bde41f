"""Trials' predictions, their gains, and `adopt --ensemble`, on one real study of networks and trees."""

import json
import re
import shutil

import numpy as np
import pytest
import yaml

from tests import kit
from tests.workflows.sweeps import helpers
from tests.workflows.sweeps.helpers import family, store_of
from widedeep.core.config.composition import compose_config
from widedeep.core.config.project import Project
from widedeep.serving.folder import ModelFolder
from widedeep.workflows.experiment import Experiment
from widedeep.workflows.sweeps import mixing
from widedeep.workflows.sweeps.adoption import config_of
from widedeep.workflows.sweeps.predictions import TrialPredictions
from widedeep.workflows.sweeps.settings import Sampler

RATE, LEAVES, STEP = "model.wide_optimizer.learning_rate", "model.trees.leaves", "model.trees.learning_rate"
# The current config's trees barely learn. Trials 2 and 3 have poor networks, and the second of them good trees.
DRAWN = [
    {RATE: 0.03, LEAVES: 3},
    {RATE: 0.0001, LEAVES: 4},
    {RATE: 0.0002, STEP: 0.2},
    {RATE: 0.04, STEP: 0.15, LEAVES: 3},
]
SWEEP = {
    "params": {RATE: "interval(0,1)", LEAVES: "range(2,9)", STEP: "interval(0,1)"},
    "pruner": {"n_startup_trials": 2, "n_warmup_steps": 1},
    "metric": "average_loss",
}


@pytest.fixture(scope="module")
def studied(tmp_path_factory, empty_store):
    root = helpers.make_project(tmp_path_factory.mktemp("mixed") / "shop", empty_store)
    model = {"sides": ["wide"], "members": 2, "wide_optimizer": {"name": "ftrl", "learning_rate": 0.02}}
    model["trees"] = {"count": 30, "leaves": 2, "learning_rate": 0.001}
    (root / "conf/model/wide_deep.yaml").write_text(yaml.safe_dump(model))
    (root / "conf/training/default.yaml").write_text("max_epochs: 2\nthreads: 1\n")
    content = {"defaults": [{"override /hydra/sweeper": "optuna"}], "hydra": {"sweeper": SWEEP}}
    (root / "conf/sweep/own.yaml").write_text("# @package _global_\n" + yaml.safe_dump(content))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("widedeep.workflows.sweeps.summary.draw_sweep", lambda *_: {})
        patch.setattr(Sampler, "propose", lambda _, space, __, taken: space.nearest(DRAWN[len(taken) - 1]))
        assert helpers.sweep(root, "sweep=own", trials=5) == 0
    return root


@pytest.fixture
def copied(studied, tmp_path):
    return shutil.copytree(studied, tmp_path / "copy")


def test_a_pruned_trial_gets_its_trees_and_one_that_leads_with_them_runs_to_its_end(studied):
    children = family(studied)[1]
    assert [child.state for child in children] == ["finished", "finished", "pruned", "finished", "finished"]
    assert [child.metrics["epochs"] for child in children] == [2, 2, 1, 2, 2]
    assert len(helpers.trials_of(studied)[3].intermediate_values) == 1  # where the pruner stopped its first run
    assert children[3].score("average_loss") < children[1].score("average_loss")


def test_each_trial_keeps_the_logits_of_its_score_and_of_each_kind_but_no_label(studied):
    store, project = store_of(studied), Project.at(studied)
    for child in family(studied)[1]:
        kept = TrialPredictions.fetch(store, child)
        sample = kept.samples(Experiment(project, config_of(store, child)), child)["validation"]
        assert sample.metrics(kept.model)["average_loss"] == pytest.approx(child.score("average_loss"))
        assert list(kept.members("validation")) == ["networks", "trees"]
        for name, logits in kept.members("validation").items() if child.state == "finished" else ():
            assert sample.metrics(logits)["auc"] == pytest.approx(child.metrics[f"members/{name}/auc"], abs=1e-4)
        assert not any(np.array_equal(array.ravel(), sample.labels.ravel()) for array in kept.arrays.values())


def test_the_leaderboard_and_adopt_say_which_gains_are_noise(copied, capsys):
    assert kit.cli(copied, "runs", "s", "--json") == 0
    runs = {int(run["name"][:2]): run for run in json.loads(capsys.readouterr().out)["runs"]}
    assert runs[0]["gain"] is None
    assert runs[3]["gain"] == pytest.approx(runs[0]["score"] - runs[3]["score"])
    assert 0 < runs[3]["gain_low"] < runs[3]["gain"] < runs[3]["gain_high"]
    assert kit.cli(copied, "runs", "s", "--metric", "accuracy") == 0  # whose intervals no run has logged
    assert len(re.findall(r"[+-][\d.]+ ±[\d.]+", capsys.readouterr().out)) == 4
    assert kit.cli(copied, "adopt", "s") == 0
    assert "best of 4 being picked). That is more than noise." in capsys.readouterr().err


def test_the_pipeline_trains_the_mix_as_the_trials_predicted(copied, capsys):
    assert kit.cli(copied, "adopt", "s", "--ensemble") == 0
    out, err = capsys.readouterr()
    assert re.search(r"for the current config. The gain is \+[\d.]+ ±[\d.]+ .*more than noise", err)
    shown = {name: rest for name, *rest in re.findall(r"(?m)^ (\w+) +(\d) +([\d.]+) +([\d.]+) *$", out)}
    mix = compose_config(Project.at(copied)).model.mix
    assert mix and shown.keys() == {"networks", "trees", *mix} and "networks_2" not in mix
    kit.run_stages(copied, kit.STAGES[:4])
    members = ModelFolder(copied / "model").record.history.members
    for name, (_, weight, loss) in shown.items():
        assert members[name].weight == pytest.approx(float(weight), abs=0.006)
        assert members[name].metrics["average_loss"] == pytest.approx(float(loss), abs=1e-5)

    # A later sweep varies one model of each kind, and adopting one of its trials takes the mix away again.
    space = helpers.space_of(copied, "sweep=own")
    assert space.config({}).model.mix == mix and not space.config({RATE: 0.5}).model.mix
    assert not compose_config(Project.at(copied), space.overrides({RATE: 0.5})).model.mix
    assert kit.cli(copied, "adopt", "s") == 0
    assert not compose_config(Project.at(copied)).model.mix


def test_trials_with_other_features_or_another_decision_are_left_out(studied, monkeypatch, capsys):
    def with_other_features(store, run):
        config = config_of(store, run)
        features = config.features.model_copy(update={"wide": ["city"]})
        decision = config.decision.model_copy(update={"top_share": 0.1})
        return config.model_copy(update={"features": features, "decision": decision}) if run.number == 1 else config

    monkeypatch.setattr(mixing, "config_of", with_other_features)
    chosen = mixing.choose_mix(Project.at(studied), family(studied)[1], "average_loss")
    assert "1" not in [trial for _, trial, *_ in chosen.table]
    assert "differ from the best in decision or features, which members share: 1 of 5" in capsys.readouterr().err


def test_each_chosen_members_settings_are_written_so_that_they_come_back():
    linear = {"name": "adam", "learning_rate": 0.01, "schedule": {"kind": "linear", "rate": 0.5}}
    configs = [
        ("networks", kit.config(model__deep_optimizer=linear, model__trees={"leaves": 5})),
        ("networks", kit.config(seed=2, model__dropout=0.45, training__patience=None)),
        ("trees", kit.config(seed=2, model__trees={"l2": 3})),
    ]
    chosen = [(mixing._Candidate("same", kind, None, own, None), 0.3) for kind, own in configs]
    config, members = mixing._config_of_mix(chosen, None)
    assert list(members) == ["networks", "same", "same_1"] and config.model.trees is None
    for name, member in members.items():
        assert mixing._own_settings(config.of_member(name), member.kind) == mixing._own_settings(
            member.config, member.kind
        )


def test_nothing_is_written_for_one_run_changed_data_or_a_study_without_predictions(copied, monkeypatch, capsys):
    before = (copied / "conf/model/wide_deep.yaml").read_text()
    assert kit.cli(copied, "adopt", family(copied)[1][1].id, "--ensemble") == 2
    assert "is one run. Name a study" in capsys.readouterr().err
    kit.examples(seed=1).write_csv(copied / "data/raw/shop.csv")
    assert kit.cli(copied, "adopt", "s", "--ensemble") == 2
    assert "The data has changed since the trials ran" in capsys.readouterr().err
    monkeypatch.setattr("widedeep.workflows.sweeps.predictions.FILE", "absent.npz")
    assert kit.cli(copied, "adopt", "s", "--ensemble") == 2
    assert "kept no predictions to mix" in capsys.readouterr().err
    assert (copied / "conf/model/wide_deep.yaml").read_text() == before
