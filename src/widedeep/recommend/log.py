"""Reading the index of an event log: what had happened strictly before a given time.

The arrays here and in the modules that use them speak of these:

    code    a user's or an item's place among the sorted names, or -1 if it is unknown
    tick    a time's place among the log's sorted, distinct times
    query   one user at one time, by its place in a batch
    visit   one user's events of one time, such as a basket
    pair    two items that one user took within a few events of each other

A batch of lists is kept flat. For example `queries = [0, 0, 1]` and `items = [7, 3, 7]` say that the first query has
the items 7 and 3, and the second has item 7.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.events import Events
from widedeep.core.errors import InputError
from widedeep.data.lookups.timeline import LAST_TICK, Timeline, find, paired, spread
from widedeep.data.values.hashes import row_hashes
from widedeep.data.values.instants import elapsed, exact_times, later_by
from widedeep.data.values.labels import class_key
from widedeep.data.values.texts import map_distinct
from widedeep.recommend.files import USERS, LogIndex, step_unit
from widedeep.recommend.histories import Brought, Histories, Links, PastEvents, are_last
from widedeep.recommend.vectors import ItemVectors

_BATCH_ROWS = 1 << 18
_SEARCHED_NAMES = 10_000  # For many more, hashing is quicker than a binary search.


class EventLog:
    """The index's files are mapped, so opening it costs little however long the log is."""

    def __init__(self, index: LogIndex, config: DataConfig) -> None:
        self.settings, self._config, self._is_exact = events_of(config), config, index.version > 1
        self.items, self.users, self.times, self.vectors = index.items, index.users, index.times, ItemVectors(index)
        self.all, self.by_item, self.item_rows, self.pairs, self.baskets = map(
            index.timeline, ("all", "by_item", "item_rows", "pairs", "baskets")
        )
        self.all_items, self.again, self.targets, self._forward, self._backward = map(
            index.column, ("all/item", "by_item/again", "by_item/target", "pairs/forward", "pairs/backward")
        )
        self.by_user, self.user_rows, self.taken, self.touched = (  # the last two are by `paired` user and item
            index.timeline(f"{USERS}/{name}") for name in ("by_user", "user_rows", "seen", "touched")
        )
        self.user_items, self._user_visits, self._user_kinds = (
            index.column(f"{USERS}/by_user/{name}") for name in ("item", "visit", "kind")
        )
        self._row_items, self._row_kinds, self.taken_visits, self.touched_kinds, self.touched_visits = (
            index.column(f"{USERS}/{path}")
            for path in ("user_rows/item", "user_rows/kind", "seen/visit", "touched/kind", "touched/visit")
        )
        self._row_orders = index.column(f"{USERS}/user_rows/basket")
        # The next event comes about as long after the last as the last ones came after each other.
        last = self.times[-100:]
        self._pause = float(np.median(elapsed(last[1:], last[:-1]))) if len(last) > 1 else 1.0

    def moments(self, rows: pl.DataFrame) -> np.ndarray:
        """The rows' times, as finely as the index has its own. NaN where there is none."""
        name = self.settings.time
        if self._is_exact or name not in rows.columns:
            return exact_times(rows, name)
        times = rows[name].cast(pl.Float64).to_numpy()
        return (np.floor(times) if self._config.key_types[name].type == "datetime" else times).astype(complex)

    def order_times(self, rows: pl.DataFrame) -> np.ndarray:
        """`moments`, with the rows of one order all at its last."""
        times, order = self.moments(rows), self.settings.order
        if order and order in rows.columns:
            distinct, ticks = np.unique(times, return_inverse=True)
            frame = pl.DataFrame({"user": rows[self.settings.user], "order": rows[order], "tick": ticks})
            lasts = frame.select(pl.col("tick").max().over("user", "order")).to_series().to_numpy()
            return np.where(rows[order].is_null().to_numpy(), times, distinct[lasts])
        return times

    def visits_of(self, rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The user and the tick of rows that the log has. That of an order's row is the order's."""
        users, ticks = codes_of(rows[self.settings.user], self.users), np.searchsorted(self.times, self.moments(rows))
        return users, self.user_rows.ticks(self.user_rows.before(users, ticks)[1]) if self.settings.order else ticks

    def visit_sizes(self, users: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        return self.by_user.counts(users, ticks + 1) - self.by_user.counts(users, ticks)

    def histories(self, rows: pl.DataFrame, brought: pl.DataFrame | None = None) -> Histories:
        """The past of each row's user, at its time or else after all events. `brought` are a caller's own events."""
        users, given = codes_of(rows[self.settings.user], self.users), self.moments(rows)
        times = np.where(np.isnan(given), later_by(self.times[-1], self._pause), given)
        ticks = np.searchsorted(self.times, times)
        starts, stops = self.by_user.before(users, ticks)
        queries, entries = spread(np.maximum(starts, stops - self.settings.history), stops)
        items, when = self.user_items[entries].astype(np.int64), self.times[self.by_user.ticks(entries)]
        kinds, last_times = self._kinds_at(entries), np.full(len(users), np.nan, complex)
        last_times[queries] = when
        counts, visits, own, cart = stops - starts, np.zeros(len(users), np.int64), Brought(), np.zeros(0, np.int64)
        if len(self._user_visits):
            visits[counts > 0] = self._user_visits[stops[counts > 0] - 1] + 1
        if brought is not None and brought.height:
            added, cart = self._unlogged(rows[self.settings.user], given, brought)
            after = later_by(added.times, self._pause)
            np.maximum.at(times, added.queries, np.where(np.isnan(given[added.queries]), after, -np.inf))
            visits[added.queries[added.times == last_times[added.queries]]] -= 1  # these go on with the last visit
            counts, own = counts + np.bincount(added.queries, minlength=len(users)), Brought.of(added, visits)
            np.maximum.at(visits, own.keys >> 32, own.visits + 1)
            merged = PastEvents(*map(np.concatenate, zip((queries, items, when, kinds), added, strict=True)))
            order = np.lexsort((merged.kinds, merged.items, merged.times, merged.queries))
            order = order[are_last(merged.queries[order], self.settings.history)]
            queries, items, when, kinds = (part[order] for part in merged)
            last_times[queries] = when
        starts, row_counts = np.searchsorted(queries, np.arange(len(users) + 1)), self.user_rows.counts(users, ticks)
        return Histories(
            self.settings, users, times, ticks, counts, row_counts, visits, last_times, starts, items, kinds, own
        ).with_cart(cart)

    def _unlogged(self, names: pl.Series, limits: np.ndarray, brought: pl.DataFrame) -> tuple[PastEvents, np.ndarray]:
        """The brought events that are earlier, are of a known item and aren't in the log; and apart, the carts."""
        times, kinds = self.order_times(brought), kinds_of(brought, self.settings)
        in_cart = np.isnan(times) & (kinds == 0) & self.settings.baskets
        latest = np.append(times[~np.isnan(times)], self.times[-1]).max()
        events = pl.DataFrame(
            {"user": brought[self.settings.user], "item": codes_of(brought[self.settings.item], self.items)}
        )
        steps = events.select(pl.int_range(1, pl.len() + 1).over("user")).to_series().to_numpy()
        times = np.where(np.isnan(times), later_by(latest, self._pause * steps), times)
        events = events.with_row_index("event")
        asked = (
            names.alias("user").to_frame().with_row_index("query").join(events, on="user", maintain_order="left_right")
        )
        queries, items, places = (asked[name].to_numpy().astype(np.int64) for name in ("query", "item", "event"))
        is_new = ~self._are_logged(brought, events["item"].to_numpy(), times, kinds)
        times, kinds, in_cart = times[places], kinds[places], in_cart[places]
        kept = (items >= 0) & is_new[places] & (times < np.where(np.isnan(limits), np.inf, limits)[queries])
        entries = PastEvents(*(part[kept & ~in_cart] for part in (queries, items, times, kinds)))
        return entries, np.unique(paired(queries, items)[in_cart & (items >= 0)])

    def _are_logged(self, brought: pl.DataFrame, items: np.ndarray, times: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """A logged event stands for one brought event of its user, time, item and kind, unless their orders differ."""
        users, ticks = codes_of(brought[self.settings.user], self.users), np.searchsorted(self.times, times)
        are_logged = (users >= 0) & (items >= 0) & (np.searchsorted(self.times, times, "right") > ticks)
        if not len(own := np.flatnonzero(are_logged)):
            return are_logged
        visits, places = np.unique(paired(users[own], ticks[own]), return_inverse=True)

        def entries_of(timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
            return spread(*(timeline.before(visits >> 32, (visits & LAST_TICK) + step)[1] for step in (0, 1)))

        orders, is_other = order_hashes(brought, self.settings)[own], np.zeros(len(own), bool)
        if orders.any() and len(self._row_orders):
            owners, entries = entries_of(self.user_rows)
            has_orders = np.bincount(owners, (logged := self._row_orders[entries]) > 0, len(visits)) > 0
            is_other = (orders > 0) & has_orders[places] & ~np.isin(orders, logged)
        owners, entries = entries_of(self.by_user)
        logged = np.sort(paired(owners << 4 | self._kinds_at(entries), self.user_items[entries]))
        keys = np.where(is_other, -1, paired(places << 4 | kinds[own], items[own]))
        copies = pl.DataFrame({"key": keys}).select(pl.int_range(pl.len()).over("key")).to_series().to_numpy()
        are_logged[own] = copies < np.searchsorted(logged, keys, "right") - np.searchsorted(logged, keys)
        return are_logged

    def _kinds_at(self, entries: np.ndarray) -> np.ndarray:
        return self._user_kinds[entries] if len(self._user_kinds) else np.zeros(len(entries), np.int8)

    def repeats(self, histories: Histories, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        """How often each query's user has had each item."""
        logged = self.taken.counts(paired(histories.users[queries], items), histories.ticks[queries])
        keys, wanted = histories.brought.keys[histories.brought.kinds == 0], paired(queries, items)
        return logged + np.searchsorted(keys, wanted, "right") - np.searchsorted(keys, wanted)

    def seen(self, histories: Histories, *, any_kind: bool = False) -> np.ndarray:
        """Every item that each query's user has had, or with `any_kind` has met, as sorted `paired(query, item)`."""
        found = [histories.brought.keys[(histories.brought.kinds == 0) | any_kind]]
        for timeline in (self.taken, self.touched)[: 1 + any_kind]:
            queries, places = spread(*(np.searchsorted(timeline.keys, (histories.users + n) << 32) for n in (0, 1)))
            is_earlier = timeline.ticks(timeline.starts[places]) < histories.ticks[queries]
            found.append(paired(queries, timeline.keys[places] & LAST_TICK)[is_earlier])
        return np.unique(np.concatenate(found))

    def hidden(self, histories: Histories, include_seen: bool | None = None) -> np.ndarray:
        """What no list shows: the cart and, unless they are included, the items that the user has had."""
        shows_seen = self.settings.repeats if include_seen is None else include_seen
        return histories.cart if shows_seen else np.union1d(histories.cart, self.seen(histories))

    def totals(self, ticks: np.ndarray) -> np.ndarray:
        """How many events came before each tick."""
        return np.searchsorted(self.all.stamps, ticks)

    def latest(self, ticks: np.ndarray, share: float, least: int = 0) -> np.ndarray:
        """The tick at which the latest `share` of the events before each tick begins, or the `least` latest."""
        totals, since = self.totals(ticks), np.zeros(len(ticks), np.int64)
        firsts = np.minimum((totals * (1 - share)).astype(np.int64), totals - least)
        since[totals > 0] = self.all.ticks(np.maximum(firsts[totals > 0], 0))
        return since

    def rows_before(self, limits: np.ndarray) -> Iterator[pl.DataFrame]:
        """Each user's rows with a tick below their limit, as `index_log` takes them."""
        has_rows = len(self._row_items) > 0
        timeline, items = (self.user_rows, self._row_items) if has_rows else (self.by_user, self.user_items)
        for start in range(0, len(items), _BATCH_ROWS):
            stamps, own = timeline.stamps[start : start + _BATCH_ROWS], items[start : start + _BATCH_ROWS]
            users, ticks = timeline.keys[stamps >> 32], stamps & LAST_TICK
            keys, times = paired(users, own), self.times[ticks]
            columns = {"who": self.users.gather(users), "item": self.items.gather(own)}
            kinds = (
                self._row_kinds[start : start + _BATCH_ROWS] if len(self._row_kinds) else np.zeros(len(own), np.int8)
            )
            positive = (kinds > 0) | (self.taken.counts(keys, ticks + 1) > self.taken.counts(keys, ticks))
            rows = pl.DataFrame(columns | {"time": times.real, "rest": times.imag, "positive": positive, "kind": kinds})
            yield rows.filter(ticks < limits[users])

    def links(self, histories: Histories, queries: np.ndarray, items: np.ndarray) -> Links:
        """Between each candidate, `items[i]`, and the items in the history of `queries[i]`."""
        rows, places = spread(histories.starts[queries], histories.starts[queries + 1])
        pairs = find(self.pairs.keys, paired(histories.items[places], items[rows]))
        found = np.flatnonzero(pairs >= 0)
        return self.measured(histories, rows[found], places[found], pairs[found])

    def measured(self, histories: Histories, rows: np.ndarray, places: np.ndarray, pairs: np.ndarray) -> Links:
        """The links of these pairs, counted up to their queries' times. One that came only later is left out."""
        starts, stops = self.pairs.at(pairs, histories.ticks[histories.queries[places]])
        kept = np.flatnonzero(stops > starts)
        starts, stops = starts[kept], stops[kept]
        unit = step_unit(self.settings.steps)
        sums = ((running[stops] - running[starts]) / unit for running in (self._forward, self._backward))
        return Links(rows[kept], places[kept], stops - starts, *sums)

    def pairs_from(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each item, the range of `pairs.keys` that begin with it."""
        return np.searchsorted(self.pairs.keys, items << 32), np.searchsorted(self.pairs.keys, (items + 1) << 32)

    def reach(self, histories: Histories) -> np.ndarray:
        """The weight of a link from each of the histories' items: decay ** age / sqrt(the item's earlier events)."""
        return histories.weights / np.sqrt(
            np.maximum(self.by_item.counts(histories.items, histories.ticks[histories.queries]), 1)
        )


def kinds_of(rows: pl.DataFrame, settings: Events) -> np.ndarray:
    """Each row's place in `events.kinds`. A row that names none is of the target, and any other kind comes last."""
    if not settings.kind or settings.kind not in rows.columns:
        return np.zeros(rows.height, np.int8)
    places = {class_key(name): place for place, name in enumerate(settings.kinds)}
    found = map_distinct(rows[settings.kind], lambda name: places.get(class_key(name), len(settings.kinds)), pl.Int8)
    return found.fill_null(0).to_numpy()


def order_hashes(rows: pl.DataFrame, settings: Events) -> np.ndarray:
    """Of each row's user and order, or 0 if it names none."""
    if not settings.order or settings.order not in rows.columns:
        return np.zeros(rows.height, np.uint64)
    return row_hashes(rows, [settings.user, settings.order]) * rows[settings.order].is_not_null().to_numpy()


def are_events(rows: pl.DataFrame, config: DataConfig) -> pl.Series:
    """Which rows go into histories: those whose first label is positive or, if it has no positive class, all."""
    if (positive := config.event_class) is None:
        return pl.repeat(True, rows.height, eager=True)
    return map_distinct(rows[config.label], lambda name: class_key(name) == class_key(positive), pl.Boolean).fill_null(
        False
    )


def events_of(config: DataConfig) -> Events:
    """Refuses a model that is no recommender."""
    if not config.events:
        raise InputError(
            "This model has no event log to recommend from.", fix="Start one with init --user --item --time"
        )
    return config.events


def codes_of(names: pl.Series, ordered: pl.Series) -> np.ndarray:
    """The place of each name among sorted ones, or -1."""
    if ordered.is_empty() or names.is_empty():
        return np.full(len(names), -1)
    if len(names) > max(_SEARCHED_NAMES, len(ordered) / 20):
        found = names.to_frame("name").join(
            ordered.to_frame("name").with_row_index(), "name", "left", maintain_order="left"
        )
        return found["index"].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
    places = ordered.search_sorted(names).clip(upper_bound=len(ordered) - 1)
    return np.where(
        (ordered.gather(places) == names).fill_null(False).to_numpy(), places.to_numpy().astype(np.int64), -1
    )
