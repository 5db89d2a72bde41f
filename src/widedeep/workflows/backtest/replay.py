"""A project's training, repeated as it would have gone at earlier times."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from widedeep.core.config.schema import Config
from widedeep.core.config.split import Split
from widedeep.core.config.validation import validate
from widedeep.core.errors import InputError
from widedeep.core.terminal import silenced
from widedeep.data.examples import examples_of
from widedeep.data.splits.assignment import written_time
from widedeep.data.splits.folder import Splits
from widedeep.data.splits.periods import Period, last_periods, splits_at, stored_times
from widedeep.evaluation.evaluator import Scores, evaluator_of
from widedeep.serving.predictor import Predictor
from widedeep.tracking.lineage import scratch_folder
from widedeep.workflows.experiment import Experiment


class Replay:
    """The examples are made once. Each cut-off then gets its own splits of them, and an ordinary `Experiment`.

    What is scored is the model that would have shipped, so it is the refit if the project has one.
    """

    def __init__(self, experiment: Experiment, time: str | None = None, *, before_test: bool = False) -> None:
        self._whole = _by_time(experiment, time)
        self.splits = self._whole.splits
        self._names = [name for name in self.splits.names if not (before_test and name.startswith("test"))]
        settings = self._whole.config.plain()
        settings["data"]["split"] |= {"validation_from": None, "test_from": None, "group": None, "group_with": []}
        settings["data"]["split"]["validation"] = settings["data"]["split"]["validation"] or 0.1
        settings["data"]["classes"] = self.splits.classes  # so that they are the same at every cut-off
        settings["training"]["warm_start"] = None  # whose model has seen later rows
        self.config = validate(settings)

    def last_periods(self, count: int, length: str | None = None) -> list[Period]:
        """They end with the newest held-out row, and so before any gap that follows it."""
        data = self.config.data
        times = stored_times(self.splits, data, self._names)
        newest = stored_times(self.splits, data, [name for name in self._names if name != "spare"])[-1]
        return last_periods(times[times <= newest], data, count, length)

    def written(self, time: complex) -> str:
        return written_time(time.real, self.config.data)

    @contextmanager
    def experiments(self, periods: Sequence[Period]) -> Iterator[list[Experiment]]:
        """One for each period. All splits are made first, so that a bad cut-off is refused before any training."""
        with scratch_folder(self._whole.project) as scratch:
            made = [Experiment(self._whole.project, self.config) for _ in periods]
            for place, (experiment, period) in enumerate(zip(made, periods, strict=True)):
                out = scratch / str(place) / "splits"
                try:
                    with silenced():
                        experiment.splits = splits_at(self.splits, self._names, self.config.data, period, out)
                except InputError as error:
                    cutoff = self.written(period.cutoff)
                    raise InputError(f"At the cut-off {cutoff}: {error} Or take other cut-offs.") from None
            yield made


def trained(experiment: Experiment, **options: Any) -> Predictor:
    """`options` are those of `Experiment.train`."""
    folder = experiment.splits.folder.parent
    experiment.prepare(folder / "encoded")
    model = experiment.train(folder / "model", **options)
    gc.collect()  # a model's graphs hold each other
    return Predictor(model)


def scores(predictor: Predictor, splits: Splits, plots: Path) -> Scores:
    """As in a report, with the simple rules that it shows beside the model."""
    evaluator = evaluator_of(predictor.config.data)
    scored, further, *_ = evaluator.test(predictor, splits, plots)
    found = evaluator.by_scorer(further)
    return found | {"model": (predictor.metrics(scored) if scored else {}) | found["model"]}


def backtest_means(experiment: Experiment, cutoffs: int) -> dict[str, float]:
    """Each metric's mean over the last periods before the test split, of which no row is read."""
    replay = Replay(experiment, before_test=True)
    with replay.experiments(replay.last_periods(cutoffs)) as experiments, silenced():
        found = [scores(trained(own), own.splits, own.splits.folder.parent)["model"] for own in experiments]
    return {name: float(np.mean([own.get(name, np.nan) for own in found])) for name in found[-1]}


def _by_time(experiment: Experiment, time: str | None) -> Experiment:
    """The same experiment, split by that column or by the time that it has."""
    config, split = experiment.config, experiment.config.data.split
    if split.by == "time" and time in (None, split.column):
        return experiment
    settings = config.plain()
    settings["data"]["split"] = Split(by="time", column=time or _time_of(config), test=0, validation=0).plain()
    return Experiment(experiment.project, validate(settings))


def _time_of(config: Config) -> str:
    data = config.data
    looked_up = [examples_of(data).time, *(lookup.time for lookup in data.lookups)]
    dates = [name for name, kind in data.own_types.items() if kind.type == "datetime" and name not in data.hours]
    if len(found := list(filter(None, looked_up))[:1] or dates) != 1:
        cause = f"The rows have several times: {', '.join(map(repr, found))}." if found else "The project has no time."
        raise InputError(cause, fix="Name the column that says when a row happened, with --time")
    return found[0]
