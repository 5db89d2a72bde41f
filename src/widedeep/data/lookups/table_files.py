"""Storing a model's lookups from files, as `ingest` does but without any splits. This is how fresh rows reach it."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Self

import polars as pl
from filelock import FileLock

from widedeep.core import __version__
from widedeep.core.config.data import DataConfig
from widedeep.core.config.file_format import FileFormat
from widedeep.core.config.project import Project
from widedeep.core.digests import digest_of, file_digest
from widedeep.core.errors import InputError
from widedeep.core.files import atomic_folder, remove_unused
from widedeep.core.terminal import warn
from widedeep.data.formats.paths import resolve_files, source_name
from widedeep.data.formats.reader import open_source, raw_batches
from widedeep.data.formats.source import Request
from widedeep.data.lookups.base import TableSource
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.folder import TABLES, Splits
from widedeep.data.values.columns import OtherNames
from widedeep.data.values.hashes import row_hashes

_PROBED_BYTES = 1 << 16


class TableFiles:
    """The files of each lookup. A file goes to the lookups whose columns it has.

    A `given` file takes the place of a lookup's own. One of `events` adds the rows that those lack.
    """

    def __init__(self, config: DataConfig, given: Sequence[str], events: Sequence[str] = ()) -> None:
        self.config, self._lookups = config, Tables(config, Path()).lookups
        self._tables = [lookup.source for lookup in self._lookups]
        replaced, self._events = self._assigned(given), self._assigned(events)
        self._tables = [replaced.get(place, table) for place, table in enumerate(self._tables)]

    def columns_of(self, patterns: Sequence[str]) -> list[str]:
        """All that the lookups read of one table's files."""
        return list(
            dict.fromkeys(name for table in self._tables if table.patterns == patterns for name in table.columns)
        )

    @property
    def is_any_found(self) -> bool:
        return bool(self._events) or any(table.files for table in self._tables)

    @property
    def lacking(self) -> list[str]:
        return [str(table) for place, table in enumerate(self._tables) if not (table.files or place in self._events)]

    @property
    def lacking_examples(self) -> list[str]:
        """Those of `lacking` for which no stored table stands in, as they are made of the examples' rows."""
        return [str(own.source) for own in self._lookups if own.reads_examples and str(own.source) in self.lacking]

    def completed_from(self, root: Path) -> Self:
        """With the files under `root` that the settings name, for each table that has none yet."""
        completed = copy(self)
        completed._tables = [table if table.files else _found_in(root, table) for table in self._tables]
        return completed

    def are_those_of(self, splits: Splits, project: Project | None) -> bool:
        """Whether no file is new, changed or left out. A table with no files at all has nothing newer."""
        digests, sources = self._digests(project), splits.sources
        return digests.items() <= sources.items() and not self._has_lost_files(sources)

    def cached(self, project: Project) -> Path:
        """The folder that `write` fills, which is made once for these files."""
        files = [[list(table.files.values()), table.format.plain()] for table in self._all]
        folder = project.cache / TABLES / digest_of(__version__, self.config.plain(), files, self._digests(project))
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                remove_unused(folder.parent)
                with atomic_folder(folder) as draft:
                    self.write(Tables(self.config, draft), None)
            folder.touch()
        return folder

    def behind(self, tables: Tables) -> Tables:
        """Those tables, each of which now knows that it was stored from these files."""
        for place, (lookup, table) in enumerate(zip(tables.lookups, self._tables, strict=True)):
            lookup.origin = table if table.files and place not in self._events else None
        return tables

    def write(self, tables: Tables, earlier: Path | None, previous: Tables | None = None) -> None:
        """Store the tables. One without files is copied from those in `earlier`. They may follow `previous` ones."""
        (out := tables.owner).joinpath(TABLES).mkdir()
        fresh: dict[str, TableSource] = {}
        for place, (lookup, table) in enumerate(zip(tables.lookups, self._tables, strict=True)):
            events = self._events.get(place)
            if events and not table.files:
                warn(
                    f"{', '.join(events.files.values())} stands for all of {table.title}, whose own files aren't here."
                )
                table, events = events, None
            if earlier and not table.files:
                for step in (fresh[step.name] for step in lookup.steps() if step.name in fresh):
                    cause = (
                        f"To use {', '.join(step.files.values())}, the model must read {table} again, which isn't here."
                    )
                    raise InputError(cause, fix="Give its file too")
                stored = earlier / TABLES / lookup.name
                (shutil.copytree if stored.is_dir() else shutil.copyfile)(stored, lookup.path)
                continue
            fresh[lookup.name] = table
            with tempfile.TemporaryDirectory(dir=out) as scratch, tempfile.TemporaryDirectory(dir=out) as spare:
                if previous and not events and lookup.follow(previous.lookups[place], table, Path(spare)):
                    continue
                entries = lookup.read(table, Path(scratch))
                lookup.store(_united(entries, lookup.read(events, Path(spare))) if events else entries, Path(scratch))

    @property
    def _all(self) -> list[TableSource]:
        return [*self._tables, *self._events.values()]

    def _assigned(self, patterns: Sequence[str]) -> dict[int, TableSource]:
        """By its place, each table for which there are some among these files."""
        chosen = {path: self._tables_of(path) for path in resolve_files(patterns, Path.cwd())}
        own = ([path for path, tables in chosen.items() if table in tables] for table in self._tables)
        return {
            place: _with_given(self._tables[place], paths, self.config.other_names)
            for place, paths in enumerate(own)
            if paths
        }

    def _tables_of(self, path: Path) -> list[TableSource]:
        """Several lookups may read one table. With only one table, reading the file says best what it lacks."""
        fitting, others = self._tables, self.config.other_names
        if any(table.patterns != fitting[0].patterns for table in fitting):
            fitting = [
                table for table in fitting if has_columns(path, self.columns_of(table.patterns), table.format, others)
            ]
        named = [table for table in fitting if any(path.match(PurePath(own).name) for own in table.patterns)]
        alike = [table for table in fitting if any(PurePath(own).stem in path.stem for own in table.patterns)]
        if not (tables := named or alike or fitting):
            raise InputError(f"{path} lacks columns of each table: {'; '.join(map(str, self._tables))}.")
        if any(table.patterns != tables[0].patterns for table in tables):
            choices = {tuple(table.patterns): str(table) for table in tables}.values()
            raise InputError(f"{path} could be {' or '.join(choices)}.", fix="Give it the name of that file")
        return tables

    def _digests(self, project: Project | None) -> dict[str, str]:
        memo = project.digest_memo if project else None
        return {name: file_digest(path, memo) for table in self._all for path, name in table.files.items()}

    def _has_lost_files(self, sources: dict[str, str]) -> bool:
        """Whether a folder or a glob had a file at ingest that it has no longer."""
        return any(
            name not in table.files.values() and (PurePath(name).match(own) or PurePath(name).is_relative_to(own))
            for table in self._tables
            for own in (table.patterns if table.files else ())
            for name in sources
        )


def _united(entries: Iterable[pl.DataFrame], further: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The entries, and then the further ones. A row that both have counts as often as it is in the one with more."""
    if not (batches := list(further)):
        yield from entries
        return
    added = pl.concat(batches)
    hashes, shared = pl.Series("hash", row_hashes(added, added.columns)), []
    for batch in entries:
        own = pl.Series("hash", row_hashes(batch, added.columns))
        shared.append(own.filter(own.is_in(hashes.implode())))
        yield batch
    known = pl.concat([hashes.clear(), *shared]).value_counts()
    counts = hashes.to_frame().join(known, on="hash", how="left", maintain_order="left")
    yield added.filter(counts.select(pl.int_range(pl.len()).over("hash") >= pl.col("count").fill_null(0)).to_series())


def has_columns(path: Path, columns: Sequence[str], format: FileFormat, others: OtherNames) -> bool:
    request = Request(str(path), keep=columns, fallback=format, block_bytes=_PROBED_BYTES, other_names=others)
    with suppress(InputError):
        return next(raw_batches(path, request, FileFormat()), None) is not None
    return False


def _with_given(table: TableSource, paths: Sequence[Path], others: OtherNames) -> TableSource:
    """A caller's files may be saved otherwise than the project's."""
    request = Request(str(paths[0]), keep=table.columns, fallback=table.format, other_names=others)
    found = open_source(paths[0], request, FileFormat()).detect()
    format = FileFormat(names=found.names, decimal=found.decimal or table.format.decimal)
    return replace(table, format=format, files={path: source_name(path, Path.cwd()) for path in paths})


def _found_in(root: Path, table: TableSource) -> TableSource:
    with suppress(InputError):
        return table.found_in(root)
    return table
