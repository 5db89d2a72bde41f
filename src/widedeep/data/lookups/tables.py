"""The kinds of lookup, and all the lookups of one model together."""

from collections.abc import Callable
from copy import copy
from pathlib import Path
from pkgutil import resolve_name
from typing import Self

import polars as pl

from widedeep.core.config.aggregates import Aggregates
from widedeep.core.config.data import DataConfig
from widedeep.core.config.events import Events
from widedeep.core.config.forecast import Forecast
from widedeep.core.config.join import Join
from widedeep.core.config.question import Question
from widedeep.data.lookups.base import Lookup, Rereadable
from widedeep.data.splits.folder import TABLES

# The class for each section of settings, in the order in which they fill in a row. Some lie in a higher package.
LOOKUPS: dict[type, str] = {
    Join: "widedeep.data.lookups.side_table:SideTable",
    Question: "widedeep.data.question.lookup:QuestionLookup",
    Forecast: "widedeep.data.forecast.lookup:ForecastLookup",
    Aggregates: "widedeep.data.lookups.aggregates.lookup:AggregateLookup",
    Events: "widedeep.recommend.lookup:EventLookup",
}


class Tables:
    """A model's lookups, as they are stored in a folder. Files are read on first use.

    `owner` holds that folder, TABLES: it is the splits, the encoded data, or what `TableFinder` finds.
    """

    def __init__(self, config: DataConfig, owner: Path) -> None:
        self.config, self.owner = config, owner
        self.lookups: list[Lookup] = []
        for section, kind in LOOKUPS.items():
            for settings in config.lookups:
                if isinstance(settings, section):
                    lookup = resolve_name(kind)(settings, config, owner / TABLES, list(self.lookups))
                    self.lookups += [*lookup.steps(), lookup]

    def complete(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Canonical rows with every added input."""
        for lookup in self.lookups:
            rows = lookup.fill(rows)
        return rows

    def opened(self) -> Self:
        """With every file read or mapped now, so that the folder may be replaced while it is in use."""
        for lookup in self.lookups:
            lookup.open()
        return self

    def warm_up(self) -> None:
        for lookup in self.lookups:
            lookup.warm_up()

    def including(self, labelled: Rereadable) -> Self:
        """A copy for scoring these examples, in which each has the earlier ones in its past."""
        tables = copy(self)
        tables.lookups = [lookup.including(labelled) for lookup in self.lookups]
        return tables

    def remove_private(self) -> None:
        for lookup in self.lookups:
            lookup.remove_private()

    def shared_with(self, config: DataConfig, own: Callable[[], "Tables"]) -> "Tables":
        """For another model's settings: these tables where they are stored as it needs them, and else its `own`."""
        tables, stored = Tables(config, self.owner), {lookup.name: lookup.stored_settings for lookup in self.lookups}
        for lookup in tables.lookups:
            if stored.get(lookup.name) != lookup.stored_settings:
                lookup.folder = own().owner / TABLES
        return tables

    def means_the_same(self, config: DataConfig) -> bool:
        """Whether an added input holds what the one of its name does with those settings."""
        ours, theirs = (
            [lookup.input_settings for lookup in tables.lookups if lookup.input_settings]
            for tables in (self, Tables(config, self.owner))
        )
        return ours == theirs
