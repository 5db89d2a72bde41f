"""The `decision` section: what users want of a prediction besides its score. Each task says which keys it takes."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from widedeep.core.config.section import Section

OpenShare = Annotated[float, Field(gt=0, lt=1)]


class Costs(Section):
    """Of each kind of mistake, in any unit."""

    false_positive: PositiveFloat | None = None
    false_negative: PositiveFloat | None = None

    def __bool__(self) -> bool:
        return bool(self.false_positive or self.false_negative)

    @property
    def pair(self) -> tuple[float, float]:
        """Those of a false positive and of a false negative. One that isn't given is the unit."""
        return self.false_positive or 1.0, self.false_negative or 1.0


class DecisionConfig(Section):
    costs: Costs = Costs()
    min_precision: OpenShare | None = None
    min_recall: OpenShare | None = None
    top_share: OpenShare | None = None
    coverage: OpenShare | None = None

    @property
    def given(self) -> list[str]:
        """The keys that are set."""
        return [key for key, value in self if value]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(limits := [key for key in self.given if key in ("min_precision", "min_recall", "top_share")]) > 1:
            raise ValueError(
                f"{' and '.join(limits)} each fix the threshold, and may contradict each other. Keep one. "
                "To ask for a precision or a recall besides, put it in promotion.floors."
            )
        return self
