"""How a rebuilt model compares with its version, stage by stage."""

import hashlib
import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from widedeep.core.digests import digest_of
from widedeep.data.splits.folder import Splits
from widedeep.serving.folder import ModelFolder, Record
from widedeep.serving.predictor import Predictor
from widedeep.serving.sample import sample_rows
from widedeep.tracking.gate.versions import Version
from widedeep.tracking.run_queries import get_run
from widedeep.tracking.runs import metric_key
from widedeep.workflows.fingerprints import LIBRARIES

_SCORED_ROWS = 10_000
_ROUNDING = 1e-6  # relative, between two releases' graphs of the same weights


class ComparedOutput(BaseModel):
    """One output of a stage: its digest or its value, in the version and in the rebuilt model."""

    stage: str
    output: str
    stored: str
    rebuilt: str

    @property
    def is_same(self) -> bool:
        return self.stored == self.rebuilt


class PredictionGap(BaseModel):
    """How far two models' predictions are apart, in the numeric column in which they differ most."""

    rows: int
    split: str
    column: str
    largest: float
    mean: float
    other_class: int  # rows that get another class
    is_rounding: bool

    def __str__(self) -> str:
        rows = f"On {self.rows:,} rows of the {self.split} split"
        if not (self.largest or self.other_class):
            return f"{rows}, the predictions are equal."
        classes = f" The class differs in {self.other_class:,} of them." if self.other_class else ""
        return f"{rows}, {self.column} differs by {self.mean:.2g} on average and {self.largest:.2g} at most.{classes}"


class Reproduction(BaseModel):
    """The content of `widedeep reproduce --json`."""

    format_version: int = 1
    outcome: Literal["same", "different"] = "different"
    name: str
    version: str
    folder: str = ""
    commit: str | None
    uncommitted_settings: list[str] | None = None  # the keys that differ from the commit's; null if that is unknown
    files: dict[str, str] = {}  # where each was found
    unrecorded_files: list[str] = []  # those that were taken as they are now, as the version has no digest of them
    outputs: list[ComparedOutput] = []
    first_difference: str | None = None  # a stage
    causes: list[str] = []  # the likely ones
    predictions: PredictionGap | None = None

    def compare(
        self, version: Version, rebuilt: ModelFolder, splits: Splits, metrics: dict[str, dict[str, float]]
    ) -> None:
        """`splits` and `metrics` are those of `rebuilt`."""
        stored = version.model
        of_stages = [
            ("ingest", "training rows", lambda model: digest_of(model.record.split_digests)),
            ("prepare", "statistics", _statistics_digest),
            ("train", "weights", _weights_digest),
            ("train", "model", lambda model: model.digest),
        ]
        rows = [(stage, output, digest(stored), digest(rebuilt)) for stage, output, digest in of_stages]
        rows += _evaluated(version, splits, metrics["test"])
        self.outputs = [ComparedOutput(stage=s, output=o, stored=was, rebuilt=now) for s, o, was, now in rows]
        self.predictions = gap = _prediction_gap(stored, rebuilt, splits)
        same = {output.output for output in self.outputs if output.is_same}
        # The model's digest also covers the release and how it writes the settings, which change no prediction.
        is_alike = "weights" in same and not same.isdisjoint({"training rows", "statistics"})
        is_alike = "model" in same or (is_alike and gap.is_rounding and not gap.other_class)
        # Predictions also depend on the tables that a model looks up, which only the training rows' digest covers.
        if is_alike and ("training rows" in same or not stored.config.data.lookups):
            self.outcome = "same"
        else:
            self.first_difference = next(output.stage for output in self.outputs if not output.is_same)
            self.causes = list(self._causes(stored, rebuilt.record, self.first_difference))

    def _causes(self, stored: ModelFolder, rebuilt: Record, stage: str) -> Iterator[str]:
        was, now = (record.environment | {"threads": record.threads} for record in (stored.record, rebuilt))
        for name in self.unrecorded_files:
            yield f"the version has no digest of {name}, which may have changed"
        if not stored.record.environment:
            yield "an earlier release of widedeep trained it, with other code and perhaps other libraries"
        for key in ("widedeep", *LIBRARIES[stage], *(("threads", "workers", "processor") if stage == "train" else ())):
            if was.get(key) and was[key] != now.get(key):
                yield f"{key}: {was[key]} then, {now.get(key, 'none')} now"
        if stored.config.model.model_fn and stage == "train":
            yield "its model_fn may draw random numbers, or import a file that has changed"

    def conclusion(self) -> str:
        version = f"Version {self.version} of {self.name}"
        if self.outcome == "different":
            causes = (
                f"Likely cause{'s' * (len(self.causes) > 1)}: {'; '.join(self.causes)}."
                if self.causes
                else "No cause is known."
            )
            return f"{version} is not reproduced. The first stage to differ is {self.first_difference}. {causes}"
        if any(output.output == "model" and output.is_same for output in self.outputs):
            return f"{version} is reproduced exactly."
        return f"{version} is reproduced: the weights are the same. The model's digest also covers widedeep's release."


def _statistics_digest(model: ModelFolder) -> str:
    return digest_of(model.statistics.model_dump(mode="json", include={"rows", "columns", "label"}))


def _weights_digest(model: ModelFolder) -> str:
    """With the rest of what training finds, which the statistics hold."""
    arrays = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in model.state().items()}
    return digest_of(arrays, model.statistics.model_dump_json(include={"fallbacks", "member_weights", "decision"}))


def _evaluated(version: Version, splits: Splits, metrics: dict[str, float]) -> Iterator[tuple[str, str, str, str]]:
    """The test split, and the metric that was logged for it, as far as the version has them."""
    if version.test_digest and splits.rows("test"):
        yield "evaluate", "test rows", version.test_digest, splits.digest("test")
    run = get_run(version.store, version.run_id) if version.run_id else None
    for name in (version.model.config.metric, *metrics):
        if run and not math.isnan(metrics.get(name, math.nan)) and (key := metric_key("test", name)) in run.metrics:
            yield "evaluate", f"test {name}", f"{run.metrics[key]:.6g}", f"{metrics[name]:.6g}"
            return


def _prediction_gap(stored: ModelFolder, rebuilt: ModelFolder, splits: Splits) -> PredictionGap:
    split = next(split for split in ("test", "validation", "train") if splits.rows(split))
    rows = sample_rows(splits.batches(split), _SCORED_ROWS)
    was, now = (Predictor(model).predict(rows) for model in (stored, rebuilt))
    shared = [(own, now[own.name]) for own in was if own.name in now.columns]
    numbers = {a.name: (a.cast(pl.Float64).to_numpy(), b.to_numpy()) for a, b in shared if a.dtype.is_numeric()}
    gaps = {name: np.abs(a - b) for name, (a, b) in numbers.items()}
    column = max(gaps, key=lambda name: gaps[name].max(), default="")
    classes = [(a != b).to_numpy() for a, b in shared if a.name not in numbers]
    return PredictionGap(
        rows=rows.height,
        split=split,
        column=column,
        largest=gaps[column].max() if gaps else 0,
        mean=gaps[column].mean() if gaps else 0,
        other_class=int(np.any(classes, axis=0).sum()),
        is_rounding=all(gaps[name].max() <= _ROUNDING * np.abs(a).max() for name, (a, _) in numbers.items()),
    )
