"""Logging a model folder as an MLflow model, with this package's code and the versions of its libraries."""

import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from widedeep.data.values.columns import all_names
from widedeep.serving.folder import ModelFolder
from widedeep.tracking import tags
from widedeep.tracking.runs import Run

LOADER = "widedeep_loader"
# What scoring a frame may import, and MLflow's scoring server.
LIBRARIES = (
    "google-crc32c",
    "joblib",
    "mlflow-skinny",
    "numpy",
    "onnxruntime",
    "pandas",
    "polars",
    "pyarrow",
    "pydantic",
    "python-dateutil",
    "rich",
    "ruamel.yaml",
)
_TABLE_READERS = ("chardet", "duckdb", "fastexcel", "filelock", "psutil", "scipy")  # for side tables and logs in files
# pyfarmhash has no wheel for ARM, and MLflow's image has no compiler. cityhash has one, with the same hash.
_FARMHASH = ('pyfarmhash==0.5.1; platform_machine != "aarch64"', 'cityhash==0.4.10; platform_machine == "aarch64"')
_TENSORFLOW = ("tensorflow", "tensorflow-cpu")  # of which one is installed
_PACKAGE = Path(__file__).parent.parent


def signature_of(folder: ModelFolder) -> ModelSignature:
    # MLflow's `double` refuses integers and its `long` refuses nulls. The model's own value rule takes both.
    # MLflow drops a column that isn't listed, so each name of a renamed one is, as optional.
    others = folder.config.data.other_names
    required = folder.config.required_types.keys() - others.keys()
    inputs = [ColSpec(AnyType(), name, name in required) for name in all_names(folder.config.request_types(), others)]
    columns, number = folder.task.prediction_columns, "double" if folder.statistics.label.origin else "float"
    return ModelSignature(
        Schema(inputs), Schema([ColSpec("string" if n in folder.task.class_columns else number, n) for n in columns])
    )


def log_model(run: Run, folder: ModelFolder) -> str:
    """Returns the logged model's URI. A run that has its model already keeps it."""
    client = run.store.client
    known = client.get_run(run.id)
    if uri := known.data.tags.get(tags.MODEL_URI):
        return uri
    logged = client.create_logged_model(known.info.experiment_id, "model", run.id, {tags.MODEL_DIGEST: folder.digest})
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # An example would put one of the user's rows into the registry, and MLflow would load the model to try it.
        warnings.filterwarnings("ignore", message=".*input example was not provided")
        path = Path(scratch) / "model"
        input_types = {name: type_.type for name, type_ in folder.config.request_types().items()}
        has_tables = bool(folder.config.data.lookups)
        mlflow.pyfunc.save_model(
            str(path),
            loader_module=LOADER,
            code_paths=[str(file) for file in write_code(Path(scratch))],
            data_path=str(folder.path),
            signature=signature_of(folder),
            pip_requirements=list(pinned_requirements(with_tensorflow=not folder.has_graph, with_tables=has_tables)),
            mlflow_model=Model(run_id=run.id, model_id=logged.model_id),
            metadata={"input_types": input_types},
        )
        client.log_model_artifacts(logged.model_id, str(path))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(logged.model_id, step=0)])
    run.set_tags({tags.MODEL_URI: logged.model_uri})
    return logged.model_uri


def write_code(folder: Path) -> list[Path]:
    """The loader and the package. A wheel among the requirements would do, but MLflow's Dockerfile can't find one."""
    loader, archive = folder / f"{LOADER}.py", folder / "widedeep.zip"
    shutil.copyfile(Path(__file__).with_name(loader.name), loader)
    with zipfile.ZipFile(archive, "w") as zipped:
        for path in sorted(_PACKAGE.rglob("*.py")):
            entry = zipfile.ZipInfo(path.relative_to(_PACKAGE.parent).as_posix())  # with no time, so that it repeats
            zipped.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return [loader, archive]


@cache
def pinned_requirements(*, with_tensorflow: bool, with_tables: bool = False) -> tuple[str, ...]:
    """The installed version of each library that scoring needs, and of each that those need."""
    pins: dict[str, str] = {}
    pending = [*LIBRARIES, *(_TENSORFLOW if with_tensorflow else ()), *(_TABLE_READERS if with_tables else ())]
    while pending:
        if (name := canonicalize_name(pending.pop())) not in pins:
            try:
                found = distribution(name)
            except PackageNotFoundError:
                continue
            pins[name] = found.version.partition("+")[0]  # no index has a local build
            pending += _needed_everywhere(found.requires or ())
    return (*(f"{name}=={version}" for name, version in sorted(pins.items())), *_FARMHASH)


def _needed_everywhere(requirements: Iterable[str]) -> list[str]:
    """What only some platforms need is left to pip, as the model may be served on another."""
    parsed = (Requirement(text) for text in requirements if not re.search(r";.*(extra|platform|os_name)", text))
    return [needed.name for needed in parsed if not needed.marker or needed.marker.evaluate()]
