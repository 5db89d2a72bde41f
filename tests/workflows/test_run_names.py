import shutil

import pytest

from tests import kit
from widedeep.core.config.project import Project
from widedeep.serving.folder import ModelFolder
from widedeep.tracking.commits import uncommitted_settings
from widedeep.tracking.store import Store
from widedeep.workflows.run_names import describe_changes, name_by_change


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seed": 1, "model__dropout": 0.25}, ["seed=1", "dropout=0.25"]),
        ({"model__hidden_units": [64, 32]}, ["hidden_units=64x32"]),
        ({"model__deep_optimizer": {"name": "adagrad", "learning_rate": 0.5}}, ["deep_lr=0.5"]),
        ({"features__wide": ["age_band", "city", "plan"]}, ["-city_x_plan"]),
        (
            {
                "features__columns__years": {"kind": "numeric", "source": "age"},
                "features__deep__years": {"as": "value"},
            },
            ["+years"],
        ),
        ({"features__columns__plan__buckets": 50}, ["plan.buckets=50"]),
        ({"data__files": "data/raw/a long name for a file.csv"}, ["files changed"]),
    ],
)
def test_a_change_is_told_in_few_words(changes, words):
    was = {"model__deep_optimizer": {"name": "adagrad", "learning_rate": 0.1}}
    assert describe_changes(kit.config(**was).model_settings(), kit.config(**was | changes).model_settings()) == words


def test_a_run_is_named_against_the_challenger(finished_project):
    store, model = Store.of(Project.at(finished_project)), ModelFolder(finished_project / "model")

    def name(record=None, **settings):
        return name_by_change(store, model.config.model_copy(update=settings), model.record.model_copy(update=record))

    assert name() == "same settings and data"
    assert name(name="other") == "first model"
    assert name({"split_digests": {"train": "other"}}, seed=3) == "new data, seed=3"
    assert name({"parent_digest": "other"}) == "new warm start"
    training = model.config.training.model_copy(update={"batch_size": 7, "max_epochs": 9, "patience": None})
    assert name(seed=3, training=training) == "seed=3, batch_size=7, max_epochs=9 and 1 more"


def test_a_clean_commit_may_lack_a_models_settings(finished_project, tmp_path):
    config, root = ModelFolder(finished_project / "model").config, tmp_path / "projects/shop"
    shutil.copytree(finished_project / "conf", root / "conf")
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Start"]):
        kit.git(tmp_path, *command)
    commit = kit.git(root, "rev-parse", "HEAD")
    kit.replace_in(root / "conf/config.yaml", "seed: 0", "seed: 5")
    assert uncommitted_settings(root, commit, config) == []
    assert uncommitted_settings(root, commit, config.model_copy(update={"seed": 5})) == ["seed"]  # as by an override
    assert uncommitted_settings(root, "0" * 40, config) is None
