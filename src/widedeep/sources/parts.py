"""One source's rows, typed and stored as small Parquet files, with the facts that spare reading them again."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from pyarrow import parquet

from widedeep.config.data import DataConfig, InputType
from widedeep.sources.background import in_threads
from widedeep.sources.classes import check_class_count
from widedeep.sources.examples import example_types, parse_examples
from widedeep.sources.formats.source import RawBatch
from widedeep.sources.frames import list_items, rebatched
from widedeep.sources.problems import Locate, Problem, problems_where
from widedeep.sources.splits import SPLITS
from widedeep.sources.splitting import split_by_hash, split_column_type
from widedeep.support.digests import file_digest

_CELLS_PER_PART = 2_000_000
_MAX_PART_ROWS = 1 << 18
_MAX_PART_BYTES = 128 << 20


@dataclass(frozen=True)
class Part:
    """A Parquet file of rows. Its `split` is None while that waits for the cut-offs of a split by time."""

    file: str
    split: str | None
    rows: int
    digest: str
    label_counts: dict[str, int]
    label_range: list[float] | None
    weight: float | None
    times: list[float] | None


@dataclass
class StoredRows:
    """What has become of one file, or of one run of tables."""

    parts: list[Part] = field(default_factory=list)
    first_places: dict[str, str] = field(default_factory=dict)  # of each label
    skipped: int = 0
    first_skipped: str = ""
    unmatched: list[int] = field(default_factory=list)  # rows without a match, for each side table
    first_unmatched: list[str] = field(default_factory=list)

    def plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(**{**plain, "parts": [Part(**part) for part in plain["parts"]]})


def stored_types(config: DataConfig) -> dict[str, InputType]:
    """The columns of a split."""
    return read_types(config) | {name: config.types[name] for name in config.added}


def read_types(config: DataConfig) -> dict[str, InputType]:
    """Those that come from the files."""
    types = example_types(config, config.own_types)
    if config.split.column:
        types.setdefault(config.split.column, split_column_type(config))
    return types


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
    rows = min(_MAX_PART_ROWS, _CELLS_PER_PART // len(types))

    def write(number: int, frame: pl.DataFrame) -> list[Part]:
        pieces: Iterable[tuple[str | None, pl.DataFrame]] = [(split, frame)]
        if split is None and config.split.by not in ("time", "last"):
            pieces = by_split(frame, split_by_hash(frame, config, shares["validation"], shares["test"], number * rows))
        return [
            write_part(piece, folder / f"{number:06}-{name or 'all'}.parquet", name, config) for name, piece in pieces
        ]

    for parts in in_threads(write, enumerate(rebatched(typed, rows, _MAX_PART_BYTES))):
        source.parts += parts
    return source


def by_split(frame: pl.DataFrame, places: np.ndarray) -> Iterator[tuple[str, pl.DataFrame]]:
    for place, name in enumerate(SPLITS):
        if (chosen := places == place).any():
            yield name, frame.filter(pl.Series(chosen))


def write_part(frame: pl.DataFrame, path: Path, split: str | None, config: DataConfig) -> Part:
    """The file is read-only, since the cache and any number of splits may share it."""
    parquet.write_table(
        frame.rechunk().to_arrow(),
        path,
        compression="lz4",
        write_statistics=False,
        use_dictionary=False,
        store_schema=False,
    )
    path.chmod(path.stat().st_mode & ~0o222)
    labels = _label_items(frame[config.label])
    named = labels.dtype == pl.String
    return Part(
        file=path.name,
        split=split,
        rows=frame.height,
        digest=file_digest(path),
        label_counts=dict(sorted(labels.alias("label").value_counts().iter_rows())) if named else {},
        label_range=None if named else _range(labels),
        weight=float(frame[config.weight].sum()) if config.weight else None,
        times=_range(frame[config.split.column or ""]) if config.split.by == "time" else None,
    )


def _label_items(labels: pl.Series) -> pl.Series:
    return list_items(labels)[0] if labels.dtype == pl.List else labels.drop_nulls()


def _range(column: pl.Series) -> list[float] | None:
    values = column.drop_nulls().to_numpy()
    return [float(values.min()), float(values.max())] if len(values) else None


def _usable_rows(
    batch: RawBatch, config: DataConfig, types: Mapping[str, InputType], source: StoredRows, *, divided: bool
) -> pl.DataFrame:
    frame, problems = parse_examples(batch.frame, config, types, None, batch.decimal)
    advice = "Fill it in, or set data.bad_rows=skip to leave such rows out."
    if events := config.events:
        for cells in (frame[name] for name in (events.user, events.item, events.time)):
            problems += problems_where(cells.is_null(), cells, lambda _: f"an event needs this value. {advice}")
    if divided and config.split.by == "time":
        times = frame[config.split.column or ""]
        problems += problems_where(times.is_null(), times, lambda _: f"the split needs this row's time. {advice}")
    if config.bad_rows == "error":
        batch.refuse(problems)
    usable = _count_skipped(batch, problems, source)
    if config.make_task().has_classes and not config.classes:
        _note_first_places(frame[config.label], usable, batch.locate, source)
        check_class_count(len(source.first_places), config)
    return frame.filter(pl.Series(usable)) if problems else frame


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
