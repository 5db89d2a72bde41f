import copy
import gc
import os
import re
import shutil
import sqlite3
import sys
from pathlib import Path

import pytest
from hydra import compose
from hypothesis import HealthCheck, settings
from matplotlib.figure import Figure
from sqlalchemy import Engine, event

from tests import kit
from widedeep.core.environment import quieten_libraries
from widedeep.tracking.mlflow_internals import create_database

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# As the command does.
quieten_libraries()
gc.set_threshold(50_000)
for name in ("MLFLOW_TRACKING_URI", "DVC_EXP_NAME", "DVC_ROOT", "TF_CONFIG"):
    os.environ.pop(name, None)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

# These start first, so that no worker is left alone with one of them at the end.
LONGEST_FILES = ("test_search", "test_recommender", "test_dvc", "test_stored", "test_training", "test_daily")


@event.listens_for(Engine, "connect")
def commit_without_waiting_for_the_disk(connection, _):
    """No test's store has to outlive a power cut."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_collection_finish():
    gc.freeze()  # the tests and all that they import, which every full collection would search again
    # The pools are sized by TensorFlow's first op, and results depend on their size.
    if "tensorflow" in sys.modules:
        from widedeep.model.training.threads import use_threads

        use_threads(1)


@pytest.fixture(scope="session", autouse=True)
def migrate_one_store(tmp_path_factory):
    """MLflow's migrations take a second, so every store that this process makes is a copy of its first."""
    first = tmp_path_factory.mktemp("migrated") / "mlflow.db"

    def copy_first(path):
        if not first.exists():
            create_database(first)
        shutil.copyfile(first, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("widedeep.tracking.store.create_database", copy_first)
        yield


@pytest.fixture(scope="session", autouse=True)
def compose_each_config_once():
    """Hydra takes a tenth of a second, and most commands of most tests give it the same files and overrides.

    Interpolations are resolved later, and so every time. A project with odd characters in its path is always composed.
    """
    composed = {}

    def remembered(name, overrides):
        if not (plain := re.fullmatch(r"hydra.searchpath=\['file://([\w/.-]+)'\]", overrides[0], re.ASCII)):
            return compose(name, overrides)
        root = Path(plain[1])
        files = sorted(path for folder in ("conf", "experiments") for path in (root / folder).rglob("*.yaml"))
        key = (name, *overrides[1:], *((path.relative_to(root), path.read_bytes()) for path in files))
        if key not in composed:
            composed[key] = compose(name, overrides)
        return copy.deepcopy(composed[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("widedeep.core.config.composition.compose", remembered)
        yield


@pytest.fixture(scope="session", autouse=True)
def draw_thumbnails():
    """A report has ten plots, and no test looks at their pixels. Laying one out costs more than drawing it."""
    save = Figure.savefig

    def save_small(figure, path, **_):
        figure.set_layout_engine(None)
        save(figure, path, dpi=20)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", save_small)
        yield


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """An mlflow.db with nothing in it."""
    from widedeep.core.config.project import Project
    from widedeep.tracking.store import Store

    store = Store.of(Project.at(tmp_path_factory.mktemp("store")))
    assert store.client
    return store.database


@pytest.fixture(scope="session")
def project_template(tmp_path_factory):
    return kit.make_project(tmp_path_factory.mktemp("project") / "shop")


@pytest.fixture
def project(project_template, tmp_path, empty_store):
    """The root of a new project on generated data, in which nothing has run."""
    root = shutil.copytree(project_template, tmp_path / "shop")
    (root / "mlflow.db").write_bytes(empty_store.read_bytes())
    return root


@pytest.fixture(scope="session")
def finished_project(tmp_path_factory):
    """The root of a project whose stages have all run. It is shared, so tests only read it."""
    root = kit.make_project(tmp_path_factory.mktemp("finished") / "my shop (100%)")
    kit.run_stages(root)
    return root
