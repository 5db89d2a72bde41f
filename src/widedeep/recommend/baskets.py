"""Items that are taken together, and learning to complete a cart.

A basket's events share one time, so none of them is in another's history. To learn what a cart calls for, some training
events are shown a part of their own basket, as a cart.
"""

import numpy as np

from widedeep.data.lookups.timeline import LAST_TICK, paired, spread, summed
from widedeep.recommend.histories import Histories
from widedeep.recommend.log import EventLog

_CART_SHARE = 0.3  # of the training events
_MAX_CART = 20  # items that are drawn for one
_PRIOR_EVENTS = 3
_PRIOR_BASKETS = 5


def drawn_carts(
    log: EventLog, users: np.ndarray, ticks: np.ndarray, items: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """For some of these events, a few other items of their visits, as sorted `paired(event, item)`."""
    starts, stops = (log.by_user.before(users, ticks + step)[1] for step in (0, 1))
    sizes = np.minimum(stops - starts, _MAX_CART) ** random.random(len(users))  # small carts are the commonest
    events = np.repeat(np.arange(len(users)), np.ceil(sizes).astype(int) * (random.random(len(users)) < _CART_SHARE))
    drawn = log.user_items[random.integers(starts[events], stops[events])]
    keys = paired(users[events], drawn)
    is_target = log.taken.counts(keys, ticks[events] + 1) > log.taken.counts(keys, ticks[events])
    return np.unique(paired(events, drawn)[is_target & (drawn != items[events])])


def cart_numbers(log: EventLog, histories: Histories, queries: np.ndarray, items: np.ndarray) -> dict[str, np.ndarray]:
    """In percent, with n the earlier baskets that had both the item and c, an item of the cart:

    together = Σ n / (events(c) + 3)        together_lift = Σ n / √((events(c) + 3) × (events(item) + 3))
    """
    rows, in_cart, shared, ticks = _shared_baskets(log, histories, queries, items)
    events, own = (log.by_item.counts(codes, ticks) + _PRIOR_EVENTS for codes in (in_cart, items[rows]))
    return {
        "cart_items": np.bincount(rows, minlength=len(items)),
        "together": 100 * np.bincount(rows, shared / events, len(items)),
        "together_lift": 100 * np.bincount(rows, shared / np.sqrt(events * own), len(items)),
    }


def cart_offsets(log: EventLog, histories: Histories, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
    """What a cart adds to a ranking model's logits, in training and in use: the most of 0 and, for each of its items c,

        n / (takings(c) + 3) × log((n + 5) / (the n that chance would give + 5))

    The model learns the weaker ties. Those of items that nearly always come together are too few to learn from.
    """
    rows, in_cart, shared, ticks = _shared_baskets(log, histories, queries, items)
    (starts, stops), own = log.by_item.before(in_cart, ticks), log.by_item.counts(items[rows], ticks)
    partners = len(log.baskets.stamps) / max(len(log.all_items), 1)  # of an event, in its basket
    by_chance = partners * (stops - starts) * own / np.maximum(log.totals(histories.ticks), 1)[queries[rows]]
    shares = shared / (log.targets[stops] - log.targets[starts] + _PRIOR_EVENTS)
    offsets = np.zeros(len(items))
    np.maximum.at(offsets, rows, shares * np.log((shared + _PRIOR_BASKETS) / (by_chance + _PRIOR_BASKETS)))
    return offsets


def _shared_baskets(
    log: EventLog, histories: Histories, queries: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For each row and each item c of its cart: the row, c, n and the query's tick."""
    bounds = np.searchsorted(histories.cart, np.arange(len(histories) + 1) << 32)
    rows, places = spread(bounds[queries], bounds[queries + 1])
    in_cart, ticks = histories.cart[places] & LAST_TICK, histories.ticks[queries[rows]]
    return rows, in_cart, log.baskets.counts(paired(in_cart, items[rows]), ticks), ticks


def taken_together(log: EventLog, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
    """Every `paired(query, item)` whose `together_lift` is above 0, and that as a share."""
    queries, in_cart = histories.cart >> 32, histories.cart & LAST_TICK
    places, pairs = spread(*(np.searchsorted(log.baskets.keys, (in_cart + step) << 32) for step in (0, 1)))
    ticks, items = histories.ticks[queries], log.baskets.keys[pairs] & LAST_TICK
    starts, stops = log.baskets.at(pairs, ticks[places])
    events = log.by_item.counts(in_cart, ticks)[places] + _PRIOR_EVENTS
    lifts = (stops - starts) / np.sqrt(events * (log.by_item.counts(items, ticks[places]) + _PRIOR_EVENTS))
    return summed(paired(queries[places], items)[stops > starts], lifts[stops > starts])
