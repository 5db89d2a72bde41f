"""Reading a long array as if some entries had been removed and others put in, without copying it.

>>> edit = Edit(removed=np.array([1]), before=np.array([0, 3]))
>>> view = spliced(np.array([10, 20, 30]), edit, np.array([5, 40]))
>>> view[:].tolist(), np.searchsorted(view, [10, 25]).tolist()
([5, 10, 30, 40], [1, 2])
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from widedeep.data.lookups.timeline import LAST_TICK, paired

_NONE = np.zeros(0, np.int64)


class Edit:
    """How the places in an array move. Codes and ticks are places too, so it also turns old ones into new ones.

    `removed` are old places. `before` has, for each added entry, the old place that it goes before. Both rise.
    """

    def __init__(self, removed: np.ndarray = _NONE, before: np.ndarray = _NONE) -> None:
        self.removed, self.before = removed, before
        self.added = before - np.searchsorted(removed, before) + np.arange(len(before))  # their new places
        self._gaps, self._next_added = removed - np.arange(len(removed)), np.append(self.added, LAST_TICK << 31)

    def __bool__(self) -> bool:
        return bool(len(self.removed) or len(self.before))

    def forward(self, old: np.ndarray) -> np.ndarray:
        """The new places of entries that stay."""
        return self.kept_before(old) + up_to(self.before, old) if self else old

    def kept_before(self, old: np.ndarray) -> np.ndarray:
        return old - up_to(self.removed, old - 1) if len(self.removed) else old

    def sources(self, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each new place, the old place of the first entry from there on that stays; and the added ones before."""
        kept = new - (counts := up_to(self.added, new - 1))
        return kept + up_to(self._gaps, kept) if len(self.removed) else kept, counts

    def backward(self, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first of `sources`, and which of these places hold added entries."""
        old, counts = self.sources(new)
        return old, self._next_added[counts] == new


class PairEdit(NamedTuple):
    """The same for `paired` numbers."""

    high: Edit
    low: Edit

    def __bool__(self) -> bool:
        return bool(self.high or self.low)

    def forward(self, old: np.ndarray) -> np.ndarray:
        return paired(self.high.forward(old >> 32), self.low.forward(old & LAST_TICK)) if self else old

    def backward(self, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (high, is_new_high), (low, is_new_low) = self.high.backward(new >> 32), self.low.backward(new & LAST_TICK)
        return paired(high, np.where(is_new_high, 0, np.minimum(low, LAST_TICK))), is_new_high | is_new_low


UNCHANGED = Edit()


class _View:
    """It answers `len`, indexing by numbers or a slice and, if it is sorted, `np.searchsorted`."""

    def __init__(self, length: int, read: Callable[..., np.ndarray], below: Callable[..., np.ndarray] | None) -> None:
        self._length, self._read, self._below = length, read, below

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, places: Any) -> np.ndarray:
        if isinstance(places, slice):
            return self._read(np.arange(*places.indices(self._length)))
        return self._read(np.ravel(places).astype(np.int64, copy=False)).reshape(np.shape(places))[()]

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        return self[:]

    def searchsorted(self, values: Any, side: str = "left", sorter: None = None) -> np.ndarray:
        assert self._below
        return self._below(np.ravel(values).astype(np.int64) + (side == "right")).reshape(np.shape(values))[()]


def view(length: int, read: Callable[..., np.ndarray], below: Callable[..., np.ndarray] | None = None) -> np.ndarray:
    """An array whose entries `read` computes from their places. `below` counts those that are less than each value."""
    return cast(np.ndarray, _View(length, read, below))


def spliced(old: np.ndarray, edit: Edit, added: np.ndarray, codes: Edit | PairEdit = UNCHANGED) -> np.ndarray:
    """`old` after the edit, which puts in the `added` values. Its own values are changed by `codes`."""
    if not len(old) or not (edit or codes):
        return old if len(old) else added.astype(old.dtype)

    def read(places: np.ndarray) -> np.ndarray:
        sources, is_added = edit.backward(places)
        values = codes.forward(old.take(sources, mode="clip")).astype(old.dtype, copy=False)
        values[is_added] = added[np.searchsorted(edit.added, places[is_added])]
        return values

    def below(values: np.ndarray) -> np.ndarray:
        return edit.kept_before(np.searchsorted(old, codes.backward(values)[0])) + np.searchsorted(added, values)

    return view(len(old) - len(edit.removed) + len(added), read, below)


def spliced_sums(old: np.ndarray, edit: Edit, added: np.ndarray) -> np.ndarray:
    """The same for running sums from 0, whose terms are edited."""
    removed = old[edit.removed + 1] - old[edit.removed]
    less, more = (np.append(0, np.cumsum(terms, dtype=np.int64)).astype(old.dtype) for terms in (removed, added))

    def read(places: np.ndarray) -> np.ndarray:
        sources, counts = edit.sources(places)
        return old[sources] + more[counts] - less[sources - places + counts]

    return view(len(old) - len(removed) + len(added), read) if edit else old


def up_to(marks: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many of the sorted marks are at most each value. Many values in a narrow range are looked up in a table."""
    if len(values) > 2000 and (span := int(values.max()) - (least := int(values.min())) + 1) < 2 * len(values):
        first, last = np.searchsorted(marks, [least, least + span])
        return (first + np.cumsum(np.bincount(marks[first:last] - least, minlength=span)))[values - least]
    return marks.searchsorted(values, "right")
