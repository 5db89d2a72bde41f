"""Optuna's samplers and pruners, from their settings."""

import json
from collections.abc import Sequence
from functools import partial

import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from widedeep.support.digests import digest_of
from widedeep.tasks import higher_is_better
from widedeep.tuning.parameters import Parameter
from widedeep.tuning.settings import Pruner, Sampler
from widedeep.tuning.space import Space, Values

optuna.logging.set_verbosity(optuna.logging.ERROR)

_INFORMED_DRAWS = 3
_RANDOM_DRAWS = 20


def direction_of(metric: str) -> StudyDirection:
    return StudyDirection.MAXIMIZE if higher_is_better(metric) else StudyDirection.MINIMIZE


def propose(
    space: Space, sampler: Sampler, metric: str, trials: Sequence[FrozenTrial], taken: Sequence[Values]
) -> Values | None:
    """Values that aren't among those `taken`, or None if the space has no others."""
    seen = {_identity(values) for values in taken}
    if sampler.name != "grid":
        # Drawn on a copy, so that a repeated draw leaves no trial behind in the study.
        copy = optuna.create_study(direction=direction_of(metric))
        copy.add_trials(trials)
        for attempt in range(_INFORMED_DRAWS + _RANDOM_DRAWS):
            # With one seed for the whole study, a resumed one would draw its first trials again.
            seed = int(digest_of(sampler.seed, len(taken), attempt)[:8], 16)
            if sampler.name == "tpe" and attempt < _INFORMED_DRAWS:
                copy.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=sampler.n_startup_trials)
            else:
                copy.sampler = optuna.samplers.RandomSampler(seed)
            if _identity(values := space.draw(partial(Parameter.suggest, trial=copy.ask()))) not in seen:
                return values
    if not all(parameter.is_discrete for parameter in space.parameters):
        return None
    return next((values for values in space.combinations(len(seen) + 1) if _identity(values) not in seen), None)


def _identity(values: Values) -> str:
    return json.dumps(json.loads(json.dumps(values), parse_int=float), sort_keys=True)  # 0 and 0.0 are one setting


def make_pruner(settings: Pruner) -> optuna.pruners.BasePruner:
    """The pruner that the settings describe. Its steps are a trial's validations, counted from 1."""
    match settings.name:
        case "none":
            return optuna.pruners.NopPruner()
        case "halving":
            return optuna.pruners.SuccessiveHalvingPruner(settings.n_warmup_steps, settings.reduction_factor)
    return optuna.pruners.PercentilePruner(
        50.0 if settings.name == "median" else settings.percentile,
        n_startup_trials=settings.n_startup_trials,
        n_warmup_steps=settings.n_warmup_steps,
    )
