"""Noticing that rows to score have far more, or fewer, missing or unseen values than the training rows had."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from widedeep.config.columns import Identity, Vocabulary
from widedeep.data.problems import shown
from widedeep.data.texts import map_distinct
from widedeep.features.vocabularies import NUMBER_DIGITS
from widedeep.scoring.folder import ModelFolder

_LEAST_GAP = 0.05
_ALWAYS_FAR_GAP = 0.2
_MOST_CHANCE = 0.001
_SMALLEST_SHARE = 0.005  # what training never showed may still happen now and then
_FAR_WITHOUT_TRAINING_SHARE = 0.5


def is_far(count: int, total: int, trained: float | None) -> bool:
    """Whether a share is 5 points from training's and double or half of it, or 20 points from it; and not by chance."""
    if not total:
        return False
    share = count / total
    if trained is None:  # as in an imported model
        return share >= _FAR_WITHOUT_TRAINING_SHARE and is_far(count, total, 0.0)
    gap = abs(share - trained)
    if gap < _LEAST_GAP or (gap < _ALWAYS_FAR_GAP and max(share, trained) < 2 * min(share, trained)):
        return False
    # Chernoff's bound on the chance of such a share, which unlike a normal approximation holds for a few rows too.
    expected = min(max(trained, _SMALLEST_SHARE), 1 - _SMALLEST_SHARE)
    divergence = sum(p * math.log(p / q) for p, q in ((share, expected), (1 - share, 1 - expected)) if p)
    return math.exp(-total * divergence) < _MOST_CHANCE


@dataclass
class _Unseen:
    is_known: Callable[[pl.Series], pl.Series]
    trained: float
    count: int = 0
    total: int = 0
    examples: Counter[object] = field(default_factory=Counter)


class DriftWatch:
    """Counts over batches of canonical rows."""

    def __init__(self, model: ModelFolder) -> None:
        self._inputs, self._trained_missing = model.config.inputs(), model.statistics.missing_shares
        self._rows = 0
        self._missing = dict.fromkeys(self._inputs, 0)
        self._unseen = {
            name: _Unseen(_among(pl.Series(values)), 0.0)
            for name, values in model.statistics.hashed_values.items()
            if name in self._inputs and values
        }
        for name, column in model.config.features.columns.items():
            learned = model.statistics.columns[name]
            if isinstance(column, Vocabulary) and column.source in self._inputs:
                watch = _Unseen(_in_vocabulary(pl.Series(learned.vocabulary, dtype=pl.String)), learned.unseen_share)
                # Of an input's vocabularies, the fullest says most about what training has seen.
                rivals = [watch, self._unseen.get(column.source, watch)]
                self._unseen[column.source] = min(rivals, key=lambda rival: rival.trained)
            elif isinstance(column, Identity) and column.source in self._inputs:
                self._unseen.setdefault(column.source, _Unseen(_below(column.buckets), 0.0))

    def add(self, rows: pl.DataFrame) -> None:
        self._rows += rows.height
        for name, kind in self._inputs.items():
            values = rows[name]
            self._missing[name] += int((values.list.len() == 0).sum()) if kind.is_list else values.null_count()
            if watch := self._unseen.get(name):
                values = (values.explode() if kind.is_list else values).drop_nulls()
                unseen = values.filter(~watch.is_known(values))
                watch.count, watch.total = watch.count + len(unseen), watch.total + len(values)
                watch.examples.update(unseen.head(max(0, 1000 - watch.examples.total())).to_list())

    def warnings(self) -> list[str]:
        found = []
        for name in self._inputs:
            trained = self._trained_missing.get(name)
            if is_far(self._missing[name], self._rows, trained):
                found.append(
                    f"{name!r} is missing in {self._missing[name] / self._rows:.1%} of rows{_against(trained)}."
                )
            if watch := self._unseen.get(name):
                trained = None if trained is None else watch.trained
                if is_far(watch.count, watch.total, trained) and watch.count / watch.total > watch.trained:
                    example = shown(watch.examples.most_common(1)[0][0])
                    found.append(
                        f"{name!r} has {watch.count / watch.total:.1%} unseen values, such as {example}"
                        f"{_against(trained)}."
                    )
        return found


def _against(trained: float | None) -> str:
    return "" if trained is None else f", against {trained:.1%} in training"


def _among(known: pl.Series) -> Callable[[pl.Series], pl.Series]:
    return lambda values: values.is_in(known.implode())


def _below(buckets: int) -> Callable[[pl.Series], pl.Series]:
    return lambda values: values.is_between(0, buckets - 1)


def _in_vocabulary(tokens: pl.Series) -> Callable[[pl.Series], pl.Series]:
    def is_known(values: pl.Series) -> pl.Series:
        if values.dtype == pl.Float64:
            values = map_distinct(values, lambda value: f"{value + 0.0:.{NUMBER_DIGITS}g}", pl.String)
        return values.cast(pl.String).is_in(tokens.implode())

    return is_known
