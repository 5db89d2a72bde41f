"""The learned first step: a vector for each item, from factorizing the counts of which items go together.

    M[a, b] = √(pairs[a, b] / (events[a] × events[b])) ≈ U Λ Uᵀ        vector(a) = (U Λ)[a], scaled to length 1

Two items get like vectors if they have the same neighbours, even if no user took both, which counts can't tell.

Vectors that had learned from a training row's own event would give its item away. So they are fitted anew whenever the
log has grown by half, and a query gets the last ones from before its time. One after the log's end gets newer ones,
which are fitted whenever the log has grown by 2%. That leaves most updates without a fit, and the vectors the same
however the log came to its length.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from widedeep.data.lookups.timeline import LAST_TICK
from widedeep.recommend.files import VECTORS, LogIndex, write_arrays
from widedeep.recommend.views import Edit

_FIRST_EVENTS, _GROWTH = 256, 1.5
_FINE_STEPS = 20  # of 2% each, in one of `_GROWTH`
_MAX_ITEMS = 300_000  # those with the most events
_SEARCHED_ITEMS = 30_000  # of those. An exact search among them takes two milliseconds, and more add no hits.
_ITEMS_A_FACTOR = 4
_ITERATIONS = 3
_BATCH_PAIRS = 1 << 20


class FittedVectors(NamedTuple):
    items: np.ndarray  # sorted codes
    values: np.ndarray  # [items, factors]
    boosts: np.ndarray  # [items]: events ** 0.1


class ItemVectors:
    """Those that a log's index holds."""

    def __init__(self, index: LogIndex) -> None:
        self._ticks = sorted({int(path.split("/")[1]) for path in index.arrays if path.startswith(VECTORS)})
        stored = ([index.arrays[path] for path in _paths(tick)] for tick in self._ticks)
        self._fitted = [
            FittedVectors(items, values.reshape(len(items), -1), boosts) for items, values, boosts in stored
        ]
        self._searched = lru_cache(2)(partial(_commonest, self._fitted))

    def at(self, ticks: np.ndarray) -> Iterator[tuple[np.ndarray, FittedVectors]]:
        """Each set of vectors that some of these ticks get, after those ticks' places."""
        return ((asked, self._fitted[place]) for asked, place in self._places(ticks))

    def searched_at(self, ticks: np.ndarray) -> Iterator[tuple[np.ndarray, FittedVectors, FittedVectors]]:
        """The same, and then the part of each set in which candidates are sought."""
        return ((asked, self._fitted[place], self._searched(place)) for asked, place in self._places(ticks))

    def _places(self, ticks: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        places = np.searchsorted(self._ticks, ticks, "right") - 1
        return ((np.flatnonzero(places == place), place) for place in np.unique(places[places >= 0]))


def _commonest(sets: list[FittedVectors], place: int) -> FittedVectors:
    if len((fitted := sets[place]).items) <= _SEARCHED_ITEMS:
        return fitted
    chosen = np.sort(np.argsort(-fitted.boosts, kind="stable")[:_SEARCHED_ITEMS])
    return FittedVectors(*(part[chosen] for part in fitted))


def write_vectors(folder: Path, factors: int, *, only_last: bool = False) -> None:
    """Add those that a log's index lacks. With `only_last`, queries before its end get none."""
    index = LogIndex.open(folder)
    for tick, end in _schedule(index).items() if factors else ():
        is_wanted = _paths(tick)[0] not in index.arrays and (tick == len(index.times) or not only_last)
        if is_wanted and (fitted := _fit(index, end, factors)):
            write_arrays(folder, dict(zip(_paths(tick), map(np.ravel, fitted), strict=True)))


def kept_vectors(old: LogIndex, new: LogIndex, first_tick: int, of_items: Edit) -> tuple[dict[str, np.ndarray], bool]:
    """The arrays that still hold for a log which has changed from `first_tick` on, and whether it needs no others."""
    known = {end: tick for tick, end in _schedule(old).items() if end <= first_tick}
    arrays, wanted = dict[str, np.ndarray](), _schedule(new)
    for tick, end in wanted.items():
        if end in known and _paths(known[end])[0] in old.arrays:
            items, values, boosts = (old.arrays[path] for path in _paths(known[end]))
            arrays |= dict(zip(_paths(tick), (of_items.forward(items), values, boosts), strict=True))
    return arrays, set(wanted.values()) <= known.keys()


def _schedule(index: LogIndex) -> dict[int, int]:
    """For each tick from which queries get new vectors, the tick before which the events are that they learn from."""
    stamps = index.timeline("all").stamps
    sizes = (_FIRST_EVENTS * _GROWTH ** (np.arange(50 * _FINE_STEPS) / _FINE_STEPS)).astype(np.int64)
    ends = (stamps[sizes[sizes <= len(stamps)] - 1] + 1).tolist()
    return {end: end for end in ends[::_FINE_STEPS]} | {len(index.times): end for end in ends[-1:]}


def _paths(tick: int) -> list[str]:
    return [f"{VECTORS}/{tick}/{name}" for name in FittedVectors._fields]


def _fit(index: LogIndex, tick: int, factors: int) -> FittedVectors | None:
    """From the events before `tick`. None if they link too few items."""
    from scipy import sparse

    by_item, pairs = index.timeline("by_item"), index.timeline("pairs")
    counts = by_item.counts(by_item.keys, np.full(len(by_item.keys), tick))
    chosen = np.sort(np.argsort(-counts, kind="stable")[: min(_MAX_ITEMS, np.count_nonzero(counts))])
    items, scales, entries = by_item.keys[chosen], counts[chosen] ** -0.5, [np.zeros((3, 0))]
    places = np.full(by_item.keys[-1] + 1, -1)
    places[items] = np.arange(len(items))
    sums = index.arrays["pairs/forward"], index.arrays["pairs/backward"]
    for start in range(0, len(pairs.keys), _BATCH_PAIRS):
        keys = pairs.keys[start : start + _BATCH_PAIRS]
        rows, columns = places[keys >> 32], places[keys & LAST_TICK]
        kept = np.flatnonzero((rows >= 0) & (columns >= 0) & (rows != columns))
        first, last = pairs.at(start + kept, np.full(len(kept), tick))
        weights = np.sqrt(sum(running[last] - running[first] for running in sums))
        entries.append(np.stack([rows[kept], columns[kept], weights])[:, last > first])
    rows, columns, weights = np.hstack(entries)
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    weights = (weights * scales[rows] * scales[columns]).astype(np.float32)
    linked = np.flatnonzero(np.bincount(rows, minlength=len(items)))
    if not (factors := min(factors, len(linked) // _ITEMS_A_FACTOR)):
        return None
    matrix = sparse.csr_array((weights, (rows, columns)), (len(items), len(items)))[linked][:, linked]

    # Subspace iteration (Halko et al., 2011). An exact answer would take far longer.
    basis = np.random.default_rng(0).standard_normal((len(linked), factors), np.float32)
    for _ in range(_ITERATIONS):
        basis = matrix @ (matrix @ basis)
        squares, axes = np.linalg.eigh((basis.T @ basis).astype(np.float64))
        basis = basis @ (axes / np.sqrt(np.maximum(squares, 1e-6 * squares[-1]))).astype(np.float32)  # orthonormal
    vectors = matrix @ basis  # U Λ, but for a rotation, which no dot product notices
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return FittedVectors(items[linked], vectors, counts[chosen[linked]] ** 0.1)
