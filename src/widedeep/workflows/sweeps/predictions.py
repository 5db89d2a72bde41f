"""The held-out predictions that a trial keeps, and the labelled rows that they are of.

A trial's run holds predictions.npz, with at most 1 MB for each member and split:

    format_version
    origin                 float64 [logits], which is added to all float32 logits below
    model                  [rows, logits]: the finished model's on the validation split, which its score is of
    SPLIT/members/NAME     [rows, logits]: each member's, from models that never saw the row
    SPLIT/rows             the rows' positions in the split; after cross-validation, in training and validation together
    SPLIT/digest           of their labels and weights, by which trials that were judged on the same rows are recognized

It holds no label and no other cell. Those are read from the project's data when trials are compared.
"""

from __future__ import annotations

import hashlib
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa

from widedeep.core.errors import InputError
from widedeep.core.tasks.base import OfWeights
from widedeep.evaluation.estimates import MIN_UNITS, LabelledSample
from widedeep.features.encoded import unpack_matrix
from widedeep.features.folds import folds_of
from widedeep.model.head import Head
from widedeep.recommend.metrics import user_numbers
from widedeep.tracking import tags
from widedeep.tracking.gate.slices import units_of
from widedeep.tracking.run_queries import RunSummary
from widedeep.tracking.store import Store, fetch_artifact
from widedeep.workflows.experiment import Experiment

if TYPE_CHECKING:
    from widedeep.model.training.validation import Validated

FORMAT_VERSION = 1
FILE = "predictions.npz"


class _ValidationSample(LabelledSample):
    """Rows on which any trial or mix is scored with the decision that they would give it."""

    def by_weights(self, metric: str, logits: np.ndarray) -> OfWeights:
        own = self.deciding(self.task.decided(self.labels, logits, self.weights).decision)
        return LabelledSample.by_weights(own, metric, logits)


@dataclass(frozen=True)
class TrialPredictions:
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, model: Validated, members: Mapping[str, Mapping[str, Validated]]) -> TrialPredictions:
        """From what training hands to `on_held_out`."""
        from widedeep.model.members.weights import weighed_rows  # whose package imports TensorFlow

        origin = model.logits.mean(axis=0, dtype=np.float64)
        arrays = {"format_version": np.array(FORMAT_VERSION), "origin": origin}
        for split, scored in members.items():
            first = next(iter(scored.values()))
            rows = weighed_rows(*first.logits.shape)
            arrays[f"{split}/rows"] = rows
            arrays[f"{split}/digest"] = np.array(_digest(first.labels[rows], first.weights[rows]))
            for name, own in scored.items():
                arrays[f"{split}/members/{name}"] = (own.logits[rows] - origin).astype(np.float32)
        return cls(arrays | {"model": (model.logits[arrays["validation/rows"]] - origin).astype(np.float32)})

    @classmethod
    def fetch(cls, store: Store, run: RunSummary) -> TrialPredictions | None:
        """None if the run kept none, as those of earlier releases didn't."""
        with tempfile.TemporaryDirectory() as folder:
            if not (path := fetch_artifact(store, run.id, FILE, Path(folder))):
                return None
            try:
                with path.open("rb") as file, np.load(file) as stored:
                    if stored["format_version"] <= FORMAT_VERSION:
                        return cls(dict(stored))
            except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
                raise InputError(f"Run {run.id[:8]} has a damaged {FILE}.", fix="Delete that run") from None
        raise InputError(f"Run {run.id[:8]} was made by a newer widedeep.", fix="Upgrade widedeep")

    def save(self, folder: Path) -> None:
        folder.mkdir()
        np.savez_compressed(folder / FILE, **self.arrays)  # type: ignore[arg-type]

    @property
    def digests(self) -> dict[str, str]:
        """By split. They are equal for trials that were judged on the same rows."""
        return {
            key.partition("/")[0]: str(value) for key, value in self.arrays.items() if key.partition("/")[2] == "digest"
        }

    @property
    def model(self) -> np.ndarray:
        return self.arrays["model"] + self.arrays["origin"]

    def members(self, split: str) -> dict[str, np.ndarray]:
        prefix, origin = f"{split}/members/", self.arrays["origin"]
        return {key.removeprefix(prefix): own + origin for key, own in self.arrays.items() if key.startswith(prefix)}

    def samples(self, experiment: Experiment, run: RunSummary) -> dict[str, LabelledSample]:
        """The labelled rows of each split, from the data of the trial's own `experiment`."""
        changed = InputError("The data has changed since the trials ran.", fix="Restore it, or run a new sweep")
        digest = experiment.splits.digest
        if any(run.tags.get(tags.split_digest(split)) != digest(split) for split in ("train", "validation")):
            raise changed
        config, data, samples = experiment.config, experiment.encoded, dict[str, LabelledSample]()
        folds, head = folds_of(config, data), Head(config, data.statistics.label)
        for split, expected in self.digests.items():
            parts = folds.learned_splits if folds.is_cross_validation and split == "validation" else (split,)
            rows = self.arrays[f"{split}/rows"]
            table = pa.concat_tables(data.read(part, range(data.blocks(part))) for part in parts)
            labels, weights = head.true_labels(unpack_matrix(table, "labels")), unpack_matrix(table, "weights")
            weights = weights[:, 0] if weights.shape[1] else np.ones(len(labels))
            if rows[-1] >= len(labels) or _digest(labels[rows], weights[rows]) != expected:
                raise changed
            keys = labels[:, head.task.label_width :]
            units = user_numbers(keys) if head.task.key_width else _units(experiment, parts)
            kept = labels[rows].astype(np.float64), weights[rows].astype(np.float64)
            samples[split] = _ValidationSample(head.task, *kept, np.unique(units[rows], return_inverse=True)[1])
        return samples


def _digest(labels: np.ndarray, weights: np.ndarray) -> str:
    return hashlib.sha256(np.column_stack([labels, weights]).astype(np.float64).tobytes()).hexdigest()


def _units(experiment: Experiment, parts: tuple[str, ...]) -> np.ndarray:
    """The rows that depend on each other: a group's or, where a split by time has few groups, those of one period."""
    data, splits = experiment.config.data, experiment.splits

    def read(column: str) -> pl.Series:
        return pl.concat([batch[column] for part in parts for batch in splits.batches(part, [column])])

    groups = units_of(read(data.unit_column)) if data.unit_column else None
    if data.split.by == "time" and data.split.column and (groups is None or groups.max() + 1 < MIN_UNITS):
        times = read(data.split.column).rank("min").fill_null(1).to_numpy().astype(np.int64) - 1
        return times * MIN_UNITS // len(times)
    return np.arange(sum(map(splits.rows, parts))) if groups is None else groups
