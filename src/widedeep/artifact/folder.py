"""The model folder, which loads with no checkout and no tracking store, and holds no pickle.

manifest.json    the format version, the digests of the other files, and which rows belong to which column
config.yaml      the resolved settings
statistics.json  vocabularies, boundaries and scaling
state.npz        the weights and both optimizers' state
record.json      where the model came from, and its learning curve
saved_model/     the encoder and the network, for plain TensorFlow; a sweep's trial gets it on registration
model.onnx       the same for ONNX Runtime, if it converts; it has a format version of its own
"""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from widedeep import __version__
from widedeep.artifact.history import History
from widedeep.columns.statistics import Statistics
from widedeep.config.schema import Config
from widedeep.config.validation import validate
from widedeep.sources.splits import TABLES
from widedeep.support.digests import digest_of, file_digest
from widedeep.support.errors import InputError
from widedeep.support.files import write_json, write_text
from widedeep.support.yaml_files import read_yaml, to_yaml
from widedeep.tasks import Task

FORMAT_VERSION = 1
GRAPH = "model.onnx"
OWN_MODEL_FN = "model_fn.py"  # a copy of the file that model.model_fn names
ColumnRows = Mapping[str, Mapping[str, range]]


class CrossValidation(BaseModel):
    """Of a model whose validation metrics come from its members' folds."""

    rows: int
    warnings: list[str] = []


class Record(BaseModel, ser_json_inf_nan="constants"):
    run_id: str | None = None
    git_commit: str | None = None
    git_dirty: bool | None = None
    split_digests: dict[str, str] = {}  # of the training and validation splits
    parent_digest: str | None = None  # of the model that this one was warm-started from
    threads: int | None = None
    training_seconds: float = 0.0
    wide_zero_share: float | None = None  # of the wide table's weights that are exactly zero
    cross_validation: CrossValidation | None = None
    history: History | None = None  # none for an imported model


class _Format(BaseModel):
    format_version: int


class _Manifest(_Format):
    widedeep_version: str
    digest: str  # the same for the same settings and weights
    files: dict[str, str] = Field(min_length=1)
    rows: dict[str, dict[str, tuple[int, int]]]


class ModelFolder:
    """A checked model folder. Reading it needs no TensorFlow."""

    def __init__(self, path: Path) -> None:
        self.path = path
        manifest = _checked_manifest(path)
        self.digest = manifest.digest
        self.rows: ColumnRows = {
            variable: {column: range(*bounds) for column, bounds in columns.items()}
            for variable, columns in manifest.rows.items()
        }
        self.is_exported = any(name.startswith("saved_model/") for name in manifest.files)
        self.has_graph = GRAPH in manifest.files

    @cached_property
    def config(self) -> Config:
        return validate(read_yaml(self.path / "config.yaml"))

    @cached_property
    def statistics(self) -> Statistics:
        return Statistics.load(self.path / "statistics.json")

    @cached_property
    def task(self) -> Task:
        return self.config.data.make_task(self.statistics.label.classes)

    @cached_property
    def record(self) -> Record:
        return Record.model_validate_json((self.path / "record.json").read_bytes())

    def state(self, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        with np.load(self.path / "state.npz") as arrays:
            return {name: arrays[name] for name in (arrays if names is None else names)}


def _checked_manifest(folder: Path) -> _Manifest:
    def damaged(name: str) -> InputError:
        return InputError(
            f"The model in {folder} is damaged: {name} is missing or was changed. "
            "Restore it with dvc checkout, or from the registry."
        )

    if not (path := folder / "manifest.json").is_file():
        raise InputError(f"{folder} is not a model folder: it has no manifest.json. Train one with dvc repro.")
    try:
        if (version := _Format.model_validate_json(path.read_bytes()).format_version) > FORMAT_VERSION:
            raise InputError(
                f"{folder} has model format {version}, and this widedeep reads up to {FORMAT_VERSION}. "
                "Upgrade widedeep."
            )
        manifest = _Manifest.model_validate_json(path.read_bytes())
    except ValidationError:
        raise damaged(path.name) from None
    for name, digest in manifest.files.items():
        if not (folder / name).is_file() or file_digest(folder / name) != digest:
            raise damaged(name)
    return manifest


def write_folder(
    folder: Path,
    config: Config,
    statistics: Statistics,
    rows: ColumnRows,
    state: Mapping[str, np.ndarray],
    record: Record,
) -> None:
    """Write all but the SavedModel and the graph, which must be in `folder` already if it is to have them."""
    write_text(folder / "config.yaml", to_yaml({"name": config.name, **config.model_settings()}))
    statistics.save(folder / "statistics.json")
    np.savez(folder / "state.npz", **state)  # type: ignore[arg-type]
    write_text(folder / "record.json", record.model_dump_json(indent=1) + "\n")

    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): file_digest(path) for path in paths}
    weights = {name: hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for name, array in state.items()}
    tables = [digest for name, digest in files.items() if name.startswith(f"{TABLES}/")]
    manifest = _Manifest(
        format_version=FORMAT_VERSION,
        widedeep_version=__version__,
        digest=digest_of(
            __version__, config.model_settings(), files["statistics.json"], files.get(OWN_MODEL_FN), weights, *tables
        ),
        files=files,
        rows={name: {column: (r.start, r.stop) for column, r in columns.items()} for name, columns in rows.items()},
    )
    write_json(folder / "manifest.json", manifest.model_dump())
