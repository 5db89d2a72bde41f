"""The rows of files that are to be scored, in batches of a bounded size."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from widedeep.artifact.folder import ModelFolder
from widedeep.config.overrides import file_overrides
from widedeep.inference.advice import for_commands
from widedeep.sources.formats.registry import open_source
from widedeep.sources.formats.source import Request
from widedeep.sources.paths import resolve_files, source_name
from widedeep.sources.reading import KEPT_PREFIX, read_for_scoring
from widedeep.sources.tables import Tables
from widedeep.sources.texts import as_strings, value_text
from widedeep.support.errors import InputError

_MAX_OUTPUT_CELLS = 1 << 21  # of one batch's predictions


@dataclass(frozen=True)
class Batch:
    inputs: pl.DataFrame  # canonical
    kept: list[pl.Series]
    file: str
    start: int  # how many rows of that file came before

    def locate(self, row: int) -> str:
        return f"{self.file}, row {self.start + row + 1}"

    def pieces(self, rows: int) -> Iterator["Batch"]:
        for offset in range(0, self.inputs.height or 1, rows):
            kept = [column.slice(offset, rows) for column in self.kept]
            yield Batch(self.inputs.slice(offset, rows), kept, self.file, self.start + offset)


@contextmanager
def files_to_score(arguments: Sequence[str]) -> Iterator[dict[Path, str]]:
    """The files that paths, folders and globs name, with what messages call them. `-` is standard input."""
    with tempfile.TemporaryDirectory() as scratch:
        found, here = {}, Path.cwd()
        for place, argument in enumerate(arguments):
            path = Path(argument)
            if argument == "-" or path.is_fifo() or argument == "/dev/stdin":
                # Readers look at a file's head before they read it, which a pipe doesn't allow.
                copy = Path(scratch) / f"piped-{place}"
                with copy.open("wb") as target:
                    if argument == "-":
                        shutil.copyfileobj(sys.stdin.buffer, target)
                    else:
                        with path.open("rb") as source:
                            shutil.copyfileobj(source, target)
                found[copy] = "standard input" if argument == "-" else argument
            else:
                for file in resolve_files([argument], here):
                    found[file] = source_name(file, here)
        yield found


class FileRows:
    """`settings` are KEY=VALUE texts that say how these files differ from those that the model was trained on."""

    def __init__(
        self, files: dict[Path, str], model: ModelFolder, settings: Sequence[str] = (), keep: Sequence[str] = ()
    ) -> None:
        self._files, self._keep, self._classes = files, keep, model.statistics.label.classes
        self._data, self._types, self._format = file_overrides(
            settings, model.config.data, model.config.request_types()
        )
        self._optional, self._tables = model.config.optional_inputs, Tables(model.config.data, model.path)
        self._max_rows = max(1, _MAX_OUTPUT_CELLS // max(len(self._classes), self._data.label_dimension))

    def batches(self, *, labelled: bool = False) -> Iterator[Batch]:
        """At least one, so that a file with only a header gives an output with only a header."""
        are_typed = all(open_source(path, Request(name), self._format).has_schema for path, name in self._files.items())
        for path, name in self._files.items():
            start = 0
            for frame in self._read(path, name, labelled):
                kept = [frame.drop_in_place(KEPT_PREFIX + column).alias(column) for column in self._keep]
                kept = kept if are_typed else [as_text(column) for column in kept]
                yield from Batch(self._tables.complete(frame), kept, name, start).pieces(self._max_rows)
                start += frame.height

    def _read(self, path: Path, name: str, labelled: bool) -> Iterator[pl.DataFrame]:
        try:
            yield from read_for_scoring(
                path,
                self._data,
                self._types,
                name=name,
                format=self._format,
                keep=self._keep,
                labelled=labelled,
                classes=self._classes or None,
                optional=self._optional,
            )
        except InputError as error:
            raise for_commands(error) from None


def as_text(column: pl.Series) -> pl.Series:
    """A column of any type as text, with lists and records as JSON."""
    if not (column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary)):
        return as_strings(column)
    return pl.Series(column.name, [_cell_text(cell) for cell in column.to_list()], pl.String)


def _cell_text(cell: Any) -> str | None:
    if isinstance(cell, bytes):
        return cell.hex()
    text = (
        json.dumps(cell, ensure_ascii=False, default=_cell_text) if isinstance(cell, list | dict) else value_text(cell)
    )
    return text and text.encode(errors="backslashreplace").decode()
