"""The rows of the ranking task. A visit becomes a list of rows: one for each item that is ranked for it.

training     an event's item and drawn ones, at the event's time
validation   a visit's candidates, at the visit's time, which is quick and only has to compare
test         the list that `recommend` gives a user from the log before the test rows, for their next visit
live         the same for any one visit among the test rows, to which the user brings their earlier ones
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from widedeep.data.lookups.timeline import LAST_TICK, find, paired
from widedeep.data.values.hashes import row_hashes
from widedeep.data.values.instants import exact_name
from widedeep.recommend.baskets import cart_offsets, drawn_carts
from widedeep.recommend.candidates import Rule
from widedeep.recommend.histories import Histories
from widedeep.recommend.log import EventLog, codes_of, kinds_of
from widedeep.recommend.lookup import EventLookup
from widedeep.recommend.negatives import Negatives
from widedeep.recommend.ranking import LIST, MISSED, UNSCORED

_BATCH_ROWS = 100_000
_KNOWN_SHARE = 0.1  # of the held-out users. With fewer known ones, lists that are made in advance serve next to nobody.
_LIVE_SHARE = 0.2  # of `events.judged`, where live lists are only shown beside the others
_HIT_WEIGHTS = 1 / np.cumsum(1 / np.log2(np.arange(2, 12)))
_Choose = Callable[[Histories, np.ndarray, int], tuple[np.ndarray, np.ndarray]]


def training_events(log: EventLog, batches: Iterable[pl.DataFrame]) -> np.ndarray:
    """A mask of the events to train on: at most `events.trained` of those that a list could have foretold.

    The log's counts hold what there is to remember, so a sample is enough to learn how to weigh them. An event's chance
    falls with its age in the log, whose counts were thinner then, and with its user's later visits and the size of its
    own. That keeps a very active user from outweighing the rest, who count as much in the metrics.
    """
    users, ticks, is_chosen = map(np.concatenate, zip(*(_targets(log, rows) for rows in batches), strict=True))
    users, ticks = users[is_chosen], ticks[is_chosen]
    visits, places, sizes = np.unique(paired(users, ticks), return_inverse=True, return_counts=True)
    ages = np.searchsorted(visits, (users + 1) << 32) - places
    later = 1 - log.totals(ticks) / len(log.all_items)
    turns = (later + 0.1) ** 3 * ages * np.sqrt(sizes[places]) * np.random.default_rng(0).random(len(users))
    if (most := log.settings.trained) and len(turns) > most:
        is_chosen[is_chosen.copy()] = turns < np.partition(turns, most)[most]
    return is_chosen


def _targets(log: EventLog, rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The user and tick of logged rows, and whether they are events that a list could have foretold."""
    users, ticks = log.visits_of(rows)
    is_new = log.taken.counts(paired(users, codes_of(rows[log.settings.item], log.items)), ticks) == 0
    return users, ticks, (is_new | log.settings.repeats) & (kinds_of(rows, log.settings) == 0)


def training_lists(
    lookup: EventLookup, events: pl.DataFrame, random: np.random.Generator
) -> tuple[pl.DataFrame, np.ndarray]:
    """Each event's row and then its negatives'. The labels are [rows, 2]: a weight for the event's own item, and log q.

    The weight is what a hit adds to NDCG@10: 1 for a visit of one item, and 0.22 for one of ten or more. The loss
    subtracts log q from the logits, so a cart's offset is taken off that.
    """
    log, histories = lookup.log, lookup.log.histories(events)
    own = codes_of(events[log.settings.item], log.items)
    if log.settings.baskets:
        histories = histories.with_cart(drawn_carts(log, *log.visits_of(events), own, random))
    negatives = Negatives(log, list(lookup.catalogue.attributes.values()), histories)
    items = np.column_stack([own, negatives.draw(log.settings.negatives, random)])
    queries, places = np.divmod(np.arange(items.size), items.shape[1])
    links = log.links(histories, queries, items.ravel())
    weights = _HIT_WEIGHTS[np.clip(log.visit_sizes(*log.visits_of(events)), 1, len(_HIT_WEIGHTS)) - 1]
    shifts = np.log(negatives.chances(queries, items.ravel(), links))
    shifts -= cart_offsets(log, histories, queries, items.ravel())
    labels = np.column_stack([(places == 0) * weights[queries], shifts])
    return lookup.candidate_rows(events, histories, queries, items.ravel(), links), labels


@dataclass(frozen=True)
class HeldOutLists:
    """Iterating gives each visit's candidates, and a row for each of its items that they miss."""

    lookup: EventLookup
    events: pl.DataFrame  # of the visits, in the order of their LIST, which is from 0
    brought: pl.DataFrame | None = None  # with these, even if none, lists are asked for at the log's end
    judged: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))  # which held-out rows `events` are
    is_live: bool = False

    def __len__(self) -> int:
        return self.events[LIST].n_unique()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        lookup, time = self.lookup, self.lookup.settings.time
        for asked, histories, queries, items, marks in self._lists(lookup.catalogue.retriever.candidates):
            if self.brought is not None:  # side tables are read as they were then
                asked = asked.with_columns(pl.Series(time, histories.times.real).cast(asked[time].dtype))
            rows = lookup.candidate_rows(asked, histories, queries, np.maximum(items, 0)).with_columns(marks)
            yield rows if self.brought is None else rows.with_columns(rows[time].clear(rows.height))

    @property
    def visits(self) -> pl.DataFrame:
        """The first event of each."""
        return self.events.filter(self.events[LIST].is_first_distinct()).drop(LIST)

    def of_rule(self, rule: Rule) -> Iterator[pl.DataFrame]:
        """The lists of a rule's best items, in its order, and without inputs."""

        def best(histories: Histories, seen: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
            keys = rule(histories, seen, count).without(seen).top(count).keys
            return keys >> 32, keys & LAST_TICK

        kept = dict.fromkeys(filter(None, [self.lookup.settings.user, self.lookup.config.weight]))
        for asked, _, queries, _, marks in self._lists(best):
            yield pl.DataFrame([asked[name] for name in kept])[queries].with_columns(marks)

    def _lists(
        self, choose: _Choose
    ) -> Iterator[tuple[pl.DataFrame, Histories, np.ndarray, np.ndarray, list[pl.Series]]]:
        """Some visits with their histories, the query and item of each row, and the columns that the task reads."""
        log, settings, visits, done = self.lookup.log, self.lookup.settings, self.visits, 0
        if self.brought is not None:
            visits = pl.DataFrame([column for column in visits if column.name != exact_name(settings.time)])
            visits = visits.with_columns(visits[settings.time].clear(visits.height))
        lists, taken = self.events[LIST].to_numpy(), codes_of(self.events[settings.item], log.items)
        for asked in visits.iter_slices(max(1, _BATCH_ROWS // settings.candidates)):
            histories, own = (
                log.histories(asked, self.brought),
                slice(*np.searchsorted(lists, [done, done + len(asked)])),
            )
            seen = log.hidden(histories)
            queries, items = choose(histories, seen, settings.candidates)
            wanted = paired(lists[own] - done, taken[own] & LAST_TICK)  # an unknown item matches none
            is_relevant = np.isin(paired(queries, items), wanted)
            missed = np.flatnonzero(find(np.sort(paired(queries, items)[is_relevant]), wanted) < 0)
            is_missed = np.arange(len(items) + len(missed)) >= len(items)
            queries, items = np.append(queries, wanted[missed] >> 32), np.append(items, taken[own][missed])
            unscored = len(log.items) - np.bincount(np.append(seen >> 32, queries), minlength=len(asked))
            marks = {self.lookup.config.label: np.append(is_relevant, np.ones(len(missed))), LIST: done + queries}
            marks |= {MISSED: is_missed, UNSCORED: np.maximum(unscored, 0)[queries]}
            yield asked, histories, queries, items, [pl.Series(name, v.astype(np.float64)) for name, v in marks.items()]
            done += len(asked)


def validation_lists(lookup: EventLookup, batches: Iterable[pl.DataFrame], share: float) -> HeldOutLists:
    """Of at most `share` of `events.judged` visits, which are spread evenly over the users."""
    log, rows = lookup.log, pl.concat(batches)
    users, ticks, is_target = _targets(log, rows)
    rows = rows.filter(is_target)
    visits, places = np.unique(paired(users, ticks)[is_target], return_inverse=True)
    sizes = np.bincount(visits >> 32)[visits >> 32]
    turns = np.argsort(sizes * np.random.default_rng(0).random(len(visits)))
    is_chosen = np.isin(places, turns[: round(share * log.settings.judged)])
    return HeldOutLists(lookup, _in_lists(rows.filter(is_chosen), places[is_chosen], log.settings.item))


def next_lists(
    lookup: EventLookup,
    rows: pl.DataFrame,
    is_event: np.ndarray | None = None,
    *,
    live: bool = False,
    like: HeldOutLists | None = None,
) -> HeldOutLists:
    """The lists that `recommend` gives from the log before these held-out rows, one for each user who is judged.

    A user whom that log knows is judged on their first visit among the rows. With `live`, or if few users are known,
    every user is judged on any one of their visits, and brings the earlier ones. `like` has made this choice already.
    """
    earlier, settings = lookup.before(rows), lookup.settings
    is_event = np.ones(rows.height, bool) if is_event is None else is_event
    ticks = np.unique(earlier.log.order_times(rows), return_inverse=True)[1]
    events = pl.DataFrame({"user": rows[settings.user], "item": rows[settings.item], "tick": ticks, "event": is_event})
    events = events.with_columns(target=is_event & (kinds_of(rows, settings) == 0))
    judged, live = (like.judged, like.is_live) if like is not None else _judged_visits(earlier.log, events, live)
    start = pl.col("tick").filter(pl.col("judged")).min().over("user")
    is_brought = pl.col("event") & (pl.col("tick") < start) & live
    brought = rows.filter(events.with_columns(judged=judged).select(is_brought).to_series())
    users = events["user"].filter(judged).rank("dense").to_numpy()
    return HeldOutLists(earlier, _in_lists(rows.filter(judged), users, settings.item), brought, judged, live)


def _judged_visits(log: EventLog, events: pl.DataFrame, live: bool) -> tuple[np.ndarray, bool]:
    """Which events are scored, and whether on live lists. Unless repeats are recommended, those are passed over."""
    users, tick = codes_of(events["user"], log.users), pl.col("tick")
    had = log.taken.counts(paired(users, codes_of(events["item"], log.items)), np.full(len(users), LAST_TICK))
    hashes = row_hashes(events, ["user"]) >> np.uint64(1)
    events = events.with_columns(known=users >= 0, had=had > 0, hash=hashes.astype(np.int64)).with_row_index()
    kept, most = events.filter("target"), log.settings.judged * (_LIVE_SHARE if live else 1)
    if not log.settings.repeats:
        kept = kept.filter(~pl.col("had") & (tick == tick.min().over("user", "item")))
    if live := live or kept.filter("known")["user"].n_unique() < _KNOWN_SHARE * kept["user"].n_unique():
        kept = kept.filter((tick.rank("dense") - 1 == pl.col("hash") % tick.n_unique()).over("user"))
    else:
        kept = kept.filter("known", tick == tick.min().over("user"))
    kept = kept.filter(pl.col("hash").rank("dense") <= most)
    return events["index"].is_in(kept["index"].implode()).to_numpy(), live


def _in_lists(events: pl.DataFrame, visits: np.ndarray, item: str) -> pl.DataFrame:
    """In the order of their visits, which get a LIST each, and with each item once in it."""
    events = events.with_columns(pl.Series(LIST, np.unique(visits, return_inverse=True)[1]))
    is_first = pl.DataFrame({"list": events[LIST], "item": events[item]}).select(
        pl.struct(pl.all()).is_first_distinct()
    )
    return events.filter(is_first.to_series()).sort(LIST, maintain_order=True)
