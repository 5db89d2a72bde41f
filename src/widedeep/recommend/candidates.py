"""Retrieval, the cheap step before the model: some hundreds of items for each query, out of the whole catalogue.

Each source ranks some items:

    neighbours   those that users took near the items of the history
    learned      those whose vectors are near the history's
    alike        those that share a rare attribute with it; and `popular_alike`, the most popular of a common one
    own          those that the user has had or has looked at, by how often and how lately
    together     those that were in baskets with the items of the cart
    recent       those with the most events of late
    popular      those with the most events of all

The candidates are the best by reciprocal rank fusion, score(item) = Σ share of the source / the item's rank in it.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, Protocol

import numpy as np

from widedeep.data.lookups.timeline import LAST_TICK, Timeline, find, paired, spread, summed
from widedeep.recommend.attributes import Attribute, Profiles
from widedeep.recommend.baskets import taken_together
from widedeep.recommend.histories import Histories
from widedeep.recommend.inputs import WINDOWS
from widedeep.recommend.log import EventLog
from widedeep.recommend.repeats import kind_numbers, repeat_numbers

_MAX_PAIRS = 2000  # the most that are read of one item. Of more, the commonest up to the query's time are taken.
_MAX_ALIKE, _POPULAR_ALIKE = 300, 50  # items that have one value of an attribute; and those that are read of more
_MAX_RECENT = 20_000  # events that are counted
_BATCH_QUERIES = 256  # whose products with all vectors are held at once
_SEARCHING = ("learned", "recent", "popular")  # the sources that look further until enough items are allowed
_USUAL_ITEMS = 20_000  # the most popular, which a condition is tested on at once


class Mask(Protocol):
    """An array of booleans, or what computes those that are looked up."""

    def __getitem__(self, items: np.ndarray | slice, /) -> np.ndarray: ...


Allowed = Mask | None  # of the catalogue, or None for all of it


class Scores(NamedTuple):
    """A sparse table of scores, by query and item."""

    keys: np.ndarray  # `paired` query and item
    values: np.ndarray

    @classmethod
    def of_table(
        cls, table: np.ndarray, queries: np.ndarray, items: np.ndarray, seen: np.ndarray, count: int
    ) -> "Scores":
        """The `count` highest positive ones in each row of [queries, items], which is changed, but for `seen` ones."""
        rows, places = find(queries, seen >> 32), find(items, seen & LAST_TICK)
        is_hidden, count = (rows >= 0) & (places >= 0), min(count, len(items))
        table[rows[is_hidden], places[is_hidden]] = 0
        rows = np.repeat(np.arange(len(table)), count)
        places = np.sort(np.argpartition(table, -count)[:, -count:]).ravel()
        values = table[rows, places]
        return cls(paired(queries[rows], items[places])[values > 0], values[values > 0])

    def without(self, seen: np.ndarray) -> "Scores":
        kept = find(seen, self.keys) < 0
        return Scores(self.keys[kept], self.values[kept])

    def among(self, allowed: Allowed) -> "Scores":
        if allowed is None:
            return self
        kept = allowed[self.keys & LAST_TICK]
        return Scores(self.keys[kept], self.values[kept])

    def top(self, count: int) -> "Scores":
        """Each query's `count` best items, in order, with their ranks from 0 as the values."""
        if not len(self.keys):
            return self
        # The bits of a float32 that isn't negative sort as it does.
        falling = LAST_TICK - self.values.astype(np.float32).view(np.uint32).astype(np.int64)
        keys = self.keys[np.argsort(paired(self.keys >> 32, falling), kind="stable")]
        starts = np.flatnonzero(np.diff(keys >> 32, prepend=-1))
        ranks = np.arange(len(keys)) - np.repeat(starts, np.diff(starts, append=len(keys)))
        return Scores(keys[ranks < count], ranks[ranks < count])


Rule = Callable[[Histories, np.ndarray, int], Scores]  # given what the users have seen, and how many are wanted


class Retriever:
    def __init__(self, log: EventLog, attributes: Iterable[Attribute], listed: np.ndarray) -> None:
        """`listed` are the codes of the items in side tables. Any other item is no candidate before its first row."""
        self._log, self._attributes = log, list(attributes)
        self._known_from = np.zeros(len(log.items), np.int64)
        self._known_from[log.item_rows.keys[:]] = log.item_rows.ticks(log.item_rows.starts[:-1]) + 1
        self._known_from[listed[listed >= 0]] = 0
        self._best_pairs = lru_cache(1024)(partial(_choose_pairs, log.pairs))

    def candidates(
        self, histories: Histories, seen: np.ndarray, count: int, allowed: Allowed = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Queries and items, `count` for each query unless the allowed items run out. `seen` are left out."""
        shares = {name: share for name, share in self._log.settings.sources.items() if share}
        tops = self.tops(histories, seen, count, allowed, shares)
        turns = np.concatenate([(top.values + 1) / share for top, share in zip(tops, shares.values(), strict=True)])
        merged = Scores(*summed(np.concatenate([top.keys for top in tops]), 1 / turns)).top(count).keys
        return merged >> 32, merged & LAST_TICK

    def tops(
        self, histories: Histories, seen: np.ndarray, count: int, allowed: Allowed, sources: Collection[str]
    ) -> list[Scores]:
        """The `top` of each of these sources."""
        found = {name: getattr(self, name)(histories, seen, count) for name in sources if name not in _SEARCHING}
        if allowed is not None:  # all at once, as each call of a condition costs as much as 10,000 items do
            asked = np.concatenate([seen, *(own.keys for own in found.values()), self._usual]) & LAST_TICK
            seen = seen[allowed[asked][: len(seen)]]
        found |= {name: getattr(self, name)(histories, seen, count, allowed) for name in sources if name in _SEARCHING}
        return [found[name].among(allowed).without(seen).top(count) for name in sources]

    def warm_up(self) -> None:
        _ = self._usual, self._popular_ranks, self._by_popularity

    def neighbours(self, histories: Histories, *_: object) -> Scores:
        """Σ near[h, item] × events(h) ** -0.5 × events(item) ** -0.25 × decay ** age, over the history's items h.

        Two events of a user that are g ≤ `steps` apart add 1 / g to near[earlier, later], and half of that in reverse.
        """
        log = self._log
        starts, stops = log.pairs_from(histories.items)
        places, pairs = spread(starts, np.where(is_many := stops - starts > _MAX_PAIRS, starts, stops))
        if len(many := np.flatnonzero(is_many)):
            chosen = list(map(self._best_pairs, starts[many], stops[many], histories.ticks[histories.queries[many]]))
            places, pairs = np.append(places, np.repeat(many, _MAX_PAIRS)), np.concatenate([pairs, *chosen])
            order = np.argsort(places, kind="stable")  # so that not even a sum's rounding depends on later pairs
            places, pairs = places[order], pairs[order]
        links = log.measured(histories, log.pairs.keys[pairs] & LAST_TICK, places, pairs)
        strengths = (links.forward + links.backward / 2) * log.reach(histories)[links.places]
        keys, sums = summed(paired(histories.queries[links.places], links.rows), strengths)
        return Scores(
            keys, sums * np.maximum(log.by_item.counts(keys & LAST_TICK, histories.ticks[keys >> 32]), 1) ** -0.25
        )

    def learned(self, histories: Histories, seen: np.ndarray, count: int, allowed: Allowed = None) -> Scores:
        """By cosine × events ** 0.1, as of two items that are equally near, users take the commoner."""
        found = [Scores(np.zeros(0, np.int64), np.zeros(0))]
        for asked, fitted, (items, values, boosts) in self._log.vectors.searched_at(histories.ticks):
            boosts = boosts if allowed is None else boosts * allowed[items]
            for some in np.split(asked, range(_BATCH_QUERIES, len(asked), _BATCH_QUERIES)):
                profiles = histories.profiles(fitted, some, [histories.settings.decay])[:, 0]
                found.append(Scores.of_table(profiles @ values.T * boosts, some, items, seen, count))
        return Scores(*map(np.concatenate, zip(*found, strict=True)))

    def own(self, histories: Histories, seen: np.ndarray, *_: object) -> Scores:
        keys = Scores(met := self._log.seen(histories, any_kind=True), met).without(seen).keys
        if not len(keys):
            return Scores(keys, np.zeros(0))
        numbers, others = (
            of(self._log, histories, keys >> 32, keys & LAST_TICK) for of in (repeat_numbers, kind_numbers)
        )
        looks = sum(values for name, values in others.items() if name.startswith("recent_as_"))
        return Scores(keys, numbers["recent_repeats"] + 4 * numbers["repeat_share"] + looks)

    def together(self, histories: Histories, *_: object) -> Scores:
        return Scores(*taken_together(self._log, histories))

    def recent(self, histories: Histories, seen: np.ndarray, count: int, allowed: Allowed = None) -> Scores:
        log, ticks = self._log, np.unique(histories.ticks)
        stops = log.totals(ticks)
        starts = np.maximum(log.totals(log.latest(ticks, *WINDOWS["item_surge"])), stops - _MAX_RECENT)
        counted = (np.unique(log.all_items[a:b], return_counts=True) for a, b in zip(starts, stops, strict=True))
        ranked = (items[np.argsort(-counts, kind="stable")] for items, counts in counted)
        return _by_tick(histories, seen, count, (own if allowed is None else own[allowed[own]] for own in ranked))

    def popular(self, histories: Histories, seen: np.ndarray, count: int, allowed: Allowed = None) -> Scores:
        """Enough of the items with the most events to leave `count` that aren't `seen`."""
        depth = count + np.bincount(seen >> 32).max(initial=0)
        return _by_tick(histories, seen, count, self._most_popular(np.unique(histories.ticks), depth, allowed))

    def _most_popular(self, ticks: np.ndarray, depth: int, allowed: Allowed) -> Iterator[np.ndarray]:
        """For each of these rising ticks, at least the first `depth` items by their earlier events."""
        log, within = self._log, ticks[ticks < len(self._log.times)]
        if len(within):
            counts = log.by_item.counts(np.arange(len(log.items)), np.full(len(log.items), within[0]))
            totals, floor = log.totals(within), 0
            for place, tick in enumerate(within):
                np.add.at(counts, log.all_items[totals[max(place - 1, 0)] : totals[place]], 1)
                items = np.flatnonzero((counts >= floor) & (True if allowed is None else allowed[:]))
                items = items[self._known_from[items] <= tick]
                items = items[np.argsort(-counts[items], kind="stable")[:depth]]
                floor = counts[items[-1]] if len(items) == depth else 0  # counts only grow
                yield items
        if len(within) < len(ticks):
            yield self._popular_now if allowed is None else self._popular_among(allowed, depth)

    def _popular_among(self, allowed: Mask, depth: int) -> np.ndarray:
        items, reach = self._popular_now, _USUAL_ITEMS
        while reach < len(items) / 8:
            if len(found := items[:reach][allowed[items[:reach]]]) >= depth:
                return found
            reach = math.ceil(1.3 * reach * depth / max(len(found), 1))  # a little more than that rate needs
        found = np.flatnonzero(allowed[:])
        ranks = self._popular_ranks[found]
        return items[np.sort(np.partition(ranks, depth)[:depth] if len(ranks) > depth else ranks)]

    @cached_property
    def _counts(self) -> np.ndarray:
        counts = np.zeros(len(self._log.items), np.int64)
        counts[self._log.by_item.keys[:]] = np.diff(self._log.by_item.starts[:])
        return counts

    @cached_property
    def _popular_ranks(self) -> np.ndarray:
        ranks = np.empty_like(self._popular_now)
        ranks[self._popular_now] = np.arange(len(ranks))
        return ranks

    @cached_property
    def _usual(self) -> np.ndarray:
        """The items that the searching sources look at first, at the log's end."""
        learned = (searched.items for *_, searched in self._log.vectors.searched_at(np.array([LAST_TICK])))
        return np.unique(
            np.concatenate([self._popular_now[:_USUAL_ITEMS], self._log.all_items[-_MAX_RECENT:], *learned])
        )

    @cached_property
    def _popular_now(self) -> np.ndarray:
        return np.argsort(-self._counts, kind="stable")

    def alike(self, histories: Histories, *_: object) -> Scores:
        """Items that share a rare value with the history, whether or not they have events."""
        profiles = [attribute.profiles(histories, histories.weights) for attribute in self._attributes]
        return self.sharing(profiles, histories.ticks, rare=True)

    def popular_alike(self, histories: Histories, *_: object) -> Scores:
        """The most popular items of each commoner value. Only at the log's end, as it goes by the final counts."""
        weights = histories.weights * (histories.ticks == len(self._log.times))[histories.queries]
        return self.sharing([a.profiles(histories, weights) for a in self._attributes], histories.ticks, rare=False)

    def sharing(
        self, profiles: Sequence[Profiles], ticks: np.ndarray, *, rare: bool, least: int = 0, allowed: Allowed = None
    ) -> Scores:
        """Items that have the rare values, or else the common ones, of each attribute's profiles.

        A common value gives its most popular items, at `least` so many. `allowed` is tested on the whole catalogue.
        """
        keys, products = [np.zeros(0, np.int64)], [np.zeros(0)]
        for place, (attribute, (wanted, weights)) in enumerate(zip(self._attributes, profiles, strict=True)):
            starts, stops = (attribute.value_starts[(wanted & LAST_TICK) + step] for step in (0, 1))
            if not (is_read := (stops - starts <= _MAX_ALIKE) == rare).any():
                continue
            ordered = attribute.by_value if rare else self._by_popularity[place]
            if allowed is not None:
                kept = np.flatnonzero(allowed[:][attribute.owners[ordered]])
                ordered, starts, stops = ordered[kept], np.searchsorted(kept, starts), np.searchsorted(kept, stops)
            depths = is_read * (_MAX_ALIKE if rare else max(_POPULAR_ALIKE, least))
            owners, places = spread(starts, np.minimum(stops, starts + depths))
            entries = ordered[places]
            keys.append(paired(wanted[owners] >> 32, attribute.owners[entries]))
            products.append(weights[owners] * attribute.weights[entries])
        found, sums = summed(np.concatenate(keys), np.concatenate(products))
        return Scores(found, sums * (2 + self._log.by_item.counts(found & LAST_TICK, ticks[found >> 32])) ** 0.5)

    @cached_property
    def _by_popularity(self) -> list[np.ndarray]:
        """Each attribute's `by_value`, with a value's most popular items first."""
        return [np.lexsort((-self._counts[own.owners], own.values)) for own in self._attributes]


def _choose_pairs(pairs: Timeline, start: int, stop: int, tick: int) -> np.ndarray:
    """Of one item's pairs, those that were made most often before `tick`, and of equals the latest."""
    first, last = pairs.at(np.arange(start, stop), np.full(stop - start, tick))
    merits = np.where(last > first, paired(last - first, pairs.ticks(last - 1)), 0)
    least = np.partition(merits, -_MAX_PAIRS)[-_MAX_PAIRS]
    return start + np.append(np.flatnonzero(merits > least), np.flatnonzero(merits == least))[:_MAX_PAIRS]


def _by_tick(histories: Histories, seen: np.ndarray, count: int, ranked: Iterable[np.ndarray]) -> Scores:
    """Gives each query the head of its tick's items. `ranked` has those of each distinct tick, in rising order."""
    depths = count + np.bincount(seen >> 32, minlength=len(histories))
    keys, ranks = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for tick, items in zip(np.unique(histories.ticks), ranked, strict=True):
        queries = np.flatnonzero(histories.ticks == tick)
        owners, places = spread(np.zeros_like(queries), np.minimum(depths[queries], len(items)))
        keys.append(paired(queries[owners], items[places]))
        ranks.append(places)
    return Scores(np.concatenate(keys), 1 / (1 + np.concatenate(ranks)))
