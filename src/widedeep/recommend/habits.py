"""What a log shows of its users' habits, from which `init` sets how it is read."""

from typing import NamedTuple

import numpy as np
import polars as pl

from widedeep.data.lookups.timeline import spread

_DECAYS = (0.7, 0.6, 0.8, 0.5, 0.9)  # the first wins a tie
_VISIT_DECAY, _BASKET_SIZE = 0.8, 3
_USUAL_USERS = 0.99  # no user counts with more events than this share of them have at most
_QUERIES, _HISTORY, _STEPS = 2000, 20, 5


class Habits(NamedTuple):
    repeat_share: float  # of the events, those whose user had the item at an earlier time
    visit_size: float  # the mean number of events that a user has at one time
    user_visits: float  # the mean number of different times that a user has
    decay: float  # how much less an item of a history should count than the one after it


def measure_habits(events: pl.DataFrame) -> Habits:
    """`events` has the columns `user`, `item` and `time`, and all events of its users."""
    events = events.unique().sort("user", "time", "item")
    if events.is_empty():
        return Habits(0.0, 1.0, 1.0, _DECAYS[0])
    # A robot or a shared account may have most of a log, and mustn't decide for everyone.
    most = events.group_by("user").len()["len"].quantile(_USUAL_USERS, "lower")
    usual = events.filter(pl.int_range(pl.len()).over("user") < most)
    share = 1 - usual.n_unique(["user", "item"]) / usual.height
    size = usual.height / (visits := usual.n_unique(["user", "time"]))
    # A basket's items have no order, so there the decay is spread over them.
    decay = round(_VISIT_DECAY ** (1 / size), 3) if size >= _BASKET_SIZE else _best_decay(events)
    return Habits(share, size, visits / events["user"].n_unique(), decay)


def _best_decay(events: pl.DataFrame) -> float:
    """The one with which the neighbours rule ranks users' last items best, having counted all other events."""
    from scipy import sparse

    users, items = (events[name].rank("dense").to_numpy().astype(np.int64) - 1 for name in ("user", "item"))
    firsts, lasts, size = np.searchsorted(users, users), np.searchsorted(users, users, "right") - 1, items.max() + 1
    places = np.arange(len(users))
    is_asked = (lasts - places < -(-_QUERIES // (users[-1] + 1))) & (2 * places > firsts + lasts)
    counts = np.maximum(np.bincount(items[~is_asked], minlength=size), 1)
    pairs = sparse.csr_array((size, size))
    for gap in range(1, _STEPS + 1):
        later = np.flatnonzero((places - gap >= firsts) & ~is_asked)
        pairs += sparse.csr_array((np.full(len(later), 1 / gap), (items[later - gap], items[later])), (size, size))
    near = sparse.diags_array(counts**-0.5) @ (pairs + pairs.T / 2) @ sparse.diags_array(counts**-0.25)

    asked = np.random.default_rng(0).permutation(np.flatnonzero(is_asked))[:_QUERIES]
    rows, earlier = spread(np.maximum(firsts[asked], asked - _HISTORY), asked)

    def gain(decay: float) -> float:
        """Σ 1 / log₂(1 + rank), where the history's other items don't compete."""
        history = sparse.csr_array((decay ** (asked[rows] - earlier - 1), (rows, items[earlier])), (len(asked), size))
        scores = history @ near
        own = scores[np.arange(len(asked)), items[asked]]
        rivals = (scores - scores.multiply(history > 0)).tocoo()
        ranks = 1 + np.bincount(rivals.row, rivals.data > own[rivals.row], len(asked))
        return float(np.sum((own > 0) / np.log2(1 + ranks)))

    return max(_DECAYS, key=gain) if len(asked) else _DECAYS[0]
