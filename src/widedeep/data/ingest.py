"""The `ingest` stage: from source files, or tables in memory, to typed splits.

Each source is parsed into parts (`splits.parts`), which a cache keeps. Side tables and the event log then add their
inputs (`lookups`), and the parts are gathered into the splits' folders (`splits.assembly`).
"""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from widedeep.core.background import ahead
from widedeep.core.config.data import DataConfig
from widedeep.core.digests import digest_of
from widedeep.core.errors import InputError
from widedeep.core.files import atomic_folder
from widedeep.core.terminal import progress
from widedeep.data.examples import examples_of
from widedeep.data.formats.paths import resolve_files, source_name
from widedeep.data.formats.reader import raw_batches
from widedeep.data.formats.source import RawBatch, Request
from widedeep.data.formats.totals import TotalRow, checked_table
from widedeep.data.lookups.additions import lookup_files, with_additions
from widedeep.data.splits.assembly import Stored, assemble
from widedeep.data.splits.cache import RowCache, open_cache
from widedeep.data.splits.folder import ALL_SPLITS, FORMAT_VERSION, SUMMARY_FILE, TABLES, Splits
from widedeep.data.splits.new_columns import NewColumns
from widedeep.data.splits.parts import StoredRows, read_types, store_source
from widedeep.data.values.frames import as_frame
from widedeep.data.values.labels import implied_labels

_SLICE_ROWS = 65_536
_NOT_IN_CACHE_KEY = {"files", "validation_files", "test_files", "keep_negatives", "positive", "split"}


def ingest(config: DataConfig, root: Path, out: Path, *, cache: Path | None = None, code_version: str = "") -> Splits:
    """Write the splits of the files that `config` names under `root`. With a `cache` folder, no file is read twice."""
    files = _source_files(config, root)
    files = {} if examples_of(config).are_made else files
    shares = _shares(config, {split for split in files.values() if split})
    with _drafting(out) as (draft, scratch), open_cache(cache or scratch) as rows:
        stored, digests, new_columns = [], {}, NewColumns(out)
        new_columns.check_order(config)
        done = 0
        with progress("Reading", sum(path.stat().st_size for path in files)) as update:
            for path, split in files.items():
                name, size = source_name(path, root), path.stat().st_size
                digests[name] = rows.digest(path)
                request = source_request(config, split, name)
                batches = _reported(raw_batches(path, request, config.format, config.total_row), update, done, name)
                settings = digest_of(_row_settings(config, split, shares), code_version)
                build = partial(_store_file, batches, request, path, digests[name], rows, config, split, shares)
                with new_columns.suggesting_a_rename(request):
                    folder, source = rows.fetch(name, digest_of(digests[name], settings), build)
                stored.append(Stored(name, split, folder, source, settings))
                new_columns.report(name, source.ignored)
                done += size
                update(done, name)
        digests |= {name: rows.digest(path) for path, name in lookup_files(config, root).items()}
        stored = [item for item in stored if not _is_empty_part(item)] or stored
        assemble(with_additions(stored, config, root, draft, scratch, rows, out), config, draft, digests, rows, out)
    return Splits(out)


def ingest_frames(
    config: DataConfig,
    out: Path,
    train: Iterable[Any],
    validation: Iterable[Any] | None = None,
    test: Iterable[Any] | None = None,
) -> Splits:
    """Like `ingest`, for series of tables that `as_frame` accepts. A split that isn't given is taken from `train`."""
    runs = {split: run for split, run in ((None, train), ("validation", validation), ("test", test)) if run is not None}
    shares = _shares(config, {split for split in runs if split})
    with _drafting(out) as (draft, scratch):
        stored, rows = [], RowCache(scratch)
        for split, tables in runs.items():
            name, folder = f"The {split or 'training'} data", scratch / str(split)
            folder.mkdir(parents=True)
            batches = _table_batches(tables, source_request(config, split, name), config.total_row)
            source = store_source(batches, folder, config, split, shares)
            stored.append(Stored(name, split, folder, source))
        assemble(with_additions(stored, config, Path.cwd(), draft, scratch, rows, out), config, draft, {}, rows, out)
    return Splits(out)


@contextmanager
def _drafting(out: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the folder that will become `out`, and a scratch folder on the same disk."""
    names = {path.name for path in out.glob("*") if path.is_dir() or not path.name.startswith(".")}  # as .DS_Store
    if out.is_file() or not names <= {SUMMARY_FILE, TABLES, *ALL_SPLITS}:
        raise InputError(f"{out} holds something other than splits, which they would replace. Move it away.")
    with atomic_folder(out) as draft:
        yield draft, draft / "scratch"
        shutil.rmtree(draft / "scratch", ignore_errors=True)


def _is_empty_part(item: Stored) -> bool:
    """Spark writes a file even for a task that had no rows."""
    return Path(item.name).name.startswith("part-") and not (item.source.parts or item.source.skipped)


def _source_files(config: DataConfig, root: Path) -> dict[Path, str | None]:
    """Each file, with the split that it is given for."""
    if not config.files:
        raise InputError("data.files is empty. Name a file, a folder or a glob there.")
    files: dict[Path, str | None] = {}
    keys: dict[Path, str] = {}
    for key, split in (("files", None), ("validation_files", "validation"), ("test_files", "test")):
        for path in resolve_files(getattr(config, key), root):
            if keys.setdefault(path.resolve(), key) != key:
                raise InputError(
                    f"{source_name(path, root)} is in both data.{keys[path.resolve()]} and data.{key}, "
                    "so its rows would be in two splits. Leave it out of one."
                )
            files[path] = split
    return files


def _shares(config: DataConfig, given: Collection[str]) -> dict[str, float]:
    return {split: 0.0 if split in given else getattr(config.split, split) for split in ("validation", "test")}


def source_request(config: DataConfig, split: str | None, name: str) -> Request:
    """What to read of a source. If it is given for a `split`, it may lack the columns that would decide one."""
    columns = filter(None, [config.split.column, config.split.group] if split else [])
    optional = [column for column in columns if column not in config.own_types and column != config.weight]
    return Request(
        name, read_types(config), optional=[*optional, *implied_labels(config)], other_names=config.other_names
    )


def _row_settings(config: DataConfig, split: str | None, shares: dict[str, float]) -> list[Any]:
    """The settings that a file's parts depend on, as the cache's key. Cut-offs in time are applied afterwards."""
    settings = config.model_dump(mode="json", exclude=_NOT_IN_CACHE_KEY)
    keys = {"by", "column", "format", "max_together", "known", "group", "group_with", "refit"}
    division = config.split.model_dump(include=keys)
    by_hash = split is None and not config.is_split_late
    return [FORMAT_VERSION, pa.__version__, settings, list(config.types), division, split, shares if by_hash else None]


def _store_file(
    batches: Iterable[RawBatch],
    request: Request,
    path: Path,
    digest: str,
    cache: RowCache,
    config: DataConfig,
    split: str | None,
    shares: dict[str, float],
    folder: Path,
) -> StoredRows:
    source = store_source(ahead(batches), folder, config, split, shares)
    if cache.digest(path) != digest:
        raise InputError(f"{path} changed while it was being read. Run again when it is complete.")
    source.ignored = sorted(request.unused)
    return source


def _reported(batches: Iterable[RawBatch], update: Callable[..., None], done: int, name: str) -> Iterator[RawBatch]:
    for batch in batches:
        update(done + batch.bytes_read, name)
        yield batch


def _table_batches(tables: Iterable[Any], request: Request, total_row: TotalRow) -> Iterator[RawBatch]:
    first_row = 1
    for table in tables:
        frame = as_frame(table)
        if frame.is_empty():
            continue
        frame = checked_table(frame, request.locator("row", range(first_row, first_row + frame.height)), total_row)
        for piece in request.select(frame).iter_slices(_SLICE_ROWS):
            yield RawBatch(piece, request.locator("row", range(first_row, first_row + piece.height)))
            first_row += piece.height
