"""An Optuna study, from Hydra's multirun to its first trial."""

import time
from collections.abc import Sequence
from typing import Any

from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from widedeep.config.metrics import watched_metric
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.experiment.caching import cached_splits
from widedeep.experiment.deferring import reach_store
from widedeep.sources.splits import Splits
from widedeep.support.digests import digest_of
from widedeep.support.errors import InputError
from widedeep.tuning.planning import plan_space
from widedeep.tuning.settings import SweeperSettings, sweeper_settings
from widedeep.tuning.space import Space
from widedeep.tuning.storage import storage_at
from widedeep.tuning.study import SharedStudy, comparable_settings
from widedeep.tuning.trainers import cluster_of

_MEANING_OF_ROWS = ("label", "task", "classes", "positive", "weight")


def run_study(context: HydraContext, master: DictConfig, arguments: Sequence[str]) -> None:
    project = Project.find()
    settings = sweeper_settings(OmegaConf.to_container(master.hydra.sweeper, resolve=True))  # type: ignore[arg-type]
    space = plan_space(context, master, settings.params or {}, arguments)
    endless = next((parameter.key for parameter in space.parameters if not parameter.is_discrete), None)
    if settings.sampler.name == "grid" and endless:
        raise InputError(f"{endless}: the grid sampler can't go through an interval. Use choice() or range().")
    current = space.config({})
    metric = watched_metric(current.data.task, settings.metric or current.metric, "hydra.sweeper.metric")
    storage = storage_at(settings.storage, project)
    storage.check()
    reach_store(project)
    with cluster_of(master) as cluster:
        splits = cached_splits(project, current)
        if not splits.rows("validation"):
            raise InputError(
                "A study compares trials on the validation split, which is empty. Set data.split.validation."
            )
        data = _data_identity(current, splits)
        name = settings.study_name or _default_name(master, space, settings, metric, data)
        study = SharedStudy(storage, name, metric, space, settings)
        identity = study.begin(data)

        # Bad input has been refused by now, without the wait for MLflow.
        from widedeep.tracking.groups import Group
        from widedeep.tracking.store import Store
        from widedeep.tuning.launching import count_workers
        from widedeep.tuning.supervision import supervise
        from widedeep.tuning.worker import Worker

        workers = count_workers(master, settings.n_jobs, cluster.size if cluster else None)
        with study.lock():
            group = Group.open(Store.of(project), current.name, name, identity)
        first, deadline = len(study.trials()), time.time() + settings.timeout if settings.timeout else None
        worker = Worker(project, storage, group, space, settings, metric, splits, workers, first, deadline, cluster)
        supervise(context, master, study, worker)


def _data_identity(config: Config, splits: Splits) -> dict[str, Any]:
    digests = {f"the {split} split": splits.digest(split) for split in ("train", "validation")}
    return digests | {f"data.{key}": config.data.plain()[key] for key in _MEANING_OF_ROWS}


def _default_name(master: DictConfig, space: Space, settings: SweeperSettings, metric: str, data: object) -> str:
    """The same command continues the study, and any other question gets a study of its own."""
    searched = sorted(repr(parameter) for parameter in space.parameters)
    how = settings.sampler.plain(), settings.pruner.plain()
    digest = digest_of(comparable_settings(space.config({})), searched, how, metric, data)
    return f"{master.hydra.runtime.choices.get('sweep') or 'study'}-{digest[:6]}"
