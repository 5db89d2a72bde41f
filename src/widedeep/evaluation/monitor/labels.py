"""The labels of monitored rows: from their own file, or from others by a key. A row may have none yet."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.input_type import InputType
from widedeep.core.errors import InputError
from widedeep.data.examples import examples_of
from widedeep.data.values.hashes import row_hashes
from widedeep.data.values.instants import exact_times
from widedeep.data.values.labels import implied_labels, label_type, parse_labels, weight_problems
from widedeep.data.values.parse import canonical_frame, parse_column
from widedeep.data.values.problems import Problem, refuse, shown
from widedeep.evaluation.monitor.rows import MonitoredFile, MonitoredRows, TimedBatch
from widedeep.serving.folder import ModelFolder


class Labelled(NamedTuple):
    """Those of a batch's rows that have a label."""

    rows: np.ndarray  # their places in the batch
    labels: pl.DataFrame
    weights: np.ndarray | None  # None where the file has no weights
    units: np.ndarray | None = None  # equal for rows that share one label, as a request that was sent twice does


class OwnLabels:
    """Labels that stand in the rows' own file."""

    keys: Sequence[str] = ()

    def __init__(self, model: ModelFolder, data: DataConfig) -> None:
        self._task, self._weight = model.task, data.weight
        names = [name for name in data.labels if name not in implied_labels(data)]
        self._settings = {name: data.of_target(name) if data.targets else data for name in names}
        # A number needs its file's decimal mark, and a class its own rule for what is missing.
        kinds = {name: label_type(own) for name, own in self._settings.items()}
        self.optional: dict[str, InputType | None] = {n: None if k.item == "text" else k for n, k in kinds.items()}
        self.optional |= {data.weight: InputType(type="number")} if data.weight else {}

    def of(self, batch: TimedBatch) -> Labelled | None:
        """None if the batch's file has no column of labels."""
        cells = {name: batch.frame[name] if name in batch.frame else batch.kept(name) for name in self._settings}
        known = {name: self._has_label(own, self._settings[name]) for name, own in cells.items() if own is not None}
        if not known:
            return None
        rows = np.flatnonzero(np.any(list(known.values()), axis=0))
        columns, problems = list[pl.Series](), list[Problem]()
        for name, data in self._settings.items():
            given = pl.Series(name, [None] * len(rows), pl.String) if (own := cells[name]) is None else own.gather(rows)
            labels, found = parse_labels(given, data, self._task.classes or None, ".", optional=True)
            columns, problems = [*columns, labels], [*problems, *found]
        weights = batch.frame[self._weight].gather(rows) if self._weight and self._weight in batch.frame else None
        problems += [] if weights is None else weight_problems(weights)
        refuse(problems, lambda row: batch.locate(int(rows[row])))
        return Labelled(rows, pl.DataFrame(columns), None if weights is None else weights.cast(float).to_numpy())

    def _has_label(self, cells: pl.Series, data: DataConfig) -> np.ndarray:
        kind, classes = label_type(data), {*self._task.classes, *(data.classes or ()), *data.label_aliases}
        values, _ = parse_column(cells, kind, [marker for marker in data.missing if marker not in classes], ".")
        if kind.type == "text_list":  # a row may belong to no class, which only a typed file can tell from unknown
            return cells.is_not_null().to_numpy() if cells.dtype == pl.List else np.ones(len(cells), bool)
        return (values.list.len() > 0 if kind.is_list else values.is_not_null()).to_numpy()


class LogLabels(OwnLabels):
    """Labels that the model's log tells by now, for files without any. Those that the model learned are left out."""

    def __init__(self, model: ModelFolder, data: DataConfig) -> None:
        super().__init__(model, data)
        self._model, self._examples = model, examples_of(model.config.data)

    def of(self, batch: TimedBatch) -> Labelled | None:
        if own := super().of(batch):
            return own
        labels = self._examples.labelled(self._model.tables, batch.frame)[self._model.config.data.label]
        is_new = exact_times(batch.frame, self._examples.time or "").real >= self._model.statistics.learned_until
        rows = np.flatnonzero(labels.is_not_null().to_numpy() & is_new)
        return Labelled(rows, labels.gather(rows).to_frame(), None)


def own_labels(model: ModelFolder, data: DataConfig) -> OwnLabels:
    return (LogLabels if examples_of(data).are_made else OwnLabels)(model, data)


class JoinedLabels(OwnLabels):
    """Labels from other files, held in memory. Keys are compared as categories are: 7 and 7.0 are one key."""

    def __init__(self, model: ModelFolder, files: Mapping[Path, str], keys: Sequence[str]) -> None:
        super().__init__(model, data := model.config.data)
        self.keys = keys
        if not self._settings:
            raise InputError("--labels: a ranking model has no label.", fix="Use promote --dry-run --data")
        if data.label in keys:
            raise InputError(f"--key: {data.label!r} is the label.", fix="Name the column that identifies a row")
        keyed, parts = zip(
            *(part for path, name in files.items() for part in self._read(MonitoredFile(path, name, data))), strict=True
        )
        self.optional, self._labels = {}, pl.concat([part.labels for part in parts])
        weights = [part.weights for part in parts if part.weights is not None]
        self._weights = np.concatenate(weights) if len(weights) == len(parts) else None
        found = pl.concat(keyed).with_row_index("place")
        self._places = found.drop_nulls().unique(found.columns[1:], keep="first", maintain_order=True)
        first, again = self._match(found.drop("place"))
        hashes = row_hashes(self._labels, self._labels.columns)
        if (differs := hashes[first] != hashes[again]).any():
            key = ", ".join(map(shown, found.row(int(first[differs][0]))[1:]))
            raise InputError(f"--labels: the key {key} has two different labels.", fix="Keep one, or add to --key")

    def of(self, batch: TimedBatch) -> Labelled | None:
        if any(batch.kept(name) is None for name in self.keys):  # a log from before the key was kept
            return None
        rows, places = self._match(self._keys_of(batch))
        return Labelled(rows, self._labels[places], None if self._weights is None else self._weights[places], places)

    def _read(self, file: MonitoredFile) -> Iterator[tuple[pl.DataFrame, Labelled]]:
        beside = dict.fromkeys(self.keys, InputType(type="text"))
        wanted = {n: kind for n, kind in self.optional.items() if n == file.data.label or file.has(n, beside)}
        types = {name: kind for name, kind in wanted.items() if kind}
        for batch in file.read(beside | types, [*self.keys, *(wanted.keys() - types.keys())]):
            if labelled := super().of(batch):
                yield self._keys_of(batch)[labelled.rows], labelled

    def _keys_of(self, batch: TimedBatch) -> pl.DataFrame:
        raw = pl.DataFrame([batch.kept(name) for name in self.keys])
        keys = canonical_frame(raw, dict.fromkeys(self.keys, InputType(type="text")), locate=batch.locate)
        return keys.rename({name: f"key {place}" for place, name in enumerate(self.keys)})

    def _match(self, keys: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose key is known, and the place of each one's label."""
        matched = keys.with_row_index("row").join(self._places, on=keys.columns, maintain_order="left")
        return matched["row"].to_numpy().astype(np.int64), matched["place"].to_numpy().astype(np.int64)


def complete_batches(
    model: ModelFolder, rows: MonitoredRows, labels: OwnLabels, further: Mapping[str, InputType]
) -> Iterator[TimedBatch]:
    """The batches with every added input. As in the gate, a file's own earlier events join its users' histories.

    Those of a request log don't, since the server answered without them. `further` columns are read from
    the files that have them.
    """
    data = model.config.data
    further = {name: kind for name, kind in further.items() if name not in {*model.config.request_types(), *data.added}}
    units = dict.fromkeys(filter(None, [data.unit_column]), InputType(type="text"))
    wanted = labels.keys, further | units | labels.optional

    def events() -> Iterator[pl.DataFrame]:
        for batch in (batch for batch in rows.batches(*wanted) if not batch.header):
            frame = batch.frame.with_columns(pl.lit(1.0).alias(name) for name in implied_labels(data))
            if labelled := labels.of(batch):
                frame = frame[labelled.rows].with_columns(labelled.labels)
            if labelled or implied_labels(data):
                yield frame.filter(examples_of(data).are_timed(frame))

    tables = model.tables.including(events)
    for batch in rows.batches(*wanted):
        yield batch._replace(frame=(model.tables if batch.header else tables).complete(batch.frame))
