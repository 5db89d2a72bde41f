"""What worked with a release, and what was stored with it, has to work with every later one.

The files beside this one were written by earlier versions. They are only ever added to.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import widedeep
from tests import kit
from tests.compatibility.surface import RELEASED, surface
from tests.tuning.helpers import store_of
from widedeep.artifact.folder import ModelFolder
from widedeep.tracking import registry

STORED = Path(__file__).with_name("format_1")


def test_no_command_flag_key_route_or_name_is_gone_or_unlisted():
    released, current = set(RELEASED.read_text().splitlines()), surface()
    assert released - current == set()
    assert current - released == set(), "To promise these too, run: python -m tests.compatibility.surface"


@pytest.mark.parametrize("is_warm_start", [False, True])
def test_a_model_folder_of_format_1_predicts_what_it_did(is_warm_start, tmp_path):
    folder, rows = ModelFolder(STORED / "model"), pl.read_csv(STORED / "predictions.csv")
    if is_warm_start:
        training = folder.config.training.model_copy(update={"max_steps": 0, "warm_start": str(folder.path)})
        folder = kit.fit(tmp_path, folder.config.model_copy(update={"training": training}), parent=folder)
    predicted = widedeep.load(folder.path).predict(rows)
    np.testing.assert_allclose(predicted["probability"], rows["probability"], atol=1e-5)


def test_a_history_of_format_1_is_read_whole(project, capsys):
    store, tags = store_of(project), json.loads((STORED / "history_tags.json").read_text())
    registry.create_model(store, "shop", tags)
    store.client.create_model_version("shop", str(STORED / "model"))
    registry.set_alias(store, "shop", "champion", "1")
    assert kit.cli(project, "history", "--json") == 0
    changes = json.loads(capsys.readouterr().out)["changes"]
    assert [change["action"] for change in changes] == ["promote", "promote", "rollback"]
    for change, tag in zip(changes, tags.values(), strict=True):
        assert change.items() >= json.loads(tag)["change"].items()
