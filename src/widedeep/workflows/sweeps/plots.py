"""Optuna's pictures of a sweep, and the importances of its parameters."""

import math
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

import optuna
from matplotlib import pyplot
from matplotlib.colors import ListedColormap
from matplotlib.ticker import LogLocator, NullFormatter
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.visualization.matplotlib import plot_optimization_history, plot_parallel_coordinate, plot_param_importances

from widedeep.tracking.run_queries import RunSummary
from widedeep.workflows.sweeps.names import short_keys, short_value
from widedeep.workflows.sweeps.study import direction_of

_MIN_FOR_IMPORTANCES = 3


def draw_sweep(
    trials: Sequence[RunSummary], metric: str, log_scaled: Collection[str], folder: Path
) -> dict[str, float]:
    """Write the pictures of the scored `trials` into `folder`. Returns each parameter's importance, by PED-ANOVA."""
    names, label = short_keys(key for trial in trials for key in trial.values), f"validation {metric}"
    study = _as_study(trials, metric, names, log_scaled)
    varied = [name for name in names.values() if len({t.params[name] for t in study.trials if name in t.params}) > 1]
    pruned = {trial.number: trial.metrics[f"validation/{metric}"] for trial in trials if trial.state == "pruned"}
    evaluator, shares = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25), {}

    def save(name: str, width: float) -> None:
        pyplot.gcf().set_size_inches(width, 4.5)
        pyplot.savefig(folder / name, dpi=110, bbox_inches="tight")
        pyplot.close()

    pyplot.switch_backend("agg")
    # The warnings are about experimental functions, missing glyphs, and ties among few trials.
    with pyplot.rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        drawn = plot_parallel_coordinate(study, varied or None, target_name=label)
        for lines in drawn.collections:  # in Optuna's colours the worst trial is white on white
            lines.set_cmap(ListedColormap([shade for shade in lines.cmap(range(256)) if shade[0] < 0.75]))
        for axes in drawn.figure.axes:
            if axes.get_yscale() == "log":  # whose own labels are formulas, which aren't parsed here
                axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axes.yaxis.set_major_formatter("{x:g}")
                axes.yaxis.set_minor_formatter(NullFormatter())
        save("parallel_coordinates.png", max(7, 3 + 1.2 * len(names)))
        axes = plot_optimization_history(study, target_name=label)
        if pruned:
            axes.plot(list(pruned), list(pruned.values()), "kx", label="pruned")
            axes.legend(bbox_to_anchor=(1.05, 1), loc="upper left")
        save("history.png", 9)
        if varied and len(trials) >= _MIN_FOR_IMPORTANCES:
            shares = optuna.importance.get_param_importances(study, evaluator=evaluator, params=varied)
            plot_param_importances(study, evaluator, varied, target_name=label)
            save("importances.png", 7)
    keys = {name: key for key, name in names.items()}
    return {keys[name]: float(share) for name, share in shares.items()}


def _as_study(trials: Sequence[RunSummary], metric: str, names: dict[str, str], logs: Collection[str]) -> optuna.Study:
    """A grid has no study, and a stored one lacks the values outside its space. Pruned trials count as complete."""
    distributions: dict[str, BaseDistribution] = {}
    for key, name in names.items():
        values = [trial.values[key] for trial in trials if key in trial.values]
        numbers = [value for value in values if value is not None]  # a null among numbers is drawn as absent
        if numbers and all(type(value) in (int, float) and math.isfinite(value) for value in numbers):
            distributions[name] = FloatDistribution(min(numbers), max(numbers), log=key in logs and min(numbers) > 0)
        else:
            distributions[name] = CategoricalDistribution(sorted({short_value(value) for value in values}))
    study, by_number = optuna.create_study(direction=direction_of(metric)), {trial.number: trial for trial in trials}
    for number in range(max(by_number) + 1):
        if not (trial := by_number.get(number)):  # a gap keeps the others' numbers
            study.add_trial(optuna.trial.create_trial(state=optuna.trial.TrialState.FAIL))
            continue
        shown = {
            names[key]: value if isinstance(distributions[names[key]], FloatDistribution) else short_value(value)
            for key, value in trial.values.items()
        }
        params = {name: value for name, value in shown.items() if value is not None}
        own = {name: distributions[name] for name in params}
        study.add_trial(optuna.trial.create_trial(value=trial.score(metric), params=params, distributions=own))
    return study
