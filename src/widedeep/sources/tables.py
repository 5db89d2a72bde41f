"""The side tables and the event log that splits or a model folder carry, and the inputs that rows get from them."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from widedeep.config.data import DataConfig
from widedeep.sources.events.attributes import Attribute
from widedeep.sources.events.candidates import Retriever
from widedeep.sources.events.inputs import made_inputs
from widedeep.sources.events.judged_rows import JudgedRows
from widedeep.sources.events.log import EventLog, Histories, Links, codes_of
from widedeep.sources.joins import SideTable
from widedeep.sources.splits import TABLES, read_part

EVENTS = "events"
_JUDGED_ROWS = 4096  # at a time, as each is paired with all of its user's judged events


def side_table_file(place: int) -> str:
    return f"join_{place}.parquet"


class Tables:
    """`owner` is the folder of the splits, the encoded data or the model. Nothing is read until it is needed."""

    def __init__(self, config: DataConfig, owner: Path, log_owner: Path | None = None) -> None:
        self.config, self._folder, self._log_folder = config, owner / TABLES, (log_owner or owner) / TABLES / EVENTS
        self.judged: JudgedRows | None = None

    def opened(self) -> Self:
        """With every file read or mapped now, so that the folder may be replaced while it is in use."""
        _ = self.sides, self.config.events and self.log
        return self

    def judging(self, batches: Iterable[pl.DataFrame]) -> Self:
        """A copy for these labelled rows, in which each has the earlier ones in its history."""
        tables, rows = copy(self), (batch for batch in batches if batch.height)
        if self.config.events and (first := next(rows, None)) is not None:
            tables.judged = JudgedRows(self.log, self.config, chain([first], rows))
        return tables

    def histories(self, rows: pl.DataFrame) -> Histories:
        return (self.judged or self.log).histories(rows)

    def slices(self, rows: pl.DataFrame) -> Iterable[pl.DataFrame]:
        """Of a size whose histories can be made at once."""
        return rows.iter_slices(_JUDGED_ROWS) if self.judged and rows.height else [rows]

    @cached_property
    def sides(self) -> list[SideTable]:
        joins = enumerate(self.config.joins)
        return [SideTable(join, read_part(self._folder / side_table_file(place))) for place, join in joins]

    @cached_property
    def log(self) -> EventLog:
        return EventLog(self._log_folder, self.config)

    @cached_property
    def catalogue(self) -> pl.DataFrame:
        """Each item, with the inputs that depend on nothing else."""
        items = self.log.items.alias(self.log.settings.item).to_frame()
        for side in self.sides:
            items = side.fill(items) if side.join.key == [self.log.settings.item] and not side.join.time else items
        return items.rechunk()

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        listed = {name: side.rows.height for side in self.sides for name in side.join.inputs}
        return {name: Attribute(self.catalogue[name], listed[name]) for name in self.log.settings.attributes}

    @cached_property
    def retriever(self) -> Retriever:
        return Retriever(self.log, self.attributes.values(), codes_of(self.listed, self.log.items))

    @property
    def listed(self) -> pl.Series:
        """The items that side tables name."""
        assert self.config.events
        item = self.config.events.item
        return pl.concat([pl.Series(item, dtype=pl.String), *(s.rows[item] for s in self.sides if item in s.join.key)])

    def complete(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Canonical rows with every added input. A joined value that a row has already is kept."""
        for side in self.sides:
            rows = side.fill(rows)
        return pl.concat(map(self.with_histories, self.slices(rows))) if self.config.events else rows

    def with_histories(self, rows: pl.DataFrame) -> pl.DataFrame:
        items = codes_of(rows[self.log.settings.item], self.log.items)
        return self._with_made(rows, self.histories(rows), np.arange(rows.height), items)

    def with_items(
        self,
        rows: pl.DataFrame,
        histories: Histories,
        queries: np.ndarray,
        items: np.ndarray,
        links: Links | None = None,
    ) -> pl.DataFrame:
        """A complete row for each candidate: the row of its query, with the candidate as its item."""
        replaced = {*self.config.of_item, *self.log.settings.inputs}
        kept = [column for column in rows if column.name not in replaced]
        candidates = pl.DataFrame(kept)[queries].hstack(self.catalogue[items])
        for side in self.sides:
            candidates = candidates if side.join.inputs[0] in self.catalogue.columns else side.fill(candidates)
        return self._with_made(candidates, histories, queries, items, links)

    def _with_made(
        self,
        rows: pl.DataFrame,
        histories: Histories,
        queries: np.ndarray,
        items: np.ndarray,
        links: Links | None = None,
    ) -> pl.DataFrame:
        links = links or self.log.links(histories, queries, items)
        return rows.with_columns(
            made_inputs(self.log, self.attributes, histories, queries, items, links, rows, self.config.types)
        )
