"""Dividing rows into segments by the values of their columns."""

import tempfile
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from widedeep.core.columns.rounding import rounded_within
from widedeep.core.config.input_type import InputType
from widedeep.core.config.periods import DAY
from widedeep.core.config.report import segments_problem
from widedeep.core.errors import InputError
from widedeep.core.zones import offsets_at
from widedeep.data.splits.folder import read_part
from widedeep.data.splits.parts import stored_types
from widedeep.data.values.labels import implied_labels
from widedeep.data.values.problems import shown
from widedeep.features.private_statistics import computed_columns, listed_values
from widedeep.features.profile import short_hashes
from widedeep.serving.folder import ModelFolder

FEWEST_ROWS = 30  # of a segment. Fewer tell little, and their value or their figures could point to one person.
_FEW_VALUES = 50
_FEW_NUMBERS = 31  # as of hours or days, which are better told apart than cut into quarters
_MOST_POOLED = 0.1  # of the rows, before numbers are cut into quarters instead
_MAX_QUANTITIES = 30
_HELD_CELLS = 4_000_000
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_FIRST_WEEKDAY = 3  # of 1970


class Segment(NamedTuple):
    column: str
    condition: str  # such as "= 'Oslo'", "in (30, 45]", "missing" or "other"
    rows: np.ndarray  # their numbers, rising

    @property
    def name(self) -> str:
        return f"{self.column} {self.condition}"


class SegmentColumns:
    """Gathers the columns that divide a model's rows: `add` each batch, and then iterate over the segments.

    `named` are a user's columns, which needn't be inputs. The `usual` ones are the inputs with few values, the
    numbers and the first time. Reports are shared more widely than the data, so of those only the values that the model
    lists are quoted. Many rows wait on disk, and only one column at a time comes back into memory.
    """

    def __init__(self, model: ModelFolder, named: Sequence[str] | None, *, usual: bool = False) -> None:
        config, self._model = model.config, model
        if problem := segments_problem(list(named or ()), config.data):
            raise InputError(problem)
        self._stored, defined, inputs = stored_types(config.data), config.features.columns, config.inputs()
        quantities = {column.sources(defined)[0] for column in computed_columns(config).values() if column.bands}
        self._categories = {name for name, kind in inputs.items() if name not in quantities and kind.type != "datetime"}
        own = {other: name for name in self._stored for other in config.data.other_names.get(name, ())}
        self.named = list(dict.fromkeys(own.get(name, name) for name in named or ()))

        single = [name for name in config.data.types if name in inputs and not inputs[name].is_list]
        if implied_labels(config.data) or not (usual or named is None):  # a ranking scores lists, and not these rows
            single = []
        times = [name for name in single if inputs[name].type == "datetime"]
        steady = quantities & config.watched_inputs().keys()  # unlike a forecast's many lags
        names = [name for name in single if name in self._categories]
        names += [name for name in single if name in steady and name not in times][:_MAX_QUANTITIES]
        self.types = {
            name: self._stored.get(name, InputType(type="text")) for name in [*self.named, *names, *times[:1]]
        }
        self._count = 0
        # Each with the number of its first row, and its columns.
        self._held: list[tuple[int, pl.DataFrame]] = []
        self._written: list[tuple[int, Path, list[str]]] = []

    @property
    def lacking(self) -> list[str]:
        """The named columns that no batch had."""
        seen = {name for _, rows in self._held for name in rows.columns}
        seen |= {name for *_, names in self._written for name in names}
        return [name for name in self.named if name not in seen]

    def add(self, batch: pl.DataFrame) -> None:
        """Canonical rows. Where they lack a column, they are in none of its segments."""
        for name in [name for name in self.types if name in batch and self._has_too_many(name, batch[name])]:
            del self.types[name]
        rows = pl.DataFrame([batch[name] for name in self.types if name in batch])
        if self._held and self._held[-1][1].schema == rows.schema:
            self._held[-1] = self._held[-1][0], self._held[-1][1].vstack(rows)
        else:
            self._held.append((self._count, rows))
        self._count += batch.height
        if sum(rows.height * rows.width for _, rows in self._held) > _HELD_CELLS:
            for start, rows in self._held:
                with (path := Path(self._scratch.name, str(len(self._written)))).open("wb") as file:
                    rows.write_parquet(file, compression="lz4", statistics=False)
                self._written.append((start, path, rows.columns))
            self._held = []

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="widedeep-")

    def __iter__(self) -> Iterator[Segment]:
        for name in self.types:
            pieces = [(start, read_part(path, [name])[name]) for start, path, names in self._written if name in names]
            pieces += [(start, rows[name]) for start, rows in self._held if name in rows]
            if not pieces or self._has_too_many(name, values := pl.concat([own for _, own in pieces])):
                continue
            numbers = np.concatenate([np.arange(start, start + len(own), dtype=np.uint32) for start, own in pieces])
            kind = self.types[name]
            parts = _by_clock(values, kind) if kind.type == "datetime" else {}
            parts = (self._divided(name, values) if name in self.named or not parts else {}) | parts
            for condition, rows in parts.items():
                if FEWEST_ROWS <= len(rows) < self._count:
                    yield Segment(name, condition, numbers[rows])

    def _has_too_many(self, name: str, values: pl.Series) -> bool:
        return name not in self.named and name in self._categories and values.drop_nulls().n_unique() > _FEW_VALUES

    def _divided(self, name: str, values: pl.Series) -> dict[str, np.ndarray]:
        """The places of the values that meet each condition."""
        if name not in self._stored and (numbers := values.cast(pl.Float64, strict=False)).count() == values.count():
            is_exact = not (numbers.abs() >= 2**53).any()  # unlike long ids
            values = numbers.fill_nan(None) if is_exact else values  # it has no declared type, and was read as text
        is_time, known = self.types[name].type == "datetime", values.drop_nulls()
        counts = known.alias("value").value_counts().sort("count", "value", descending=[True, False])
        common = counts.filter(pl.col("count") >= FEWEST_ROWS).head(_FEW_VALUES)
        is_quantity = values.dtype.is_numeric() and name not in self._categories and counts.height > 1
        is_spread = counts.height > _FEW_NUMBERS or common["count"].sum() < (1 - _MOST_POOLED) * len(known)
        if is_quantity and name not in self.named:
            # One person may have many rows, so only numbers like hours or counts are quoted, and never a salary.
            distinct = counts["value"].cast(pl.Float64).to_numpy()
            is_spread |= bool((distinct % 1).any() or np.ptp(distinct) >= _FEW_NUMBERS)
        if common.is_empty() and not is_quantity:
            return {"missing": np.flatnonzero(values.is_null().to_numpy())}
        if is_quantity and (is_time or is_spread):
            edges = _quartiles(known, is_time)
            texts = [_time(edge) if is_time else _number(edge) for edge in edges]
            conditions = [f"≤ {texts[0]}", *(f"in ({low}, {high}]" for low, high in pairwise(texts)), f"> {texts[-1]}"]
            codes = np.searchsorted(np.array(edges), values.fill_null(0).to_numpy())
        else:
            listed = common["value"].sort()
            conditions = [*self._conditions(name, listed), "other"]
            codes = values.replace_strict(listed, range(len(listed)), default=len(listed)).fill_null(0).to_numpy()
        codes = np.where(values.is_null().to_numpy(), len(conditions), codes).astype(np.uint8)
        ends = np.cumsum(np.bincount(codes, minlength=len(conditions) + 1))[:-1]
        return dict(zip([*conditions, "missing"], np.split(np.argsort(codes, kind="stable"), ends), strict=True))

    def _conditions(self, name: str, values: pl.Series) -> list[str]:
        cells, is_private = values.to_list(), name in self._categories and name not in self.named
        quoted = listed_values(name, cells, self._model.config, self._model.statistics) if is_private else set(cells)
        quote = _number if values.dtype.is_numeric() else shown if len(set(map(shown, cells))) == len(cells) else repr
        codes = short_hashes(values).tolist() if len(quoted) < len(cells) else cells
        texts = [f"= {quote(c)}" if c in quoted else f"with hash {h:04x}" for c, h in zip(cells, codes, strict=True)]
        return [text if texts.count(text) == 1 else f"{text} ({place + 1})" for place, text in enumerate(texts)]


def _by_clock(seconds: pl.Series, kind: InputType) -> dict[str, np.ndarray]:
    """The places of the times in each hour and on each weekday, by their own clock."""
    known = np.flatnonzero(seconds.is_not_null().to_numpy())
    instants = seconds.drop_nulls().to_numpy()
    days, rest = np.divmod(instants + offsets_at(instants, kind.zone), DAY)
    hours, weekdays = rest // 3600, (days + _FIRST_WEEKDAY) % 7
    parts = {f"in hour {hour}": known[hours == hour] for hour in range(24)} if rest.any() else {}
    return parts | {f"on a {day}": known[weekdays == place] for place, day in enumerate(_WEEKDAYS)}


def _quartiles(values: pl.Series, is_time: bool) -> list[Any]:
    """Up to three rising edges, rounded so that they read well and quote nobody's cell."""
    ordered = np.sort(values.to_numpy())
    below_largest = np.searchsorted(ordered, ordered[-1]) - 1  # so that the last band is never empty
    edges = np.unique(ordered[np.minimum((len(ordered) - 1) * np.arange(1, 4) // 4, below_largest)]).tolist()
    ends = [ordered[0].item(), *edges, ordered[-1].item()]
    gaps = [min(edge - low or np.inf, high - edge) for low, edge, high in zip(ends, edges, ends[2:], strict=False)]
    if is_time:
        unit = next((unit for unit in (DAY, 3600, 60) if unit <= min(gaps) / 4), 1)
        return sorted({edge // unit * unit for edge in edges})
    common = ordered[:FEWEST_ROWS][-1]  # if so many rows have the smallest value, it stays as it is
    return [
        edge if edge == common == ends[0] else rounded_within(edge, gap / 2)
        for edge, gap in zip(edges, gaps, strict=True)
    ]


def _number(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")
