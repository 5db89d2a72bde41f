import gzip
import shutil

import pytest

from tests import kit
from tests.docs import pages
from tests.docs.reader import Reader


@pytest.fixture
def page(request, tmp_path):
    """The reader of the page that the test is named after. The test has to get to the page's end."""
    with Reader(pages.to_run(request.node.name.removeprefix("test_")), tmp_path) as reader:
        yield reader
    assert not reader.waiting, "These commands weren't run."


@pytest.fixture(scope="session")
def small_clone(tmp_path_factory, empty_store):
    """This repository's project with a tenth of the rows and short runs, in which nothing has run."""
    root = tmp_path_factory.mktemp("clone") / "widedeep"
    for folder in ("conf", "experiments"):
        shutil.copytree(kit.REPOSITORY / folder, root / folder)
    for folder in (".dvc", "data/raw"):
        (root / folder).mkdir(parents=True)
    for name in ("Makefile", "dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
        shutil.copy(kit.REPOSITORY / name, root / name)
    for name, count in (("data/raw/adult.data.gz", 3000), ("data/raw/adult.test.gz", 1001)):  # one is a comment
        lines = gzip.decompress((kit.REPOSITORY / name).read_bytes()).splitlines(keepends=True)
        (root / name).write_bytes(gzip.compress(b"".join(lines[:count]), mtime=0))
    kit.replace_in(root / "conf/training/default.yaml", "max_epochs: 30", "max_epochs: 2")
    kit.replace_in(root / "conf/training/default.yaml", "threads: null", "threads: 1")
    kit.replace_in(root / "conf/sweep/default.yaml", "n_trials: 30", "n_trials: 2")
    # No verdict may hang on a machine's speed or rounding, or on which of two short runs happens to be better.
    (root / "conf/promotion/default.yaml").write_text("{margin: 0.3, calibration: null, slices: [], latency_ms: null}")
    (root / "conf/monitoring/default.yaml").write_text("{margin: 0.3, calibration: null, prediction_distance: 0.5}")
    shutil.copy(empty_store, root / "mlflow.db")
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Start"]):
        kit.git(root, *command)
    return root


@pytest.fixture(scope="session")
def trained_clone(tmp_path_factory, small_clone):
    root = shutil.copytree(small_clone, tmp_path_factory.mktemp("trained") / "widedeep")
    with Reader(["dvc repro", "widedeep promote"], root) as reader:
        reader.finish()
    return root


@pytest.fixture
def clone(page, small_clone):
    """Puts the reader into a new clone."""
    page.folder = shutil.copytree(small_clone, page.folder / "widedeep")
    return page.folder


@pytest.fixture
def census(page, trained_clone):
    """Puts the reader into a clone whose first model is the champion."""
    page.folder = shutil.copytree(trained_clone, page.folder / "widedeep")
    return page.folder
