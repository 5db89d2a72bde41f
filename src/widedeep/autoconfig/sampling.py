"""A sample from all over the data, in bounded memory. The head alone misleads, as files are often sorted."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import parquet

from widedeep.config.data import FileFormat
from widedeep.sources.columns import match_columns
from widedeep.sources.formats.decimals import find_decimal
from widedeep.sources.formats.decoding import Lines, count_lines
from widedeep.sources.formats.source import Request
from widedeep.sources.frames import from_values
from widedeep.sources.numbers import to_numbers
from widedeep.sources.reading import raw_batches, read_sample
from widedeep.sources.texts import as_strings
from widedeep.support.errors import InputError

READ_WHOLE_BYTES = 48 << 20  # on disk; of more than this, only excerpts are parsed
_MAX_ROWS, _MAX_CELLS, _MAX_BYTES = 200_000, 4_000_000, 128 << 20
_EXCERPT_BYTES = 16 << 20
_BLOCK_BYTES = 1 << 20
_MAX_ROW_GROUPS = 64


@dataclass(frozen=True)
class Sample:
    """Rows in their order, untyped, with a point as the decimal mark. `rows` is how many the data has, or about."""

    frame: pl.DataFrame
    rows: int

    @property
    def is_whole(self) -> bool:
        return self.frame.height == self.rows


def sample_frames(frames: Iterable[pl.DataFrame]) -> Sample:
    """Every row has the same chance, which halves whenever the sample outgrows its bounds."""
    random, chance = np.random.default_rng(0), 1.0
    held: list[pl.DataFrame] = []
    rows, fullness = 0, 0.0

    def thinned(frame: pl.DataFrame, share: float) -> pl.DataFrame:
        return frame if share == 1 else _compact(frame.filter(pl.Series(random.random(frame.height) < share)))

    for frame in frames:
        rows += frame.height
        held.append(thinned(frame, chance))
        fullness += _fullness(held[-1])
        while fullness > 1:
            held, chance, fullness = [thinned(piece, 0.5) for piece in held], chance / 2, fullness / 2
    return Sample(_stacked(held), rows)


def sample_files(formats: dict[Path, FileFormat], *, skip_broken: bool = False) -> Sample:
    size = sum(path.stat().st_size for path in formats)
    unread = 0

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal unread
        for path, format in formats.items():
            if size <= READ_WHOLE_BYTES or format.kind == "xlsx":
                pieces = _whole(path, format, skip_broken)
            else:
                excerpt, rows = _excerpt(path, format, _EXCERPT_BYTES / size, skip_broken)
                pieces, unread = iter([excerpt]), unread + max(rows - excerpt.height, 0)
            yield from _with_decimal_points(pieces, path, format)

    sample = sample_frames(frames())
    return Sample(sample.frame, sample.rows + unread)


def with_rare_labels(sample: Sample, formats: dict[Path, FileFormat], label: str) -> Sample:
    """A sample may miss a very rare class. Before the label is refused for having one value, the files are searched."""
    place = match_columns(sample.frame.columns, [label]).get(label)
    if sample.is_whole or place is None or sample.frame.to_series(place).n_unique() != 1:
        return sample
    usual = sample.frame.to_series(place)[0]
    for path, format in formats.items():
        for frame in _with_decimal_points(_whole(path, format, skip_broken=True), path, format):
            if (place := match_columns(frame.columns, [label]).get(label)) is None:
                continue
            if (others := frame.filter(pl.Series([cell != usual for cell in frame.to_series(place)]))).height:
                return Sample(_stacked([sample.frame, others.head(10)]), sample.rows)
    return sample


def _fullness(frame: pl.DataFrame) -> float:
    return max(frame.height / _MAX_ROWS, frame.height * frame.width / _MAX_CELLS, frame.estimated_size() / _MAX_BYTES)


def _compact(frame: pl.DataFrame) -> pl.DataFrame:
    """Filtered text still holds on to the bytes of the rows that went."""
    return frame.with_columns(column + "" for column in frame.iter_columns() if column.dtype == pl.String)


def _stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One frame, though files may differ in their columns' order, case and types."""
    if not frames or all(frame.schema == frames[0].schema for frame in frames):
        return pl.concat(frames, rechunk=True) if frames else pl.DataFrame()
    names: list[str] = []
    for frame in frames:
        known = match_columns(frame.columns, names).values()
        names += [name for place, name in enumerate(frame.columns) if place not in known]
    places = [match_columns(frame.columns, names) for frame in frames]
    columns = []
    for name in names:
        pieces = (
            frame.to_series(place[name]).to_list() if name in place else [None] * frame.height
            for frame, place in zip(frames, places, strict=True)
        )
        columns.append(from_values(name, [value for piece in pieces for value in piece]))
    return pl.DataFrame(columns)


def _whole(path: Path, format: FileFormat, skip_broken: bool) -> Iterator[pl.DataFrame]:
    for batch in raw_batches(path, Request(str(path)), format):
        if not skip_broken:
            batch.refuse()
        yield batch.frame


def _excerpt(path: Path, format: FileFormat, share: float, skip_broken: bool) -> tuple[pl.DataFrame, int]:
    """About `share` of a file's rows, and how many it has."""
    head = next(raw_batches(path, Request(str(path), block_bytes=_BLOCK_BYTES), format))
    if not skip_broken:
        head.refuse()
    if format.kind == "parquet":
        return _of_row_groups(path, share) if head.frame.height else (head.frame, 0)
    if format.kind == "tfrecord" or not head.bytes_read:  # records and arrays can only be read from their start
        rows = int(head.frame.height * path.stat().st_size / (head.bytes_read or _BLOCK_BYTES))
        return read_sample(path, format, max(int(rows * share), 1)), rows
    names = head.frame.columns if format.kind == "csv" else None
    plain = format.model_copy(update={"encoding": "utf-8", "skip_rows": 0, "names": names})
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "excerpt"
        lines, copied = _copy_windows(path, format, share, copy)
        frame = _stacked(list(_whole(copy, plain, skip_broken=True))) if copied else head.frame
    return frame, frame.height * lines // copied if copied else lines


def _of_row_groups(path: Path, share: float) -> tuple[pl.DataFrame, int]:
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            total, count = file.metadata.num_rows, file.num_row_groups
            groups = np.unique(np.linspace(0, count - 1, _MAX_ROW_GROUPS).astype(int)).tolist()
            chance = min(share, _MAX_ROWS / total) * count / len(groups)
            random = np.random.default_rng(0)
            batches = file.iter_batches(8192, row_groups=groups)
            kept = [pl.DataFrame(batch.filter(random.random(len(batch)) < chance)) for batch in batches]
            return pl.concat(kept), total
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged ({str(error).splitlines()[0]}). Copy or export it again.") from None


def _copy_windows(path: Path, format: FileFormat, share: float, copy: Path) -> tuple[int, int]:
    """Copy the last lines of every block. Returns how many lines there are, and how many were copied."""
    lines = copied = quotes = 0
    first = (format.skip_rows or 0) + (format.kind == "csv" and not format.names)
    with copy.open("wb") as target:
        for block in Lines(path, str(path), format.encoding, _BLOCK_BYTES):
            skipped = max(first - lines, 0)
            lines += count_lines(block)
            block = b"".join(block.split(b"\n", skipped)[skipped:])
            start = block.rfind(b"\n", 0, int((len(block) - 1) * (1 - min(share, 1)))) + 1
            window = block[start:].split(b"\n")[:-1]
            if format.kind == "csv" and b'"' in block:
                # A line ends a row only after an even count of quotes, unless a stray one has upset the count.
                counts = np.cumsum([quotes + block.count(b'"', 0, start), *(line.count(b'"') for line in window)])
                ends, quotes = np.flatnonzero(counts % 2 == 0), counts[-1]
                window = window[ends[0] : ends[-1]] if len(ends) else window
            target.writelines(line + b"\n" for line in window)
            copied += len(window)
    return lines - first, copied


def _with_decimal_points(frames: Iterable[pl.DataFrame], path: Path, format: FileFormat) -> Iterator[pl.DataFrame]:
    """Files may differ in their decimal marks, so commas become points before the rows meet."""
    decimal = format.decimal
    for frame in frames:
        if format.kind in ("csv", "xlsx") and format.delimiter != ",":
            decimal = decimal or find_decimal(frame, Request(str(path)), format.delimiter)
        yield frame.with_columns(map(_repointed, frame.iter_columns())) if decimal == "," else frame


def _repointed(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String or not (marked := column.str.contains(r"\A[^\p{L}]*\d[.,]\d[^\p{L}]*\z")).any():
        return column
    numbers = to_numbers(column.set(~marked, None), (), ",")[0]
    return as_strings(numbers).fill_null(column).alias(column.name)
