"""Rows in, predictions out. Files, the server, Python, MLflow, reports and the gate all score through here."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from widedeep.artifact.folder import GRAPH, ModelFolder
from widedeep.columns.checks import check_lists, combinations, crossed_lists
from widedeep.columns.naming import Entries
from widedeep.columns.pieces import pieces
from widedeep.columns.targets import labels_and_weights
from widedeep.config.data import InputType
from widedeep.inference.inputs import canonical_inputs, check_exported, refuse_ambiguous_numbers, with_missing
from widedeep.sources.columns import match_columns
from widedeep.sources.problems import Locate, row_number
from widedeep.sources.tables import Tables
from widedeep.sources.totals import checked_table
from widedeep.support.errors import InputError, not_installed
from widedeep.support.terminal import warn

_BATCH_ROWS = 8192
_MAX_LOGITS = 1 << 21  # in a batch
_MAX_COMBINATIONS = 1 << 22  # of a cross of lists, in a batch
PREDICTION_KEYS = ("predictions", "probabilities", "logistic", "class_ids")


class LabelledLogits(NamedTuple):
    logits: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


class Runtime(Protocol):
    keys: list[str]

    def __call__(self, rows: pl.DataFrame, keys: list[str]) -> dict[str, np.ndarray]: ...

    def entries(self, rows: pl.DataFrame) -> dict[str, list[np.ndarray]]:
        """As `Encoder.entries`."""


def _load(folder: ModelFolder) -> Runtime:
    if folder.has_graph:
        from widedeep.onnx_graph.runtime import OnnxModel

        return OnnxModel(folder.path / GRAPH)
    if not find_spec("tensorflow"):
        raise not_installed(f"{folder.path} has no ONNX graph, and so", "tensorflow")
    from widedeep.inference.saved_model import SavedModel

    return SavedModel(folder)


class Predictor:
    """A loaded model. One without an ONNX graph imports TensorFlow, so check what you can before."""

    def __init__(self, folder: ModelFolder, runtime: Runtime | None = None) -> None:
        check_exported(folder)
        self.folder, self.config, self.task = folder, folder.config, folder.task
        self.inputs = self.config.inputs()  # of the model itself; side tables and the event log add some of them
        self.request_types, self.optional = self.config.request_types(), self.config.optional_inputs
        self.tables = Tables(self.config.data, folder.path).opened()
        self.classes = folder.statistics.label.classes
        self._runtime = runtime or _load(folder)
        self._keys = self._runtime.keys
        self.parts = sorted(key.removesuffix("_logits") for key in self._keys if key.endswith("_logits"))
        self._batch_rows = max(1, min(_BATCH_ROWS, _MAX_LOGITS // max(len(self.classes), 1)))
        self._crossed_lists = [
            lists for name in self.config.used_columns if (lists := crossed_lists(name, self.config))
        ]

    def outputs(
        self, frame: pl.DataFrame, keys: Iterable[str] | None = None, locate: Locate = row_number
    ) -> dict[str, np.ndarray]:
        """The model's outputs: Estimator's keys, and PART_logits for each part. By default, all of them."""
        check_lists(frame, self.config, self.config.used_columns, locate)
        wanted = self._keys if keys is None else [key for key in keys if key in self._keys]
        batches = [self._runtime(batch, wanted) for batch in self._batches(frame, self._batch_rows)]
        return {key: np.concatenate([batch[key] for batch in batches]) for key in wanted}

    def entries(self, frame: pl.DataFrame) -> Entries:
        """The ids that the model makes of these rows."""
        found: dict[str, list[np.ndarray]] = {}
        done = 0
        for batch in self._batches(frame, self._batch_rows):
            for name, (ids, *rows) in self._runtime.entries(batch).items():
                found.setdefault(name, []).append(np.stack([ids, done + (rows[0] if rows else np.arange(len(ids)))]))
            done += batch.height
        return {name: tuple(np.hstack(parts)) for name, parts in found.items()}

    def predict(self, frame: pl.DataFrame, locate: Locate = row_number) -> pl.DataFrame:
        return self.prediction_frame(self.outputs(frame, PREDICTION_KEYS, locate))

    def prediction_frame(self, outputs: Mapping[str, np.ndarray]) -> pl.DataFrame:
        """The columns that users see, from the model's outputs."""
        columns = zip(self.task.prediction_columns, self.task.predicted(outputs), strict=True)
        return pl.DataFrame([pl.Series(name, v, pl.String if isinstance(v, list) else None) for name, v in columns])

    def predict_raw(self, frame: pl.DataFrame) -> pl.DataFrame:
        """`predict` for rows as a caller has them, which haven't been parsed yet."""
        return self.predict(self.parse(frame))

    def parse(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A caller's rows, canonical and complete."""
        checked_table(frame, row_number, "score")
        refuse_ambiguous_numbers(frame, types := self.types_in(frame.columns), self.config.data)
        return self.complete(canonical_inputs(frame, types, self.config.data.missing))

    def types_in(self, columns: Sequence[str]) -> dict[str, InputType]:
        """What to read of a caller's table: all that it must have, and what it has of the rest."""
        absent = set(self.optional) - match_columns(columns, self.request_types).keys() if self.optional else set()
        return {name: kind for name, kind in self.request_types.items() if name not in absent}

    def complete(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A caller's canonical rows, with every one of `request_types` and `inputs`."""
        if not self.optional:
            return rows
        rows = self.tables.complete(with_missing(rows, self.request_types))
        return pl.DataFrame([rows[name] for name in self.request_types | self.inputs])

    def score(self, batches: Iterable[pl.DataFrame]) -> LabelledLogits:
        """The logits of labelled rows, beside their labels and weights."""
        parts = [(self.outputs(rows, ["logits"])["logits"], *labels_and_weights(rows, self.task)) for rows in batches]
        if not sum(len(weights) for _, _, weights in parts):
            raise InputError("There are no rows to evaluate.")
        return LabelledLogits(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def metrics(self, scored: LabelledLogits) -> dict[str, float]:
        from widedeep.model.head import Head

        metrics = Head(self.config, self.folder.statistics.label).metrics(*scored)
        if undefined := [name for name, value in metrics.items() if math.isnan(value)]:
            why = "no item is a candidate" if self.task.is_listwise else "those with a weight hold one class or none"
            warn(f"Undefined on these rows, as {why}: {', '.join(undefined)}.")
        return metrics

    def _batches(self, frame: pl.DataFrame, rows: int) -> Iterator[pl.DataFrame]:
        """Shorter ones for crossed lists and long texts, as a few megabytes of those could fill the memory."""
        for start in range(0, frame.height or 1, rows):
            batch = frame.slice(start, rows)
            sizes = (combinations(batch, lists).sum() for lists in self._crossed_lists)
            if batch.height > 1 and sum(sizes) > _MAX_COMBINATIONS:
                yield from self._batches(batch, -(-batch.height // 2))
            else:
                yield from pieces(batch, self.config, self.config.used_columns)
