"""Rows in, predictions out. Files, the server, Python, MLflow, reports and the gate all score through here."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from widedeep.core.config.input_type import InputType
from widedeep.core.errors import InputError, not_installed
from widedeep.core.tasks.base import BOUNDS
from widedeep.core.terminal import warn
from widedeep.data.formats.totals import checked_table
from widedeep.data.lookups.tables import Tables
from widedeep.data.values.columns import match_columns
from widedeep.data.values.problems import Locate, row_number
from widedeep.data.values.renames import with_wanted_names
from widedeep.features.id_names import Entries
from widedeep.features.limits import check_lists, combinations, crossed_lists, pieces
from widedeep.features.targets import labels_and_weights
from widedeep.serving.folder import GRAPH, ModelFolder
from widedeep.serving.inputs import canonical_inputs, refuse_ambiguous_numbers, with_missing

_BATCH_ROWS = 8192
_MAX_LOGITS = 1 << 21  # in a batch
_MAX_COMBINATIONS = 1 << 22  # of a cross of lists, in a batch
PREDICTION_KEYS = ("predictions", "probabilities", "logistic", "class_ids", *BOUNDS)


class LabelledLogits(NamedTuple):
    logits: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


class Runtime(Protocol):
    """What runs a model's graph on one batch: ONNX Runtime, or TensorFlow. `keys` are the names of its outputs."""

    keys: list[str]

    def __call__(self, rows: pl.DataFrame, keys: list[str]) -> dict[str, np.ndarray]: ...

    def entries(self, rows: pl.DataFrame) -> dict[str, list[np.ndarray]]:
        """For each categorical column its ids and, if a row can have several, the row of each."""


def _load(folder: ModelFolder) -> Runtime:
    if folder.has_graph:
        from widedeep.serving.onnx.runtime import OnnxModel

        return OnnxModel(folder.path / GRAPH)
    if not find_spec("tensorflow"):
        raise not_installed(f"{folder.path} has no ONNX graph, and so", "tensorflow")
    from widedeep.serving.saved_model import SavedModel

    return SavedModel(folder)


class Predictor:
    """A model folder, loaded and ready to score rows. Threads may share it.

    Rows take three steps, and a caller who holds the result of one can start at the next:

        a caller's frame -- parse --> canonical rows -- outputs --> arrays -- prediction_frame --> users' columns

    Canonical rows have each cell in its input's type, with null for every spelling of a missing value. `predict` takes
    the last two steps and `predict_raw` all three. ONNX Runtime runs the model. One that has no ONNX graph needs
    TensorFlow, which takes seconds to import, so refuse bad input before making a Predictor.

    Attributes:
        inputs: The type of each column that the graph reads, including those that side tables and the event log add.
        request_types: The type of each column that a caller may send.
        optional: Those of them that a caller may leave out.
        parts: The names of the terms that add up to the logits, such as `wide` and `deep`.
    """

    def __init__(self, folder: ModelFolder, runtime: Runtime | None = None) -> None:
        folder.check_exported()
        self.folder, self.config, self.task = folder, folder.config, folder.task
        self.inputs = self.config.inputs()
        self.request_types, self.optional = self.config.request_types(), self.config.optional_inputs
        self.classes = folder.statistics.label.classes
        self._runtime = runtime or _load(folder)
        self._keys = self._runtime.keys
        self.parts = sorted(key.removesuffix("_logits") for key in self._keys if key.endswith("_logits"))
        self._batch_rows = max(1, min(_BATCH_ROWS, _MAX_LOGITS // max(len(self.classes), 1)))
        self._columns = self.config.used_columns
        self._crossed_lists = [lists for name in self._columns if (lists := crossed_lists(name, self.config))]

    @property
    def tables(self) -> Tables:
        return self.folder.tables

    def with_fresh_tables(self) -> "Predictor":
        """The same model, with its tables as their files are now. They last only as long as it does."""
        predictor, folder = copy(self), copy(self.folder)
        predictor.folder, folder.table_finder = folder, replace(folder.table_finder, previous=self.tables)
        vars(folder).pop("tables", None)
        predictor.tables.warm_up()
        folder.table_finder.previous = None  # which would keep them in memory
        return predictor

    def outputs(
        self, frame: pl.DataFrame, keys: Iterable[str] | None = None, locate: Locate = row_number
    ) -> dict[str, np.ndarray]:
        """The graph's outputs for canonical rows: those of `keys` that it has, or by default all.

        `logits` is [rows, outputs], and so is PART_logits for each of `parts`. The others depend on the task and have
        tf.estimator's names, as in PREDICTION_KEYS. `locate` turns a row's number into its place for an error message.
        """
        check_lists(frame, self.config, self._columns, locate)
        wanted = self._keys if keys is None else [key for key in keys if key in self._keys]
        batches = [self._runtime(batch, wanted) for batch in self._batches(frame, self._batch_rows)]
        return {key: np.concatenate([batch[key] for batch in batches]) for key in wanted}

    def logits(self, frame: pl.DataFrame, locate: Locate = row_number, *, bounded: bool = False) -> np.ndarray:
        """[rows, outputs] in float64, for canonical rows. `bounded` gives them as `bounded_logits` does."""
        keys = ["logits", *(self.task.bounds if bounded else ())]
        return np.hstack(list(self.outputs(frame, keys, locate).values())).astype(np.float64)

    def bounded_logits(self, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """What metrics take as logits: an interval's bounds follow them as two more columns."""
        return np.hstack([outputs[key] for key in ("logits", *self.task.bounds)])

    def entries(self, frame: pl.DataFrame) -> Entries:
        """For each categorical column, the ids that the encoder makes of canonical rows, and the row of each id."""
        found: dict[str, list[np.ndarray]] = {}
        done = 0
        for batch in self._batches(frame, self._batch_rows):
            for name, (ids, *rows) in self._runtime.entries(batch).items():
                found.setdefault(name, []).append(np.stack([ids, done + (rows[0] if rows else np.arange(len(ids)))]))
            done += batch.height
        return {name: tuple(np.hstack(parts)) for name, parts in found.items()}

    def predict(self, frame: pl.DataFrame, locate: Locate = row_number) -> pl.DataFrame:
        """The prediction columns, such as `class` and `probability`, for canonical rows."""
        return self.prediction_frame(self.outputs(frame, PREDICTION_KEYS, locate))

    def prediction_frame(self, outputs: Mapping[str, np.ndarray]) -> pl.DataFrame:
        """The columns that users see, from the model's outputs."""
        columns = zip(self.task.prediction_columns, self.task.predicted(outputs), strict=True)
        return pl.DataFrame([pl.Series(name, v, pl.String if isinstance(v, list) else None) for name, v in columns])

    def predict_raw(self, frame: pl.DataFrame) -> pl.DataFrame:
        """`predict` for rows as a caller has them, which haven't been parsed yet."""
        return self.predict(self.parse(frame))

    def parse(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Canonical rows with all of the model's inputs, from a caller's frame. A bad cell is refused by its place."""
        checked_table(frame := self.named(frame), row_number, "score")
        refuse_ambiguous_numbers(frame, types := self.types_in(frame.columns), self.config.data)
        return self.complete(canonical_inputs(frame, types, self.config.data.missing, self.config.data.key_types))

    def named(self, frame: pl.DataFrame, further: Iterable[str] = ()) -> pl.DataFrame:
        """A caller's frame, with any renamed input or `further` column under the name that the model has for it."""
        return with_wanted_names(frame, [*self.request_types, *further], self.config.data.other_names, "The table")

    def types_in(self, columns: Sequence[str]) -> dict[str, InputType]:
        """The types of the columns to read from a caller's table: the required ones, and the optional ones it has."""
        absent = set(self.optional) - match_columns(columns, self.request_types).keys() if self.optional else set()
        return {name: kind for name, kind in self.request_types.items() if name not in absent}

    def complete(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add the inputs that a caller's canonical rows leave out, from the side tables and the event log."""
        if not (self.optional or self.config.data.lookups):
            return rows
        rows = self.tables.complete(with_missing(rows, self.request_types))
        return pl.DataFrame([rows[name] for name in self.request_types | self.inputs])

    def score(self, batches: Iterable[pl.DataFrame]) -> LabelledLogits:
        """The logits, labels and weights of batches of canonical rows that hold their labels."""
        keys = ["logits", *self.task.bounds]
        parts = [(self.bounded_logits(self.outputs(b, keys)), *labels_and_weights(b, self.task)) for b in batches]
        if not sum(len(weights) for _, _, weights in parts):
            raise InputError("There are no rows to evaluate.")
        return LabelledLogits(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def metrics(self, scored: LabelledLogits) -> dict[str, float]:
        """The task's metrics, with a warning about any that these rows leave undefined."""
        from widedeep.model.head import Head

        metrics = Head(self.config, self.folder.statistics.label, self.task.decision).metrics(*scored)
        if undefined := [name for name, value in metrics.items() if math.isnan(value)]:
            warn(f"Undefined on these rows, as {self.task.why_undefined}: {', '.join(undefined)}.")
        return metrics

    def _batches(self, frame: pl.DataFrame, rows: int) -> Iterator[pl.DataFrame]:
        """Slices of up to `rows` rows, and fewer where crossed lists or long texts could fill the memory."""
        for start in range(0, frame.height or 1, rows):
            batch = frame.slice(start, rows)
            sizes = (combinations(batch, lists).sum() for lists in self._crossed_lists)
            if batch.height > 1 and sum(sizes) > _MAX_COMBINATIONS:
                yield from self._batches(batch, -(-batch.height // 2))
            else:
                yield from pieces(batch, self.config, self._columns)
