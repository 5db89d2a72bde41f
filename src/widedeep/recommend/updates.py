"""Adding rows to the index of a log, at a cost that follows those rows.

An entry depends only on its own user's earlier events. So each user with new rows is indexed again from the first of
them, with a few earlier events as the context, and the entries that result take the place of the user's later ones.
The result is a set of views, whose every value is the one that indexing the whole log would give.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from widedeep.core.config.events import Events
from widedeep.data.lookups.timeline import LAST_TICK, Timeline, find, paired, spread
from widedeep.recommend.files import ROWS, SUMMED, TIMELINES, USERS, LogIndex
from widedeep.recommend.index import index_log
from widedeep.recommend.log import codes_of
from widedeep.recommend.vectors import kept_vectors
from widedeep.recommend.views import UNCHANGED, Edit, PairEdit, spliced, spliced_sums, up_to, view

_MAX_ROWS = 2_000_000  # that are added at once, in memory
_CARRIED_ROWS = 20  # times the square root of the stored ones
_NO_PLACES = np.zeros(0, np.int64)
_NO_ROWS = pl.DataFrame(
    schema={"who": pl.String, "item": pl.String, "time": pl.Float64, "rest": pl.Float64}
    | {"positive": pl.Boolean, "kind": pl.Int8, "basket": pl.UInt64, "hash": pl.UInt64}
)


class TimedEntries(NamedTuple):
    """Some entries of a timeline, in its order."""

    keys: np.ndarray
    ticks: np.ndarray
    columns: dict[str, np.ndarray]


class Update(NamedTuple):
    """A stored index, and how the log and the side tables now differ from it."""

    stored: LogIndex
    rows: pl.DataFrame  # as `index_log` takes them
    listed: pl.Series  # further items
    dropped: np.ndarray  # codes of items that have no rows and are listed no more

    @classmethod
    def of(cls, stored: LogIndex) -> "Update":
        return cls(stored, _NO_ROWS, stored.items.clear(), _NO_PLACES)

    def with_rows(self, batches: list[pl.DataFrame]) -> "Update":
        return self._replace(rows=pl.concat([self.rows, *batches]))

    def with_items(self, listed: pl.Series) -> "Update":
        """The update for side tables that now name exactly these items."""
        codes, is_kept = codes_of(listed, self.stored.items), np.zeros(len(self.stored.items), bool)
        is_kept[codes[codes >= 0]] = is_kept[self.stored.timeline("item_rows").keys] = True
        return self._replace(listed=listed.filter(codes < 0), dropped=np.flatnonzero(~is_kept))

    @property
    def is_small(self) -> bool:
        """Whether to carry these rows on. Each update indexes them again, but storing takes time for all rows."""
        return self.rows.height < _CARRIED_ROWS * len(self.stored.timeline(ROWS).stamps) ** 0.5

    def apply(self, settings: Events, scratch: Path) -> tuple[LogIndex, bool]:
        """The index of today's log, and whether it has all of its vectors."""
        old = self.stored
        own, rows, first_tick = _with_context(old, self.rows, settings.steps)

        def indexed(name: str, *batches: pl.DataFrame) -> LogIndex:
            index_log(batches, self.listed.clear(), settings, scratch / name, scratch / "spilled")
            return LogIndex.open(scratch / name)

        come, gone = indexed("come", own, rows), None if own["is_context"].all() else indexed("gone", own)
        dropped = np.setdiff1d(self.dropped, codes_of(come.items, old.items))
        items, of_items = _merged(old.items, pl.concat([come.items, self.listed]).unique().sort(), dropped)
        users, of_users = _merged(old.users, come.users, _NO_PLACES)
        fresh, vacated = come.times[find(old.times, come.times) < 0], _vacated(old, gone, come)
        of_ticks = Edit(vacated, np.searchsorted(old.times, fresh))
        kept = np.delete(old.times, vacated) if len(vacated) else old.times
        new = LogIndex(old.version, items, users, np.insert(kept, of_ticks.kept_before(of_ticks.before), fresh), {})

        edits, codes = {"item": of_items, "user": of_users, "tick": of_ticks}, _codes(come, new)
        old_codes, unchanged = _codes(gone, old) if gone else {}, dict.fromkeys(edits, UNCHANGED)
        for name in (name for name in TIMELINES if f"{name}/keys" in old.arrays):
            removed = _places(old, name, _entries(gone, name, old_codes), unchanged) if gone else _NO_PLACES
            arrays = _edited(old, name, removed + _occurrences(removed), _entries(come, name, codes), edits)
            new.arrays.update({f"{name}/{column}": array for column, array in arrays.items()})
        vectors, is_complete = kept_vectors(old, new, first_tick, of_items)
        new.arrays.update(vectors)
        return new, is_complete or not settings.factors


def few_enough(batches: Iterable[pl.DataFrame]) -> list[pl.DataFrame] | None:
    """The batches, or None if they have too many rows for one update."""
    kept, count = [], 0
    for batch in batches:
        if (count := count + batch.height) > _MAX_ROWS:
            return None
        kept.append(batch)
    return kept


def unindexed(index: LogIndex, batches: Iterable[pl.DataFrame]) -> list[pl.DataFrame] | None:
    """Of all the rows of a log, those that the index lacks. None if they are too many, or the log has lost any."""
    known, unmet = np.unique(index.arrays[f"{ROWS}/hash"][:], return_counts=True)

    def new_rows(rows: pl.DataFrame) -> pl.DataFrame:
        order = np.argsort(hashes := rows["hash"].to_numpy(), kind="stable")
        places, is_known = find(known, hashes[order]), np.zeros(rows.height, bool)
        is_met = (places >= 0) & (_occurrences(hashes[order]) < unmet[places])
        np.subtract.at(unmet, places[is_met], 1)
        is_known[order] = is_met
        return rows.filter(~is_known)

    found = few_enough(map(new_rows, batches))
    return None if unmet.any() else found


def _with_context(old: LogIndex, rows: pl.DataFrame, steps: int) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """The old rows that must be indexed again and the new ones, with their users' pasts; and the first changed tick."""
    logged, events, arrays = old.timeline(ROWS), old.timeline(f"{USERS}/by_user"), old.arrays
    ticks = np.searchsorted(old.times, rows["time"].to_numpy() + 1j * rows["rest"].to_numpy())
    users, places = np.unique(codes_of(rows["who"], old.users), return_inverse=True)
    cuts, ends = np.full(len(users), LAST_TICK), np.full(len(users), LAST_TICK)
    np.minimum.at(cuts, places, ticks)
    if len(orders := np.setdiff1d(rows["basket"].to_numpy(), np.zeros(1, np.uint64))):  # a further line moves its order
        owners, entries = spread(*logged.before(users, ends))
        is_met = find(orders, arrays[f"{ROWS}/basket"][entries]) >= 0
        np.minimum.at(cuts, owners[is_met], logged.ticks(entries[is_met]))
    starts, stops = events.before(users, cuts)
    since, visits, has_past = cuts.copy(), np.zeros(len(users), np.int32), stops > starts
    firsts = np.maximum(starts, stops - steps)[has_past]
    since[has_past], visits[has_past] = events.ticks(firsts), arrays[f"{USERS}/by_user/visit"][firsts]

    owners, entries = spread(logged.before(users, since)[1], logged.before(users, ends)[1])
    items, when = arrays[f"{ROWS}/item"][entries], logged.ticks(entries)
    columns: dict[str, object] = {"who": old.users.gather(users[owners]), "item": old.items.gather(items)}
    columns |= {"time": old.times[when].real, "rest": old.times[when].imag}
    columns |= {name: arrays[f"{ROWS}/{name}"][entries] for name in ("kind", "positive", "basket", "hash")}

    def with_past(rows: pl.DataFrame, owners: np.ndarray) -> pl.DataFrame:
        keys = paired(users[owners], codes_of(rows["item"], old.items))
        return rows.with_columns(
            visits=visits[owners], had=old.timeline(f"{USERS}/seen").counts(keys, since[owners]) > 0
        )

    own = pl.DataFrame(columns | {"is_context": when < cuts[owners]})
    return with_past(own, owners), with_past(rows, places), int(cuts.min(initial=LAST_TICK))


def _merged(old: pl.Series, names: pl.Series, removed: np.ndarray) -> tuple[pl.Series, Edit]:
    """Sorted names, with those of the sorted `names` that they lack."""
    added = names.filter(codes_of(names, old) < 0)
    edit = Edit(removed, old.search_sorted(added).to_numpy().astype(np.int64))
    if not edit:
        return old, edit
    places = spliced(np.arange(len(old)), edit, len(old) + np.arange(len(added)))[:]
    return pl.concat([old, added.alias(old.name)]).gather(places).rechunk(), edit


def _vacated(old: LogIndex, gone: LogIndex | None, come: LogIndex) -> np.ndarray:
    """The ticks that no row has any more, as their orders have moved on."""
    if gone is None:
        return _NO_PLACES
    ticks, counts = np.unique(_entries(gone, ROWS, _codes(gone, old)).ticks, return_counts=True)
    is_left = ~np.isin(old.times[ticks], come.times[come.timeline(ROWS).stamps & LAST_TICK])
    if not is_left.any():
        return ticks[is_left]
    return ticks[is_left & (np.bincount(old.timeline(ROWS).stamps & LAST_TICK)[ticks] == counts)]


def _codes(part: LogIndex, whole: LogIndex) -> dict[str, np.ndarray]:
    """What each code and tick of one index is in another."""
    codes = {"item": codes_of(part.items, whole.items), "user": codes_of(part.users, whole.users)}
    return codes | {"tick": np.searchsorted(whole.times, part.times)}


def _entries(index: LogIndex, name: str, codes: dict[str, np.ndarray]) -> TimedEntries:
    timeline, (parts, further) = index.timeline(name), TIMELINES[name]
    keys = timeline.keys
    if parts:
        low = codes[parts[-1]][keys & LAST_TICK]
        keys = paired(codes[parts[0]][keys >> 32], low) if len(parts) > 1 else low
    columns = {column: index.arrays[f"{name}/{column}"] for column in further}
    for column, values in columns.items():
        columns[column] = np.diff(values) if column in SUMMED else codes[column][values] if column in codes else values
    return TimedEntries(keys[timeline.stamps >> 32], codes["tick"][timeline.stamps & LAST_TICK], columns)


def _key_edit(name: str, edits: dict[str, Edit]) -> Edit | PairEdit:
    parts = [edits[part] for part in TIMELINES[name][0]] or [UNCHANGED]
    return PairEdit(*parts) if len(parts) > 1 else parts[0]


def _key_places(timeline: Timeline, keys: np.ndarray, edit: Edit | PairEdit) -> tuple[np.ndarray, np.ndarray]:
    """Where each of these new keys goes among the old ones, and whether it is one of them."""
    wanted, is_new = edit.backward(keys)
    return np.searchsorted(timeline.keys, wanted), ~is_new & (find(timeline.keys, wanted) >= 0)


def _places(old: LogIndex, name: str, entries: TimedEntries, edits: dict[str, Edit]) -> np.ndarray:
    """For each entry, the place of the first one in the old timeline that isn't less."""
    timeline, (ticks, is_new) = old.timeline(name), edits["tick"].backward(entries.ticks)
    places, is_known = _key_places(timeline, entries.keys, _key_edit(name, edits))
    starts, stops = (
        np.searchsorted(timeline.stamps, paired(places, own * is_known)) for own in (ticks, ticks + ~is_new)
    )
    while len(tied := np.flatnonzero(starts < stops)):  # a binary search among those of its key and tick
        middles, is_less, is_equal = (starts[tied] + stops[tied]) // 2, np.zeros(len(tied), bool), True
        for column, values in entries.columns.items():
            stored = old.arrays[f"{name}/{column}"]
            own = stored[middles + 1] - stored[middles] if column in SUMMED else stored[middles]
            own = edits.get(column, UNCHANGED).forward(own)
            is_less, is_equal = is_less | is_equal & (own < values[tied]), is_equal & (own == values[tied])
        starts[tied[is_less]], stops[tied[~is_less]] = middles[is_less] + 1, middles[~is_less]
    return starts


def _edited(
    old: LogIndex, name: str, removed: np.ndarray, come: TimedEntries, edits: dict[str, Edit]
) -> dict[str, np.ndarray]:
    """The arrays of a timeline, without the entries at the places `removed` and with those that `come`."""
    timeline, of_codes = old.timeline(name), _key_edit(name, edits)
    distinct, owners = np.unique(come.keys, return_inverse=True)
    places, is_known = _key_places(timeline, distinct, of_codes)
    touched, counts = np.unique(timeline.stamps[removed] >> 32, return_counts=True)
    emptied = touched[counts == timeline.starts[touched + 1] - timeline.starts[touched]]
    of_keys = Edit(emptied[find(places[is_known], emptied) < 0], places[~is_known])
    places[is_known], places[~is_known] = of_keys.forward(places[is_known]), of_keys.added
    edit, added_to = Edit(removed, _places(old, name, come, edits)), places[owners]

    def starts(places: np.ndarray) -> np.ndarray:
        return edit.kept_before(timeline.starts[of_keys.sources(places)[0]]) + up_to(added_to, places - 1)

    arrays = {"keys": spliced(timeline.keys, of_keys, distinct[~is_known], of_codes)}
    arrays["starts"] = view(len(arrays["keys"]) + 1, starts) if edit else timeline.starts
    arrays["stamps"] = spliced(timeline.stamps, edit, paired(added_to, come.ticks), PairEdit(of_keys, edits["tick"]))
    for column, values in come.columns.items():
        stored, codes = old.arrays[f"{name}/{column}"], edits.get(column, UNCHANGED)
        arrays[column] = (
            spliced_sums(stored, edit, values) if column in SUMMED else spliced(stored, edit, values, codes)
        )
    return arrays


def _occurrences(ordered: np.ndarray) -> np.ndarray:
    """For each of these sorted values, how many equal ones stand before it."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
