"""The last step of `ingest` for a model with lookups: storing them, making the examples, and adding their inputs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from widedeep.core.config.data import DataConfig
from widedeep.core.digests import digest_of, file_digest
from widedeep.core.errors import InputError
from widedeep.core.terminal import warn
from widedeep.data.examples import Maker, examples_of
from widedeep.data.lookups.base import Lookup
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.assembly import Stored
from widedeep.data.splits.cache import RowCache
from widedeep.data.splits.folder import TABLES, part_name, read_part
from widedeep.data.splits.parts import Part, StoredRows, stored_types, write_part
from widedeep.data.values.instants import select_with_exact

_PART_ROWS = 65_536


def lookup_files(config: DataConfig, root: Path) -> dict[Path, str]:
    """The files that lookups read besides the examples', with what messages call them."""
    sources = (lookup.source for lookup in Tables(config, root).lookups if not lookup.reads_examples)
    return {path: name for source in sources for path, name in source.found_in(root).files.items()}


def with_additions(
    stored: Sequence[Stored], config: DataConfig, root: Path, out: Path, scratch: Path, cache: RowCache, replaced: Path
) -> list[Stored]:
    """Write the tables into `out`, which will take the place of `replaced`.

    Returns each source's examples with their added inputs. Those are cached part by part, so of a file that has grown
    at its end, only the last parts are made again.
    """
    if not config.lookups or not all(item.source.parts for item in stored):
        return list(stored)
    (out / TABLES).mkdir()
    tables, scratch, examples, digests = Tables(config, out), scratch / "additions", examples_of(config), []
    parts = [(item.folder / part.file, part.split) for item in stored for part in item.source.parts]
    for lookup, previous in zip(tables.lookups, Tables(config, replaced).lookups, strict=True):
        (own := scratch / lookup.name).mkdir(parents=True)
        if lookup.reads_examples:
            if cache.has_noted(_stored_digest(previous, stored[0].settings)):
                lookup.store_after(previous, lambda: (read_part(file) for file, _ in parts), own)
            else:
                lookup.store((read_part(file) for file, _ in parts), own)
            cache.note(_stored_digest(lookup, stored[0].settings))
            digests.append(repr(lookup.stored_settings))
        else:
            table = lookup.source.found_in(root)
            lookup.store(lookup.read(table, own), own)
            digests += map(cache.digest, table.files)

    logs = [lookup for lookup in tables.lookups if lookup.reads_examples]
    if examples.are_made or (logs and not examples.ignores_later_rows):
        cache, logs = RowCache(scratch), []
    stored = [_store_made(tables, scratch / "made")] if examples.are_made else stored
    ends = [_end(part) for item in stored for part in item.source.parts]
    pasts = [dict(zip(ends, log.digests_until(ends), strict=True)) for log in logs]
    make, added, completed = examples.maker(parts, tables), [], []
    for item in stored:
        added.append(replace(item, source=replace(item.source, parts=[])))
        for part in item.source.parts:
            key = digest_of(item.settings, part.digest, digests, [past[_end(part)] for past in pasts])
            build = partial(_store_completed, item.folder, part, tables, make)
            folder, rows = cache.fetch(f"{item.name}, {part.file} with additions", key, build)
            added[-1].source.parts += [replace(own, file=str(folder.absolute() / own.file)) for own in rows.parts]
            completed.append(rows)
    _report_misses(completed, tables, root)
    return added


def _stored_digest(lookup: Lookup, settings: str) -> str:
    """Of its files, and of all but the entries that went into them."""
    files = sorted(path for path in (lookup.path, *lookup.path.rglob("*")) if path.is_file())
    return digest_of(settings, repr(lookup.stored_settings), list(map(file_digest, files)))


def _end(part: Part) -> float:
    """Its last time. A part that doesn't know it may have any."""
    return part.times[1] if part.times and part.has_all_times else math.inf


def _store_made(tables: Tables, folder: Path) -> Stored:
    folder.mkdir()
    made = enumerate(examples_of(tables.config).made(tables))
    parts = [write_part(rows, folder / part_name(number), None, tables.config) for number, rows in made]
    if not parts:
        raise InputError("The log gives no examples: no cut-off has an answer.", fix="Check the expression")
    return Stored("The log", None, folder, StoredRows(parts))


def _store_completed(typed: Path, part: Part, tables: Tables, make: Maker, folder: Path) -> StoredRows:
    config, count = tables.config, len(tables.lookups)
    source = StoredRows(unmatched=[0] * count, first_unmatched=[""] * count, early=[0] * count)
    for index, batch in enumerate(read_part(typed / part.file).iter_slices(_PART_ROWS)):
        for split, rows in make(batch, part.split):
            for place, lookup in enumerate(tables.lookups):
                rows, misses = lookup.fill_and_count(rows)
                source.unmatched[place] += misses.unknown
                source.first_unmatched[place] = source.first_unmatched[place] or misses.example
                source.early[place] += misses.early
            rows = select_with_exact(rows, stored_types(config))
            source.parts.append(write_part(rows, folder / f"{index}-{split}-{part.file}", split, config))
    return source


def _report_misses(sources: Sequence[StoredRows], tables: Tables, root: Path) -> None:
    """Warn of rows that a lookup had nothing for, and refuse one that had nothing for any row."""
    total = sum(part.rows for source in sources for part in source.parts)
    for place, lookup in enumerate(tables.lookups):
        count, early = sum(s.unmatched[place] for s in sources), sum(s.early[place] for s in sources)
        if lookup.expects_misses and count + early < total:
            continue
        name = ", ".join(lookup.source.found_in(root).files.values()) if count or early else ""
        if early:
            cause = f"{early:,} of {total:,} rows are older than their key's first entry in {name}."
            if early + count == total:
                raise InputError(f"{cause} No row gets a value from it.", fix="Check the table's times")
            warn(f"{cause} They get missing values.")
        if count:
            example = next(filter(None, (source.first_unmatched[place] for source in sources)))
            if count == total:
                raise InputError(f"No row has a match in {name}. The first has {example}.", fix="Check the join's key")
            warn(f"{count:,} of {total:,} rows have no match in {name}, such as {example}. They get missing values.")
