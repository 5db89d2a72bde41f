"""What each step depends on besides its settings and the step before it: code, libraries and outside files."""

from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from widedeep.core.config.features import Embedding
from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.digests import digest_of, file_digest
from widedeep.core.errors import InputError
from widedeep.core.functions import function_file
from widedeep.data.formats.paths import resolve_files

# What each step imports, or loads by name. tests/workflows/test_fingerprints.py checks both tables against the code.
_DATA = ("core", "data", "recommend")
_MODEL = (*_DATA, "features", "model", "serving")
PACKAGES = {
    "ingest": _DATA,
    "prepare": (*_MODEL, "workflows"),
    "train": (*_MODEL, "workflows"),
    "evaluate": (*_MODEL, "evaluation"),
    "register": (*_MODEL, "evaluation", "tracking"),
    "baseline": (*_MODEL, "evaluation"),
}
_READERS = ("chardet", "deltalake", "duckdb", "fastexcel", "google-crc32c", "protobuf", "python-dateutil")
_TABLES = (*_READERS, "numpy", "pandas", "polars", "pyarrow", "scipy")
_GRAPHS = (*_TABLES, "onnxruntime", "pyfarmhash", "tensorflow")
LIBRARIES = {
    "ingest": _TABLES,
    "prepare": (*_TABLES, "tensorflow"),
    "train": (*_GRAPHS, "keras", "lightgbm", "onnx"),
    "evaluate": (*_GRAPHS, "matplotlib"),
    "register": (*_GRAPHS, "mlflow"),
    "baseline": (*_TABLES, "lightgbm", "scikit-learn"),
}
_SOURCES = Path(__file__).parents[1]


@cache
def code_digest(step: str) -> str:
    """The digest of every module in the step's packages, and of its libraries' versions."""
    modules = [path for package in PACKAGES[step] for path in (_SOURCES / package).rglob("*.py")]
    code = {path.relative_to(_SOURCES).as_posix(): file_digest(path) for path in modules}
    del code["core/__init__.py"]  # which holds only the version, so that a release alone reads no data again
    return digest_of(code, {name: _installed_version(name) for name in LIBRARIES[step]})


def _installed_version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:  # an extra, or when TensorFlow is installed as tensorflow-cpu
        return None


def fingerprint(step: str, config: Config, project: Project) -> dict[str, Any]:
    files = outside_files(step, config, project.root)
    for place, path in files:
        if not path.is_file():
            raise InputError(f"{place}: there is no file {path}.")
    found = {
        "code": code_digest(step),
        "files": [file_digest(path, project.digest_memo) for _, path in files],
    }
    shared = {name: sources for name in config.features.deep if (sources := config.features.counted_together(name))}
    fitted_by = {"shared": shared, "monotone": config.monotone_columns} if step == "prepare" else {}
    return found | {key: settings for key, settings in fitted_by.items() if settings}


def outside_files(step: str, config: Config, root: Path) -> list[tuple[str, Path]]:
    if step == "ingest":
        keys = ("files", "validation_files", "test_files")
        given = {key: patterns for key in keys if (patterns := getattr(config.data, key))}
        given |= {f"joins.{place}.files": join.files for place, join in enumerate(config.data.joins)}
        for place, table in enumerate(config.data.aggregates):
            given |= {f"aggregates.{place}.files": table.files} if table.files else {}
            given |= {f"aggregates.{place}.joins.{step}.files": join.files for step, join in enumerate(table.joins)}
        return [(f"data.{key}", path) for key, patterns in given.items() for path in resolve_files(patterns, root)]
    if step == "prepare":
        columns = config.features.columns.items()
        return [(f"features.columns.{n}.{key}", root / file) for n, c in columns for key, file in c.files.items()]
    if step != "train":
        return []
    uses = [(name, config.features.deep[name]) for name in config.deep_columns]
    files = [
        (f"features.deep.{n}.pretrained", root / u.pretrained)
        for n, u in uses
        if isinstance(u, Embedding) and u.pretrained
    ]
    if config.model.model_fn:
        files.append(("model.model_fn", function_file(config.model.model_fn, root, "model.model_fn")))
    return files
