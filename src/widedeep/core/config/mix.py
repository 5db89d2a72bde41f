"""`model.mix`: further members of a model, each a variant of its settings."""

from typing import TypeVar

from pydantic import ValidationError

from widedeep.core.config.model import KINDS, NETWORKS, ModelConfig
from widedeep.core.config.section import Section, merged
from widedeep.core.config.training import TrainingConfig

# These decide the folds, the head, the guarantees or the whole run, so all members have them in common.
SHARED = {
    "model": ("members", "mix", "monotone", "model_fn", "params", "scale_label", "floor", "include_tables"),
    "training": ("class_weights", "calibrate", "warm_start", "threads"),
}
MOST_WEIGHT = 0.99  # of all variants together
Varied = TypeVar("Varied", bound=Section)


def varied(model: ModelConfig, training: TrainingConfig, name: str) -> tuple[ModelConfig, TrainingConfig]:
    """Both sections as the variant of that name has them."""

    def changed(section: Varied, title: str) -> Varied:
        changes, place = getattr(model.mix[name], title), f"model.mix.{name}.{title}"
        if key := next((key for key in SHARED[title] if key in changes), None):
            raise ValueError(f"{place}: all members share {title}.{key}. Remove it here.")
        try:
            return section.model_validate(merged(section.plain(), changes))
        except ValidationError as error:
            problem = error.errors()[0]
            cause = problem["msg"].removeprefix("Value error, ")
            raise ValueError(f"{'.'.join(map(str, (place, *problem['loc'])))}: {cause}") from None

    return changed(model.model_copy(update={"mix": {}}), "model"), changed(training, "training")


def check_mix(model: ModelConfig, training: TrainingConfig) -> None:
    if model.mix and model.model_fn:
        raise ValueError("model.mix: a model_fn can't be mixed with other members. Set model.mix=null.")
    if round(total := sum(variant.weight for variant in model.mix.values()), 9) > MOST_WEIGHT:
        raise ValueError(
            f"model.mix: the weights add up to {total:.3g}, which leaves nothing for the model's own networks. "
            f"Keep their sum at {MOST_WEIGHT} or less."
        )
    for name, variant in model.mix.items():
        own, _ = varied(model, training, name)
        if name in KINDS:
            raise ValueError(f"model.mix.{name}: that is the name of the model's own {name}. Choose another.")
        if set(own.used_sides) != set(model.used_sides):
            raise ValueError(f"model.mix.{name}: all members must use the same sides. Remove its model.sides.")
        if variant.kind != NETWORKS and not getattr(own, variant.kind):
            raise ValueError(
                f"model.mix.{name}: it has no settings for its {variant.kind}. Give it some, or set model.mix=null."
            )
