"""The lookup of `data.events`: inputs from what a row's user and item did before the row's time."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.events import Events
from widedeep.core.config.split import Split
from widedeep.core.errors import InputError
from widedeep.data.formats.reader import raw_batches
from widedeep.data.formats.source import Request
from widedeep.data.lookups.base import Lookup, Rereadable, TableSource
from widedeep.data.lookups.growth import Growth, Mark, growth_of, marks_of
from widedeep.data.lookups.side_table import SideTable
from widedeep.data.lookups.tables import Tables
from widedeep.data.lookups.timeline import LAST_TICK
from widedeep.data.splits.folder import read_part
from widedeep.data.splits.parts import read_types, store_source
from widedeep.data.values.frames import rebatched
from widedeep.data.values.hashes import row_hashes
from widedeep.data.values.instants import exact_times
from widedeep.data.values.labels import implied_labels
from widedeep.recommend.catalogue import Catalogue, item_columns, listed_items
from widedeep.recommend.files import ROWS, USERS, LogIndex
from widedeep.recommend.histories import Histories, Links
from widedeep.recommend.inputs import made_inputs
from widedeep.recommend.log import EventLog, are_events, codes_of, kinds_of, order_hashes
from widedeep.recommend.unlogged import UnloggedRows
from widedeep.recommend.vectors import write_vectors

if TYPE_CHECKING:
    from widedeep.recommend.updates import Update

_BATCH_ROWS = 1 << 17
_FILLED_ROWS = 4096  # at a time, as each is paired with its history and with all of its user's unlogged events


class EventLookup(Lookup):
    """A row gets its user's last items, and counts for its user and item, from strictly earlier events.

    The examples themselves are the events. They are stored as the index that `files` describes.
    """

    settings: Events
    name = "events"
    reads_examples = True
    _unlogged: UnloggedRows | None = None
    _marks: Mapping[Path, Mark] = MappingProxyType({})  # of the files that a server has read
    _update: "Update | None" = None  # if `index` is another's stored one, with further rows

    @property
    def source(self) -> TableSource:
        config = self.config
        columns = [name for name in read_types(self._of_events_alone) if name not in implied_labels(config)]
        patterns = [*config.files, *config.validation_files, *config.test_files]
        return TableSource("the event log", patterns, columns, config.format)

    @property
    def summary(self) -> tuple[str, str]:
        settings = self.settings
        line = f"a user's last {settings.history} items, and counts, from strictly earlier events"
        line += "; items that are taken together" * settings.baskets
        return "History", line + (
            f"; it predicts {settings.kinds[0]!r} from all kinds of event" if settings.kind else ""
        )

    @property
    def stored_settings(self) -> object:
        names = *self.settings.key, self.settings.time
        types = [(name, self.config.key_types[name].type) for name in names]
        return (
            types,
            self.config.event_class,
            self.settings.model_dump(include={"steps", "factors", "baskets", "kinds"}),
        )

    @property
    def input_settings(self) -> object:
        return self.settings.model_dump(include={"history", "decay", "steps", "factors", "attributes", "kinds"})

    @property
    def _of_events_alone(self) -> DataConfig:
        """The settings that read no more of a row than its event."""
        types = self.config.model_copy(update={"joins": []}).key_types
        return self.config.model_copy(update={"joins": [], "types": types, "weight": None, "split": Split()})

    @property
    def _sides(self) -> list[SideTable]:
        return [lookup for lookup in self.earlier if isinstance(lookup, SideTable)]

    def read(self, source: TableSource, scratch: Path) -> Iterator[pl.DataFrame]:
        batches = self._typed(source, scratch)
        if (first := next(batches, None)) is None:
            raise InputError(f"{', '.join(source.files.values())} has no events.", fix="Give a log that has some")
        return chain([first], batches)

    def _typed(self, source: TableSource, scratch: Path) -> Iterator[pl.DataFrame]:
        config, files = self._of_events_alone, []
        for path, name in source.files.items():
            folder = Path(tempfile.mkdtemp(dir=scratch))
            request = Request(name, read_types(config), optional=implied_labels(config), other_names=config.other_names)
            batches = raw_batches(path, request, source.format, config.total_row)
            files += [folder / part.file for part in store_source(batches, folder, config, "train", {}).parts]
        return map(read_part, files)

    def store(self, entries: Iterable[pl.DataFrame], scratch: Path) -> None:
        self._index(map(self._slim, rebatched(entries, _BATCH_ROWS)), scratch)

    def store_after(self, previous: Self, entries: Rereadable, scratch: Path) -> None:
        from widedeep.recommend.updates import Update, unindexed  # which imports DuckDB

        if (added := unindexed(previous.index, map(self._slim, rebatched(entries(), _BATCH_ROWS)))) is None:
            self.store(entries(), scratch)
        else:
            update = Update.of(previous.index).with_items(self._listed).with_rows(added)
            self._write(update.apply(self.settings, scratch)[0])

    def _write(self, index: LogIndex) -> None:
        index.write(self.path)
        write_vectors(self.path, self.settings.factors)

    @property
    def _listed(self) -> pl.Series:
        return listed_items(self._sides, self.settings.item)

    def _slim(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Typed rows as `index_log` takes them."""
        settings, times = self.settings, exact_times(rows, self.settings.time)
        columns = {"who": rows[settings.user], "item": rows[settings.item], "time": times.real, "rest": times.imag}
        columns |= {"positive": are_events(rows, self.config), "kind": kinds_of(rows, settings)}
        slim = pl.DataFrame(columns | {"basket": order_hashes(rows, settings)})
        signed = slim.with_columns(pl.col("basket").reinterpret(signed=True))
        return slim.with_columns(hash=row_hashes(signed, signed.columns))

    def follow(self, previous: Self, source: TableSource, scratch: Path) -> bool:
        from widedeep.recommend import updates  # which imports DuckDB

        if f"{ROWS}/hash" not in previous.index.arrays:  # an earlier format
            return False
        batches, marks = None, {}
        if previous._marks and (growth := growth_of(source, previous._marks, scratch)):
            with suppress(InputError):  # reading the whole files then names the right line
                batches, marks = updates.few_enough(self._appended(growth, scratch)), growth.marks
        if batches is None:
            entries = rebatched(self.read(source, scratch), _BATCH_ROWS)
            batches, marks = updates.unindexed(previous.index, map(self._slim, entries)), {}
        if batches is None:
            return False
        has_same_sides = all(a.rows is b.rows for a, b in zip(self._sides, previous._sides, strict=True))
        update = (previous._update or updates.Update.of(previous.index)).with_rows(batches)
        update = update if has_same_sides else update.with_items(self._listed)
        index, has_vectors = update.apply(self.settings, scratch)
        if has_vectors and update.is_small:
            self.index, self._update = index, update
        else:
            self._write(index)
        self._marks = marks
        if has_same_sides and self.log.items.equals(previous.log.items):
            self.catalogue.take_over(previous.catalogue)
        return True

    def _appended(self, growth: Growth, scratch: Path) -> Iterator[pl.DataFrame]:
        for further, head in growth.files:
            known = sum(rows.height for rows in self._typed(head, scratch))
            for rows in self._typed(further, scratch):
                yield self._slim(rows.slice(known))
                known = max(known - rows.height, 0)

    def digests_until(self, times: Sequence[float]) -> list[int]:
        index, (ends, places) = self.index, np.unique(times, return_inverse=True)
        stamps, hashes = index.timeline(ROWS).stamps, index.arrays[f"{ROWS}/hash"]
        sums = np.zeros(len(ends) + 1, np.uint64)
        for start in range(0, len(stamps), _BATCH_ROWS):
            own = slice(start, start + _BATCH_ROWS)
            when = index.times[stamps[own] & LAST_TICK]  # of a row's order
            rows = pl.DataFrame({"hash": hashes[own].view(np.int64), "time": when.real, "rest": when.imag})
            np.add.at(sums, np.searchsorted(ends, when.real), row_hashes(rows, rows.columns))
        return np.cumsum(sums)[places].tolist()

    def _index(self, rows: Iterable[pl.DataFrame], scratch: Path, *, only_last: bool = False) -> None:
        from widedeep.recommend.index import index_log  # which imports DuckDB

        index_log(rows, self._listed, self.settings, self.path, scratch / "spilled")
        write_vectors(self.path, self.settings.factors, only_last=only_last)

    def before(self, rows: pl.DataFrame) -> "EventLookup":
        """The log in which each user of these rows ends before their first one. It answers only at its end."""
        log, limits = self.log, np.full(len(self.log.users), LAST_TICK)
        users, ticks = codes_of(rows[self.settings.user], log.users), np.searchsorted(log.times, log.moments(rows))
        np.minimum.at(limits, users[users >= 0], ticks[users >= 0])
        kept = log.user_rows.counts(np.arange(len(limits)), limits).sum()
        if kept == len(log.user_rows.stamps):
            return self
        if not kept:
            raise InputError(
                "These are all of the log's events, so nothing is known before them.", fix="Give later ones"
            )
        earlier = EventLookup(self.settings, self.config, Path(tempfile.mkdtemp(prefix="widedeep-")), self.earlier)
        weakref.finalize(earlier, shutil.rmtree, earlier.folder, ignore_errors=True)
        earlier._index(log.rows_before(limits), earlier.folder, only_last=True)
        return earlier

    def remove_private(self) -> None:
        if not self.settings.keep_users:
            shutil.rmtree(self.path / USERS)

    def open(self) -> None:
        _ = self.log

    def warm_up(self) -> None:
        self._marks = marks_of(self.origin, self._marks) if self.origin else {}
        self.catalogue.warm_up()

    @cached_property
    def index(self) -> LogIndex:
        return LogIndex.open(self.path)

    @cached_property
    def log(self) -> EventLog:
        return EventLog(self.index, self.config)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.log, self._sides)

    def including(self, labelled: Rereadable) -> Self:
        batches = (batch for batch in labelled() if batch.height)
        if (first := next(batches, None)) is None:
            return self
        unlogged, lookup = UnloggedRows(self.log, self.config, chain([first], batches)), copy(self)
        lookup._unlogged = unlogged
        return lookup

    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(map(self._fill_slice, rows.iter_slices(_FILLED_ROWS) if rows.height else [rows]))

    def _fill_slice(self, rows: pl.DataFrame) -> pl.DataFrame:
        items = codes_of(rows[self.settings.item], self.log.items)
        return self._with_inputs(
            rows, (self._unlogged or self.log).histories(rows), np.arange(rows.height), items, None
        )

    def candidate_rows(
        self,
        rows: pl.DataFrame,
        histories: Histories,
        queries: np.ndarray,
        items: np.ndarray,
        links: Links | None = None,
    ) -> pl.DataFrame:
        """A complete row for each candidate i: `rows[queries[i]]`, with the item whose code is `items[i]`."""
        replaced = {*item_columns(self.config), *self.settings.inputs}
        kept = pl.DataFrame([column for column in rows if column.name not in replaced])
        return self._with_inputs(self.catalogue.with_items(kept[queries], items), histories, queries, items, links)

    def _with_inputs(
        self, rows: pl.DataFrame, histories: Histories, queries: np.ndarray, items: np.ndarray, links: Links | None
    ) -> pl.DataFrame:
        links, attributes = links or self.log.links(histories, queries, items), self.catalogue.attributes
        return rows.with_columns(
            made_inputs(self.log, attributes, histories, queries, items, links, rows, self.config.types)
        )


def event_lookup(tables: Tables) -> EventLookup:
    return next(lookup for lookup in tables.lookups if isinstance(lookup, EventLookup))
