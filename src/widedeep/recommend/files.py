"""The files of an event log's index. Arrays lie in raw little-endian files, which are mapped and not read.

items.parquet, times     the catalogue in order, and the distinct exact times; a code and a tick are places in them
all/                     every event by time, with its `item`
by_item/, item_rows/     an item's events (with `again` and `target`), and its rows, negative ones included
pairs/                   for two items, each time that one user had both within a few steps
baskets/                 for two items, each time that one visit had both
vectors/TICK/            the `items` that had learned vectors at that tick, with their `values` and `boosts`
users/                   all that names a user: names.parquet, their events in by_user/ and whole rows in user_rows/,
                         and by user and item seen/ and, of the other kinds of event than the target, touched/
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.errors import InputError
from widedeep.core.files import read_json, write_json
from widedeep.data.lookups.timeline import Timeline
from widedeep.data.splits.folder import read_part

# In 1, `times` were float64, with dates in whole seconds. 2 lacks `again`, `visit`, vectors/ and user_rows/item.
FORMAT_VERSION = 3
USERS, VECTORS, ROWS = "users", "vectors", "users/user_rows"
# What each timeline's key is made of, and the further columns, by which entries of one key and tick are sorted.
TIMELINES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "all": ((), ("item",)),
    "by_item": (("item",), ("again", "target")),
    "item_rows": (("item",), ()),
    "pairs": (("item", "item"), ("forward", "backward")),
    "baskets": (("item", "item"), ()),
    f"{USERS}/by_user": (("user",), ("item", "kind", "visit")),
    ROWS: (("user",), ("item", "kind", "positive", "basket", "hash")),
    f"{USERS}/seen": (("user", "item"), ("visit",)),
    f"{USERS}/touched": (("user", "item"), ("kind", "visit")),
}
SUMMED = ("forward", "backward", "again", "target")  # running sums, whose differences stay right as they wrap around
DTYPES = {
    "keys": "<i8",
    "starts": "<i8",
    "stamps": "<i8",
    "times": "<c16",
    "item": "<i4",
    "visit": "<i4",  # the event's place, from 0, among its user's distinct times
    "again": "<u4",  # whether the event's user had its item before
    "kind": "i1",  # its place in `events.kinds`, so 0 for the target
    "positive": "?",
    "basket": "<u8",  # the hash of the row's user and order, or 0
    "hash": "<u8",  # of the row as it was read, by which a longer log's new rows are told
    "target": "<u4",
    "forward": "<u4",
    "backward": "<u4",
    "items": "<i8",
    "values": "<f4",
    "boosts": "<f4",
}
_NOTHING = Timeline.of(np.zeros(0, np.int64), np.zeros(0, np.int64))
_BATCH_ENTRIES = 1 << 16  # which fit into the processor's cache


@dataclass(frozen=True)
class LogIndex:
    """The content of those files. `arrays` are by their paths, and may be the views that `updates` makes."""

    version: int
    items: pl.Series
    users: pl.Series  # none in a model without them
    times: np.ndarray
    arrays: dict[str, np.ndarray]

    @classmethod
    def open(cls, folder: Path) -> "LogIndex":
        if (version := read_json(folder / "summary.json")["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{folder} has format {version}, which this widedeep can't read. Upgrade widedeep.")
        items, users = (
            read_part(path).to_series().rechunk() if path.exists() else pl.Series(dtype=pl.String)
            for path in (folder / "items.parquet", folder / USERS / "names.parquet")
        )
        times = _mapped(folder / "times", "<f8" if version == 1 else DTYPES["times"]).astype(complex, copy=False)
        paths = (path for path in folder.glob("*/**/*") if path.name in DTYPES)
        arrays = {path.relative_to(folder).as_posix(): _mapped(path, DTYPES[path.name]) for path in paths}
        return cls(version, items, users, times, arrays)

    def timeline(self, name: str) -> Timeline:
        """Like a column, it is empty in a model without its users, or in an earlier format, which didn't read it."""
        if f"{name}/keys" not in self.arrays:
            return _NOTHING
        return Timeline(*(self.arrays[f"{name}/{field}"] for field in Timeline._fields))

    def column(self, path: str) -> np.ndarray:
        return self.arrays.get(path, np.zeros(0, DTYPES[path.rpartition("/")[2]]))

    def write(self, folder: Path) -> None:
        write_names(folder, self.items, self.users)
        write_arrays(folder, {"times": self.times} | self.arrays)


def write_names(folder: Path, items: pl.Series, users: pl.Series) -> None:
    """Begins an index."""
    (folder / USERS).mkdir(parents=True)
    write_json(folder / "summary.json", {"format_version": FORMAT_VERSION})
    for names, path in ((items, folder / "items.parquet"), (users, folder / USERS / "names.parquet")):
        with path.open("wb") as file:
            names.rechunk().to_frame("name").write_parquet(file)


def write_arrays(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    for name, array in arrays.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for start in range(0, len(array), _BATCH_ENTRIES):
                file.write(array[start : start + _BATCH_ENTRIES].astype(DTYPES[path.name], copy=False).data)


def step_unit(steps: int) -> int:
    """A pair that is g steps apart weighs this / g, a whole number, so that sums are exact."""
    return math.lcm(*range(1, steps + 1))


def _mapped(path: Path, dtype: str) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.zeros(0, dtype)
