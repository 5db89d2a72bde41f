"""Sorting a log into its index. DuckDB does the work within a memory limit, and spills the rest to the disk."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from widedeep.core.config.events import Events
from widedeep.core.errors import interruptible
from widedeep.data.lookups.timeline import paired
from widedeep.recommend.files import DTYPES, ROWS, SUMMED, TIMELINES, USERS, step_unit, write_names

MEMORY_LIMIT = "512MB"
_BATCH_ROWS = 1 << 18
_BASKET_REACH = 10
# The last three are for indexing only the end of a user's rows, as `updates` does.
_LOG = """
CREATE TABLE log (
    who TEXT, item TEXT, positive BOOLEAN, kind TINYINT,
    time DOUBLE, rest DOUBLE,          -- the two parts of an exact time
    basket UBIGINT DEFAULT 0, hash UBIGINT DEFAULT 0,
    is_context BOOLEAN DEFAULT false,  -- the row gets no entries, and is there for the later ones
    visits INTEGER DEFAULT 0,          -- that the user made before all of these rows
    had BOOLEAN DEFAULT false          -- whether the user had the item by then
)
"""
_IN_ORDERS = """
UPDATE log SET time = ends.last.time, rest = ends.last.rest
FROM (SELECT who, basket, max({'time': time, 'rest': rest}) AS last FROM log WHERE basket > 0 GROUP BY ALL) ends
WHERE log.who = ends.who AND log.basket = ends.basket;
"""
_CODED = """
CREATE TABLE items AS SELECT name, row_number() OVER (ORDER BY name) - 1 AS code
    FROM (SELECT item AS name FROM log UNION SELECT name FROM listed);
CREATE TABLE users AS SELECT name, row_number() OVER (ORDER BY name) - 1 AS code
    FROM (SELECT DISTINCT who AS name FROM log);
CREATE TABLE times AS SELECT time, rest, row_number() OVER (ORDER BY time, rest) - 1 AS tick
    FROM (SELECT DISTINCT time, rest FROM log);
CREATE TABLE coded AS SELECT users.code AS who, items.code AS item, tick, hash(log.item, time) AS lot,
        positive, kind, basket, hash, is_context, visits, had
    FROM log JOIN users ON who = users.name JOIN items ON item = items.name JOIN times USING (time, rest);
CREATE TABLE chains AS SELECT who, item, tick, kind, lot, is_context,
        row_number() OVER (PARTITION BY who ORDER BY tick, item, kind) AS step,
        visits + dense_rank() OVER (PARTITION BY who ORDER BY tick) - 1 AS visit,
        (kind = 0 AND (had OR tick > min(tick) OVER (PARTITION BY who, item, kind)))::INTEGER AS again
    FROM coded WHERE positive;
CREATE VIEW events AS FROM chains WHERE NOT is_context;
"""
# A pair has the time of its later event, and is entered under both of its items. Events of one time make no pair.
_PAIRS = """
SELECT CASE WHEN ahead THEN (a.item << 32) | b.item ELSE (b.item << 32) | a.item END AS key, b.tick,
       CASE WHEN ahead THEN {unit} // gap ELSE 0 END AS forward,
       CASE WHEN ahead THEN 0 ELSE {unit} // gap END AS backward
FROM (SELECT *, unnest(range(1, {steps} + 1)) AS gap FROM chains) a
JOIN events b ON a.who = b.who AND a.step + gap = b.step AND a.tick < b.tick, (VALUES (true), (false)) AS _(ahead)
"""
# In a large basket an item is paired with only some of the others, by lot, so that the pairs grow as the events do.
_BASKETS = f"""
WITH taken AS (SELECT *, row_number() OVER (PARTITION BY who, tick ORDER BY lot, item) AS place
    FROM (SELECT DISTINCT who, tick, item, lot FROM events WHERE kind = 0))
SELECT unnest([(a.item << 32) | b.item, (b.item << 32) | a.item]) AS key, a.tick
FROM (SELECT *, place + unnest(range(1, {_BASKET_REACH + 1})) AS other FROM taken) a
JOIN taken b ON a.who = b.who AND a.tick = b.tick AND a.other = b.place
"""
_QUERIES = {
    "all": "SELECT 0 AS key, * FROM events",
    "by_item": "SELECT item AS key, (kind = 0)::INTEGER AS target, * FROM events",
    "item_rows": "SELECT item AS key, * FROM coded WHERE NOT is_context",
    "pairs": _PAIRS,
    "baskets": _BASKETS,
    f"{USERS}/by_user": "SELECT who AS key, * FROM events",
    ROWS: "SELECT who AS key, * FROM coded WHERE NOT is_context",
    f"{USERS}/seen": "SELECT (who << 32) | item AS key, * FROM events WHERE kind = 0",
    f"{USERS}/touched": "SELECT (who << 32) | item AS key, * FROM events WHERE kind > 0",
}


@interruptible()
def index_log(batches: Iterable[pl.DataFrame], listed: pl.Series, settings: Events, out: Path, scratch: Path) -> None:
    """`batches` have the columns of `_LOG`, or those without a default. `listed` are the items of side tables."""
    # Each thread needs its own share of the memory.
    with duckdb.connect(
        config={"memory_limit": MEMORY_LIMIT, "threads": 2, "temp_directory": str(scratch)}
    ) as database:
        database.execute("SET enable_progress_bar = false; SET autoinstall_known_extensions = false;" + _LOG)
        for batch in batches:
            database.register("batch", batch.to_arrow()).execute("INSERT INTO log BY NAME FROM batch")
        database.register("listed", listed.alias("name").to_frame().to_arrow())
        database.execute(_IN_ORDERS * bool(settings.order) + _CODED)
        names = (database.sql(f"SELECT name FROM {table} ORDER BY code").pl() for table in ("items", "users"))
        write_names(out, *(table.to_series() for table in names))
        with (out / "times").open("wb") as file:
            for batch in database.sql("SELECT time, rest FROM times ORDER BY tick").to_arrow_reader(_BATCH_ROWS):
                times = batch["time"].to_numpy() + 1j * batch["rest"].to_numpy()
                file.write(times.astype(DTYPES["times"]).data)
        for name in (name for name in TIMELINES if name != "baskets" or settings.baskets):
            query = _QUERIES[name].format(steps=settings.steps, unit=step_unit(settings.steps))
            columns = ", ".join(["key", "tick", *TIMELINES[name][1]])
            _write_timeline(database.sql(f"SELECT {columns} FROM ({query}) ORDER BY ALL"), out / name)


def _write_timeline(entries: duckdb.DuckDBPyRelation, folder: Path) -> None:
    """`entries` are in order, and have a `key`, a `tick`, and further columns that get a file each."""
    folder.mkdir()
    further = entries.columns[2:]
    with ExitStack() as stack:
        files = {
            name: stack.enter_context((folder / name).open("wb")) for name in ("keys", "starts", "stamps", *further)
        }

        def append(name: str, values: np.ndarray) -> None:
            files[name].write(values.astype(DTYPES[name]).data)

        sums = {name: 0 for name in further if name in SUMMED}
        for name in sums:
            append(name, np.zeros(1))
        done, place, last_key = 0, -1, -1
        for batch in entries.to_arrow_reader(_BATCH_ROWS):
            keys = batch["key"].to_numpy()
            is_new = np.diff(keys, prepend=last_key) != 0
            places = place + np.cumsum(is_new)
            append("keys", keys[is_new])
            append("starts", done + np.flatnonzero(is_new))
            append("stamps", paired(places, batch["tick"].to_numpy()))
            for name in further:
                values = batch[name].to_numpy(zero_copy_only=False)
                if name in sums:
                    values = sums[name] + np.cumsum(values, dtype=np.int64)
                    sums[name] = int(values[-1])
                append(name, values)
            done, place, last_key = done + len(keys), int(places[-1]), int(keys[-1])
        append("starts", np.array([done]))
