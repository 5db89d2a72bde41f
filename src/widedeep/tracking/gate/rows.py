"""The rows that the gate scores: a labelled file, or the candidate's test split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.input_type import InputType
from widedeep.core.errors import InputError
from widedeep.core.zones import MIXED
from widedeep.data.examples import examples_of
from widedeep.data.formats.reader import read_for_scoring
from widedeep.data.lookups.table_files import has_columns
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.folder import Splits
from widedeep.data.splits.parts import stored_types
from widedeep.data.values.instants import exact_name, exact_times, select_with_exact
from widedeep.data.values.parse import canonical_frame
from widedeep.data.widening import widened
from widedeep.evaluation.evaluator import SourceRows, Types, label_columns
from widedeep.features.inheritance import current_names
from widedeep.serving.folder import ModelFolder
from widedeep.serving.log_rows import is_log, new_examples, write_examples
from widedeep.tracking.lineage import as_it_was

MADE = ".made"  # ends the name of a file of examples that were made from a log


@dataclass(frozen=True)
class FileRows(SourceRows):
    path: Path
    since: float = -np.inf  # earlier rows are left out
    # Of the first labelled reading, which leaves out a total row. Readings of other columns must line up with it.
    _lengths: dict[Path, int] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.path.stem if self.path.suffix == MADE else self.path.name

    def read_inputs(self, model: ModelFolder, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        """Every row with all of the model's inputs, which its own tables complete."""
        return map(self.tables(model).complete, self.read(model, model.config.request_types(), labelled=labelled))

    def read_completed(self, model: ModelFolder, types: Types) -> Iterator[pl.DataFrame]:
        if not types.keys() & set(added := model.config.data.added):
            return self.read(model, types)
        own = {name: kind for name, kind in types.items() if name not in added}
        return map(self.tables(model).complete, self.read(model, own | model.config.request_types()))

    def tables(self, model: ModelFolder) -> Tables:
        """The model's own, and the file's earlier events."""
        data = model.config.data.model_copy(update={"weight": None})  # the file needn't have the champion's
        return model.tables.including(lambda: self._read(model, data, data.key_types, labelled=True))

    def read(self, model: ModelFolder, types: Types, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        return self._read(model, model.config.data, types, labelled=labelled)

    def _read(self, model: ModelFolder, data: DataConfig, types: Types, *, labelled: bool) -> Iterator[pl.DataFrame]:
        classes, optional = model.statistics.label.classes or None, model.config.optional_inputs
        if np.isfinite(self.since):
            types = {**types, **data.key_types}
        length, done = self._lengths.get(self.path), 0
        for rows in read_for_scoring(
            self.path, data, types, labelled=labelled, classes=classes, optional=optional, length=length
        ):
            if labelled:
                examples_of(data).require_times(rows, self.title)
            done += rows.height
            yield _from_time(rows, data, self.since)
        if labelled:
            self._lengths.setdefault(self.path, done)


@dataclass(frozen=True)
class SplitRows(SourceRows):
    """The candidate's test split. A column that it lacks is taken from the `files` that it was made from."""

    splits: Splits
    data: DataConfig
    files: list[str]
    root: Path
    scratch: Path
    split: str = "test"  # or test_known
    since: float = -np.inf  # earlier rows are left out
    _widened: dict[str, Splits] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"its {self.split} split"

    def read_inputs(self, model: ModelFolder, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        """Both models get the candidate's added inputs, which are the newer, unless one needs others."""
        config, stored = model.config, self._stored_types(model)
        is_alike = Tables(self.data, self.splits.folder).means_the_same(config.data)
        if is_alike and all(name in stored for name in config.data.added):
            return self.read(model, config.inputs(), labelled=labelled)
        return map(self.tables(model).complete, self.read(model, self.request_types(model), labelled=labelled))

    def request_types(self, model: ModelFolder) -> Types:
        """Less the joined inputs that the split lacks, which the model's own tables add."""
        lacking = set(model.config.data.added) - set(self._stored_types(model))
        return {name: kind for name, kind in model.config.request_types().items() if name not in lacking}

    def tables(self, model: ModelFolder) -> Tables:
        """With the model's own settings, but with the split's log and side tables where they suit it."""
        return Tables(self.data, self.splits.folder).shared_with(model.config.data, lambda: model.tables)

    def examples(self, candidate: ModelFolder) -> Iterator[pl.DataFrame]:
        return self.splits.batches(self.split)

    def read(self, model: ModelFolder, types: Types, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        stored, names = self._stored_types(model), self._names_for(model)
        names |= {exact_name(name): exact_name(own) for name, own in names.items()}
        lacking = {name: kind for name, kind in types.items() if name not in stored}
        for name, kind in types.items():
            if name in stored and not _can_be_read_as(stored[name], kind):
                raise InputError(f"the test split holds {name!r} in a form from which its raw text is lost.")
        # Canonical values stay as they are, unless this model gives them another type or calls more of them missing.
        retyped = {name: kind for name, kind in types.items() if stored.get(name, kind).item != "datetime"}
        kept = label_columns(model) if labelled else []
        for batch in self._with_columns(lacking) if lacking else self.splits.batches(self.split):
            batch = _from_time(batch, self.data, self.since).rename(names, strict=False)
            own = canonical_frame(batch, retyped, missing=model.config.data.missing)
            yield select_with_exact(batch.with_columns(own.get_columns()), dict.fromkeys([*types, *kept]))

    def _names_for(self, model: ModelFolder) -> dict[str, str]:
        """For each stored column that the model knows by another name, that name."""
        own = stored_types(model.config.data)
        return {old: new for old, new in current_names(own, model.config).items() if old in stored_types(self.data)}

    def _stored_types(self, model: ModelFolder) -> dict[str, InputType]:
        names = self._names_for(model)
        return {names.get(name, name): kind for name, kind in stored_types(self.data).items()}

    def _with_columns(self, lacking: Types) -> Iterator[pl.DataFrame]:
        if (key := repr(sorted(lacking.items()))) not in self._widened:
            data, out = as_it_was(self.data, self.files, self.root), self.scratch / f"widened-{len(self._widened)}"
            self._widened[key] = widened(self.splits, data, lacking, self.root, out)
        return self._widened[key].batches(self.split)


def file_rows(path: Path, models: Sequence[ModelFolder], scratch: Path) -> FileRows:
    """The rows of `--data` for the candidate, which is the first of `models`, and the champion.

    For a model of a log, that file may hold more of the log, or rows whose labels the log tells.
    """
    model, data = models[0], models[0].config.data
    if not (examples := examples_of(data)).are_made or has_columns(path, [data.label], data.format, data.other_names):
        return FileRows(path)
    if is_log(model, path):
        for own in models:
            own.table_finder = replace(own.table_finder, events=[str(path.absolute())])
        made = new_examples(model) or list(examples.made(model.tables))
    else:
        made = [examples.labelled(model.tables, rows) for rows in read_for_scoring(path, data, data.key_types)]
    if not sum(rows[data.label].count() for rows in made):
        raise InputError(f"The log doesn't yet tell the label of any row of {path.name}.", fix="Give earlier times")
    known = (rows.filter(rows[data.label].is_not_null()) for rows in made)
    return FileRows(write_examples(model, known, scratch / f"the examples of {path.name}{MADE}"))


def _from_time(rows: pl.DataFrame, data: DataConfig, since: float) -> pl.DataFrame:
    return rows.filter(exact_times(rows, examples_of(data).time or "").real >= since) if np.isfinite(since) else rows


def _can_be_read_as(stored: InputType, wanted: InputType) -> bool:
    if stored.is_list != wanted.is_list or (wanted.verbatim and not stored.verbatim):
        return False
    if stored.item != "datetime":
        return True
    # The stored times are the instants for every zone, but not where each time is on its own clock.
    return wanted.item == "datetime" and (wanted.zone == MIXED) == (stored.zone == MIXED)


def types_of(model: ModelFolder, columns: Sequence[str]) -> dict[str, InputType]:
    """As the model's splits held them. Any other column is text."""
    stored = stored_types(model.config.data)
    return {name: stored.get(name, InputType(type="text")) for name in columns}
