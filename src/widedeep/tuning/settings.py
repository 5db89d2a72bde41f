"""The keys under `hydra.sweeper`."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from widedeep.config.validation import validate_section
from widedeep.support.settings import Section, Text


class _Named(Section):
    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, given: Any) -> Any:
        """A name alone will do, and null leaves a key at its default."""
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None}
        return {"name": "none" if given is None else given}


class Sampler(_Named):
    name: Literal["tpe", "random", "grid"] = "tpe"
    seed: NonNegativeInt = 0
    n_startup_trials: NonNegativeInt = 10  # drawn at random before TPE takes over


class Pruner(_Named):
    name: Literal["median", "percentile", "halving", "none"] = "median"
    n_startup_trials: NonNegativeInt = 3  # that must have finished before any is pruned
    n_warmup_steps: PositiveInt = 3  # the first validation at which a trial may be pruned
    percentile: float = Field(25.0, gt=0, le=100)  # the best share, in percent, that goes on
    reduction_factor: int = Field(3, ge=2)


class SweeperSettings(Section):
    n_trials: PositiveInt
    n_jobs: PositiveInt | Literal[-1] | None = None
    study_name: Text | None = Field(None, min_length=1, max_length=200)
    storage: str | None = None
    metric: str | None = None
    timeout: PositiveFloat | None = None
    sampler: Sampler = Sampler()
    pruner: Pruner = Pruner()
    params: dict[str, Any] | None = None


class _Hydra(BaseModel):
    sweeper: SweeperSettings


class _Root(BaseModel):
    hydra: _Hydra


def sweeper_settings(node: Mapping[Any, Any]) -> SweeperSettings:
    """Validate the node `hydra.sweeper`. It is wrapped in its parents, so that a message names the whole key."""
    given = {key: value for key, value in node.items() if key != "_target_"}
    return validate_section(_Root, {"hydra": {"sweeper": given}}).hydra.sweeper
