"""The labels of monitored rows: from their own file, or from others by a key. A row may have none yet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from widedeep.artifact.folder import ModelFolder
from widedeep.config.data import DataConfig, InputType
from widedeep.monitoring.rows import Batch, Table
from widedeep.sources.examples import implied_labels
from widedeep.sources.hashing import row_hashes
from widedeep.sources.labels import label_type, parse_labels, weight_problems
from widedeep.sources.problems import Locate, Problem, refuse, shown
from widedeep.sources.values import canonical_frame, parse_column
from widedeep.support.errors import InputError


class Labelled(NamedTuple):
    """Those of a batch's rows that have a label."""

    rows: np.ndarray  # their places in the batch
    labels: np.ndarray
    weights: np.ndarray | None  # None where the file has no weights
    units: np.ndarray | None = None  # equal for rows that share one label, as a request that was sent twice does


class OwnLabels:
    """Those in the rows' own file."""

    keys: Sequence[str] = ()

    def __init__(self, model: ModelFolder, data: DataConfig) -> None:
        self._task, self._weight = model.task, data.weight
        names = [name for name in data.labels if name not in implied_labels(data)]
        self._settings = {name: data.of_target(name) if data.targets else data for name in names}
        # A number needs its file's decimal mark, and a class its own rule for what is missing.
        kinds = {name: label_type(own) for name, own in self._settings.items()}
        self.optional: dict[str, InputType | None] = {n: None if k.item == "text" else k for n, k in kinds.items()}
        self.optional |= {data.weight: InputType(type="number")} if data.weight else {}

    def of(self, batch: Batch) -> Labelled | None:
        found = self._parsed(batch)
        return found and Labelled(found[0], self._encoded(batch, *found[:2]), found[2])

    def _parsed(self, batch: Batch) -> tuple[np.ndarray, pl.DataFrame, np.ndarray | None] | None:
        """The rows that have any label, their labels and their weights. None if the file has no column of labels."""
        cells = {name: batch.frame[name] if name in batch.frame else batch.kept(name) for name in self._settings}
        known = {name: self._has_label(own, self._settings[name]) for name, own in cells.items() if own is not None}
        if not known:
            return None
        rows, columns, problems = (
            np.flatnonzero(np.any(list(known.values()), axis=0)),
            list[pl.Series](),
            list[Problem](),
        )
        for name, data in self._settings.items():
            given = pl.Series(name, [None] * len(rows), pl.String) if (own := cells[name]) is None else own.gather(rows)
            labels, found = parse_labels(given, data, self._task.classes or None, ".", optional=True)
            columns, problems = [*columns, labels], [*problems, *found]
        weights = batch.frame[self._weight].gather(rows) if self._weight and self._weight in batch.frame else None
        problems += [] if weights is None else weight_problems(weights)
        refuse(problems, lambda row: batch.locate(int(rows[row])))
        return rows, pl.DataFrame(columns), None if weights is None else weights.cast(float).to_numpy()

    def _encoded(self, batch: Batch, rows: np.ndarray, labels: pl.DataFrame) -> np.ndarray:
        """Metrics per user also need the rows' users."""
        others = [batch.frame[name].gather(rows) for name in self._task.columns if name not in labels]
        return self._task.encode_rows(labels.hstack(others))

    def _has_label(self, cells: pl.Series, data: DataConfig) -> np.ndarray:
        kind, classes = label_type(data), {*self._task.classes, *(data.classes or ()), *data.label_aliases}
        values, _ = parse_column(cells, kind, [marker for marker in data.missing if marker not in classes], ".")
        if kind.type == "text_list":  # a row may belong to no class, which only a typed file can tell from unknown
            return cells.is_not_null().to_numpy() if cells.dtype == pl.List else np.ones(len(cells), bool)
        return (values.list.len() > 0 if kind.is_list else values.is_not_null()).to_numpy()


class JoinedLabels(OwnLabels):
    """Those in other files, which are held in memory. Keys are compared as categories are: 7 and 7.0 are one key."""

    def __init__(self, model: ModelFolder, files: Mapping[Path, str], keys: Sequence[str]) -> None:
        super().__init__(model, data := model.config.data)
        self.keys = keys
        if not self._settings:
            raise InputError(
                "--labels: a ranking model has no label.", fix="Judge new events with promote --dry-run --data"
            )
        if data.label in keys:
            raise InputError(f"--key: {data.label!r} is the label.", fix="Name the column that identifies a row")
        parts = [part for path, name in files.items() for part in self._read(Table(path, name, data))]
        self.optional = {}
        self._has_weights = all(weights is not None for _, _, weights in parts)
        found = pl.concat([key for key, _, _ in parts]).with_row_index("place")
        self._labels = pl.concat([labels for _, labels, _ in parts])
        self._weights = np.concatenate([np.ones(len(key)) if weights is None else weights for key, _, weights in parts])
        self._places = found.drop_nulls().unique(found.columns[1:], keep="first", maintain_order=True)
        first, again = self._match(found.drop("place"))
        hashes = row_hashes(self._labels, self._labels.columns)
        if (differs := hashes[first] != hashes[again]).any():
            key = ", ".join(map(shown, found.row(int(first[differs][0]))[1:]))
            raise InputError(f"--labels: the key {key} has two different labels.", fix="Keep one, or add to --key")

    def of(self, batch: Batch) -> Labelled:
        rows, places = self._match(self._keys_of(batch, batch.locate))
        labels = self._encoded(batch, rows, self._labels[places])
        return Labelled(rows, labels, self._weights[places] if self._has_weights else None, places)

    def _read(self, table: Table) -> list[tuple[pl.DataFrame, pl.DataFrame, np.ndarray | None]]:
        beside = dict.fromkeys(self.keys, InputType(type="text"))
        wanted = {n: kind for n, kind in self.optional.items() if n == table.data.label or table.has(n, beside)}
        types = {name: kind for name, kind in wanted.items() if kind}
        parts = []
        for frame, locate in table.read(beside | types, [*self.keys, *(wanted.keys() - types.keys())]):
            batch = Batch(frame, locate, None, None)
            found = self._parsed(batch)
            assert found
            parts.append((self._keys_of(batch, locate)[found[0]], *found[1:]))
        return parts

    def _keys_of(self, batch: Batch, locate: Locate) -> pl.DataFrame:
        raw = pl.DataFrame([batch.kept(name) for name in self.keys])
        keys = canonical_frame(raw, dict.fromkeys(self.keys, InputType(type="text")), locate=locate)
        return keys.rename({name: f"key {place}" for place, name in enumerate(self.keys)})

    def _match(self, keys: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose key is known, and the place of each one's label."""
        matched = keys.with_row_index("row").join(self._places, on=keys.columns, maintain_order="left")
        return matched["row"].to_numpy().astype(np.int64), matched["place"].to_numpy().astype(np.int64)
