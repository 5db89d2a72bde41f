"""Which held-out rows the report and the gate score. Each kind of `Examples` names its `Evaluator`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.input_type import InputType
from widedeep.core.config.promotion import PromotionConfig
from widedeep.data.examples import examples_of
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.folder import Splits
from widedeep.evaluation.estimates import LabelledSample
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import LabelledLogits, Predictor
from widedeep.serving.sample import sample_rows

Types = Mapping[str, InputType]
Scores = dict[str, dict[str, float]]  # the metrics of the `model`, and of each baseline by its name
_MAX_CELLS = 100_000  # of logits


class Rows(ABC):
    """The rows on which the gate compares a candidate with the champion."""

    are_shared: ClassVar[bool] = True  # both models score the same rows, which then have the same labels

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def read_inputs(self, model: ModelFolder, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        """The rows that the model scores, with all of its inputs."""

    def read_completed(self, model: ModelFolder, types: Types) -> Iterator[pl.DataFrame]:
        """Like `read`, but the columns may also be those that the model's tables add."""
        return self.read(model, types)

    @abstractmethod
    def read(self, model: ModelFolder, types: Types, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        """Every example in order, with the columns of `types` as `model` reads them. Labels are the candidate's."""

    def units(self, labels: np.ndarray) -> np.ndarray | None:
        """Which scored rows are resampled together, unless the examples' own group column tells."""
        return None


class SourceRows(Rows):
    """Those of a labelled file or of a split, each scored as it is."""

    @abstractmethod
    def tables(self, model: ModelFolder) -> Tables:
        """The tables that complete these rows for that model."""

    def request_types(self, model: ModelFolder) -> Types:
        """What is read of a row before it is completed."""
        return model.config.request_types()

    def examples(self, candidate: ModelFolder) -> Iterator[pl.DataFrame]:
        return self.read(candidate, self.request_types(candidate), labelled=True)


class SplitScores(NamedTuple):
    scored: LabelledLogits | None  # None if no row could be scored
    further: dict[str, float]  # metrics besides the task's own
    warnings: list[str]
    notes: Sequence[str] = ()


class FurtherScores(NamedTuple):
    """Two models' logits for something else that users get from them, each beside the rows that it scored."""

    subject: str
    candidate: tuple[LabelledSample, np.ndarray]
    champion: tuple[LabelledSample, np.ndarray]


class Evaluator:
    """Scores each held-out row as it is. Subclasses add metrics, or score other rows in its place."""

    def validation(self, predictor: Predictor, splits: Splits) -> LabelledLogits | None:
        """The validation split, or a sample of a large one."""
        if not splits.rows("validation"):
            return None
        count = max(2000, _MAX_CELLS // len(predictor.task.outputs))
        return predictor.score([sample_rows(splits.batches("validation"), count)])

    def test(self, predictor: Predictor, splits: Splits, out: Path) -> SplitScores:
        """The test split, which has rows. Further plots go into the report's folder, `out`."""
        return SplitScores(predictor.score(splits.batches("test")), {}, [])

    def by_scorer(self, further: dict[str, float]) -> Scores:
        """Parts the further metrics of `test` into the model's and each rule's, whose names are RULE/METRIC."""
        found: Scores = {"model": {}}
        for key, value in further.items():
            who, _, name = key.rpartition("/")
            found.setdefault(who or "model", {})[name] = value
        return found

    def known(self, predictor: Predictor, splits: Splits) -> LabelledLogits | None:
        """The test rows of groups that the model was trained on."""
        return predictor.score(splits.batches("test_known")) if splits.rows("test_known") else None

    def gate_rows(self, source: SourceRows, candidate: ModelFolder) -> Rows:
        return source

    def further_scores(self, source: SourceRows, candidate: ModelFolder, champion: ModelFolder) -> FurtherScores | None:
        """What the gate compares besides `gate_rows`."""
        return None

    def gate_rules(self, rules: PromotionConfig) -> PromotionConfig:
        """Less those that mean nothing for `gate_rows`."""
        return rules


def evaluator_of(config: DataConfig) -> Evaluator:
    return resolve_name(examples_of(config).evaluator)()


def label_columns(model: ModelFolder) -> list[str]:
    return [*model.task.columns, *filter(None, [model.config.data.weight])]
