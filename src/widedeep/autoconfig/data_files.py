"""The user's files: how they are saved, and where they will lie in the project."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from polars.exceptions import ColumnNotFoundError

from widedeep.autoconfig.sampling import Sample
from widedeep.config.data import DataConfig, FileFormat
from widedeep.config.overrides import Settings
from widedeep.config.validation import validate_section
from widedeep.sources.columns import match_columns
from widedeep.sources.examples import example_types, implied_labels, parse_examples
from widedeep.sources.formats.source import Request
from widedeep.sources.formats.streams import read_head
from widedeep.sources.partitions import is_partition, partition_values
from widedeep.sources.parts import read_types
from widedeep.sources.paths import resolve_files
from widedeep.sources.reading import detect_format, raw_batches
from widedeep.support.errors import InputError, located

RAW = Path("data/raw")


@dataclass(frozen=True)
class DataFiles:
    train: dict[Path, FileFormat]
    test: dict[Path, FileFormat]

    @classmethod
    def find(cls, train: Sequence[str], test: Sequence[str], data: Settings) -> "DataFiles":
        """`data` is what the user has set of the data section."""
        with located("data.format"):
            format = validate_section(FileFormat, data.get("format", {}))
        test_files = _files(test)
        tested = {path.resolve() for path in test_files}
        train_files = [path for path in _files(train) if path.resolve() not in tested]
        if not train_files:
            raise InputError("The test data is all of the training data. Give other files, or no test data.")
        if not format.comment and (mark := _comment_mark([*train_files, *test_files], format)):
            format = format.model_copy(update={"comment": mark})
        label = data.get("label") or data["events"]["item"]
        return cls(*({path: _format(path, format, label) for path in files} for files in (train_files, test_files)))

    def shared_format(self) -> Settings:
        """What all the files have in common. The rest is left to be detected, file by file."""
        formats = [format.model_dump() for format in (*self.train.values(), *self.test.values())]
        shared = {}
        for key in FileFormat.model_fields:
            values = [format[key] for format in formats]
            values = [value for value in values if value is not None] if key == "names" else values
            if values and values[0] is not None and values.count(values[0]) == len(values):
                shared[key] = values[0]
        return shared

    def places(self, root: Path) -> tuple[dict[Path, Path], Settings]:
        """Each file's path within the project, and the settings that name them."""
        places: dict[Path, Path] = {}
        settings: Settings = {}
        names = [path.name for path in (*self.train, *self.test)]
        for key, folder, files in (("files", "train", list(self.train)), ("test_files", "test", list(self.test))):
            if not files:
                continue
            paths = [Path(os.path.normpath(path.absolute())) for path in files]
            parent = Path(os.path.commonpath([path.parent for path in paths]))
            is_partitioned = any(map(partition_values, files))
            while is_partitioned and is_partition(parent.name):  # such folders hold columns
                parent = parent.parent
            if parent.resolve().is_relative_to(root / RAW):
                home, is_own = parent.resolve().relative_to(root), False
            else:
                is_own = is_partitioned or len(files) > 1 or names.count(files[0].name) > 1
                home = RAW / folder if is_own else RAW
            found = [home / path.relative_to(parent) for path in paths]
            places |= dict(zip(files, found, strict=True))
            # A folder takes in the files that are added later, but leaves out hidden ones.
            if is_own and not any(part.startswith((".", "_")) for path in found for part in path.parts):
                settings[key] = home.as_posix()
            else:
                settings[key] = found[0].as_posix() if len(found) == 1 else [path.as_posix() for path in found]
        return places, settings

    def check(self, config: DataConfig, samples: Sequence[Sample]) -> None:
        """Refuse now, with its file and line, what the samples show would stop the pipeline."""
        types, implied = example_types(config, config.own_types), implied_labels(config)
        for path in (*self.train, *self.test):
            optional = set(read_types(config)) - set(types) if path in self.test else ()
            request = Request(str(path), read_types(config), optional=[*optional, *implied], block_bytes=1 << 16)
            next(raw_batches(path, request, config.format))
        if config.bad_rows == "skip" or not any(_has_bad_rows(sample, config) for sample in samples):
            return
        for path in (*self.train, *self.test):
            for batch in raw_batches(
                path, Request(str(path), types, optional=implied), config.format, config.total_row
            ):
                batch.refuse(parse_examples(batch.frame, config, types, None, batch.decimal)[1])


def _has_bad_rows(sample: Sample, config: DataConfig) -> bool:
    try:
        return bool(parse_examples(sample.frame, config, example_types(config, config.own_types), None, ".")[1])
    except ColumnNotFoundError:  # the label is spelt otherwise there, which only the readers sort out
        return True


def _files(patterns: Sequence[str]) -> list[Path]:
    here = Path.cwd()
    return [path.relative_to(here) if path.is_relative_to(here) else path for path in resolve_files(patterns, here)]


def _format(path: Path, given: FileFormat, label: str) -> FileFormat:
    """A header of numbers looks like a row, but the label's name in it gives it away."""
    found = detect_format(path, given)
    if found.names and not given.names and label not in found.names:
        head = next(raw_batches(path, Request(str(path), block_bytes=1 << 16), found))
        head.refuse()
        first = [str(cell).strip() for cell in head.frame.row(0)]
        if match_columns(first, [label]):
            return found.model_copy(update={"names": first})
    return found


def _comment_mark(files: Sequence[Path], format: FileFormat) -> str | None:
    """In a file without a header nothing shows where a title ends, unless it starts with a mark."""
    for path in files:
        mark = read_head(path, str(path), 1).decode("latin-1")
        if mark and mark in "#|%":
            found = detect_format(path, format.model_copy(update={"names": None}))
            if found.names and found.skip_rows and found.delimiter != mark:
                return mark
    return None
