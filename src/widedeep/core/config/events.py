"""`data.events`: how a log of users' events is read, and the names of the inputs that are made from it."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from widedeep.core.config.section import Section, Text

PREFIX = "history_"
ROLES = ("user", "item", "time", "order", "kind")  # the settings that name columns of the log
# recommend/inputs.py says what each is. Those of the user are the same for every candidate.
USER_NUMBERS = ("user_events", "user_recency", "user_rows", "user_rate")
ITEM_NUMBERS = ("item_events", "item_recency", "item_trend", "item_surge", "item_rows", "item_rate")
PAIR_NUMBERS = ("neighbours", "follows", "precedes", "follows_last", "links")
VECTOR_NUMBERS = ("affinity", "last_affinity", "mean_affinity")
REPEAT_NUMBERS = (
    *("repeats", "repeat_share", "recent_repeats", "repeat_age", "repeat_recency", "repeat_gap", "repeat_due"),
    *("repeat_weight", "item_repeat_rate"),
)
CART_NUMBERS = ("cart_items", "together", "together_lift")
KIND_NUMBERS = ("recent_as_", "age_as_", "neighbours_as_")  # for each kind of event but the target
MATCHES = ("match_", "last_match_")
CandidateSource = Literal["neighbours", "alike", "popular_alike", "popular", "recent", "learned", "own", "together"]
_SOURCES: dict[CandidateSource, float] = {
    "neighbours": 1.0,
    "alike": 0.5,
    "popular_alike": 0.3,
    "popular": 0.15,
    "recent": 0.15,
    "learned": 1.0,
    "own": 2.0,
    "together": 2.0,
}


class Events(Section):
    user: Text
    item: Text
    time: Text
    order: Text | None = None  # the column of the basket or order. Its events all count as of its last time.
    baskets: bool = False  # whether to count the items that are taken together, and to learn to complete a cart
    kind: Text | None = None  # the column that tells views, carts and purchases apart
    kinds: list[Text] = Field(default_factory=list, max_length=10)  # its values. The first is the one to predict.
    repeats: bool = False  # whether a user is recommended the items that they have had
    history: int = Field(10, ge=1, le=200)  # how many of the user's last items a row gets
    decay: float = Field(0.6, gt=0, le=1)  # an item of a history counts this much less than the one after it
    steps: int = Field(5, ge=1, le=10)  # two events of a user that are at most this far apart make a pair
    factors: int = Field(128, ge=0, le=512)  # the length of the items' learned vectors
    attributes: list[Text] = Field(default_factory=list)  # joined inputs that describe an item, and never change
    candidates: int = Field(200, ge=10, le=10_000)  # that the model ranks for a user
    sources: dict[CandidateSource, NonNegativeFloat] = Field(default_factory=_SOURCES.copy)  # their shares of those
    trained: PositiveInt | None = None  # the most events that the ranking task trains on. All are counted.
    negatives: int = Field(8, ge=1, le=1000)  # drawn for each training event of the ranking task
    judged: int = Field(5000, ge=100, le=1_000_000)  # the most test users whose lists are scored
    cutoffs: list[Annotated[int, Field(ge=1)]] = Field([10], min_length=1)  # the k of each reported metric
    keep_users: bool = True  # whether `model.include_tables` takes in the users' histories too

    @property
    def key(self) -> list[str]:
        return [self.user, self.item, *filter(None, [self.order, self.kind])]

    @property
    def entity(self) -> str | None:
        return self.user

    @property
    def computed(self) -> list[str]:
        return list(self.inputs)

    def required(self, needed: set[str]) -> set[str]:
        """To recommend is to score rows of which only the user and the item are known."""
        return {self.user, self.item}

    @property
    def inputs(self) -> dict[str, str]:
        """The type of each input that can be made. Only those that `data.types` lists are."""
        numbers = [
            *USER_NUMBERS,
            *ITEM_NUMBERS,
            *PAIR_NUMBERS,
            *VECTOR_NUMBERS,
            *REPEAT_NUMBERS,
            *CART_NUMBERS * self.baskets,
            *self.kind_numbers,
            *(m + name for m in MATCHES for name in self.attributes),
        ]
        types = dict.fromkeys(["items", *self.attributes], "text_list") | dict.fromkeys(numbers, "number")
        return {PREFIX + name: kind for name, kind in types.items()}

    @property
    def kind_numbers(self) -> list[str]:
        return [*["item_target_rate"] * bool(self.kind), *(n + kind for kind in self.kinds[1:] for n in KIND_NUMBERS)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({*self.key, self.time}) <= len(self.key):
            raise ValueError("`user`, `item` and `time`, and any `order` or `kind`, must be different columns.")
        if bool(self.kind) != bool(self.kinds):
            raise ValueError("`kind` names a column, and `kinds` lists its values. Set both, or neither.")
        if not self.sources.get("popular"):
            raise ValueError("`sources.popular` must be above 0, as it fills up the lists that the others leave short.")
        return self
