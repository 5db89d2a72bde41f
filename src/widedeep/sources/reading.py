"""Reading a file of any kind as canonical rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from widedeep.config.data import DataConfig, FileFormat, InputType
from widedeep.sources.columns import match_columns
from widedeep.sources.examples import example_types, implied_labels, parse_examples
from widedeep.sources.formats.decimals import ambiguous_numbers, explains_three_digits
from widedeep.sources.formats.registry import open_source
from widedeep.sources.formats.source import RawBatch, Request
from widedeep.sources.partitions import partition_values
from widedeep.sources.totals import TotalRow, checked_batches
from widedeep.sources.values import parse_frame
from widedeep.support.terminal import warn

KEPT_PREFIX = "kept:"

_DETECTED = FileFormat()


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
) -> Iterator[pl.DataFrame]:
    """Every row in order, of a file that may be saved otherwise than those which `config` describes.

    The canonical columns of `types` come first, then with `labelled` the label and weight, then those of `keep`,
    untouched and prefixed. A file with a header and no rows gives one empty batch. Messages call it `name`.
    `optional` columns are missing in every row if the file lacks them.
    """
    types = example_types(config, types) if labelled else types
    optional = [column for column in (*optional, *implied_labels(config)) if column in types and column not in keep]
    request = Request(name or str(path), types, keep, optional, fallback=config.format, label=config.label)
    is_mark_known = format.decimal is not None
    for batch in raw_batches(path, request, format, config.total_row if labelled else "score"):
        if labelled:
            frame, problems = parse_examples(batch.frame, config, types, classes, batch.decimal)
        else:
            frame, problems = parse_frame(batch.frame, types, config.missing, batch.decimal)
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
    """Where a file has a column of a folder's name too, as Polars writes it, the file's own values win."""
    found = partition_values(path)
    names = list(found)
    values = {name: found[names[place]] for name, place in match_columns(names, request.wanted or names).items()}
    if request.wanted:
        request = replace(request, optional=[*dict.fromkeys([*request.optional, *values])])
    for batch in open_source(path, request, format).batches():
        frame = batch.frame
        own = {name for name, place in match_columns(frame.columns, values).items() if frame.to_series(place).count()}
        added = [pl.lit(value, pl.String).alias(name) for name, value in values.items() if name not in own]
        yield replace(batch, frame=frame.with_columns(added)) if added else batch
