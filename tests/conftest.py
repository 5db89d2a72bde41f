import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import kit
from widedeep.support.environment import quieten_libraries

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


def pytest_collection_finish():
    # The pools are sized by TensorFlow's first op, and results depend on their size.
    if "tensorflow" in sys.modules:
        from widedeep.training.threads import use_threads

        use_threads(1)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """An mlflow.db with nothing in it, as the migrations take seconds."""
    from widedeep.config.project import Project
    from widedeep.tracking.store import Store

    store = Store.of(Project.at(tmp_path_factory.mktemp("store")))
    assert store.client
    return store.database


@pytest.fixture
def project(tmp_path, empty_store):
    """The root of a new project on generated data, in which nothing has run."""
    root = kit.make_project(tmp_path / "shop")
    (root / "mlflow.db").write_bytes(empty_store.read_bytes())
    return root


@pytest.fixture(scope="session")
def finished_project(tmp_path_factory):
    """The root of a project whose stages have all run. It is shared, so tests only read it."""
    root = kit.make_project(tmp_path_factory.mktemp("finished") / "my shop (100%)")
    kit.run_stages(root)
    return root
