"""The examples of an event log: its rows with their labels or, where it has only positives, lists to rank."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl
import pyarrow as pa

from widedeep.core.config.data import DataConfig
from widedeep.data.examples import Encode, Examples, Maker, Parts
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.folder import Splits
from widedeep.data.splits.parts import read_types
from widedeep.data.values.problems import Problem, problems_where
from widedeep.recommend.last_events import LastEvents
from widedeep.recommend.lists import next_lists, training_events, validation_lists
from widedeep.recommend.log import events_of
from widedeep.recommend.lookup import event_lookup

_VALIDATED_SHARE = 0.4  # of `events.judged`. Validation is repeated, and only compares.
_RETRIEVAL_KEYS = ("candidates", "attributes", "history", "decay", "steps", "factors", "sources", "repeats")


class EventExamples(Examples):
    """Each row is one example with a label, such as an impression and its click, and is in the past of later rows."""

    evaluator = "widedeep.recommend.evaluator:EventEvaluator"

    def __init__(self, config: DataConfig) -> None:
        super().__init__(config)
        self._events = events_of(config)

    @classmethod
    def suits(cls, config: DataConfig) -> bool:
        return config.events is not None

    @property
    def identity(self) -> list[str]:
        return list(self.config.key_types)

    @property
    def time(self) -> str:
        return self._events.time

    @property
    def ignores_later_rows(self) -> bool:
        """Under another split, a later row may move a user's last events."""
        return self.config.split.by == "time" and self.config.split.column == self.time

    def problems(self, rows: pl.DataFrame, advice: str) -> list[Problem]:
        return [
            problem
            for name in filter(None, [self._events.user, self._events.item, self.time, self._events.kind])
            for problem in problems_where(
                rows[name].is_null(), rows[name], lambda _: f"an event needs this value. {advice}"
            )
        ]

    def maker(self, parts: Parts, tables: Tables) -> Maker:
        if self.config.split.by == "last":
            return LastEvents(event_lookup(tables).log, self.config.split, parts)
        return super().maker(parts, tables)

    def scored(self, tables: Tables, labelled: Iterable[pl.DataFrame]) -> Iterable[pl.DataFrame]:
        rows = list(labelled)
        return map(tables.including(lambda: rows).complete, rows)


class RankingExamples(EventExamples):
    """Each event is a list of rows: its item beside drawn negatives in training, and else beside the candidates."""

    input_fn = "widedeep.recommend.input_fn:SampledInputFn"
    evaluator = "widedeep.recommend.evaluator:RankingEvaluator"

    @classmethod
    def suits(cls, config: DataConfig) -> bool:
        return config.task == "ranking"

    @property
    def outcomes(self) -> list[str]:
        return [self._events.item]

    @property
    def rows_each(self) -> int:
        return 1 + self._events.negatives

    def encoded(self, splits: Splits, split: str, columns: Sequence[str], encode: Encode) -> Iterator[pa.Table]:
        lookup, names = event_lookup(Tables(self.config, splits.folder)), list(read_types(self.config))
        if split != "train":
            rows = splits.batches(split)
            yield from encode(validation_lists(lookup, rows, _VALIDATED_SHARE) if splits.rows(split) else [])
            return
        is_chosen, done = training_events(lookup.log, splits.batches(split, names, exact=True)), 0
        for batch in splits.batches(split, names, exact=True):  # `input_fn` encodes them, beside fresh negatives
            chosen, done = batch.filter(is_chosen[done : done + batch.height]), done + batch.height
            yield chosen.to_arrow(compat_level=pl.CompatLevel.oldest())

    def changes_loss(self, key: str) -> bool:
        return key == "data.events" or key.startswith(tuple(f"data.events.{name}" for name in _RETRIEVAL_KEYS))

    def scored(self, tables: Tables, labelled: Iterable[pl.DataFrame]) -> Iterable[pl.DataFrame]:
        rows = list(labelled)
        return next_lists(event_lookup(tables), pl.concat(rows)) if rows else []
