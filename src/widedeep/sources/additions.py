"""Ingest's work for `data.joins` and `data.events`: storing the tables, and adding their inputs to the stored rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.config.data import DataConfig
from widedeep.sources.assembly import Stored
from widedeep.sources.cache import RowCache
from widedeep.sources.events.log import are_events, codes_of, moments
from widedeep.sources.parts import StoredRows, by_split, stored_types, write_part
from widedeep.sources.problems import shown
from widedeep.sources.side_files import read_side_table, side_files
from widedeep.sources.splits import TABLES, read_part
from widedeep.sources.splitting import TEST, TRAIN, VALIDATION
from widedeep.sources.tables import EVENTS, Tables, side_table_file
from widedeep.sources.timeline import LAST_TICK, Timeline, paired
from widedeep.support.digests import digest_of, file_digest
from widedeep.support.errors import InputError
from widedeep.support.terminal import warn

_PART_ROWS = 65_536


def with_additions(
    stored: Sequence[Stored], config: DataConfig, root: Path, out: Path, scratch: Path, cache: RowCache
) -> list[Stored]:
    """Write the tables into `out`. Returns the same rows with their added inputs."""
    if not (config.joins or config.events) or not all(item.source.parts for item in stored):
        return list(stored)
    (out / TABLES).mkdir()
    (scratch := scratch / "additions").mkdir(parents=True)
    files, tables = side_files(config, root), Tables(config, out)
    for place, join in enumerate(config.joins):
        with (out / TABLES / side_table_file(place)).open("wb") as file:
            read_side_table(join, config, files[place]).write_parquet(file)
    if config.events:
        _index_events(stored, tables, out / TABLES / EVENTS, scratch)

    # Any new event may change any history, so rows with histories aren't kept.
    cache = RowCache(scratch) if config.events else cache
    sides = [file_digest(out / TABLES / side_table_file(place)) for place in range(len(config.joins))]
    given, added = {item.split for item in stored}, []
    divided = _divided_rows(stored, tables) if config.split.by == "last" else None
    for item in stored:
        build = partial(_store_completed, item, tables, given, divided)
        folder, source = cache.fetch(f"{item.name} with additions", digest_of(item.folder.name, sides), build)
        added.append(replace(item, folder=folder, source=source))

    total = sum(part.rows for item in stored for part in item.source.parts)
    for place, names in enumerate(files):
        if not (count := sum(item.source.unmatched[place] for item in added)):
            continue
        name, example = ", ".join(names.values()), next(filter(None, (i.source.first_unmatched[place] for i in added)))
        if count == total:
            raise InputError(f"No row has a match in {name}. The first has {example}.", fix="Check the join's key")
        warn(f"{count:,} of {total:,} rows have no match in {name}, such as {example}. They get missing values.")
    return added


def _store_completed(
    item: Stored, tables: Tables, given: set[str | None], divided: Timeline | None, folder: Path
) -> StoredRows:
    config, joins = tables.config, len(tables.sides)
    source = replace(item.source, parts=[], unmatched=[0] * joins, first_unmatched=[""] * joins)

    def completed(rows: pl.DataFrame) -> pl.DataFrame:
        for place, side in enumerate(tables.sides):
            if (found := side.find(rows)).has_nulls():
                first = rows.filter(found.is_null()).select(side.join.key).row(0, named=True)
                example = ", ".join(f"{key} {shown(value)}" for key, value in first.items())
                source.unmatched[place] += found.null_count()
                source.first_unmatched[place] = source.first_unmatched[place] or example
            rows = side.fill(rows, found)
        rows = tables.with_histories(rows) if config.events else rows
        return pl.DataFrame([rows[name] for name in stored_types(config)])

    for part in item.source.parts:
        for index, rows in enumerate(map(completed, read_part(item.folder / part.file).iter_slices(_PART_ROWS))):
            pieces = (
                by_split(rows, _last_events(rows, tables, divided, given))
                if divided and not part.split
                else [(part.split, rows)]
            )
            for split, piece in pieces:
                source.parts.append(write_part(piece, folder / f"{index}-{split}-{part.file}", split, config))
    return source


def _index_events(stored: Sequence[Stored], tables: Tables, out: Path, scratch: Path) -> None:
    from widedeep.sources.events.indexing import index_log  # which imports DuckDB

    config, events = tables.config, tables.config.events
    assert events

    def slim(rows: pl.DataFrame) -> pl.DataFrame:
        columns = {"who": rows[events.user], "item": rows[events.item], "time": moments(rows, config)}
        return pl.DataFrame(columns | {"positive": are_events(rows, config)})

    batches = (slim(read_part(item.folder / part.file)) for item in stored for part in item.source.parts)
    index_log(batches, tables.listed, out, scratch / "spilled")


def _users_and_ticks(rows: pl.DataFrame, tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    log = tables.log
    return codes_of(rows[log.settings.user], log.users), np.searchsorted(log.times, moments(rows, tables.config))


def _divided_rows(stored: Sequence[Stored], tables: Tables) -> Timeline:
    """Each user's rows, less those that were given for a split."""
    parts = [(item.folder, part) for item in stored for part in item.source.parts]
    if len({bool(part.split) for _, part in parts}) == 1:
        return tables.log.user_rows
    own = (read_part(folder / part.file) for folder, part in parts if not part.split)
    stamps = np.sort(np.concatenate([paired(*_users_and_ticks(rows, tables)) for rows in own]))
    return Timeline.of(stamps >> 32, stamps & LAST_TICK)


def _last_events(rows: pl.DataFrame, tables: Tables, divided: Timeline, given: set[str | None]) -> np.ndarray:
    """Each row's split. A held-out split gets its share of each user's rows, and at least one, but never the first."""
    users, ticks = _users_and_ticks(rows, tables)
    starts, stops = divided.before(users, np.full(len(users), LAST_TICK))
    counts, first, places = stops - starts, divided.ticks(starts), np.full(len(users), TRAIN)
    for place, name in ((TEST, "test"), (VALIDATION, "validation")):
        if name not in given and (share := getattr(tables.config.split, name)):
            cutoffs = divided.ticks(np.maximum(stops - np.maximum((counts * share).astype(np.int64), 1), starts))
            cutoffs = np.maximum(cutoffs, first + 1)
            places[(places == TRAIN) & (ticks >= cutoffs)] = place
            stops = divided.before(users, cutoffs)[1]
    return places
