"""The inputs that rows get from the log. Each depends only on events strictly before the row's time.

Those that `data.types` lists are made. Their names begin with `history_`:

items, ATTRIBUTE                the user's last items, oldest first, and their attributes
user_events, item_events        how many events each has had
user_recency, item_recency      the time since the last
user_rows, item_rows            with a label, all of its rows
user_rate, item_rate            events / (rows + 10)
item_trend, item_surge          the item's events per 100,000, in the log's latest fifth and in its latest fiftieth

repeats, repeat_share           how often the user has had the item, in all and per visit
recent_repeats                  the same, with each visit counting 0.85 of the next
repeat_weight                   the same at 0.93, and over the square root of each visit's size
repeat_age, repeat_recency      the visits and the time from the last taking to the user's latest visit
repeat_gap, repeat_due          the usual number of visits between two takings, and (age + 1) / gap
item_repeat_rate                the share of the item's events that were repeats

neighbours                      the score of `Retriever.neighbours`
follows, precedes               its forward and backward parts
follows_last, links             its score from the last item alone, and how many of the history's items add to it
affinity                        the mean cosine of the item's learned vector with the history's, weighted by `decay`
last_affinity, mean_affinity    the same of the last item alone, and with equal weights
match_ATTRIBUTE                 the sum, weighted by `decay`, of the cosines of the item's attribute with the history's
last_match_ATTRIBUTE            the same of the last item alone

together, together_lift         with `baskets`, how often the item was in one with the cart's items: see `cart_numbers`
cart_items                      the cart's size
recent_as_KIND, age_as_KIND     `recent_repeats` and `repeat_age` of each other kind of event
neighbours_as_KIND              the part of `neighbours` that comes from events of that kind
item_target_rate                the share of the item's events that are of the predicted kind
"""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from widedeep.core.config.events import CART_NUMBERS, PREFIX, REPEAT_NUMBERS, VECTOR_NUMBERS
from widedeep.data.lookups.timeline import find
from widedeep.data.values.frames import as_lists, list_items
from widedeep.data.values.instants import elapsed
from widedeep.recommend.attributes import Attribute
from widedeep.recommend.baskets import cart_numbers
from widedeep.recommend.histories import Histories, Links
from widedeep.recommend.log import EventLog
from widedeep.recommend.repeats import kind_numbers, repeat_numbers

# The share of all earlier events, and their least number, over which an item's latest events are counted.
WINDOWS = {"item_trend": (0.2, 0), "item_surge": (0.02, 500)}
_BATCH_ROWS = 1024  # whose vectors fit into the processor's cache
_PRIOR_ROWS = 10  # negative ones that a rate starts with, so that one click in one row isn't a rate of 1


def made_inputs(
    log: EventLog,
    attributes: Mapping[str, Attribute],
    histories: Histories,
    queries: np.ndarray,
    items: np.ndarray,
    links: Links,
    rows: pl.DataFrame,
    wanted: Collection[str],
) -> list[pl.Series]:
    """The `wanted` ones for `rows`, each of which is a query with an item's code, or -1 for an unknown item."""
    wanted = {name.removeprefix(PREFIX) for name in wanted if name.startswith(PREFIX)}
    ticks, of_queries = histories.ticks[queries], {}
    starts, stops = log.by_item.before(items, ticks)
    counts, last = stops - starts, np.full(len(items), np.nan, complex)
    last[counts > 0] = log.times[log.by_item.ticks(stops[counts > 0] - 1)]
    numbers = {
        "user_events": histories.counts[queries],
        "user_recency": elapsed(histories.times, histories.last_times)[queries],
        "item_events": counts,
        "item_recency": elapsed(histories.times[queries], last),
        **_of_links(log, histories, links, counts),
    }
    for name in wanted & WINDOWS.keys():
        since = log.latest(histories.ticks, *WINDOWS[name])
        recent = counts - log.by_item.counts(items, since[queries])
        numbers[name] = 1e5 * recent / np.maximum(log.totals(histories.ticks) - log.totals(since), 1)[queries]
    if "repeats" in wanted:
        numbers["repeats"] = log.repeats(histories, queries, items)
    if wanted & set(REPEAT_NUMBERS[1:]):
        numbers |= repeat_numbers(log, histories, queries, items)
        numbers["item_repeat_rate"] = (log.again[stops] - log.again[starts]) / (counts + _PRIOR_ROWS)
    if wanted & set(CART_NUMBERS):
        numbers |= cart_numbers(log, histories, queries, items)
    if log.settings.kind:
        numbers |= kind_numbers(log, histories, queries, items)
        numbers["item_target_rate"] = (log.targets[stops] - log.targets[starts]) / (counts + _PRIOR_ROWS)
    if wanted & set(VECTOR_NUMBERS):
        numbers |= _affinities(log, histories, queries, items)
    numbers["user_rows"] = histories.row_counts[queries]
    if wanted & {"item_rows", "item_rate"}:
        numbers["item_rows"] = log.item_rows.counts(items, ticks)
    for name in ("user", "item"):
        if f"{name}_rate" in wanted:
            numbers[f"{name}_rate"] = numbers[f"{name}_events"] / (numbers[f"{name}_rows"] + _PRIOR_ROWS)

    if "items" in wanted:
        of_queries["items"] = as_lists(log.items.gather(histories.items), np.diff(histories.starts))
    unknown = np.flatnonzero(items < 0)
    for name, attribute in attributes.items():
        if name in wanted:
            values, lengths = list_items(attribute.cells.gather(histories.items))
            of_queries[name] = as_lists(
                values, np.bincount(histories.queries, lengths, len(histories)).astype(np.int64)
            )
        for key, weights in ((f"match_{name}", histories.weights), (f"last_match_{name}", 1.0 * (histories.ages == 0))):
            if key in wanted:
                profiles = attribute.profiles(histories, weights)
                numbers[key] = attribute.products(profiles, queries, items).astype(np.float64)
                if len(unknown):
                    numbers[key][unknown] = attribute.products_of_cells(profiles, queries[unknown], rows[name][unknown])
    return [
        *(lists.gather(queries).alias(PREFIX + name) for name, lists in of_queries.items() if name in wanted),
        *(pl.Series(PREFIX + n, v.astype(np.float64), nan_to_null=True) for n, v in numbers.items() if n in wanted),
    ]


def _affinities(log: EventLog, histories: Histories, queries: np.ndarray, items: np.ndarray) -> dict[str, np.ndarray]:
    """The mean cosine of each item's vector with the history's, weighted in three ways. NaN for an item without one."""
    cosines = np.full((len(items), len(VECTOR_NUMBERS)), np.nan)
    for asked, fitted in log.vectors.at(histories.ticks):
        rows = np.flatnonzero((owners := find(asked, queries)) >= 0)
        places = find(fitted.items, items[rows])
        rows, places = rows[places >= 0], places[places >= 0]
        profiles = histories.profiles(fitted, asked, [log.settings.decay, 0, 1])
        for start in range(0, len(rows), _BATCH_ROWS):
            some = slice(start, start + _BATCH_ROWS)
            cosines[rows[some]] = np.einsum("ijk,ik->ij", profiles[owners[rows[some]]], fitted.values[places[some]])
    return dict(zip(VECTOR_NUMBERS, cosines.T, strict=True))


def _of_links(log: EventLog, histories: Histories, links: Links, counts: np.ndarray) -> dict[str, np.ndarray]:
    reach, damping = log.reach(histories)[links.places], np.maximum(counts, 1) ** -0.25
    follows, precedes, follows_last = (
        np.bincount(links.rows, values * reach, len(counts)) * damping
        for values in (
            links.forward,
            links.backward,
            (links.forward + links.backward / 2) * (histories.ages[links.places] == 0),
        )
    )
    strengths, kinds = (links.forward + links.backward / 2) * reach, histories.kinds[links.places]
    return {
        **{
            f"neighbours_as_{name}": np.bincount(links.rows, strengths * (kinds == kind), len(counts)) * damping
            for kind, name in list(enumerate(log.settings.kinds))[1:]
        },
        "neighbours": follows + precedes / 2,
        "follows": follows,
        "precedes": precedes,
        "follows_last": follows_last,
        "links": np.bincount(links.rows, minlength=len(counts)),
    }
