"""`widedeep backtest`: a parent MLflow run, with a child for each cut-off."""

import json
from collections.abc import Sequence

import numpy as np

from widedeep.core.config.composition import compose_config
from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.files import atomic_file
from widedeep.core.tasks import comparable_metric, comparable_metrics
from widedeep.core.tasks.metrics import format_metric
from widedeep.core.terminal import say, silenced
from widedeep.data.splits.periods import periods_from, stored_times
from widedeep.evaluation.baseline.fit import Setup, fit_baselines
from widedeep.evaluation.evaluator import Scores
from widedeep.features.folds.base import NO_FOLD
from widedeep.features.folds.holdout import Holdout
from widedeep.serving.predictor import Predictor
from widedeep.tracking import tags
from widedeep.tracking.records import origin_of, origin_tags
from widedeep.tracking.runs import Run, metric_key
from widedeep.tracking.store import Store
from widedeep.workflows.backtest.replay import Replay, scores, trained
from widedeep.workflows.backtest.report import PLOT, REPORT, BacktestReport, PeriodScores
from widedeep.workflows.experiment import Experiment

_WATCHED_SHARE = 0.15


class _Drawn(Holdout):
    """Boosting stops by rows from all over the past, so that it learns from the newest too, as a refit does."""

    learned_splits = ("train", "validation")  # type: ignore[assignment]

    def of_rows(self, split: str, draws: np.ndarray) -> np.ndarray:
        return np.where(draws < _WATCHED_SHARE, 0, NO_FOLD).astype(np.int32)


def backtest(
    project: Project,
    overrides: Sequence[str] = (),
    *,
    cutoffs: int | Sequence[str] = 4,
    length: str | None = None,
    time: str | None = None,
    metric: str | None = None,
) -> BacktestReport:
    """`cutoffs` is how many to take from the end of the data, or their times. Writes into the project's reports."""
    config = compose_config(project, overrides)
    if metric := metric or config.promotion.metric:
        comparable_metric(config.make_task(), metric, "--metric")
    replay = Replay(Experiment(project, config), time)
    config = replay.config
    if isinstance(cutoffs, int):
        periods = replay.last_periods(cutoffs, length)
    else:
        periods = periods_from(cutoffs, config.data, length)
    with replay.experiments(periods) as experiments:
        labels = {tags.BACKTEST: "all", tags.OVERRIDES: json.dumps(list(overrides))}
        parent = Run.start(Store.of(project), config.name, name=" ".join(["backtest", *overrides])[:200], tags=labels)
        with parent.marked_on_failure():
            parent.log_config(config)
            found, models = list[PeriodScores](), list[Predictor]()
            for experiment, period in zip(experiments, periods, strict=True):
                cutoff = replay.written(period.cutoff)
                found.append(_run_period(experiment, cutoff, parent, models, replay))
                metric = metric or _shown_metric(config, found[0].metrics)
                score = format_metric(found[-1].metrics["model"].get(metric))
                say(f"Cut-off {len(found)} of {len(periods)}, {cutoff}: {metric} {score}")
            report = BacktestReport(str(metric), str(config.data.split.column), parent.id, found)
            _record(report, project, parent, experiments[0])
    return report


def _run_period(
    experiment: Experiment, cutoff: str, parent: Run, models: list[Predictor], replay: Replay
) -> PeriodScores:
    """Train at one cut-off, and score that model and the older `models` on its period. It is then put among them."""
    config, splits = experiment.config, experiment.splits
    labels = {tags.PARENT_RUN: parent.id, tags.BACKTEST: cutoff}
    run = Run.start(parent.store, config.name, name=f"backtest at {cutoff}", tags=labels)
    with run.marked_on_failure():
        run.log_config(config)
        model, folder = trained(experiment, on_validation=run.log_validation), splits.folder.parent
        run.set_tags(origin_tags(origin_of(experiment.project, experiment.encoded)))
        with silenced():
            older = [scores(own, splits, folder / "older")["model"] for own in reversed(models)]
        metrics = scores(model, splits, folder / "report") | _baselines(experiment, model)
        for who, own in metrics.items():
            run.log_metrics({metric_key("test" if who == "model" else who, name): value for name, value in own.items()})
        if (plots := folder / "report" / "plots").exists():
            run.log_folder(plots, "plots")
        run.set_status("FINISHED")
    models.append(model)
    last = replay.written(stored_times(splits, config.data, ["test"])[-1])
    learned = model.folder.record.refit_rows or splits.rows("train")
    return PeriodScores(cutoff, last, learned, splits.rows("test"), run.id, metrics, older)


def _baselines(experiment: Experiment, model: Predictor) -> Scores:
    """Boosting and a constant, if the task has them."""
    if not model.task.objectives(np.zeros((1, len(model.task.outputs)))):
        return {}
    folds = _Drawn() if experiment.config.data.split.is_refit else Holdout()
    outcomes = fit_baselines(Setup(experiment.config, model.task, experiment.splits, folds))
    return {kind: outcome.metrics["test"] for kind, outcome in outcomes.items()}


def _shown_metric(config: Config, found: Scores) -> str:
    """The task's first among those that the most baselines have."""
    return max(comparable_metrics(config.data.make_task()), key=lambda name: sum(name in own for own in found.values()))


def _record(report: BacktestReport, project: Project, parent: Run, first: Experiment) -> None:
    folder = first.splits.folder.parent / "backtest"
    report.write(folder)
    _hide_from_dvc(project)
    for name in (REPORT, PLOT):
        with atomic_file(project.reports / name) as draft:
            draft.write_bytes((folder / name).read_bytes())
    for step, score in enumerate(report.scores["model"], 1):
        parent.log_metrics({metric_key("periods", report.metric): score}, step)
    own = {f"{report.metric}_{name}": value for name, value in report.spread["model"].items()}
    parent.log_metrics({metric_key("backtest", name): value for name, value in own.items()})
    # MLflow compares runs only by a metric that all of them have, and people select the parent too.
    parent.log_metrics({metric_key("test", report.metric): report.spread["model"]["mean"]})
    parent.log_folder(folder, None)
    parent.set_status("FINISHED")


def _hide_from_dvc(project: Project) -> None:
    """The reports are a stage's output, and DVC would run it again for any file that it finds added."""
    path, pattern = project.root / ".dvcignore", "/reports/backtest.*"
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    if pattern not in text.splitlines():
        with path.open("a", encoding="utf-8") as file:
            file.write("\n" * bool(text and not text.endswith("\n")) + f"{pattern}\n")
