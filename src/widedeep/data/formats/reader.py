"""Opening a file of any format, and reading its rows as they are saved or as canonical values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import get_args

import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.file_format import FileFormat, FileKind
from widedeep.core.config.input_type import InputType
from widedeep.core.errors import InputError
from widedeep.core.terminal import warn
from widedeep.data.formats.decimals import ambiguous_numbers, explains_three_digits
from widedeep.data.formats.paths import partition_values
from widedeep.data.formats.source import RawBatch, Request, Source
from widedeep.data.formats.streams import ascii_start, read_head
from widedeep.data.formats.totals import TotalRow, checked_batches
from widedeep.data.values.columns import match_columns
from widedeep.data.values.labels import example_types, implied_labels, parse_examples
from widedeep.data.values.parse import parse_frame

# Each name in `config.data.FileKind` is a module of this package that defines `SOURCE`.
SOURCES: dict[str, type[Source]] = {kind: import_module(f"{__package__}.{kind}").SOURCE for kind in get_args(FileKind)}
KEPT_PREFIX = "kept:"

_DETECTED = FileFormat()


def open_source(path: Path, request: Request, format: FileFormat) -> Source:
    """The reader of `format.kind` or, without one, of the format that the file's content shows."""
    head = read_head(path, request.name, 4096)
    if not head:
        raise InputError(f"{request.name} is empty. Export it again, or leave it out.")
    kind = format.kind or _kind_of(head, path, request.name)
    return SOURCES[kind](path, request, format.model_copy(update={"kind": kind}))


def _kind_of(head: bytes, path: Path, name: str) -> str:
    """The format that a file's content shows. Names mislead: exports called .xls are often text with tabs."""
    start = ascii_start(head).lower()
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if start.startswith((b"<!doctype", b"<html", b"<?xml")):
        raise InputError(f"{name} is a web page or XML, not a table. Download it again, or export it as CSV.")
    return next((kind for kind, source in SOURCES.items() if source.recognizes(head, path)), "csv")


def read_for_scoring(
    path: Path,
    config: DataConfig,
    types: Mapping[str, InputType],
    *,
    name: str | None = None,
    format: FileFormat = _DETECTED,
    keep: Sequence[str] = (),
    labelled: bool = False,
    classes: Sequence[str] | None = None,
    optional: Sequence[str] = (),
    length: int | None = None,
) -> Iterator[pl.DataFrame]:
    """Read a file for a trained model, in batches. It may be saved in another way than the training files were.

    Each batch has the canonical columns of `types`, then the label and weight if `labelled`, and then the raw columns
    of `keep` behind KEPT_PREFIX. `optional` columns are null if the file lacks them. No row is skipped, and a file
    without rows gives one empty batch. Messages call the file `name`. With `length`, only that many rows are read.
    """
    types = example_types(config, types) if labelled else types
    optional = [column for column in (*optional, *implied_labels(config)) if column in types and column not in keep]
    request = Request(
        name or str(path), types, keep, optional, config.format, config.label, other_names=config.other_names
    )
    is_mark_known = format.decimal is not None
    total_row: TotalRow = config.total_row if labelled else "score"
    for batch in raw_batches(path, request, format, total_row if length is None else None):
        if length is not None:
            batch, length = replace(batch, frame=batch.frame.head(length)), max(length - batch.frame.height, 0)
        if labelled:
            frame, problems = parse_examples(batch.frame, config, types, classes, batch.decimal)
        else:
            frame, problems = parse_frame(batch.frame, types, config.missing, batch.decimal, config.key_types)
        if not is_mark_known and batch.decimal != (config.format.decimal or "."):
            is_mark_known = explains_three_digits(batch.frame, types, batch.decimal)
            problems += [] if is_mark_known else ambiguous_numbers(batch.frame, types, batch.decimal)
        batch.refuse(problems)
        yield frame.hstack([batch.frame[kept].alias(KEPT_PREFIX + kept) for kept in dict.fromkeys(keep)])


def detect_format(path: Path, given: FileFormat = _DETECTED) -> FileFormat:
    """`given`, with what the start of the file shows. An encoding or decimal mark that it leaves open stays None."""
    return open_source(path, Request(str(path)), given).detect()


def raw_batches(
    path: Path, request: Request, format: FileFormat, total_row: TotalRow | None = None
) -> Iterator[RawBatch]:
    """The batches of a file of any format, with the columns that its folders name.

    `total_row` says what becomes of a last row of sums; without it, none is looked for. Warnings name what is left out.
    """
    batches = partial(_with_partitions, path, request, format)
    empty_rows = 0
    for batch in checked_batches(batches, total_row) if total_row else batches():
        empty_rows += batch.empty_rows
        yield batch
    if empty_rows and request.wanted:
        warn(f"{request.name}: rows whose cells are all empty were taken for blank lines: {empty_rows:,}.")


def _with_partitions(path: Path, request: Request, format: FileFormat) -> Iterator[RawBatch]:
    """Adds a column for each folder such as `region=north`, unless the file has values in that column itself."""
    found = partition_values(path)
    names = list(found)
    places = match_columns(names, request.wanted or names, request.other_names)
    values = {name: found[names[place]] for name, place in places.items()}
    if request.wanted:
        request = replace(request, optional=[*dict.fromkeys([*request.optional, *values])])
    for batch in open_source(path, request, format).batches():
        frame = batch.frame
        own = {name for name, place in match_columns(frame.columns, values).items() if frame.to_series(place).count()}
        added = [pl.lit(value, pl.String).alias(name) for name, value in values.items() if name not in own]
        yield replace(batch, frame=frame.with_columns(added)) if added else batch
