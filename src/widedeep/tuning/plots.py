"""Pictures of a study, and the importances of its parameters."""

import math
import warnings
from collections.abc import Collection, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from widedeep.config.metrics import higher_is_better
from widedeep.inference.plots import picture
from widedeep.tuning.naming import short_keys, short_value
from widedeep.tuning.sampling import direction_of

optuna.logging.set_verbosity(optuna.logging.ERROR)

_MIN_FOR_IMPORTANCES = 3
_MAX_TICKS = 6
_UNUSED = -0.12  # where a trial crosses the axis of a parameter that it doesn't have


class Point(NamedTuple):
    number: int
    values: dict[str, Any]
    score: float
    is_pruned: bool
    is_best: bool


class _Axis:
    """Places one parameter's values between 0 and 1."""

    def __init__(self, values: Sequence[Any], is_log: bool = False) -> None:
        self.is_numeric = all(isinstance(v, int | float) and not isinstance(v, bool) for v in values)
        self._is_log = is_log and self.is_numeric and min(values) > 0
        self.levels = sorted(set(values)) if self.is_numeric else sorted({short_value(v) for v in values})

    def _scaled(self, value: Any) -> float:
        if not self.is_numeric:
            return self.levels.index(short_value(value))
        return math.log(value) if self._is_log else value

    def position(self, value: Any) -> float:
        low, high = self._scaled(self.levels[0]), self._scaled(self.levels[-1])
        return (self._scaled(value) - low) / (high - low) if high > low else 0.5

    def ticks(self) -> list[Any]:
        if not self.is_numeric:
            return self.levels
        kept = [self.levels[0]]
        for level in self.levels[1:-1]:
            if min(self.position(level) - self.position(kept[-1]), 1 - self.position(level)) >= 1 / _MAX_TICKS:
                kept.append(level)
        return sorted({*kept, self.levels[-1]})


def _axes(points: Sequence[Point], log_scaled: Collection[str]) -> dict[str, _Axis]:
    fullest_first = sorted(points, key=lambda point: -len(point.values))
    keys = dict.fromkeys(key for point in fullest_first for key in point.values)
    return {key: _Axis([p.values[key] for p in points if key in p.values], key in log_scaled) for key in keys}


def importances(points: Sequence[Point], metric: str, log_scaled: Collection[str] = ()) -> dict[str, float]:
    """PED-ANOVA: how much each parameter sets the best quarter of the trials apart. Pruned trials count too."""
    axes = {key: axis for key, axis in _axes(points, log_scaled).items() if len(axis.levels) > 1}
    if len(points) < _MIN_FOR_IMPORTANCES or not axes:
        return {}
    spreads: dict[str, optuna.distributions.BaseDistribution] = {
        key: optuna.distributions.FloatDistribution(0, 1)
        if axis.is_numeric
        else optuna.distributions.CategoricalDistribution([axis.position(level) for level in axis.levels])
        for key, axis in axes.items()
    }
    study = optuna.create_study(direction=direction_of(metric))
    for point in points:
        params = {key: axes[key].position(value) for key, value in point.values.items() if key in axes}
        own = {key: spreads[key] for key in params}
        study.add_trial(optuna.trial.create_trial(value=point.score, params=params, distributions=own))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about ties among few trials
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        found = optuna.importance.get_param_importances(study, evaluator=evaluator, params=list(axes))
    return {key: float(share) for key, share in found.items()}


def draw_importances(shares: dict[str, float], metric: str, path: Path) -> None:
    names = short_keys(shares)
    with picture(path, f"What sets the best trials apart ({metric})", (6.5, 1.5 + 0.35 * len(shares))) as axes:
        axes.bar_label(axes.barh([names[key] for key in shares], list(shares.values())), fmt="%.2f", padding=3)
        axes.invert_yaxis()
        axes.set_xlabel("importance")


def draw_history(points: Sequence[Point], metric: str, path: Path) -> None:
    finished, pruned = ([point for point in points if point.is_pruned == wanted] for wanted in (False, True))
    so_far = list(accumulate((point.score for point in finished), max if higher_is_better(metric) else min))
    with picture(path, "The trials in order", (7, 4)) as axes:
        numbers = [point.number for point in finished]
        axes.step([*numbers, points[-1].number], [*so_far, so_far[-1]], where="post", color="C3", label="best so far")
        axes.scatter(numbers, [point.score for point in finished], label="finished", zorder=3)
        if pruned:
            axes.scatter([p.number for p in pruned], [p.score for p in pruned], marker="x", c="grey", label="pruned")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="trial", ylabel=f"validation {metric}")
        axes.legend()


def draw_parallel_coordinates(points: Sequence[Point], metric: str, log_scaled: Collection[str], path: Path) -> None:
    scales = _axes(points, log_scaled)
    names = [*short_keys(scales).values(), metric]
    score_axis = _Axis([point.score for point in points])
    worst_first = sorted(points, key=lambda point: point.score, reverse=not higher_is_better(metric))
    title = "One line a trial: darker is better, dashed is pruned, red is the best"
    with picture(path, title, (max(7.0, 1.4 * len(names)), 4.8)) as axes:
        for rank, point in enumerate(worst_first):
            heights = [scales[k].position(point.values[k]) if k in point.values else _UNUSED for k in scales]
            shade = colormaps["Blues"](0.25 + 0.75 * rank / len(points))
            style: dict[str, Any] = {"color": "C3", "linewidth": 2.5} if point.is_best else {"color": shade}
            axes.plot([*heights, score_axis.position(point.score)], "--" if point.is_pruned else "-", **style)
        backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
        for index, (key, axis) in enumerate([*scales.items(), (None, score_axis)]):
            axes.axvline(index, color="black", linewidth=0.8)
            marks = [(axis.position(level), short_value(level)[:24]) for level in axis.ticks()]
            marks += [(_UNUSED, "unused")] * any(key and key not in point.values for point in points)
            for height, label in marks:
                axes.text(index + 0.03, height, label, fontsize=8, va="center", bbox=backing)
        axes.set_xticks(range(len(names)), names)
        axes.set_yticks([])
        axes.spines[["left", "bottom"]].set_visible(False)
