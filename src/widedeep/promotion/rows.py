"""The rows that the gate judges on: a labelled file, or the candidate's test split."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.artifact.folder import ModelFolder
from widedeep.config.data import DataConfig, InputType
from widedeep.experiment.lineage import as_it_was
from widedeep.promotion.scoring import write_parts
from widedeep.sources.columns import find_columns
from widedeep.sources.events.lists import judged_lists
from widedeep.sources.events.log import require_times
from widedeep.sources.hashing import row_hashes
from widedeep.sources.ingest import ingest
from widedeep.sources.parts import stored_types
from widedeep.sources.reading import read_for_scoring
from widedeep.sources.splits import SPLITS, Splits
from widedeep.sources.tables import Tables
from widedeep.sources.values import canonical_frame
from widedeep.support.errors import InputError

Types = Mapping[str, InputType]


@dataclass(frozen=True)
class FileRows:
    path: Path

    @property
    def title(self) -> str:
        return self.path.name

    def read_inputs(self, model: ModelFolder, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        """Every row with all of the model's inputs, which its own tables complete."""
        return map(self.tables(model).complete, self.read(model, model.config.request_types(), labelled=labelled))

    def tables(self, model: ModelFolder) -> Tables:
        """The model's own, and the file's earlier events."""
        data = model.config.data.model_copy(update={"weight": None})  # the file needn't have the champion's
        return Tables(model.config.data, model.path).judging(self._read(model, data, data.key_types, labelled=True))

    def read(self, model: ModelFolder, types: Types, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        """Every row in order, with the columns of `types` as `model` reads them. Labels are the candidate's."""
        return self._read(model, model.config.data, types, labelled=labelled)

    def _read(self, model: ModelFolder, data: DataConfig, types: Types, *, labelled: bool) -> Iterator[pl.DataFrame]:
        classes, optional = model.statistics.label.classes or None, model.config.optional_inputs
        for rows in read_for_scoring(self.path, data, types, labelled=labelled, classes=classes, optional=optional):
            if labelled:
                require_times(rows, data, self.title)
            yield rows


@dataclass(frozen=True)
class SplitRows:
    """The candidate's test split. A column that it lacks is taken from the `files` that it was made from."""

    splits: Splits
    data: DataConfig
    files: list[str]
    root: Path
    scratch: Path
    _widened: dict[str, Splits] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return "its test split"

    def read_inputs(self, model: ModelFolder, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        return _stored_inputs(self, model, labelled)

    def read(self, model: ModelFolder, types: Types, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        stored = stored_types(self.data)
        lacking = {name: kind for name, kind in types.items() if name not in stored}
        for name, kind in types.items():
            if name in stored and not _can_be_read_as(stored[name], kind):
                raise InputError(f"the test split holds {name!r} in a form from which its raw text is lost.")
        # Canonical values stay as they are, unless this model gives them another type or calls more of them missing.
        retyped = {name: kind for name, kind in types.items() if stored.get(name, kind).item != "datetime"}
        kept = _label_columns(model) if labelled else []
        for batch in self._with_columns(lacking) if lacking else self.splits.batches("test"):
            own = canonical_frame(batch, retyped, missing=model.config.data.missing)
            yield pl.DataFrame([(own if name in retyped else batch)[name] for name in dict.fromkeys([*types, *kept])])

    def _with_columns(self, lacking: Types) -> Iterator[pl.DataFrame]:
        known = list(stored_types(self.data))
        expected, key = self.splits.row_hashes("test", known), repr(sorted(lacking.items()))
        if key not in self._widened:
            data = as_it_was(self.data, self.files, self.root)
            data = data.model_copy(update={"types": {**data.types, **lacking}})
            self._widened[key] = ingest(data, self.root, self.scratch / f"widened-{len(self._widened)}")
        wide = self._widened[key]
        if np.array_equal(wide.row_hashes("test", known), expected):
            yield from wide.batches("test")
            return
        # A split by the hash of all inputs falls otherwise with more of them, so the rows are gathered from all three.
        pieces = (batch for split in SPLITS for batch in wide.batches(split))
        found = pl.concat([batch.filter(np.isin(row_hashes(batch, known), expected)) for batch in pieces])
        hashes = row_hashes(found, known)
        if not np.array_equal(np.sort(hashes), np.sort(expected)):
            raise InputError(f"the test split lacks {next(iter(lacking))!r}, and its source files have changed.")
        places = np.empty(len(expected), np.int64)
        places[np.argsort(expected, kind="stable")] = np.argsort(hashes, kind="stable")
        yield found[places]


class ListRows:
    """For the ranking task: the candidates of some events, as the candidate model's log gives them, kept in files."""

    def __init__(self, events: FileRows | SplitRows, model: ModelFolder, scratch: Path) -> None:
        self.events, self.data = events, model.config.data
        if isinstance(events, SplitRows):
            tables, batches = Tables(self.data, events.splits.folder), events.splits.batches("test")
        else:
            tables, batches = (
                events.tables(model),
                events.read(model, model.config.request_types(), labelled=True),
            )
        lists = judged_lists(tables, batches)
        self.title = f"the candidates for {lists.events.height:,} events of {events.title}"
        self._parts = write_parts(lists, scratch / "lists")

    def read_inputs(self, model: ModelFolder, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        return _stored_inputs(self, model, labelled)

    def read(self, model: ModelFolder, types: Types, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        for rows in (pl.read_ipc(part.read_bytes()) for part in self._parts):
            find_columns(rows.columns, list(types), "The event")
            yield pl.DataFrame(
                [rows[name] for name in dict.fromkeys([*types, *(_label_columns(model) if labelled else [])])]
            )


Rows = FileRows | SplitRows | ListRows


def _label_columns(model: ModelFolder) -> list[str]:
    return [*model.task.columns, *filter(None, [model.config.data.weight])]


def _stored_inputs(rows: SplitRows | ListRows, model: ModelFolder, labelled: bool) -> Iterator[pl.DataFrame]:
    """Both models get the candidate's added inputs, which are the newer, unless one needs others."""
    config, stored = model.config, stored_types(rows.data)
    own, theirs = (data.events and (data.events.history, data.events.attributes) for data in (config.data, rows.data))
    if own == theirs and all(name in stored for name in config.data.added):
        return rows.read(model, config.inputs(), labelled=labelled)
    types = config.required_types | {name: kind for name, kind in config.request_types().items() if name in stored}
    return map(Tables(config.data, model.path).complete, rows.read(model, types, labelled=labelled))


def _can_be_read_as(stored: InputType, wanted: InputType) -> bool:
    if stored.is_list != wanted.is_list or (wanted.verbatim and not stored.verbatim):
        return False
    return wanted.item == "datetime" or stored.item != "datetime"


def types_of(model: ModelFolder, columns: Sequence[str]) -> dict[str, InputType]:
    """As the model's splits held them. Any other column is text."""
    stored = stored_types(model.config.data)
    return {name: stored.get(name, InputType(type="text")) for name in columns}
