"""What a backtest found: each period beside the baselines, their spread, and how the models aged."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from widedeep.core.files import write_json
from widedeep.core.tasks.number import IntervalCoverage, IntervalWidth

FORMAT_VERSION = 1
REPORT, PLOT = "backtest.json", "backtest.png"


@dataclass
class PeriodScores:
    cutoff: str
    last: str  # the time of its newest row
    training_rows: int
    rows: int
    run: str
    metrics: dict[str, dict[str, float]]  # of the `model` that was trained at the cut-off, and of each baseline
    older: list[dict[str, float]] = field(default_factory=list)  # of the models of earlier cut-offs, the newest first


@dataclass
class BacktestReport:
    metric: str
    time: str
    run: str
    periods: list[PeriodScores]

    @property
    def scores(self) -> dict[str, list[float]]:
        """The metric in each period, for the model and for each baseline that has it."""
        names = [name for period in self.periods for name, own in period.metrics.items() if self.metric in own]
        return {
            name: [period.metrics.get(name, {}).get(self.metric, np.nan) for period in self.periods]
            for name in dict.fromkeys(["model", *names])
        }

    @property
    def intervals(self) -> dict[str, list[float]]:
        """The coverage and the width of the model's interval in each period, if it has one."""
        names = [
            name for name in (IntervalCoverage.name, IntervalWidth.name) if name in self.periods[0].metrics["model"]
        ]
        return {name: [period.metrics["model"].get(name, np.nan) for period in self.periods] for name in names}

    @property
    def spread(self) -> dict[str, dict[str, float]]:
        """Over the periods in which the metric is defined."""
        found = {}
        for name, scores in (self.scores | self.intervals).items():
            known = [score for score in scores if not np.isnan(score)] or [np.nan]
            deviation = float(np.std(known, ddof=1)) if len(known) > 1 else np.nan
            found[name] = {"mean": float(np.mean(known)), "std": deviation, "min": min(known), "max": max(known)}
        return found

    @property
    def ageing(self) -> list[dict[str, float]]:
        """For each age in periods, the mean change of the metric from the fresh model to one that old.

        Both are scored on the same period, so that a hard period doesn't pass for age.
        """
        found = []
        for age in range(1, len(self.periods)):
            pairs = [(period.older[age - 1], period.metrics["model"]) for period in self.periods[age:]]
            changes = [old.get(self.metric, np.nan) - new.get(self.metric, np.nan) for old, new in pairs]
            found.append({"age": age, "change": float(np.mean(changes)), "periods": len(changes)})
        return found

    def write(self, folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **asdict(self), "spread": self.spread, "ageing": self.ageing}
        write_json(folder / REPORT, _without_nan(content))
        self._draw(folder / PLOT)

    def _draw(self, path: Path) -> None:
        from widedeep.evaluation.plots import picture

        with picture(path, f"Backtest by {self.time}", (8, 4.8)) as axes:
            places, scores = np.arange(len(self.periods)), self.scores
            for place in places[:-1]:
                later = [own.older[age].get(self.metric, np.nan) for age, own in enumerate(self.periods[place + 1 :])]
                label = None if place else "a model, as it ages"
                axes.plot(places[place:], [scores["model"][place], *later], "C0:.", linewidth=1, label=label)
            for name, values in scores.items():
                if name != "constant" or len(scores) == 2:  # which would squeeze the others together
                    axes.plot(places, values, marker="o", label=name.replace("_", " "))
            axes.set_xticks(places, [period.cutoff for period in self.periods], rotation=30, ha="right")
            axes.set(xlabel="cut-off", ylabel=self.metric)
            axes.figure.legend(frameon=False, loc="outside lower center", ncols=4)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and not np.isfinite(value) else value
