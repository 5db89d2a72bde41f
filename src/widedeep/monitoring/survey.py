"""One pass over the rows. It keeps counts, and a few numbers for each row that has a label."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from widedeep.inference.drift import DriftWatch
from widedeep.inference.predictor import Predictor
from widedeep.monitoring.labels import Labelled, OwnLabels
from widedeep.monitoring.reference import Reference
from widedeep.monitoring.rows import Batch
from widedeep.server.log_format import SHADOW_LOGITS, LoggedModel
from widedeep.sources.events.log import moments
from widedeep.sources.hashing import row_hashes
from widedeep.support.errors import WideDeepError

MAX_DAYS = 90  # the latest ones are reported one by one
NO_DAY = np.iinfo(np.int64).min
_DAY_SECONDS = 86_400
_MAX_LOGITS = 1 << 21  # at a time


def _sums() -> dict[str, np.ndarray]:
    return defaultdict(lambda: np.zeros(1, np.int64))


@dataclass
class Tally:
    """Counts over some rows."""

    rows: int = 0
    counts: dict[str, np.ndarray] = field(default_factory=_sums)  # by input, the fields of `inference.drift.Counts`
    inputs: dict[str, np.ndarray] = field(default_factory=_sums)  # in the bins of the reference's histograms
    predictions: dict[str, np.ndarray] = field(default_factory=_sums)
    prediction_sum: float = 0.0

    def add(self, other: "Tally") -> None:
        self.rows, self.prediction_sum = self.rows + other.rows, self.prediction_sum + other.prediction_sum
        for ours, theirs in (
            (self.counts, other.counts),
            (self.inputs, other.inputs),
            (self.predictions, other.predictions),
        ):
            for name, counts in theirs.items():
                ours[name] = ours[name] + counts


class Outcomes(NamedTuple):
    """The labelled rows."""

    labels: np.ndarray
    logits: np.ndarray
    weights: np.ndarray
    units: np.ndarray  # equal for rows that are resampled together: those of one user, group or label
    days: np.ndarray


@dataclass
class Shadowed:
    model: LoggedModel
    rows: list[np.ndarray] = field(default_factory=list)  # places among the labelled rows
    logits: list[np.ndarray] = field(default_factory=list)  # in the shadow's own order of outputs


class Survey:
    def __init__(self, predictor: Predictor, reference: Reference, labels: OwnLabels) -> None:
        self._predictor, self._reference, self._labels = predictor, reference, labels
        self.watch, self.total = DriftWatch(predictor.folder), Tally()
        self.days: dict[int, Tally] = {}  # by days since 1970, in UTC
        self.shadows: dict[str, Shadowed] = {}  # by digest
        self.answered_by: Counter[str] = Counter()  # the rows of a log, by the digest of the model that was served
        self.lacks_weights = self.lacks_groups = False
        self.untimed = 0  # labelled rows that are left out for want of a time
        self._outcomes: list[Outcomes] = []
        self._labelled_rows = 0

    def through(self, batches: Iterable[Batch]) -> Iterator[pl.DataFrame]:
        """Count the batches, and pass on their inputs."""
        for batch in batches:
            if batch.frame.height:
                yield self._add(batch)

    def outcomes(self) -> Outcomes | None:
        if not self._labelled_rows:
            return None
        found = Outcomes(*map(np.concatenate, zip(*self._outcomes, strict=True)))
        return found._replace(units=np.unique(found.units, return_inverse=True)[1])

    def _add(self, batch: Batch) -> pl.DataFrame:
        inputs = pl.DataFrame([batch.frame[name] for name in self._predictor.inputs])
        labelled, days = self._timed(batch, self._labels.of(batch)), np.full(inputs.height, NO_DAY)
        if batch.seconds is not None:
            days[~np.isnan(batch.seconds)] = batch.seconds[~np.isnan(batch.seconds)] // _DAY_SECONDS
        wanted, kept = labelled.rows if labelled else np.zeros(0, np.int64), []
        step = max(1, _MAX_LOGITS // len(self._predictor.task.outputs))
        for start in range(0, inputs.height, step):
            piece = inputs.slice(start, step)
            logits = self._logits(piece, batch, start)
            self._count(piece, self._predictor.task.expectations(logits), days[start : start + step])
            kept.append(logits[wanted[(wanted >= start) & (wanted < start + step)] - start])
        if batch.header:
            self.answered_by[batch.header.model.digest] += inputs.height
        if labelled and len(wanted):
            self._keep(batch, labelled, np.concatenate(kept), days[wanted])
        return inputs

    def _timed(self, batch: Batch, labelled: Labelled | None) -> Labelled | None:
        """A row without a time may find its label in the model's event log, unless the model answered it before."""
        data = self._predictor.config.data
        is_answered = batch.header and batch.header.model.digest == self._predictor.folder.digest
        if not labelled or not data.events or is_answered:
            return labelled
        kept = ~np.isnan(moments(batch.frame, data)[labelled.rows])
        self.untimed += int((~kept).sum())
        return Labelled._make(None if values is None else values[kept] for values in labelled)

    def _logits(self, rows: pl.DataFrame, batch: Batch, start: int) -> np.ndarray:
        logits = self._predictor.outputs(rows, ["logits"], lambda row: batch.locate(start + row))["logits"]
        if len(broken := np.flatnonzero(~np.isfinite(logits).all(axis=1))):
            place = batch.locate(start + int(broken[0]))
            raise WideDeepError("the prediction is NaN or infinite.", place=place, fix="Check the row's numbers")
        return logits.astype(np.float64)

    def _count(self, rows: pl.DataFrame, expectations: np.ndarray, days: np.ndarray) -> None:
        latest = sorted({*self.days, *np.unique(days[days != NO_DAY]).tolist()})[-MAX_DAYS:]
        self.days = {day: self.days.get(day) or Tally() for day in latest}
        days = np.where(np.isin(days, latest), days, NO_DAY)
        for day in np.unique(days).tolist():
            places = np.flatnonzero(days == day)
            tally = self._tally(rows[places], expectations[places])
            self.total.add(tally)
            if day != NO_DAY:
                self.days[day].add(tally)

    def _tally(self, rows: pl.DataFrame, expectations: np.ndarray) -> Tally:
        outputs = self._predictor.task.outputs
        return Tally(
            rows=rows.height,
            counts={name: np.array(counts) for name, counts in self.watch.add(rows).items()},
            inputs={name: histogram.count(rows[name]) for name, histogram in self._reference.inputs.items()},
            predictions={
                name: histogram.count(pl.Series(expectations[:, outputs.index(name)]))
                for name, histogram in self._reference.predictions.items()
            },
            prediction_sum=float(expectations.mean(axis=1).sum()),
        )

    def _keep(self, batch: Batch, labelled: Labelled, logits: np.ndarray, days: np.ndarray) -> None:
        places = self._labelled_rows + np.arange(len(logits))
        self._labelled_rows += len(logits)
        self.lacks_weights |= labelled.weights is None and self._predictor.task.data.weight is not None
        weights = np.ones(len(logits)) if labelled.weights is None else labelled.weights
        units = places if labelled.units is None else labelled.units
        if column := self._predictor.task.data.unit_column:
            self.lacks_groups |= column not in batch.frame
            if column in batch.frame:  # by hashes, as a group spans batches. They are negative, unlike the places.
                groups = batch.frame[column].gather(labelled.rows)
                hashes = (row_hashes(groups.to_frame(), [column]) >> np.uint64(1)).astype(np.int64)
                units = np.where(groups.is_null().to_numpy(), units, -1 - hashes)
        self._outcomes.append(Outcomes(labelled.labels, logits, weights, units, days))
        if batch.header and (model := batch.header.shadow) and (cells := batch.kept(SHADOW_LOGITS)) is not None:
            cells, shadow = cells.gather(labelled.rows), self.shadows.setdefault(model.digest, Shadowed(model))
            shadow.rows.append(places[cells.is_not_null().to_numpy()])
            shadow.logits.append(cells.drop_nulls().list.to_array(len(model.outputs)).to_numpy())
