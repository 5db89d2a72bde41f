"""One pass over the rows. It keeps counts, a sample of the inputs, and a few numbers for each row with a label."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from widedeep.core.errors import WideDeepError
from widedeep.data.examples import examples_of
from widedeep.data.values.hashes import row_hashes
from widedeep.evaluation.explain.contributions import reference_rows
from widedeep.evaluation.monitor.labels import Labelled, OwnLabels
from widedeep.evaluation.monitor.rows import TimedBatch
from widedeep.evaluation.segments.division import SegmentColumns
from widedeep.features.distributions import Histogram, input_histograms
from widedeep.features.seasons import DAY_SECONDS, plausible_times
from widedeep.serving.drift import Counts, DriftWatch
from widedeep.serving.log_format import SHADOW_LOGITS, LoggedModel
from widedeep.serving.predictor import Predictor
from widedeep.serving.sample import sample_rows

MAX_DAYS = 90  # the latest ones are reported one by one
NO_DAY = np.iinfo(np.int64).min
_SAMPLE_ROWS = 2048


@dataclass
class Tally:
    """What was counted in some rows: all of them, or one day's."""

    rows: int = 0
    prediction_sum: float = 0.0
    sums: dict[tuple[str, str, int], Any] = field(default_factory=lambda: defaultdict(int))

    def counts(self, name: str) -> Counts:
        """An input's missing and unseen values."""
        return Counts(*self.sums["counts", name, 0].tolist())

    def bins(self, kind: Literal["input", "prediction"], name: str, histograms: list[Histogram]) -> list[np.ndarray]:
        """For each histogram of an input or an output, how many values fell into each of its bins."""
        return [self.sums[kind, name, place] for place in range(len(histograms))]


class Outcomes(NamedTuple):
    """The labelled rows."""

    labels: np.ndarray
    logits: np.ndarray
    weights: np.ndarray
    units: np.ndarray  # equal for rows that are resampled together: those of one user, group or label
    days: np.ndarray


class Survey:
    """Scores the batches, and counts them in the bins of the model's histograms: in all, and by day."""

    def __init__(
        self, predictor: Predictor, batches: Iterable[TimedBatch], labels: OwnLabels, segments: SegmentColumns
    ) -> None:
        self.segments = segments  # of the labelled rows
        self._predictor, self._labels, self.model = predictor, labels, predictor.folder
        config, statistics = self.model.config, self.model.statistics
        stored, types = statistics.input_histograms, config.watched_inputs()
        if not stored and statistics.typical_values:  # as in the first release's folders
            stored = input_histograms(reference_rows(self.model), config.features.columns.values())
        times = [name for name, kind in types.items() if kind.type == "datetime"]
        self.times = {name: stored[name] for name in times if name in stored and stored[name].edges}
        self.inputs = {
            name: [stored[name], *stored[name].others] for name in types if name in stored and name not in times
        }
        self.inputs |= {name: [plausible_times(histogram)] for name, histogram in self.times.items()}
        self.predictions = {name: [found, *found.others] for name, found in statistics.prediction_histograms.items()}

        self.watch, self.total = DriftWatch(self.model), Tally()
        self.days: dict[int, Tally] = {}  # by days since 1970, in UTC
        # By digest: the shadow, and for each batch the places among the labelled rows that it scored, and its logits.
        self.shadows: dict[str, tuple[LoggedModel, list[tuple[np.ndarray, np.ndarray]]]] = {}
        self.lacking: set[str] = set()  # of the weight's and the group's columns
        self.untimed = self._labelled_rows = 0  # `untimed` labelled rows are left out
        self._outcomes: list[Outcomes] = []
        self._hashes: list[np.ndarray] = []
        self.sample = sample_rows(map(self._add, batches), _SAMPLE_ROWS)
        self.outcomes = Outcomes(*map(np.concatenate, zip(*self._outcomes, strict=True))) if self._outcomes else None
        trained = statistics.trained_rows
        self.trained_share = trained.trained_share(np.concatenate(self._hashes)) if trained else None

    def _add(self, batch: TimedBatch) -> pl.DataFrame:
        inputs = pl.DataFrame([batch.frame[name] for name in self._predictor.inputs])
        logits = self._predictor.logits(inputs, batch.locate, bounded=True)
        if len(broken := np.flatnonzero(~np.isfinite(logits).all(axis=1))):
            place = batch.locate(int(broken[0]))
            raise WideDeepError("the prediction is NaN or infinite.", place=place, fix="Check the row's numbers")
        days, is_timed = np.full(inputs.height, NO_DAY), ~np.isnan(batch.seconds)
        days[is_timed] = batch.seconds[is_timed] // DAY_SECONDS
        self._count(inputs, self.model.task.expectations(logits), days)
        if trained := self.model.statistics.trained_rows:
            self._hashes.append(trained.sample(batch.frame))
        if labelled := self._labels.of(batch):
            self._keep(batch, labelled, logits, days)
        return inputs

    def _count(self, inputs: pl.DataFrame, predicted: np.ndarray, days: np.ndarray) -> None:
        latest = sorted({*self.days, *np.unique(days[days != NO_DAY]).tolist()})[-MAX_DAYS:]
        self.days = {day: self.days.get(day) or Tally() for day in latest}
        days, outputs = np.where(np.isin(days, latest), days, NO_DAY), self.model.task.outputs
        for day in np.unique(days).tolist():
            rows, values = inputs.filter(days == day), predicted[days == day]
            sums = {("counts", name, 0): np.array(counts) for name, counts in self.watch.add(rows).items()}
            for name, histograms in self.inputs.items():
                sums |= {("input", name, place): h.count(rows[name]) for place, h in enumerate(histograms)}
            for name, histograms in self.predictions.items():
                cells = pl.Series(values[:, outputs.index(name)])
                sums |= {("prediction", name, place): h.count(cells) for place, h in enumerate(histograms)}
            for tally in [self.total] if day == NO_DAY else [self.total, self.days[day]]:
                tally.rows += rows.height
                tally.prediction_sum += float(values.mean(axis=1).sum())
                tally.sums.update({key: tally.sums[key] + counts for key, counts in sums.items()})

    def _keep(self, batch: TimedBatch, labelled: Labelled, logits: np.ndarray, days: np.ndarray) -> None:
        data, kept = self.model.config.data, np.ones(len(labelled.rows), bool)
        # A row without a time may find its label in the model's event log, unless the model answered it before.
        if not (batch.header and batch.header.model.digest == self.model.digest):
            kept = examples_of(data).are_timed(batch.frame)[labelled.rows]
            self.untimed += int((~kept).sum())
        if not len(rows := labelled.rows[kept]):
            return
        places = self._labelled_rows + np.arange(len(rows))
        self._labelled_rows += len(rows)
        self.segments.add(batch.frame[rows])
        self.lacking |= {data.weight} if data.weight and labelled.weights is None else set()
        weights = np.ones(len(rows)) if labelled.weights is None else labelled.weights[kept]
        units = places if labelled.units is None else labelled.units[kept]
        if (column := data.unit_column) and column in batch.frame:
            groups = batch.frame[column].gather(rows)  # hashed, as a group spans batches; negative, unlike the places
            hashes = (row_hashes(groups.to_frame(), [column]) >> np.uint64(1)).astype(np.int64)
            units = np.where(groups.is_null().to_numpy(), units, -1 - hashes)
        elif column:
            self.lacking.add(column)
        # Metrics per user also need the rows' users.
        others = [batch.frame[name].gather(rows) for name in self.model.task.columns if name not in labelled.labels]
        labels = self.model.task.encode_rows(labelled.labels.filter(kept).hstack(others))
        self._outcomes.append(Outcomes(labels, logits[rows], weights, units, days[rows]))
        if batch.header and (shadow := batch.header.shadow) and (cells := batch.kept(SHADOW_LOGITS)) is not None:
            theirs = cells.gather(rows).drop_nulls().list.to_array(shadow.logged_width).to_numpy()
            scored = places[cells.gather(rows).is_not_null().to_numpy()]
            self.shadows.setdefault(shadow.digest, (shadow, []))[1].append((scored, theirs))
