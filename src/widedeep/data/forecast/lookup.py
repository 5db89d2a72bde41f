"""The lookup of `data.forecast`."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from widedeep.core.config.aggregates import Aggregate, Aggregates
from widedeep.core.config.data import DataConfig
from widedeep.core.config.forecast import LABEL, Forecast, SeriesInput
from widedeep.core.config.input_type import InputType
from widedeep.core.config.periods import DAY
from widedeep.core.config.split import Split
from widedeep.core.errors import InputError
from widedeep.core.terminal import warn
from widedeep.data.forecast.grid import Grid
from widedeep.data.formats.reader import raw_batches
from widedeep.data.formats.source import Request
from widedeep.data.lookups.aggregates.lookup import AggregateLookup
from widedeep.data.lookups.base import Lookup, Rereadable, TableSource
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.assignment import written_time
from widedeep.data.splits.folder import read_part
from widedeep.data.splits.parts import read_types, store_source
from widedeep.data.values.parse import dtype_of

_ACROSS = {"mean": pl.mean_horizontal, "min": pl.min_horizontal, "max": pl.max_horizontal}
_WEEKS_WATCHED = 8  # for the places in the week at which no series has rows
_ENTRIES, _BATCH_ROWS = "entries.parquet", 1 << 18
MOST_REPEATED = 0.005  # of the rows; a clock that is put back repeats one hour a year


class ForecastLookup(Lookup):
    """A row gets figures of its series' labels, as they were known one horizon before it.

    The figures are aggregates over the numbered steps of a `Grid`, so a gap leaves a lag missing and shifts none.
    Those in the label's unit are divided by the series' level, as the label itself is in training:

        level = max(mean |label| in the level's window, floor)

    Where that window is empty, it takes all of the past. The folder holds the aggregates' index, and the `entries`
    that it was made of: each row's series, time, step and label.
    """

    settings: Forecast
    name = "forecast"
    reads_examples = True

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.config.key_types[self.settings.time], self.settings.step)

    @property
    def source(self) -> TableSource:
        config = self.config
        patterns = [*config.files, *config.validation_files, *config.test_files]
        return TableSource("the series in", patterns, list(read_types(self._of_series_alone)), config.format)

    @property
    def summary(self) -> tuple[str, str]:
        own = self.settings
        series = f"a series for each {' and '.join(map(repr, own.series))}" if own.series else "one series"
        past = f"{len(own.inputs)} inputs from its past, relative to its level over {own.level.window}"
        return "Forecast", f"{own.horizon} ahead, in steps of {own.step}; {series}; {past}"

    @property
    def stored_settings(self) -> object:
        own = self.settings
        return self.config.label, own.series, own.time, self.grid, self._past.stored_settings

    @property
    def input_settings(self) -> object:
        return self.settings

    @property
    def _of_series_alone(self) -> DataConfig:
        """The settings that read no more of a row than its series, time and label."""
        alone = self.config.model_copy(update={"joins": [], "aggregates": [], "weight": None, "split": Split()})
        return alone.model_copy(update={"types": alone.key_types})

    @property
    def _key(self) -> list[str]:
        """The entries' names for the columns that name a series."""
        return [str(place) for place in range(len(self.settings.series))]

    @cached_property
    def _past(self) -> AggregateLookup:
        """Its inputs are numbered as those of `settings.past` are, and then by their window."""
        own, inputs = self.settings, dict[str, Aggregate]()
        horizon, season = own.steps(own.horizon), own.steps(own.season or own.step)
        for place, wanted in enumerate(own.past.values()):
            inputs |= {f"{place}.{repeat}": self._in_steps(wanted, repeat) for repeat in range(wanted.repeats)}
        inputs["recent"] = Aggregate(of="mean", column="size", window=str(own.steps(own.level.window)))
        inputs["ever"] = Aggregate(of="mean", column="size")
        inputs["seasonal"] = Aggregate(of="mean", column=LABEL, window="1", before=str(-(-horizon // season) * season))
        inputs["last"] = Aggregate(of="last", column=LABEL)
        numbers = dict.fromkeys([LABEL, "size"], InputType(type="number"))
        table = Aggregates(key=self._key, time="step", delay=str(horizon), types=numbers, inputs=inputs)
        types = {key: self.config.key_types[name] for key, name in zip(self._key, own.series, strict=True)}
        types["step"] = InputType(type="integer")
        config = DataConfig.model_construct(label="", types=types, aggregates=[table])
        return AggregateLookup(table, config, self.path, [])

    def _in_steps(self, wanted: SeriesInput, repeat: int) -> Aggregate:
        steps = self.settings.steps
        before = steps(wanted.before or self.settings.horizon) + (repeat * steps(wanted.every) if wanted.every else 0)
        window = wanted.window and str(steps(wanted.window))
        of = "mean" if wanted.every else wanted.of
        return Aggregate(of=of, column=LABEL, where=wanted.where, window=window, before=str(before))

    def read(self, source: TableSource, scratch: Path) -> Iterator[pl.DataFrame]:
        config, files = self._of_series_alone, []
        for place, (path, name) in enumerate(source.files.items()):
            (folder := scratch / str(place)).mkdir()
            request = Request(name, read_types(config), other_names=config.other_names)
            batches = raw_batches(path, request, source.format, config.total_row)
            files += [folder / part.file for part in store_source(batches, folder, config, "train", {}).parts]
        if not files:
            raise InputError(f"{', '.join(source.files.values())} has no labelled rows.", fix="Give the series' past")
        return map(read_part, files)

    def store(self, entries: Iterable[pl.DataFrame], scratch: Path) -> None:
        given = pl.concat(map(self._entries_of, entries))
        if (repeats := given.height - self._store(given, scratch)) > MOST_REPEATED * given.height:
            warn(f"{repeats:,} rows repeat another's series and time. Only the last of each is in the past of others.")

    def _store(self, entries: pl.DataFrame, scratch: Path) -> int:
        """Returns how many are kept: of those with one series and step, the last."""
        if entries.is_empty():
            raise InputError("No labelled row has a series and a time.", fix="Check data.forecast")
        entries = entries.unique([*self._key, "step"], keep="last").sort(*self._key, "step")
        self.path.mkdir(parents=True)
        with (self.path / _ENTRIES).open("wb") as file:
            entries.rechunk().write_parquet(file)
        self._past.store(entries.with_columns(size=pl.col(LABEL).abs()).iter_slices(_BATCH_ROWS), scratch)
        return entries.height

    @cached_property
    def _entries(self) -> pl.DataFrame:
        return read_part(self.path / _ENTRIES)

    def _entries_of(self, rows: pl.DataFrame) -> pl.DataFrame:
        own = {"time": rows[self.settings.time], LABEL: rows[self.config.label]}
        return self._places(rows).with_columns(**own).drop_nulls()

    def _places(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Each row's series and step."""
        series = [rows[name].alias(key) for key, name in zip(self._key, self.settings.series, strict=True)]
        return pl.DataFrame([*series, self.grid.numbers(rows[self.settings.time]).alias("step")])

    def including(self, labelled: Rereadable) -> Self:
        """Where both have a row of one series and step, the labelled one counts."""
        if not (batches := [self._entries_of(rows) for rows in labelled() if rows.height]):
            return self
        folder = Path(tempfile.mkdtemp(prefix="widedeep-"))
        lookup = type(self)(self.settings, self.config, folder, self.earlier)
        weakref.finalize(lookup, shutil.rmtree, folder, ignore_errors=True)
        lookup._store(pl.concat([self._entries, *batches]), folder)
        return lookup

    def open(self) -> None:
        self._past.open()
        _ = self._entries

    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        own, figures = self.settings, self._figures(rows)
        level = figures["recent"].fill_null(figures["ever"]).clip(own.level.floor).fill_null(own.level.usual)
        inputs = [level.alias(own.level.name)]
        for place, (name, wanted) in enumerate(own.past.items()):
            windows = [f"{place}.{repeat}" for repeat in range(wanted.repeats)]
            values = figures.select(_ACROSS[wanted.of](windows)).to_series() if wanted.every else figures[windows[0]]
            inputs.append((values / level if wanted.is_relative else values).alias(name))
        return rows.with_columns(inputs)

    def seasonal_naive(self, rows: pl.DataFrame) -> np.ndarray:
        """The newest known label at each row's place in the season, or else the newest at all, or the usual level."""
        figures = self._figures(rows)
        return figures["seasonal"].fill_null(figures["last"]).fill_null(self.settings.level.usual).to_numpy()

    def _figures(self, rows: pl.DataFrame) -> pl.DataFrame:
        places = self._places(rows)
        if (beyond := places["step"] > self._furthest).any():
            time = self.settings.time
            newest = (times.sort()[-1] for times in (rows[time].filter(beyond), self._entries["time"]))
            asked, known = (written_time(own, self.config) for own in newest)
            raise InputError(
                f"A row's {time!r} is {asked}, but the labels end at {known}, and the model forecasts "
                f"{self.settings.horizon} ahead.",
                fix="Give it newer labels, in the project's data or with --events, or train for a longer horizon",
            )
        return self._past.fill(places)

    @cached_property
    def _last_entries(self) -> pl.DataFrame:
        entries = self._entries
        return entries.unique(self._key, keep="last", maintain_order=True) if self._key else entries.tail(1)

    def are_behind(self, rows: pl.DataFrame) -> pl.Series:
        """Which rows lack a past that others have, as their series' labels end earlier. Null for an unknown series."""
        places, last = self._places(rows), self._last_entries.select(*self._key, last="step")
        found = (
            places.join(last, self._key, "left", maintain_order="left") if self._key else places.join(last, how="cross")
        )
        known = (found["step"] - self.settings.steps(self.settings.horizon)).clip(upper_bound=self._end)
        return found["last"] < known.fill_null(self._end)

    @property
    def last_time(self) -> float:
        """Of the newest label."""
        return float(self._last_entries["time"].to_numpy().max())

    @property
    def _end(self) -> int:
        return int(self._past.index.times[-1])

    def _open(self, coming: np.ndarray) -> np.ndarray:
        """Less the steps at which no series has rows, as on weekends."""
        steps, week = self._past.index.times, self.grid.week
        if not week or steps[-1] - steps[0] < 2 * week:
            return coming
        return coming[np.isin(coming % week, steps[steps > steps[-1] - _WEEKS_WATCHED * week] % week)]

    @cached_property
    def _furthest(self) -> int:
        """The last step that gets all the past that a training row had."""
        following = self._open(self._end + 1 + np.arange(self.grid.week or 1))[0]
        return int(following) - 1 + self.settings.steps(self.settings.horizon)

    def next_rows(self, at: float | None) -> pl.DataFrame:
        """The key and time of each series at each step of the horizon after `at`, by default the labels' end."""
        own, end = self.settings, self._end if at is None else self.grid.numbers(pl.Series([at]))[0]
        coming = self._open(np.arange(end, self._furthest if at is None else end + own.steps(own.horizon)) + 1)
        pairs = self._last_entries.join(pl.DataFrame({"next": coming}), how="cross", maintain_order="left_right")
        times = self.grid.later(pairs["time"], pairs["next"] - pairs["step"]).alias(own.time)
        columns = [*(pairs[key].alias(name) for key, name in zip(self._key, own.series, strict=True)), times]
        if hour := self.grid.kind.hour:
            kind = self.config.types[hour]
            columns.append((times % DAY / (1 if kind.type == "datetime" else 3600)).cast(dtype_of(kind)).alias(hour))
        return pl.DataFrame(columns)


def forecast_lookup(tables: Tables) -> ForecastLookup:
    return next(lookup for lookup in tables.lookups if isinstance(lookup, ForecastLookup))
