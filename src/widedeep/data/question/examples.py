"""The examples of a question: an entity at a cut-off, with what its log then went on to say as the label."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.periods import DAY
from widedeep.core.errors import InputError
from widedeep.data.examples import Examples
from widedeep.data.lookups.tables import Tables
from widedeep.data.question.cutoffs import cutoffs_of, pairs, written
from widedeep.data.question.lookup import QuestionLookup
from widedeep.data.values.hashes import row_hashes
from widedeep.data.values.instants import exact_times, with_times

CLASSES = ["false", "true"]
_FEW_TIMES = 3


class QuestionExamples(Examples):
    """The files hold a log and no examples. Those are made from the `QuestionLookup`, which holds the sorted log."""

    evaluator = "widedeep.evaluation.question:QuestionEvaluator"
    are_made = True

    def __init__(self, config: DataConfig) -> None:
        super().__init__(config)
        assert config.question
        self._question = config.question

    @classmethod
    def suits(cls, config: DataConfig) -> bool:
        return config.question is not None

    @property
    def identity(self) -> list[str]:
        return [self._question.entity, self.time]

    @property
    def time(self) -> str:
        return self._question.time

    @property
    def shown_first(self) -> list[str]:
        return [self._question.entity]

    @property
    def label_seconds(self) -> float:
        return self._question.seconds

    def describe(self) -> dict[str, object]:
        asked = self._question
        question = f"{''.join(asked.predict.split())} by {asked.entity}"
        return {"label": self.config.label, "question": question, "horizon in days": asked.seconds / DAY}

    def changes_loss(self, key: str) -> bool:
        return key.startswith("data.question") and not key.startswith(("data.question.past", "data.question.ages"))

    def cutoffs(self, lookup: QuestionLookup) -> np.ndarray:
        split = self.config.split
        keys = (f"{name}{key}" for name in ("validation", "test") for key in ("", "_from", "_period"))
        held_out = {key.partition("_")[0] for key in keys if getattr(split, key)}
        return cutoffs_of(self._question, lookup.log.span, 1 + len(held_out), is_dated=lookup.is_dated)

    def made(self, tables: Tables, since: float = -np.inf) -> Iterator[pl.DataFrame]:
        lookup = question_lookup(tables)
        cutoffs = self.cutoffs(lookup)
        return self.at(lookup, cutoffs[cutoffs >= since])

    def at(self, lookup: QuestionLookup, cutoffs: np.ndarray) -> Iterator[pl.DataFrame]:
        """The examples at these cut-offs. Of more than `max_examples`, about that many are drawn, by a hash."""
        log, most = lookup.log, self._question.max_examples

        def answered() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
            for codes, times in pairs(log.firsts, cutoffs):
                answers = lookup.answers(codes, times)
                yield codes[known := ~np.isnan(answers)], times[known], answers[known]

        may_be_many = (len(cutoffs) - np.searchsorted(cutoffs, log.firsts)).sum() > most
        share = most / max(sum(len(codes) for codes, _, _ in answered()), 1) if may_be_many else 1
        for codes, times, answers in answered():
            rows = self._rows(lookup, codes, times).with_columns(self._labels(lookup, answers))
            if share < 1:
                rows = rows.filter(row_hashes(rows, self.identity, self.config.first_name) / 2**64 < share)
            if rows.height:
                yield rows

    def to_predict(self, tables: Tables, at: float | None) -> pl.DataFrame:
        lookup = question_lookup(tables)
        at = lookup.log.span.end if at is None else at
        if not len(codes := np.flatnonzero(lookup.log.firsts <= at)):
            raise InputError(f"No {self._question.entity!r} has a row by that time.", fix="Give a later one")
        rows = self._rows(lookup, codes, np.full(len(codes), at))
        names = rows[self._question.entity]
        order = pl.DataFrame({"number": names.cast(pl.Float64, strict=False), "name": names}).with_row_index("row")
        return rows[order.sort("number", "name")["row"]]

    def are_events(self, tables: Tables, rows: pl.DataFrame) -> bool:
        """Most are in the log already or come after its end, and they have many times. Cut-offs are few."""
        log, times = question_lookup(tables).log, exact_times(rows, self.time).real
        is_logged = np.isclose(log.last_times(log.codes(rows[self._question.entity]), times), times, 0, 1e-6)
        return rows[self.time].n_unique() > _FEW_TIMES and (is_logged | (times > log.span.end)).mean() > 0.9

    def cautions(self, tables: Tables, rows: pl.DataFrame) -> Iterator[str]:
        lookup, entity = question_lookup(tables), self._question.entity
        log, times = lookup.log, exact_times(rows, self.time).real
        if np.isnan(log.last_times(log.codes(rows[entity]), times)).any():
            yield f"Some rows have a {entity!r} with no earlier row in the log. Training had no such example."
        if (times > log.span.end + max(self.label_seconds / 4, DAY * lookup.is_dated)).any():
            end = written(log.span.end, lookup.is_dated)
            yield f"The log ends at {end}, so at later times every {entity!r} seems to have stopped. Add newer events."

    def labelled(self, tables: Tables, rows: pl.DataFrame) -> pl.DataFrame:
        lookup = question_lookup(tables)
        answers = lookup.answers(lookup.log.codes(rows[self._question.entity]), exact_times(rows, self.time).real)
        return rows.with_columns(self._labels(lookup, answers))

    def scored(self, tables: Tables, labelled: Iterable[pl.DataFrame]) -> Iterable[pl.DataFrame]:
        return map(tables.complete, labelled)

    def _rows(self, lookup: QuestionLookup, codes: np.ndarray, times: np.ndarray) -> pl.DataFrame:
        entities = lookup.log.names(codes).to_frame(self._question.entity)
        return with_times(entities, self.time, self.config.key_types[self.time], times)

    def _labels(self, lookup: QuestionLookup, answers: np.ndarray) -> pl.Series:
        labels = pl.Series(self.config.label, answers, nan_to_null=True)
        if not self.config.make_task().has_classes:
            return labels
        if not lookup.is_condition:
            cause = f"data.question.predict gives a number, and the {self.config.task} task needs a condition."
            raise InputError(cause, fix="Compare it with something, as in sum(amount) > 100")
        return pl.Series(self.config.label, CLASSES).gather(labels.cast(pl.Int64))


def question_lookup(tables: Tables) -> QuestionLookup:
    return next(lookup for lookup in tables.lookups if isinstance(lookup, QuestionLookup))
