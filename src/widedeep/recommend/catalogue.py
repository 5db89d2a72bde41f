"""The items that can be recommended, and what side tables say of them."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.data.lookups.side_table import SideTable
from widedeep.recommend.attributes import Attribute
from widedeep.recommend.candidates import Allowed, Retriever
from widedeep.recommend.log import EventLog, codes_of, events_of

if TYPE_CHECKING:
    from widedeep.recommend.conditions import Meeting


class Catalogue:
    """Every item that the log or a side table names. An item's code is its place in `log.items`."""

    def __init__(self, log: EventLog, sides: Sequence[SideTable]) -> None:
        self._log, self._sides, self._item = log, sides, log.settings.item

    @cached_property
    def rows(self) -> pl.DataFrame:
        """A row for each item, with the joined inputs that depend on nothing but the item."""
        items = self._log.items.alias(self._item).to_frame()
        for side in self._sides:
            items = side.fill(items) if side.settings.key == [self._item] and not side.settings.time else items
        return items.rechunk()

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        listed = {name: side.rows.height for side in self._sides for name in side.settings.inputs}
        return {name: Attribute(self.rows[name], listed[name]) for name in self._log.settings.attributes}

    @cached_property
    def retriever(self) -> Retriever:
        return Retriever(self._log, self.attributes.values(), self._listed)

    @cached_property
    def _listed(self) -> np.ndarray:
        return codes_of(listed_items(self._sides, self._item), self._log.items)

    def described(self, items: pl.DataFrame, done: Sequence[str] = ()) -> pl.DataFrame:
        """Rows that name an item, with the latest of all that is joined by it. A value that they have wins."""
        for side in self._sides:
            if set(side.settings.key) <= set(items.columns) and side.settings.inputs[0] not in done:
                items = side.fill(items)
        return items

    def allowed(self, where: str | None, only: pl.Series | None = None, excluded: pl.Series | None = None) -> Allowed:
        """The items that meet the condition, are among the `only` ones and aren't `excluded`."""
        listed = None
        for names, is_wanted in ((only, True), (excluded, False)):
            if names is not None:
                codes, mask = codes_of(names, self._log.items), np.full(len(self._log.items), not is_wanted)
                mask[codes[codes >= 0]] = is_wanted
                listed = mask if listed is None else mask & listed
        if where is None:
            return listed
        return self._meeting(where) if listed is None else self._meeting(where) & listed

    def take_over(self, other: "Catalogue") -> None:
        """Reuse what another catalogue has worked out. It must have the same items and side tables."""
        self.rows, self.attributes = other.rows, other.attributes
        self._listed, self._meeting = other._listed, other._meeting

    def warm_up(self) -> None:
        self.retriever.warm_up()
        _ = self.rows, self._meeting

    @cached_property
    def _meeting(self) -> "Callable[[str], Meeting]":
        from widedeep.recommend.conditions import ItemTable  # which imports DuckDB

        items = self.described(self.rows, self.rows.columns)
        dates = [n for side in self._sides for n in side.settings.inputs if side.config.types[n].type == "datetime"]
        items = items.with_columns((items[n] * 1e6).cast(pl.Int64).cast(pl.Datetime("us")) for n in dates if n in items)
        return lru_cache(32)(ItemTable(items).where)

    def with_items(self, rows: pl.DataFrame, items: np.ndarray) -> pl.DataFrame:
        """Rows that lack `item_columns`, with the item of each of these codes and all that is joined by it."""
        rows = rows.hstack(self.rows[items])
        for side in self._sides:
            rows = rows if side.settings.inputs[0] in self.rows.columns else side.fill(rows)
        return rows


def listed_items(sides: Sequence[SideTable], item: str) -> pl.Series:
    """The items that side tables name."""
    return pl.concat([pl.Series(item, dtype=pl.String), *(s.rows[item] for s in sides if item in s.settings.key)])


def item_columns(config: DataConfig) -> set[str]:
    """The item's column, and the inputs that are joined by it."""
    names = {events_of(config).item}
    for join in config.joins:
        names |= set(join.inputs) if names & set(join.key) else set()
    return names
