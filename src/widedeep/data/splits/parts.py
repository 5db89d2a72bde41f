"""Parsing a source's rows and storing them as parts: Parquet files that each fit in memory and belong to one split."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from pyarrow import parquet

from widedeep.core.background import in_threads
from widedeep.core.config.data import DataConfig
from widedeep.core.config.input_type import InputType
from widedeep.core.digests import file_digest
from widedeep.core.errors import InputError
from widedeep.data.examples import examples_of
from widedeep.data.formats.source import RawBatch
from widedeep.data.splits.assignment import split_by_hash, split_column_type
from widedeep.data.splits.folder import ALL_SPLITS
from widedeep.data.values.frames import flattened, list_items, rebatched, value_counts
from widedeep.data.values.instants import exact_times
from widedeep.data.values.labels import check_class_count, example_types, parse_examples
from widedeep.data.values.problems import Locate, Problem, problems_where
from widedeep.data.values.times import are_counts_like_dates

_CELLS_PER_PART = 2_000_000
_MAX_PART_ROWS = 1 << 18
_MAX_PART_BYTES = 128 << 20


@dataclass(frozen=True)
class Part:
    """A Parquet file of rows, with the figures that the splits' checks and summary need, so that none reads it."""

    file: str
    split: str | None  # None until the cut-offs in time, or the joined groups, are known
    rows: int
    digest: str
    label_counts: dict[str, int]
    label_range: list[float] | None
    weight: float | None
    times: list[float] | None  # the oldest and the newest, under a split by time
    has_all_times: bool = True


@dataclass
class StoredRows:
    """The parts of one source, which is a file or a series of frames, and the rows that were skipped."""

    parts: list[Part] = field(default_factory=list)
    first_places: dict[str, str] = field(default_factory=dict)  # the file and line where each label first stands
    skipped: int = 0
    first_skipped: str = ""
    unmatched: list[int] = field(default_factory=list)  # rows without a match, for each lookup
    first_unmatched: list[str] = field(default_factory=list)
    early: list[int] = field(default_factory=list)  # rows that are older than their key's first entry
    ignored: list[str] = field(default_factory=list)  # the file's columns that aren't read

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(**{**plain, "parts": [Part(**part) for part in plain["parts"]]})


def stored_types(config: DataConfig) -> dict[str, InputType]:
    """The columns that a split holds."""
    return read_types(config) | {name: config.types[name] for name in config.added}


def read_types(config: DataConfig) -> dict[str, InputType]:
    """The columns that are read from the files: inputs, labels, the weight and the split's columns."""
    types = example_types(config, config.own_types)
    if config.split.column:
        types.setdefault(config.split.column, split_column_type(config))
    if config.split.group:
        types.setdefault(config.split.group, InputType(type="text"))
    return {name: kind for name, kind in types.items() if name not in config.added} | config.further_types


def store_source(
    batches: Iterable[RawBatch],
    folder: Path,
    config: DataConfig,
    split: str | None,
    shares: Mapping[str, float],
) -> StoredRows:
    """Type a source's rows and write them into `folder`: all for one `split`, or else divided by the `shares`."""
    source = StoredRows()
    types = read_types(config)
    typed = (_usable_rows(batch, config, types, source, divided=split is None) for batch in batches)
    rows = min(_MAX_PART_ROWS, _CELLS_PER_PART // (len(types) - len(config.further_types)))

    def write(number: int, frame: pl.DataFrame) -> list[Part]:
        pieces: Iterable[tuple[str | None, pl.DataFrame]] = [(split, frame)]
        if split is None and not config.is_split_late:
            pieces = by_split(frame, split_by_hash(frame, config, shares["validation"], shares["test"], number * rows))
        return [
            write_part(piece, folder / f"{number:06}-{name or 'all'}.parquet", name, config) for name, piece in pieces
        ]

    for parts in in_threads(write, enumerate(rebatched(typed, rows, _MAX_PART_BYTES))):
        source.parts += parts
    return source


def by_split(frame: pl.DataFrame, places: np.ndarray) -> Iterator[tuple[str, pl.DataFrame]]:
    for place, name in enumerate(ALL_SPLITS):
        if (chosen := places == place).any():
            yield name, frame.filter(pl.Series(chosen))


def write_part(frame: pl.DataFrame, path: Path, split: str | None, config: DataConfig) -> Part:
    """Write a part. Its file is read-only, since the cache and any number of splits may share it."""
    parquet.write_table(
        frame.rechunk().to_arrow(),
        path,
        compression="lz4",
        write_statistics=False,
        use_dictionary=False,
        store_schema=False,
    )
    path.chmod(path.stat().st_mode & ~0o222)
    labels = flattened(frame[config.label])
    named = labels.dtype == pl.String
    times = None
    if config.split.by == "time":
        times = pl.Series(exact_times(frame, config.split.column or "").real, nan_to_null=True)
    return Part(
        file=path.name,
        split=split,
        rows=frame.height,
        digest=file_digest(path),
        label_counts=value_counts(labels) if named else {},
        label_range=None if named else _range(labels),
        weight=float(frame[config.weight].sum()) if config.weight else None,
        times=None if times is None else _range(times),
        has_all_times=times is None or not times.has_nulls(),
    )


def _range(column: pl.Series) -> list[float] | None:
    values = column.drop_nulls().to_numpy()
    return [float(values.min()), float(values.max())] if len(values) else None


def _usable_rows(
    batch: RawBatch, config: DataConfig, types: Mapping[str, InputType], source: StoredRows, *, divided: bool
) -> pl.DataFrame:
    examples = examples_of(config)
    frame, problems = parse_examples(
        batch.frame, config, types, None, batch.decimal, optional=examples.skips_unlabelled
    )
    advice = "Fill it in, or set data.bad_rows=skip to leave such rows out."
    problems += examples.problems(frame, advice)
    if divided and config.split.by == "time" and not config.split.is_refit:  # a refit learns from such rows
        times = frame[config.split.column or ""]
        problems += problems_where(times.is_null(), times, lambda _: f"the split needs this row's time. {advice}")
    if divided and config.split.by == "time":
        _refuse_counts_like_dates(batch, config)
    if config.bad_rows == "error":
        batch.refuse(problems)
    usable = _count_skipped(batch, problems, source)
    if config.make_task().has_classes and not config.classes:
        _note_first_places(frame[config.label], usable, batch.locate, source)
        check_class_count(len(source.first_places), config)
    frame = frame.filter(pl.Series(usable)) if problems else frame
    return frame.filter(frame[config.label].is_not_null()) if examples.skips_unlabelled else frame


def _refuse_counts_like_dates(batch: RawBatch, config: DataConfig) -> None:
    name = config.split.column or ""
    has_type = config.split.format or name in config.own_types
    if not has_type and are_counts_like_dates(batch.frame[name], config.missing):
        cause = f"Column {name!r} holds numbers such as 20240131, of which only some are dates."
        raise InputError(cause, fix="Correct the others if it holds dates", setting="data.split.format=count")


def _count_skipped(batch: RawBatch, problems: list[Problem], source: StoredRows) -> np.ndarray:
    usable = np.ones(batch.frame.height, bool)
    for problem in problems:
        usable[problem.rows] = False
    source.first_skipped = source.first_skipped or str(batch.first_fault(problems) or "")
    source.skipped += len(batch.broken) + int((~usable).sum())
    return usable


def _note_first_places(labels: pl.Series, usable: np.ndarray, locate: Locate, source: StoredRows) -> None:
    """Remember where each label first stands, as only the whole data shows which of them is a stray one."""
    rows = np.flatnonzero(usable)
    labels = labels.gather(rows)
    if labels.dtype == pl.List:
        labels, lengths = list_items(labels)
        rows = np.repeat(rows, lengths)
    for place in labels.arg_unique():
        if labels[place] not in source.first_places:
            source.first_places[labels[place]] = locate(int(rows[place]))
