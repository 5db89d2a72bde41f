"""The model folder, which loads with no checkout and no tracking store, and holds no pickle.

manifest.json    the format version, the digests of the other files, and which rows belong to which column
config.yaml      the resolved settings
statistics.json  vocabularies, boundaries, scaling and the decision
state.npz        the weights and both optimizers' state
record.json      where the model came from, and its learning curve
saved_model/     the encoder and the network, for plain TensorFlow; a sweep's trial gets it on registration
model.onnx       the same for ONNX Runtime, if it converts; it has a format version of its own
holdout/         of a model that was refit on all rows: the model from before, which never saw the held-out rows
tables/          the side tables and the event log, only with `model.include_tables`
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from widedeep.core import __version__
from widedeep.core.config.migration import stored_config
from widedeep.core.config.report import ReportConfig
from widedeep.core.config.schema import Config
from widedeep.core.config.validation import validate_section
from widedeep.core.digests import digest_of, file_digest
from widedeep.core.errors import InputError
from widedeep.core.files import read_yaml, to_yaml, write_json, write_text
from widedeep.core.tasks import Task
from widedeep.data.lookups.table_finder import TableFinder
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.folder import TABLES
from widedeep.data.values.times import IGNORED_WEEK
from widedeep.features.statistics import Statistics
from widedeep.model.training.history import History

FORMAT_VERSION = 3  # format 1 always holds its tables, and 1 and 2 hold no trees; all are read in the same way
GRAPH = "model.onnx"
HOLDOUT = "holdout"
OWN_MODEL_FN = "model_fn.py"  # a copy of the file that model.model_fn names
ColumnRows = Mapping[str, Mapping[str, range]]


class CrossValidation(BaseModel):
    """Of a model whose validation metrics come from its members' folds."""

    rows: int
    warnings: list[str] = []


class Record(BaseModel, ser_json_inf_nan="constants"):
    """The content of record.json: where a model came from, and how its training went."""

    run_id: str | None = None
    git_commit: str | None = None
    git_dirty: bool | None = None
    split_digests: dict[str, str] = {}  # of the training and validation splits
    parent_digest: str | None = None  # of the model that this one was warm-started from
    files: dict[str, str] = {}  # the digests of its vocabulary files and pretrained vectors, by their settings' keys
    environment: dict[str, str] = {}  # the versions of the code and the libraries that trained it, and the processor
    threads: int | None = None
    training_seconds: float = 0.0
    wide_zero_share: float | None = None  # of the wide table's weights that are exactly zero
    cross_validation: CrossValidation | None = None
    refit_rows: int | None = None  # of a model that was trained again, on its held-out rows too
    history: History | None = None  # none for an imported model


class _Format(BaseModel):
    format_version: int


class _Manifest(_Format):
    widedeep_version: str
    digest: str  # the same for the same settings and weights
    files: dict[str, str] = Field(min_length=1)
    rows: dict[str, dict[str, tuple[int, int]]]


class ModelFolder:
    """A trained model on disk. Opening it checks every file against the manifest; each is read when first asked for.

    It needs no TensorFlow. To score rows, give it to a `Predictor`.

    Attributes:
        digest: Identifies the model: the same settings and weights always give the same digest.
        rows: For each variable that several columns share, the range of its rows that belongs to each column.
        is_exported: Whether it has its SavedModel. A sweep's trial has only weights until it is registered.
        has_graph: Whether it has an ONNX graph.
        table_finder: Where to look for its side tables and its event log.
    """

    def __init__(self, path: Path, table_finder: TableFinder | None = None) -> None:
        self.path, self.table_finder = path, table_finder or TableFinder()
        manifest = _checked_manifest(path)
        self.digest, self._format_version = manifest.digest, manifest.format_version
        self.rows: ColumnRows = {
            variable: {column: range(*bounds) for column, bounds in columns.items()}
            for variable, columns in manifest.rows.items()
        }
        self.is_exported = any(name.startswith("saved_model/") for name in manifest.files)
        self.has_graph = GRAPH in manifest.files
        self._refit: ModelFolder | None = None  # in a holdout model, the refit model whose folder holds it

    def check_exported(self) -> None:
        if not self.is_exported:
            raise InputError(f"{self.path} holds a trial's weights, with no SavedModel. Register its run first.")

    @cached_property
    def holdout(self) -> "ModelFolder":
        """The model to score on the validation and test splits, which must not have learned from them.

        That is this one, unless it was refit on all rows. Then it is the model from before the refit, in holdout/.
        """
        if not self.record.refit_rows:
            return self
        twin = ModelFolder(self.path / HOLDOUT)
        twin._refit = self
        return twin

    @cached_property
    def config(self) -> Config:
        settings = read_yaml(self.path / "config.yaml")
        for kind in settings["data"]["types"].values() if self._format_version == 1 else ():
            # Such a model learnt every week without a weekday as 1 January, and must go on getting that.
            if kind.get("format") and not re.search("%[uwaAdej]", kind["format"]):
                kind["format"] = re.sub("%[WU]", IGNORED_WEEK, kind["format"])
        return stored_config(settings)

    @cached_property
    def statistics(self) -> Statistics:
        return Statistics.load(self.path / "statistics.json")

    @cached_property
    def task(self) -> Task:
        return self.config.make_task(self.statistics.label.classes, self.statistics.decision)

    @cached_property
    def record(self) -> Record:
        return Record.model_validate_json((self.path / "record.json").read_bytes())

    @cached_property
    def tables(self) -> Tables:
        """The side tables and the event log to score with. Refuses a model whose tables are nowhere to be found."""
        if self._refit:
            return self._refit.tables
        return self.table_finder.find(self.config.data, self.path, self.record.split_digests.get("train"))

    def follow(self, settings: Mapping[str, Any]) -> None:
        """Take from a project's settings what changes no weight: its `report`, and the columns' later names.

        Those of a project with another `name` are passed over. The folder's files stay as they are.
        """
        if str(settings.get("name", self.config.name)) != self.config.name:
            return
        report = validate_section(ReportConfig, settings.get("report") or self.config.report.plain(), "report")
        data = self.config.data.knowing((settings.get("data") or {}).get("earlier_names") or {})
        for model in {self, self.holdout}:
            model.config = model.config.model_copy(update={"report": report, "data": data})

    def state(self, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """The named arrays, or all: each variable's weights, and the optimizers' state as VARIABLE:SLOT."""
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
    """Write the settings, statistics, weights and record, and last the manifest of every file that is in `folder`."""
    settings = {"name": config.name, **config.model_settings(), "report": config.report.plain()}
    write_text(folder / "config.yaml", to_yaml(settings))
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
