"""What the report and the gate score of a model that has an event log."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.errors import InputError
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.folder import Splits
from widedeep.data.splits.parts import stored_types
from widedeep.evaluation.estimates import LabelledSample
from widedeep.evaluation.evaluator import (
    Evaluator,
    FurtherScores,
    Rows,
    Scores,
    SourceRows,
    SplitScores,
    Types,
    label_columns,
)
from widedeep.features.inheritance import current_names
from widedeep.recommend.lists import HeldOutLists, validation_lists
from widedeep.recommend.lookup import event_lookup
from widedeep.recommend.metrics import user_numbers
from widedeep.recommend.ranking import Ranking
from widedeep.recommend.report import CatalogueReport, catalogue_lists, list_scores
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import LabelledLogits, Predictor

_RANKED_SHARE = 0.05  # of `events.judged`, which is enough to tell a model from a constant


class EventEvaluator(Evaluator):
    """Scores the labelled rows, and also the lists that `recommend` gives their users from the whole catalogue."""

    def test(self, predictor: Predictor, splits: Splits, out: Path) -> SplitScores:
        scores = super().test(predictor, splits, out)
        if why := predictor.task.why_no_ranking:
            warning = f"The catalogue's metrics are left out, and recommend refuses this model. {why}"
            return scores._replace(warnings=[warning])
        report = _report(predictor, splits)
        return scores._replace(further=report.write(out), warnings=report.warnings, notes=report.notes)

    def by_scorer(self, further: dict[str, float]) -> Scores:
        """The rules rank the catalogue, so they don't compare with the model's metrics of the labelled rows."""
        found = super().by_scorer(further)
        own, lists = found.pop("model"), found.pop("catalogue", {})
        found = {who: {f"catalogue/{n}": v for n, v in of.items()} for who, of in ({"model": lists} | found).items()}
        return found | {"model": found["model"] | own}

    def further_scores(self, source: SourceRows, candidate: ModelFolder, champion: ModelFolder) -> FurtherScores | None:
        """A model can score given rows well and yet have a first step that finds the wrong ones."""
        if candidate.task.why_no_ranking or not champion.config.data.events:
            return None
        rows, task, samples = ListRows(source, candidate), Ranking(candidate.config.data), []
        if not rows.count:
            return None
        for model in (candidate, champion):
            predictor = Predictor(model)
            parts = (list_scores(predictor, batch, task) for batch in rows.lists_of(model))
            logits, labels, weights = map(np.concatenate, zip(*parts, strict=True))
            samples.append((LabelledSample(task, labels, weights, rows.units(labels)), logits))
        return FurtherScores("recommendations", *samples)


class RankingEvaluator(Evaluator):
    """Scores the lists that `recommend` gives the held-out rows' users."""

    def validation(self, predictor: Predictor, splits: Splits) -> LabelledLogits | None:
        if not splits.rows("validation"):
            return None
        lookup = event_lookup(Tables(predictor.config.data, splits.folder))
        lists = validation_lists(lookup, splits.batches("validation"), _RANKED_SHARE)
        return predictor.score(lists) if len(lists) else None

    def test(self, predictor: Predictor, splits: Splits, out: Path) -> SplitScores:
        report = _report(predictor, splits)
        warning = "No test event is of an item that is new to its user, so none could be ranked."
        further = report.write(out)
        return SplitScores(report.scored, further, report.warnings if report.scored else [warning], report.notes)

    def known(self, predictor: Predictor, splits: Splits) -> LabelledLogits | None:
        return None

    def gate_rows(self, source: SourceRows, candidate: ModelFolder) -> Rows:
        return ListRows(source, candidate)

    def gate_rules(self, rules: PromotionConfig) -> PromotionConfig:
        """An item's score means something only within its list, so it has no calibration and no slices."""
        return rules.model_copy(update={"calibration": None, "slices": []})


def _report(predictor: Predictor, splits: Splits) -> CatalogueReport:
    lookup, rows = event_lookup(Tables(predictor.config.data, splits.folder)), pl.concat(splits.batches("test"))
    return CatalogueReport(predictor, lookup, rows)


class ListRows(Rows):
    """The gate's candidate model picks the visits, and each model finds its own items to rank for them."""

    are_shared = False

    def __init__(self, source: SourceRows, model: ModelFolder) -> None:
        self._source, self._model, batches = source, model, list(source.examples(model))
        if not batches:
            raise InputError(f"{source.title} has no rows. Give labelled rows with --data FILE.")
        self._rows = pl.concat(batches)
        self._lists = catalogue_lists(event_lookup(source.tables(model)), self._rows, model.config)
        self.count = len(self._lists)

    @property
    def title(self) -> str:
        return f"the lists for {self.count:,} users of {self._source.title}"

    def read_inputs(self, model: ModelFolder, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        """The model's lists, always with the candidate's labels and weights."""
        names = dict.fromkeys([*model.config.inputs(), *label_columns(self._model)])
        return (pl.DataFrame([rows[name] for name in names]) for rows in self.lists_of(model))

    def read(self, model: ModelFolder, types: Types, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
        """The events that they were picked from."""
        return self._source.read(model, types, labelled=labelled)

    def units(self, labels: np.ndarray) -> np.ndarray:
        return user_numbers(labels[:, 1:])

    def lists_of(self, model: ModelFolder) -> Iterator[pl.DataFrame]:
        """With a renamed user or label under the candidate's name too."""
        for rows in self._lists if model is self._model else self._lists_of_another(model):
            names = current_names(stored_types(self._model.config.data), model.config)
            yield rows.with_columns(rows[old].alias(new) for old, new in names.items() if old in rows)

    def _lists_of_another(self, model: ModelFolder) -> HeldOutLists:
        own = pl.concat(self._source.read(model, self._source.request_types(model)))
        if own.height != self._rows.height:
            raise InputError("it finds other events than the candidate does.")
        shared = [self._rows[name] for name in label_columns(self._model) if name in self._rows and name not in own]
        labels = current_names(model.config.data.labels, model.config)
        shared += [column.alias(labels[column.name]) for column in shared if column.name in labels]
        # Both are scored with the candidate's weights.
        lookup, config = event_lookup(self._source.tables(model)), model.config
        data = config.data.model_copy(update={"weight": self._model.config.data.weight})
        return catalogue_lists(lookup, own.hstack(shared), config.model_copy(update={"data": data}), like=self._lists)
