"""Reading and checking the files of a side table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.config.data import DataConfig, InputType, Join
from widedeep.sources.formats.source import Request
from widedeep.sources.hashing import row_hashes
from widedeep.sources.joins import times_of
from widedeep.sources.paths import resolve_files, source_name
from widedeep.sources.problems import problems_where, shown
from widedeep.sources.reading import raw_batches
from widedeep.sources.values import parse_frame
from widedeep.support.errors import InputError


def side_files(config: DataConfig, root: Path) -> list[dict[Path, str]]:
    """Each side table's files, with what messages call them."""
    return [{path: source_name(path, root) for path in resolve_files(join.files, root)} for join in config.joins]


def read_side_table(join: Join, config: DataConfig, files: dict[Path, str]) -> pl.DataFrame:
    """Its key, time and inputs under the rows' names for them, in the order that `SideTable` needs."""
    table = pl.concat(frame for path, name in files.items() for frame in _typed_batches(join, config, path, name))
    table = table.drop_nulls(join.key)
    identity = [*join.key, *filter(None, [join.time])]
    if (repeated := table.filter(table.select(identity).is_duplicated())).height:
        example = ", ".join(f"{name} {shown(repeated[name][0])}" for name in join.key)
        fix = "Keep one row for each" + ("" if join.time else ", or give the table a time column (`time` of the join)")
        raise InputError(
            f"{', '.join(files.values())}: {repeated.height:,} rows share their key{' and time' * bool(join.time)} "
            f"with another, such as {example}, which would multiply the rows.",
            fix=fix,
        )
    return table[np.lexsort((times_of(table, join), row_hashes(table, join.key)))]


def _typed_batches(join: Join, config: DataConfig, path: Path, name: str) -> Iterator[pl.DataFrame]:
    known = config.key_types | config.types
    names = dict(zip([*(join.table_key or join.key), *join.columns], [*join.key, *join.inputs], strict=True))
    types = {own: known[ours] for own, ours in names.items()}
    if join.time:
        names[since := join.valid_from or join.time] = join.time
        is_date = known[join.time].type == "datetime"
        types[since] = InputType(type="datetime", format=join.time_format) if is_date else known[join.time]
    for batch in raw_batches(path, Request(name, types), join.format):
        frame, problems = parse_frame(batch.frame, types, config.missing, batch.decimal)
        if join.time:
            times = frame[since]
            problems += problems_where(times.is_null(), times, lambda _: "the join needs this row's time. Fill it in.")
        batch.refuse(problems)
        yield frame.rename(names)
