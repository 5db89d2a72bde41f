"""The `model` section: the network, its loss and its two optimizers."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from widedeep.core.config.features import Combiner
from widedeep.core.config.monotone import Monotone
from widedeep.core.config.section import Section, Share, as_list

Side = Literal["wide", "deep"]
# A tower reads the columns of its side, `features.wide` or `features.deep`, and that side's optimizer trains it.
SIDE_OF_TOWER: dict[str, Side] = {"wide": "wide", "deep": "deep", "cross": "deep", "mmoe": "deep", "monotone": "deep"}
MONOTONE = "monotone"  # the tower that comes with `model.monotone`, and that `model.sides` doesn't list
# The kinds of member. Each but the networks has all of its settings under its name in this section.
NETWORKS = "networks"
KINDS = (NETWORKS, "trees")
if TYPE_CHECKING:
    TowerName = str
    KindName = str
else:
    TowerName, KindName = Literal[*(name for name in SIDE_OF_TOWER if name != MONOTONE)], Literal[*KINDS]
Activation = Literal[
    "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "tanh", "sigmoid", "softplus", "softsign", "linear"
]


class Schedule(Section):
    """How the learning rate changes with the step."""

    kind: Literal["exponential", "inverse_time", "linear", "cosine"]
    steps: PositiveInt | None = None  # null is the whole run
    rate: NonNegativeFloat  # the decay over `steps`; for linear and cosine, the share of the rate that is left
    staircase: bool = False


class OptimizerConfig(Section):
    """Each optimizer reads the settings that are its own. The defaults are those of Estimator's optimizers."""

    name: Literal["ftrl", "adagrad", "adam", "rmsprop", "sgd"]
    learning_rate: PositiveFloat
    schedule: Schedule | None = None
    warmup_steps: NonNegativeInt = 0
    clip_norm: PositiveFloat | None = None  # of all of this side's gradients together
    clip_value: PositiveFloat | None = None
    lazy: bool = True  # false updates every row of a table at every step
    initial_accumulator: PositiveFloat = 0.1  # ftrl, adagrad
    weight_decay: NonNegativeFloat = 0.0  # each step shrinks dense kernels by this times the rate
    l1: NonNegativeFloat = 0.0  # ftrl
    l2: NonNegativeFloat = 0.0  # ftrl
    l2_shrinkage: NonNegativeFloat = 0.0  # ftrl
    learning_rate_power: float = Field(-0.5, le=0)  # ftrl
    beta_1: Share = 0.9  # adam
    beta_2: Share = 0.999  # adam
    rho: Share = 0.9  # rmsprop
    momentum: Share = 0.0  # rmsprop, sgd
    epsilon: NonNegativeFloat = 1e-7  # adagrad, adam, rmsprop


class TreesConfig(Section):
    """Boosted trees, which are mixed with the networks."""

    count: PositiveInt = 600  # the most trees, for all logits together; scoring takes time for each
    learning_rate: float | None = Field(None, gt=0, le=1)  # null is 0.05, or more where `count` allows few rounds
    leaves: int = Field(31, ge=2, le=1024)
    leaf_rows: PositiveInt = 10
    l2: NonNegativeFloat = 1.0
    row_share: float = Field(0.8, gt=0, le=1)  # drawn for each tree
    column_share: float = Field(0.4, gt=0, le=1)  # drawn for each split
    min_count: PositiveInt = 2  # rows that a category, or a pair of them, needs for its statistics to count
    max_rows: PositiveInt = 300_000  # of more training rows, the trees learn from a sample


class VariantConfig(Section):
    """A further member: networks or trees whose settings differ from the model's own as given here."""

    kind: KindName
    weight: float = Field(gt=0, lt=1)  # in the logits; the model's own kinds share what the variants leave
    seed: int | None = Field(None, ge=0, lt=2**31)
    model: dict[str, Any] = Field(default_factory=dict)
    training: dict[str, Any] = Field(default_factory=dict)


Mix = dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w{0,39}$")], VariantConfig]


class ModelConfig(Section):
    sides: Annotated[list[TowerName], BeforeValidator(as_list)] = Field(["wide", "deep"], min_length=1)
    members: int = Field(1, ge=1, le=32)  # networks that train side by side, and whose logits are averaged
    trees: TreesConfig | None = None
    mix: Annotated[Mix, BeforeValidator(lambda given: given or {})] = Field({}, max_length=16)  # by name
    monotone: Monotone = Field(default_factory=dict)  # the direction in which the prediction moves with an input
    hidden_units: list[Annotated[int, Field(ge=1, le=65_536)]] = Field([64, 32], max_length=64)
    activation: Activation = "relu"
    dropout: Share = 0.0
    batch_norm: bool = False
    batch_norm_momentum: Share = 0.9
    frequencies: int = Field(0, ge=0, le=64)  # learned waves of each value that the deep side gets beside it
    frequency_stddev: PositiveFloat = 0.3  # of their first frequencies, in cycles a scaled unit
    curves: int = Field(3, ge=1, le=64)  # that the deep side learns over the `pieces` of a numeric column
    curve_speed: PositiveFloat = 1.0  # how fast they learn, beside the rest of the deep side
    scale_values: bool = False  # whether the deep side learns a factor for each value
    cross_layers: int = Field(2, ge=1, le=16)
    cross_rank: PositiveInt | None = None  # null is a full matrix
    experts: int = Field(4, ge=2, le=64)  # of the mmoe tower, each with `hidden_units`
    embedding_stddev: PositiveFloat | None = 0.05  # null is Estimator's 1 / sqrt(dimension)
    embedding_l2: NonNegativeFloat = 0.0
    wide_combiner: Combiner = "sum"
    loss_reduction: Literal["sum", "mean"] = "sum"
    scale_label: bool = True  # a numeric label is learned relative to its training mean and spread
    floor: float | None = None  # the lowest prediction of a label that has a unit
    wide_optimizer: OptimizerConfig = OptimizerConfig(name="ftrl", learning_rate=0.1)
    deep_optimizer: OptimizerConfig = OptimizerConfig(name="adagrad", learning_rate=0.03)
    model_fn: str | None = Field(None, pattern=r"^.+:\w+$")  # FILE.py:FUNCTION or MODULE:FUNCTION
    params: dict[str, Any] = Field(default_factory=dict)  # free settings for that model_fn
    include_tables: bool = False  # whether the model folder holds the side tables and the event log

    @property
    def used_sides(self) -> list[Side]:
        return list(dict.fromkeys(SIDE_OF_TOWER[tower] for tower in self.sides))

    def kind_of(self, member: str) -> str:
        return self.mix[member].kind if member in self.mix else member

    def optimizer(self, side: Side) -> OptimizerConfig:
        return self.wide_optimizer if side == "wide" else self.deep_optimizer
