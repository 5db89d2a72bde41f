"""Excel workbooks. A sheet has about a million rows at most, and is read whole."""

import logging
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from widedeep.core.config.file_format import FileFormat
from widedeep.core.errors import InputError, suggest
from widedeep.data.formats.decimals import find_decimal
from widedeep.data.formats.layout import FileLayout, Row, blank_rows, find_layout, named_header
from widedeep.data.formats.source import RawBatch, Request, Source
from widedeep.data.values.times import DAYS_FORMAT, SERIAL_DAYS

_HEAD_ROWS = 200
_BATCH_ROWS = 65_536

# It warns of every empty column.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


class WorkbookSource(Source):
    @staticmethod
    def recognizes(head: bytes, path: Path) -> bool:
        return head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))

    def detect(self) -> FileFormat:
        request, given = self.request, self.format
        with _open_workbook(self.path, request.name) as book:
            sheet, rows, layout = _find_table(book, request, given)
        names = None if layout.has_header else layout.names
        return given.model_copy(update={"sheet": sheet, "skip_rows": rows[layout.start].line - 1, "names": names})

    def batches(self) -> Iterator[RawBatch]:
        request, given = self.request, self.format
        with _open_workbook(self.path, request.name) as book:
            sheet, rows, layout = _find_table(book, request, given)
            skipped = rows[layout.start].line - 1 + layout.has_header
            cells = book.load_sheet(sheet, header_row=None, skip_rows=skipped, schema_sample_rows=None).to_polars()
        columns = cells.get_columns()[: len(layout.names)]
        if cells.height and not layout.has_header and cells.width != len(layout.names):
            cause = f"{request.name} has {cells.width} columns for {len(layout.names)} names."
            raise InputError(cause, fix="Add a header", setting="data.format.names=A,B,...")
        columns += [pl.repeat(None, cells.height, dtype=pl.String, eager=True)] * (len(layout.names) - len(columns))
        positions, filled = request.positions(layout.names), np.flatnonzero(~blank_rows(cells))
        frame = request.select(pl.DataFrame(dict(zip(layout.names, columns, strict=True))), positions)
        frame, lines = _with_dates(frame[filled], request, self.path), filled + skipped + 1
        decimal = given.decimal or find_decimal(frame, request, None) or "."
        last_cells = cells.row(int(filled[-1])) if len(filled) else ()
        for start in range(0, max(frame.height, 1), _BATCH_ROWS):
            locate = request.locator("row", lines[start : start + _BATCH_ROWS])
            piece = frame.slice(start, _BATCH_ROWS)
            yield RawBatch(piece, locate, decimal=decimal, last_cells=last_cells, index_columns=layout.index_columns)


SOURCE = WorkbookSource


def _with_dates(frame: pl.DataFrame, request: Request, path: Path) -> pl.DataFrame:
    """Convert datetime columns whose cells have lost their date format, and so hold counts of days."""
    for name, kind in request.types.items():
        days = frame[name]
        counted = kind.type == "datetime" and kind.format in (None, DAYS_FORMAT) and days.dtype.is_float()
        if counted and days.is_between(*SERIAL_DAYS).all():
            milliseconds = ((days - _day_of_1970(path)) * 86_400_000).round().cast(pl.Int64)
            frame = frame.with_columns(milliseconds.cast(pl.Datetime("ms")))
    return frame


def _day_of_1970(path: Path) -> int:
    """A workbook counts its days from 1900 or, as old Macs did, from 1904."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as book:
        if re.search(rb"""date1904=["'](1|true)""", book.read("xl/workbook.xml")):
            return 24_107
    return 25_569


@contextmanager
def _open_workbook(path: Path, name: str) -> Iterator[fastexcel.ExcelReader]:
    try:
        # As bytes, since by name it would go by the file's suffix.
        yield fastexcel.read_excel(path.read_bytes())
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{name} can't be read as a workbook ({cause}). If it is a zip archive, unpack it; otherwise save it again."
        ) from None


def _head(book: fastexcel.ExcelReader, sheet: str, skipped: int) -> list[Row]:
    cells = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=skipped + _HEAD_ROWS, dtypes="string")
    rows = [Row(line, [cell or "" for cell in row]) for line, row in enumerate(cells.to_polars().iter_rows(), 1)]
    return [row for row in rows[skipped:] if row.filled]


def _find_table(book: fastexcel.ExcelReader, request: Request, given: FileFormat) -> tuple[str, list[Row], FileLayout]:
    """The given sheet, or else the first with most of the wanted columns, or else the first that holds a table."""
    if given.sheet is not None and given.sheet not in book.sheet_names:
        raise InputError(f"{request.name} has no sheet {given.sheet!r}. {suggest(given.sheet, book.sheet_names)}")
    sheets = book.sheet_names if given.sheet is None else [given.sheet]
    heads = {sheet: _head(book, sheet, given.skip_rows or 0) for sheet in sheets}

    def fit(sheet: str) -> tuple[int, bool, int]:
        full_rows = sum(row.filled > 1 for row in heads[sheet])
        return named_header(heads[sheet], request.sought)[1], sheet == request.fallback.sheet, min(full_rows, 10)

    sheet = max(sheets, key=fit)
    return sheet, heads[sheet], find_layout(heads[sheet], request, given)
