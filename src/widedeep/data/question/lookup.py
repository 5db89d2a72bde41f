"""The lookup of `data.question`: its log, from which it is answered for any entity and any window of time."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.config.input_type import InputType
from widedeep.core.config.periods import DAY
from widedeep.core.config.question import Question
from widedeep.core.terminal import warn
from widedeep.data.formats.source import Request
from widedeep.data.lookups.aggregates.clock import Clock
from widedeep.data.lookups.aggregates.index import write_index
from widedeep.data.lookups.base import Lookup, TableSource
from widedeep.data.lookups.side_table import typed_rows
from widedeep.data.lookups.timeline import paired, spread
from widedeep.data.question.expression import Expression
from widedeep.data.question.log import SortedLog, entity_hashes
from widedeep.data.values.instants import exact_times, with_times

_ROWS_AT_ONCE = 1 << 20  # that the expression is given


class QuestionLookup(Lookup):
    """With h the horizon, the label of an entity at time t is answer(t), and an input of `past` is a mean:

        answer(t) = the expression over the entity's rows in (t, t + h]
        past(n)   = mean(answer(t - h), ..., answer(t - n × h))

    The mean leaves out horizons that have no answer, or that ended before the entity's first row. A row without a time
    gets that of the log's end, which the later lookups then see.
    """

    settings: Question
    name = "question"

    @property
    def source(self) -> TableSource:
        return TableSource("the log", self.config.files, list(self._types), self.config.format)

    @property
    def summary(self) -> tuple[str, str]:
        asked = self.settings
        return "Question", f"{asked.predict}, over the rows of each {asked.entity!r} in the next {asked.horizon}"

    @property
    def stored_settings(self) -> object:
        return self._types, self.settings.predict, self.settings.horizon

    @property
    def input_settings(self) -> object:
        return self.settings.predict, self.settings.seconds, self.settings.past, self.settings.ages

    @property
    def _types(self) -> dict[str, InputType]:
        keys = {name: self.config.key_types[name] for name in (self.settings.entity, self.settings.time)}
        return keys | self.settings.types | keys

    @property
    def is_dated(self) -> bool:
        """Otherwise the times are plain numbers, such as weeks since the start."""
        return self._types[self.settings.time].type == "datetime"

    def read(self, source: TableSource, scratch: Path) -> Iterator[pl.DataFrame]:
        config, times = self.config, [self.settings.time]
        for path, name in source.files.items():
            request = Request(name, self._types, other_names=config.other_names)
            yield from typed_rows(path, request, source.format, config, times, total_row=config.total_row)

    def store(self, entries: Iterable[pl.DataFrame], scratch: Path) -> None:
        entity, time, nameless = self.settings.entity, self.settings.time, 0
        names = [entity, *self.expression.columns]

        def measured(rows: pl.DataFrame) -> pl.DataFrame:
            nonlocal nameless
            nameless += rows[entity].null_count()
            keys = {"key": entity_hashes(rows[entity]), "time": self._clock.read(rows, time, round_up=True)}
            values = (rows[name] if rows[name].dtype == pl.String else rows[name].cast(pl.Float64) for name in names)
            return pl.DataFrame(keys | {str(number): own for number, own in enumerate(values)}).drop_nulls("0")

        needs = [{"values", "texts"} if self._types[name].type == "text" else {"values"} for name in names]
        write_index(map(measured, entries), dict(enumerate(needs)), self.path, scratch / "spilled")
        if nameless:
            warn(f"{nameless:,} rows of the log have no {entity!r}, and are left out.")
        if strays := self.log.span.strays:
            warn(f"{strays:,} rows have a {time!r} far from all others. They don't count as the log's start or end.")

    @property
    def _clock(self) -> Clock:
        return Clock(self._types[self.settings.time])

    def open(self) -> None:
        _ = self.log.span, self.expression

    @cached_property
    def log(self) -> SortedLog:
        return SortedLog(self.path, self._clock, self.settings.seconds)

    @cached_property
    def expression(self) -> Expression:
        return Expression(self.settings.predict, list(self._types))

    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        asked = self.settings
        rows = with_times(rows, asked.time, self._types[asked.time], self.log.span.end)
        times, columns = exact_times(rows, asked.time).real, {}
        if asked.past:
            answers = self.past_answers(self.log.codes(rows[asked.entity]), times, max(asked.past.values()))
            columns = {name: mean_of_known(answers[:, :count]) for name, count in asked.past.items()}
        for name, date in asked.ages.items():
            days = (times - rows[date].to_numpy()) / DAY
            columns[name] = np.where(days >= 0, days, np.nan)  # a later date wasn't known yet
        return rows.with_columns(pl.Series(name, values, nan_to_null=True) for name, values in columns.items())

    def answers(self, codes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """[rows]: NaN where there is none, where the entity isn't known yet, and where the log ends too soon."""
        ends = times + self.settings.seconds
        answers = self._over(self.log.after(codes, times), self.log.after(codes, ends))
        is_known = (codes >= 0) & (self.log.firsts[codes] <= times) & (ends <= self.log.span.complete)
        return np.where(is_known, answers, np.nan)

    def past_answers(self, codes: np.ndarray, times: np.ndarray, count: int) -> np.ndarray:
        """[rows, count]: for each of the horizons up to each time, the newest first."""
        edges = times[:, None] - self.settings.seconds * np.arange(count + 1)
        places = self.log.after(codes[:, None], edges)
        is_known = (codes >= 0)[:, None] & (self.log.firsts[codes][:, None] <= edges[:, :-1])
        return np.where(is_known, self._over(places[:, 1:], places[:, :-1]), np.nan)

    def _over(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """The expression over each of these ranges of the log. Cut-offs share many, which are computed once."""
        ranges, inverse = np.unique(np.where(stops > starts, paired(starts, stops), 0), return_inverse=True)
        starts, stops = np.divmod(ranges, 1 << 32)
        batches = np.flatnonzero(np.diff(np.cumsum(stops - starts) // _ROWS_AT_ONCE)) + 1
        answers = []
        for first, last in zip(np.split(starts, batches), np.split(stops, batches), strict=True):
            groups, places = spread(first, last)
            answers.append(self.expression.by_group(self._as_written(places), groups, len(first)))
        return np.concatenate(answers)[inverse]

    def _as_written(self, places: np.ndarray) -> pl.DataFrame:
        """The expression's columns under their own names, with times as timestamps."""
        columns = []
        for measure, name in enumerate(self.expression.columns, 1):
            column, is_time = self.log.values(measure, places).alias(name), self._types[name].type == "datetime"
            column = column.str.to_lowercase() == "true" if name in self.settings.flags else column
            columns.append((column * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")) if is_time else column)
        return pl.DataFrame(columns)

    @cached_property
    def is_condition(self) -> bool:
        return self.expression.over(self._as_written(np.zeros(0, np.int64))).dtype == pl.Boolean


def mean_of_known(values: np.ndarray) -> np.ndarray:
    """Of each row's values other than NaN, or NaN."""
    known = np.count_nonzero(~np.isnan(values), axis=1)
    return np.nansum(values, axis=1) / np.where(known, known, np.nan)
