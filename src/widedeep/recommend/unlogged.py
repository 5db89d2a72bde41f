"""Labelled rows that are scored together and that the log may lack. Each has the earlier ones in its history."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.data.lookups.timeline import LAST_TICK, Timeline, paired
from widedeep.data.values.instants import select_with_exact
from widedeep.recommend.histories import Histories
from widedeep.recommend.log import EventLog, are_events, codes_of

_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


class UnloggedRows:
    """The rows add to their users' histories only. What the log knows of items and pairs stays as it is."""

    def __init__(self, log: EventLog, config: DataConfig, batches: Iterable[pl.DataFrame]) -> None:
        self._log, self._user = log, log.settings.user
        names = *log.settings.key, log.settings.time, config.label
        rows = pl.concat(select_with_exact(b, [n for n in names if n in b]) for b in batches).drop_nulls(self._user)
        self._events = rows.filter(are_events(rows, config))
        # Negative rows are many and are only counted, as a rate of the events alone would be too high.
        users, times = codes_of(rows[self._user], log.users), log.moments(rows)
        earlier, until = (log.user_rows.counts(users, np.searchsorted(log.times, times, s)) for s in _SIDES)
        self._users, (self._times, ticks) = rows[self._user].unique().sort(), np.unique(times, return_inverse=True)
        stamps = np.sort(paired(codes_of(rows[self._user], self._users), ticks)[earlier == until])
        self._unlogged = Timeline.of(stamps >> 32, stamps & LAST_TICK)

    def histories(self, rows: pl.DataFrame) -> Histories:
        users = rows[self._user]
        found = self._log.histories(rows, self._events.filter(self._events[self._user].is_in(users.implode())))
        added = self._unlogged.counts(codes_of(users, self._users), np.searchsorted(self._times, found.times))
        return replace(found, row_counts=found.row_counts + added)
