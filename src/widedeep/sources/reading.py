"""Reading a file of any kind as canonical rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType

import polars as pl

from widedeep.config.data import DataConfig, FileFormat, InputType
from widedeep.sources.examples import example_types, parse_examples
from widedeep.sources.formats import csv, jsonl, parquet, tfrecord, xlsx
from widedeep.sources.formats.decoding import wide_or_marked_encoding
from widedeep.sources.formats.source import RawBatch, Request
from widedeep.sources.formats.streams import read_head
from widedeep.sources.frames import from_values
from widedeep.sources.values import parse_frame
from widedeep.support.errors import InputError
from widedeep.support.terminal import warn

KEPT_PREFIX = "kept:"

_READERS = {"csv": csv, "jsonl": jsonl, "parquet": parquet, "tfrecord": tfrecord, "xlsx": xlsx}
_DETECTED = FileFormat()
_SAMPLE_BLOCK_BYTES = 1 << 20
_MAX_SAMPLE_BYTES = 256 << 20


def read_for_scoring(
    path: Path,
    config: DataConfig,
    types: Mapping[str, InputType],
    *,
    format: FileFormat = _DETECTED,
    keep: Sequence[str] = (),
    labelled: bool = False,
    classes: Sequence[str] | None = None,
) -> Iterator[pl.DataFrame]:
    """Every row in order, of a file that may be saved otherwise than those which `config` describes.

    The canonical columns of `types` come first, then with `labelled` the label and weight, then those of `keep`,
    untouched and prefixed. A file with a header and no rows gives one empty batch.
    """
    types = example_types(config, types) if labelled else types
    request = Request(str(path), types, keep, fallback=config.format, label=config.label)
    for batch in raw_batches(path, request, format):
        if labelled:
            frame, problems = parse_examples(batch.frame, config, types, classes, batch.decimal)
        else:
            frame, problems = parse_frame(batch.frame, types, config.missing, batch.decimal)
        batch.refuse(problems)
        yield frame.hstack([batch.frame[name].alias(KEPT_PREFIX + name) for name in dict.fromkeys(keep)])


def detect_format(path: Path, given: FileFormat = _DETECTED) -> FileFormat:
    """`given`, with what the head of the file shows. An encoding or decimal mark that it leaves open stays None."""
    request = Request(str(path))
    reader, given = _reader(path, request.name, given)
    return reader.detect(path, request, given)


def read_sample(path: Path, format: FileFormat = _DETECTED, rows: int = 100_000) -> pl.DataFrame:
    """The first rows with all their columns, untyped: text from text files, and others' values as they are stored."""
    frames: list[pl.DataFrame] = []
    for batch in raw_batches(path, Request(str(path), block_bytes=_SAMPLE_BLOCK_BYTES), format):
        batch.refuse()
        frames.append(batch.frame)
        if sum(map(len, frames)) >= rows or sum(frame.estimated_size() for frame in frames) > _MAX_SAMPLE_BYTES:
            break
    if all(frame.schema == frames[0].schema for frame in frames):
        return pl.concat(frames).head(rows)
    # Records may bring new columns, and new types of value, at any row.
    names = dict.fromkeys(name for frame in frames for name in frame.columns)
    return pl.DataFrame([_joined(frames, name) for name in names]).head(rows)


def raw_batches(path: Path, request: Request, format: FileFormat) -> Iterator[RawBatch]:
    reader, format = _reader(path, request.name, format)
    empty_rows = 0
    for batch in reader.read(path, request, format):
        empty_rows += batch.empty_rows
        yield batch
    if empty_rows and request.wanted:
        warn(f"{request.name}: rows whose cells are all empty were taken for blank lines: {empty_rows:,}.")


def _joined(frames: Sequence[pl.DataFrame], name: str) -> pl.Series:
    pieces = (frame[name].to_list() if name in frame else [None] * frame.height for frame in frames)
    return from_values(name, [value for piece in pieces for value in piece])


def _reader(path: Path, name: str, given: FileFormat) -> tuple[ModuleType, FileFormat]:
    head = read_head(path, name, 4096)
    if not head:
        raise InputError(f"{name} is empty. Export it again, or leave it out.")
    kind = given.kind or _kind_of(head, path, name)
    return _READERS[kind], given.model_copy(update={"kind": kind})


def _kind_of(head: bytes, path: Path, name: str) -> str:
    """By content, as names mislead: exports called .xls are often text with tabs."""
    if re.match(rb"PAR1[\x00-\x1f]", head):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "xlsx"
    if tfrecord.starts_with_record(head) or (b"\0" in head and ".tfrec" in path.name.lower()):
        return "tfrecord"
    text = head.decode(wide_or_marked_encoding(head) or "utf-8", errors="ignore").lstrip("\ufeff \t\r\n")
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if re.match(r"<(!doctype|html|\?xml)", text, re.IGNORECASE):
        raise InputError(f"{name} is a web page or XML, not a table. Download it again, or export it as CSV.")
    return "jsonl" if re.match(r'(\[\s*)?\{\s*["}]', text) or path.suffix in (".jsonl", ".ndjson") else "csv"
