"""The items that are most like a given one. This needs the log and the items' table, and not the trained model.

    score = (taken together + vectors + attributes) / 3, from 0 to 1

    taken together   min(1, (their pairs / H + their shared baskets) / √((events(a) + 3) × (events(b) + 3)))
    vectors          the cosine of their learned vectors, times n / (n + 3) for each one's n events
    attributes       the mean cosine of their attributes

H is what one event's pairs weigh in all, 2 × (1 + 1/2 + … + 1/steps).

So an item without events is matched by its attributes alone. Among equal scores, the more popular item comes first.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from widedeep.data.lookups.timeline import LAST_TICK, find, paired
from widedeep.recommend.candidates import Allowed
from widedeep.recommend.histories import Histories
from widedeep.recommend.log import EventLog, codes_of
from widedeep.recommend.lookup import EventLookup

_BATCH_ITEMS = 128
_CANDIDATES = 200  # of each source
_PRIOR_EVENTS = 3


def similar_items(lookup: EventLookup, items: pl.DataFrame, k: int, allowed: Allowed = None) -> Iterator[pl.DataFrame]:
    """The item, `rank`, `similar` and `score`, in at least one table. Attributes in `items` win over stored ones."""
    log, catalogue, item = lookup.log, lookup.catalogue, lookup.settings.item
    retriever, count = catalogue.retriever, max(2 * k, _CANDIDATES)
    for batch in items.iter_slices(_BATCH_ITEMS) if items.height else [items]:
        codes, rows = codes_of(batch[item], log.items), catalogue.described(batch)
        histories = _as_carts(log, codes)
        profiles = [attribute.profiles_of_cells(rows[name]) for name, attribute in catalogue.attributes.items()]
        sharing = partial(retriever.sharing, profiles, histories.ticks, least=k + 1)  # the item itself may be one
        sources = [sharing(rare=rare).among(allowed) for rare in (True, False)]
        if allowed is not None and np.bincount(sources[1].keys >> 32, minlength=batch.height).min(initial=k + 1) <= k:
            sources[1] = sharing(rare=False, allowed=allowed)
        tops = retriever.tops(
            histories, histories.cart, count, allowed, ("neighbours", "together", "learned", "popular")
        )
        tops += [found.without(histories.cart).top(count) for found in sources]
        queries, others = np.divmod(np.unique(np.concatenate([top.keys for top in tops])), 1 << 32)

        events = log.by_item.counts(others, histories.ticks[queries])
        scores = _by_events(log, histories, codes, queries, others, events)
        for attribute, own in zip(catalogue.attributes.values(), profiles, strict=True):
            scores += attribute.products(own, queries, others) / len(profiles)
        order = np.lexsort((others, -events, -scores.round(6), queries))
        order = order[scores[order] > 0]
        ranks = np.arange(len(order)) - np.searchsorted(queries[order], queries[order]) + 1
        best = order[ranks <= k]
        columns = {"rank": ranks[ranks <= k], "similar": log.items.gather(others[best]), "score": scores[best] / 3}
        table = pl.DataFrame({f"{name}_" if name == item else name: values for name, values in columns.items()})
        yield table.cast({pl.Float64: pl.Float32}).insert_column(0, batch[item].gather(queries[best]))


def _as_carts(log: EventLog, codes: np.ndarray) -> Histories:
    """For each item, an unknown user who has only that."""
    nobody = log.histories(pl.Series(log.settings.user, dtype=pl.String).clear(len(codes)).to_frame())
    return nobody.with_cart(paired(np.flatnonzero(codes >= 0), codes[codes >= 0]))


def _by_events(
    log: EventLog, histories: Histories, codes: np.ndarray, queries: np.ndarray, others: np.ndarray, events: np.ndarray
) -> np.ndarray:
    """The first two terms of the score, for `codes[queries]` and `others`, which have these `events`."""
    own, links = log.by_item.counts(codes, histories.ticks)[queries], log.links(histories, queries, others)
    shared = np.bincount(links.rows, links.forward + links.backward, len(others))
    shared = shared / (2 / np.arange(1, log.settings.steps + 1)).sum()
    shared += log.baskets.counts(paired(codes[queries], others), np.full(len(others), LAST_TICK))
    scores = np.minimum(shared / np.sqrt((own + _PRIOR_EVENTS) * (events + _PRIOR_EVENTS)), 1)
    for _, fitted in log.vectors.at(histories.ticks):
        ours, theirs = find(fitted.items, codes)[queries], find(fitted.items, others)
        rows = np.flatnonzero((ours >= 0) & (theirs >= 0))
        cosines = np.einsum("ij,ij->i", fitted.values[ours[rows]], fitted.values[theirs[rows]])
        scores[rows] += np.maximum(cosines, 0) * (own / (own + _PRIOR_EVENTS) * events / (events + _PRIOR_EVENTS))[rows]
    return scores
