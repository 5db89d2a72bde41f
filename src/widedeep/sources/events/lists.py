"""The rows of the ranking task: an event's item beside others, each with its own inputs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from widedeep.sources.events.candidates import Rule
from widedeep.sources.events.log import Histories, codes_of
from widedeep.sources.events.negatives import Negatives
from widedeep.sources.hashing import row_hashes
from widedeep.sources.timeline import LAST_TICK, find, paired
from widedeep.tasks.ranking import LIST, MISSED, UNSCORED

if TYPE_CHECKING:
    from widedeep.sources.tables import Tables

_BATCH_ROWS = 100_000
VALIDATED_SHARE = 0.4  # of `events.judged`. Validation is repeated, and only compares.


def training_lists(
    tables: "Tables", events: pl.DataFrame, random: np.random.Generator
) -> tuple[pl.DataFrame, np.ndarray]:
    """Each event's row and then its negatives', with the labels that the ranking loss takes."""
    log, histories = tables.log, tables.log.histories(events)
    negatives = Negatives(log, list(tables.attributes.values()), histories)
    items = np.column_stack(
        [codes_of(events[log.settings.item], log.items), negatives.draw(log.settings.negatives, random)]
    )
    queries, places = np.divmod(np.arange(items.size), items.shape[1])
    links = log.links(histories, queries, items.ravel())
    labels = np.column_stack([places == 0, np.log(negatives.chances(queries, items.ravel(), links))])
    return tables.with_items(events, histories, queries, items.ravel(), links), labels


@dataclass(frozen=True)
class JudgedLists:
    """Iterating gives each event's candidates as `recommend` would have found them, and its own item if missed."""

    tables: "Tables"
    events: pl.DataFrame

    def __iter__(self) -> Iterator[pl.DataFrame]:
        tables = self.tables
        for batch, histories, queries, items, marks in _lists(tables, self.events, tables.retriever.candidates):
            yield tables.with_items(batch, histories, queries, np.maximum(items, 0)).with_columns(marks)


def judged_lists(tables: "Tables", batches: Iterable[pl.DataFrame], share: float = 1.0) -> JudgedLists:
    """For the held-out events that are ranked, which are chosen by their hashes, up to that share of `events.judged`.

    One whose user has had its item before is passed over, since recommendations leave such items out.
    """
    log, chosen = tables.log, pl.DataFrame()
    for batch in (piece for whole in batches for piece in tables.slices(whole)):
        items = codes_of(batch[log.settings.item], log.items)
        batch = batch.filter(log.repeats(tables.histories(batch), np.arange(batch.height), items) == 0)
        chosen = pl.concat([chosen, batch]) if chosen.width else batch
        hashes = row_hashes(chosen, [log.settings.user, log.settings.item])
        chosen = chosen[np.sort(np.argsort(hashes, kind="stable")[: round(share * log.settings.judged)])]
    return JudgedLists(tables, chosen)


def baseline_lists(tables: "Tables", events: pl.DataFrame, rule: Rule) -> Iterator[pl.DataFrame]:
    """The lists of a rule's best items, in its order, and without inputs."""

    def best(histories: Histories, seen: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        keys = rule(histories, seen, count).without(seen).top(count).keys
        return keys >> 32, keys & LAST_TICK

    for batch, _, queries, _, marks in _lists(tables, events, best):
        yield batch.select(tables.log.settings.user)[queries].with_columns(marks)


def _lists(
    tables: "Tables",
    events: pl.DataFrame,
    choose: Callable[[Histories, np.ndarray, int], tuple[np.ndarray, np.ndarray]],
) -> Iterator[tuple[pl.DataFrame, Histories, np.ndarray, np.ndarray, list[pl.Series]]]:
    """Some events with their histories, the query and item of each row, and the columns that the task reads."""
    log, count, done = tables.log, tables.log.settings.candidates, 0
    for batch in events.iter_slices(max(1, _BATCH_ROWS // count)):
        histories, own = tables.histories(batch), codes_of(batch[log.settings.item], log.items)
        queries, items = choose(histories, seen := log.seen(histories), count)
        missed = np.flatnonzero(find(np.sort(paired(queries, items)), paired(np.arange(batch.height), own)) < 0)
        is_missed = np.arange(len(items) + len(missed)) >= len(items)
        queries, items = np.append(queries, missed), np.append(items, own[missed])
        unscored = len(log.items) - np.bincount(np.append(seen >> 32, queries), minlength=batch.height)
        marks = {tables.config.label: items == own[queries], LIST: done + queries, MISSED: is_missed}
        marks[UNSCORED] = np.maximum(unscored, 0)[queries]
        yield batch, histories, queries, items, [pl.Series(name, v.astype(np.float64)) for name, v in marks.items()]
        done += batch.height
