"""The rows that the gate judges on: a labelled file, or the candidate's test split."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.artifact.folder import ModelFolder
from widedeep.config.data import DataConfig, InputType
from widedeep.experiment.lineage import as_it_was
from widedeep.sources.events.lists import JudgedLists, judged_lists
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
_ROW = "events:row"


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
        """Both models get the candidate's added inputs, which are the newer, unless one needs others."""
        config, stored = model.config, stored_types(self.data)
        own, theirs = (
            data.events and (data.events.history, data.events.attributes) for data in (config.data, self.data)
        )
        if own == theirs and all(name in stored for name in config.data.added):
            return self.read(model, config.inputs(), labelled=labelled)
        return map(self.tables(model).complete, self.read(model, self.request_types(model), labelled=labelled))

    def request_types(self, model: ModelFolder) -> Types:
        """Less the joined inputs that the split lacks, which the model's own tables add."""
        lacking = set(model.config.data.added) - set(stored_types(self.data))
        return {name: kind for name, kind in model.config.request_types().items() if name not in lacking}

    def tables(self, model: ModelFolder) -> Tables:
        """With the model's own settings, but with the split's log and side tables where they suit it."""
        data, folder = model.config.data, self.splits.folder
        own, theirs = ([(join, [c.types[name] for name in join.inputs]) for join in c.joins] for c in (data, self.data))
        is_same_log = _log_source(data) == _log_source(self.data)
        return Tables(data, folder if own == theirs else model.path, folder if is_same_log else model.path)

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
    """For the ranking task. The candidate picks the events, and each model finds its own items to rank for them."""

    def __init__(self, source: FileRows | SplitRows, model: ModelFolder) -> None:
        self._source, self._model = source, model
        types = model.config.request_types()
        batches = (
            source.splits.batches("test") if isinstance(source, SplitRows) else source.read(model, types, labelled=True)
        )
        self._lists = judged_lists(source.tables(model), _numbered(batches))
        self.title = f"the candidates for {self._lists.events.height:,} events of {source.title}"

    def read_inputs(self, model: ModelFolder, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        """The model's lists, always with the candidate's labels and weights."""
        lists = self._lists if model is self._model else self._lists_of(model)
        names = dict.fromkeys([*model.config.inputs(), *_label_columns(self._model)])
        return (pl.DataFrame([rows[name] for name in names]) for rows in lists)

    def read(self, model: ModelFolder, types: Types) -> Iterator[pl.DataFrame]:
        """The events that they were picked from."""
        return self._source.read(model, types)

    def _lists_of(self, model: ModelFolder) -> JudgedLists:
        source, events = self._source, self._lists.events
        types = source.request_types(model) if isinstance(source, SplitRows) else model.config.request_types()
        batches = _numbered(source.read(model, types))
        own = pl.concat(rows.filter(rows[_ROW].is_in(events[_ROW].implode())) for rows in batches)
        if own.height != events.height:
            raise InputError("it finds fewer events than the candidate does.")
        shared = [events[name] for name in _label_columns(self._model) if name in events and name not in own]
        return JudgedLists(source.tables(model), own.hstack(shared))


Rows = FileRows | SplitRows | ListRows


def _label_columns(model: ModelFolder) -> list[str]:
    return [*model.task.columns, *filter(None, [model.config.data.weight])]


def _log_source(data: DataConfig) -> object:
    """What decides the index that is made of given rows."""
    names = (data.events.user, data.events.item, data.events.time) if data.events else ()
    return [(name, data.key_types[name].type) for name in names], data.event_class


def _numbered(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    done = 0
    for rows in batches:
        yield rows.with_row_index(_ROW, done)
        done += rows.height


def _can_be_read_as(stored: InputType, wanted: InputType) -> bool:
    if stored.is_list != wanted.is_list or (wanted.verbatim and not stored.verbatim):
        return False
    return wanted.item == "datetime" or stored.item != "datetime"


def types_of(model: ModelFolder, columns: Sequence[str]) -> dict[str, InputType]:
    """As the model's splits held them. Any other column is text."""
    stored = stored_types(model.config.data)
    return {name: stored.get(name, InputType(type="text")) for name in columns}
