"""Comparing counts with those of training. A rule breaks on a change that is over its limit, and beyond chance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from widedeep.artifact.folder import ModelFolder
from widedeep.columns.distributions import Histogram
from widedeep.config.monitoring import MonitoringConfig
from widedeep.inference.drift import Counts, DriftWatch, is_far
from widedeep.monitoring.distances import distance_by_chance, jensen_shannon, stray_share
from widedeep.monitoring.reference import Reference
from widedeep.monitoring.report import Alarm, Drift, InputDrift
from widedeep.monitoring.survey import Tally
from widedeep.sources.problems import shown

_TESTS_AN_INPUT, _TESTS_AN_OUTPUT = 4, 2


@dataclass(frozen=True)
class DriftJudge:
    """`chance` is that of any false alarm about one tally, which all its comparisons share."""

    model: ModelFolder
    reference: Reference
    watch: DriftWatch
    importance: dict[str, float]
    rules: MonitoringConfig
    chance: float

    def inputs(self, tally: Tally) -> list[tuple[InputDrift, list[Alarm]]]:
        """By their impact."""
        found = [self._input(name, tally) for name in self.model.config.watched_inputs()]
        return sorted(found, key=lambda pair: (-pair[0].impact, -pair[0].importance))

    def predictions(self, tally: Tally) -> list[tuple[Drift, list[Alarm]]]:
        found, limit = [], self.rules.prediction_distance
        for output, histogram in self.reference.predictions.items():
            column = "prediction" if len(self.model.task.outputs) == 1 else f"prediction of {output}"
            drift = Drift(column=column, **self._compared(histogram, tally.predictions[output], tally.rows)[0])
            detail = _too_far(drift, limit, "validation")
            found.append((drift, [Alarm(rule="prediction_distance", column=column, detail=detail)] if detail else []))
        return found

    @property
    def _chance_of_each(self) -> float:
        return self.chance / (
            _TESTS_AN_INPUT * len(self.importance) + _TESTS_AN_OUTPUT * len(self.reference.predictions)
        )

    def _input(self, name: str, tally: Tally) -> tuple[InputDrift, list[Alarm]]:
        counts, histogram = Counts(*tally.counts[name].tolist()), self.reference.inputs.get(name)
        trained_missing, trained_unseen = self.watch.trained_shares(name)
        missing, unseen = counts.missing / tally.rows, counts.unseen / counts.watched if counts.watched else None
        compared, excess = self._compared(histogram, tally.inputs[name], tally.rows - counts.missing)
        sizes = [excess, _share_distance(missing, trained_missing or 0.0)]
        sizes += [_share_distance(unseen, trained_unseen or 0.0)] if unseen and unseen > (trained_unseen or 0) else []
        drift = InputDrift(
            column=name,
            missing=missing,
            trained_missing=trained_missing,
            unseen=unseen,
            trained_unseen=trained_unseen,
            importance=self.importance[name],
            impact=self.importance[name] * max(sizes),
            **compared,
        )
        return drift, [] if name in self.rules.ignore else list(self._alarms(drift, counts, tally.rows))

    def _alarms(self, drift: InputDrift, counts: Counts, rows: int) -> Iterator[Alarm]:
        rules, name, chance = self.rules, drift.column, self._chance_of_each
        if rules.missing is not None and is_far(counts.missing, rows, drift.trained_missing, rules.missing, chance):
            detail = f"it is missing in {drift.missing:.1%} of rows{_against(drift.trained_missing)}"
            yield Alarm(rule="missing", column=name, detail=detail)
        if rules.unseen is not None and drift.unseen and drift.unseen > (drift.trained_unseen or 0.0):
            present = min(counts.watched, rows - counts.missing)  # the items of one list go together
            if is_far(round(drift.unseen * present), present, drift.trained_unseen, rules.unseen, chance):
                example = shown(self.watch.commonest_unseen(name))
                detail = (
                    f"{drift.unseen:.1%} of its values are unseen, such as {example}{_against(drift.trained_unseen)}"
                )
                yield Alarm(rule="unseen", column=name, detail=detail)
        if found := _too_far(drift, rules.distance, "training"):
            yield Alarm(rule="distance", column=name, detail=found)

    def _compared(self, histogram: Histogram | None, counts: np.ndarray, rows: int) -> tuple[dict[str, Any], float]:
        """The fields of a `Drift`, and how much of the distance isn't the usual noise."""
        if not histogram or not counts.sum():
            return {}, 0.0
        trained = np.array(histogram.counts)
        distance = float(jensen_shannon(trained, counts))
        usual, most = distance_by_chance(trained, histogram.rows, rows, self._chance_of_each)
        strays = stray_share(trained, histogram.rows, counts, rows, self._chance_of_each)
        proven = max(distance if distance > most else 0.0, _share_distance(strays, 0.0))
        fields = {"distance": distance, "distance_by_chance": most, "proven_distance": proven, "bins": histogram.bins}
        fields |= {"shares": (counts / counts.sum()).tolist(), "trained_shares": (trained / trained.sum()).tolist()}
        return fields, max(distance**2 - usual**2, 0.0) ** 0.5


def _too_far(drift: Drift, limit: float | None, split: str) -> str | None:
    """In words, with the bin that has changed most."""
    if limit is None or drift.proven_distance <= limit:
        return None
    now, then = np.array(drift.shares), np.array(drift.trained_shares)
    place = int(np.argmax((now - then) ** 2 / np.maximum(now + then, 1e-12)))
    return (
        f"the distance is {drift.distance:.2f}, and the limit {limit:g}: {now[place]:.1%} of its values are "
        f"{drift.bins[place]}, against {then[place]:.1%} in {split}"
    )


def _share_distance(share: float, trained: float) -> float:
    return float(jensen_shannon(np.array([share, 1 - share]), np.array([trained, 1 - trained])))


def _against(trained: float | None) -> str:
    return "" if trained is None else f", against {trained:.1%} in training"
