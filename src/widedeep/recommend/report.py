"""A recommender's report: the lists that `recommend` gives the test users, beside those of simple rules."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.config.schema import Config
from widedeep.core.files import write_json
from widedeep.core.tasks.base import Scored
from widedeep.core.tasks.metrics import format_metric
from widedeep.data.values.instants import exact_name
from widedeep.evaluation.estimates import MIN_UNITS, mean_and_error
from widedeep.features.targets import labels_and_weights
from widedeep.recommend.lists import HeldOutLists, next_lists
from widedeep.recommend.log import are_events, codes_of, events_of
from widedeep.recommend.lookup import EventLookup
from widedeep.recommend.metrics import CandidateRecall, HitRate, Ndcg, TopMetric, lists_of
from widedeep.recommend.ranking import LIST, MISSED, Ranking
from widedeep.recommend.recommender import user_types
from widedeep.recommend.rules import simple_rules
from widedeep.serving.inputs import with_missing
from widedeep.serving.predictor import LabelledLogits, Predictor

_SHOWN_CUTOFFS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 500, 1000)


def catalogue_lists(
    lookup: EventLookup, rows: pl.DataFrame, config: Config, *, live: bool = False, like: HeldOutLists | None = None
) -> HeldOutLists:
    """Of held-out rows. A labelled row's other columns may tell of its item, such as its price, so they are blanked."""
    if config.data.make_task().implied_labels:
        return next_lists(lookup, rows, live=live, like=like)
    settings, is_event = events_of(config.data), are_events(rows, config.data).to_numpy()
    kept = {*settings.key, settings.time, exact_name(settings.time), config.data.weight}
    rows = with_missing(pl.DataFrame([column for column in rows if column.name in kept]), user_types(config))
    return next_lists(lookup, rows, is_event, live=live, like=like)


def list_scores(predictor: Predictor, rows: pl.DataFrame, task: Ranking) -> LabelledLogits:
    """What the ranking task's metrics take, for rows of `catalogue_lists` and a model of any task."""
    inputs, weight = rows, task.data.weight
    if weight and not isinstance(predictor.task, Ranking):  # it may be an input too
        inputs = with_missing(rows.drop(weight), predictor.inputs)
    scores = predictor.task.ranking_scores(predictor.logits(inputs))
    return LabelledLogits(scores[:, None], *labels_and_weights(rows, task))


class CatalogueReport:
    """`scored` is what the ranking task's metrics take, and None if no test event can be ranked."""

    def __init__(self, predictor: Predictor, lookup: EventLookup, rows: pl.DataFrame) -> None:
        self._predictor, self._rows, self._settings = predictor, rows, lookup.settings
        self._task, self._has_label = Ranking(predictor.config.data), not isinstance(predictor.task, Ranking)
        self._lists = catalogue_lists(lookup, rows, predictor.config)
        self._log, self._main = self._lists.lookup.log, Ndcg(self._settings.cutoffs[0])
        self._shown = {k: set[str]() for k in self._settings.cutoffs}
        self.scored = _joined([self._scored(rows) for rows in self._lists]) if len(self._lists) else None
        self.warnings: list[str] = []
        self.notes: list[str] = []

    def write(self, out: Path) -> dict[str, float]:
        """Draws the hit rates. Returns the coverage, the live and the rules' metrics and, with a label, the model's."""
        if not self.scored:
            return {}
        metrics = {f"coverage_at_{k}": len(items) / len(self._log.items) for k, items in self._shown.items()}
        cutoffs = [k for k in _SHOWN_CUTOFFS if k <= self._settings.candidates]
        curves: dict[str, list[float]] = {"k": list(cutoffs)}
        main, own, results = self._main, "catalogue/" * self._has_label, {}
        for name, (logits, labels, weights) in [("model", self.scored), *self._rules()]:
            scored = Scored(self._task, labels, logits)
            curves[name] = [HitRate(k).of_weights(scored)(weights) for k in cutoffs]
            results[name] = main.of_weights(scored)(weights)
            if name == "model":
                self.notes.append(self._note(own + main.name, self._lists, scored, weights))
            if name != "model" or self._has_label:
                kinds = (TopMetric, CandidateRecall) if name == "model" else TopMetric
                chosen = [metric for metric in self._task.metrics if isinstance(metric, kinds)]
                prefix = own if name == "model" else f"{name}/"
                metrics |= {prefix + metric.name: metric.of_weights(scored)(weights) for metric in chosen}
        if (best := max(results, key=results.__getitem__)) != "model":
            self.warnings.append(
                f"A simple rule recommends better than this model: {best} has a test {main.name} of "
                f"{format_metric(results[best])}, and the model {format_metric(results['model'])}, "
                f"over {len(self._lists):,} users."
            )
        write_json(out / "curves" / "hit_rates.json", pl.DataFrame(curves).to_dicts())
        self._draw(curves, out / "plots" / "hit_rates.png")
        metrics |= {} if self._lists.is_live else self._live(f"{own}live_{main.name}")
        return metrics | {"ranked_users": len(self._lists), "ranked_events": self._lists.events.height}

    def _live(self, name: str) -> dict[str, float]:
        lists = catalogue_lists(self._lists.lookup, self._rows, self._predictor.config, live=True)
        logits, labels, weights = _joined([list_scores(self._predictor, rows, self._task) for rows in lists])
        self.notes.append(self._note(name, lists, scored := Scored(self._task, labels, logits), weights))
        return {name: self._main.of_weights(scored)(weights)}

    def _note(self, name: str, lists: HeldOutLists, scored: Scored, weights: np.ndarray) -> str:
        """Whom a figure is of, and its 95% interval. A log may have few users who come back."""
        ranked, count = lists_of(scored), len(lists)
        weights = (np.bincount(ranked.users, weights) / np.bincount(ranked.users))[ranked.owners]
        mean, error = mean_and_error(self._main.of_lists(ranked), weights, ranked.owners)
        figure = f"{name} is {mean:.3f}" + f" ± {1.96 * error:.3f}" * (count >= MIN_UNITS)
        if lists.is_live:
            new = (codes_of(lists.visits[self._settings.user], self._log.users) < 0).sum()
            return f"{figure} for lists that are asked for at a visit. It is of {count:,} users, {new:,} of them new."
        among = (
            "drawn from all who did" if count == self._settings.judged else f"of {len(self._log.users):,} known ones"
        )
        known = f"{count:,} users who came back, {among}"
        return f"{figure} for lists that are made in advance. It is of the next visit of {known}."

    def _scored(self, rows: pl.DataFrame) -> LabelledLogits:
        scored = list_scores(self._predictor, rows, self._task)
        listed = pl.DataFrame({"list": rows[LIST], "item": rows[self._settings.item], "score": scored.logits[:, 0]})
        listed = listed.filter(rows[MISSED] == 0)
        ranks = listed.select(pl.col("score").rank("ordinal", descending=True).over("list")).to_series()
        for k, items in self._shown.items():
            items.update(listed["item"].filter(ranks <= k))
        return scored

    def _rules(self) -> Iterator[tuple[str, LabelledLogits]]:
        for name, rule in simple_rules(self._lists.lookup).items():
            rows = pl.concat(self._lists.of_rule(rule))
            yield name, LabelledLogits(-np.arange(rows.height)[:, None], *labels_and_weights(rows, self._task))

    def _draw(self, curves: dict[str, list[float]], path: Path) -> None:
        from widedeep.evaluation.plots import picture

        with picture(path, f"{len(self._lists):,} test users, among {len(self._log.items):,} items") as axes:
            for name in list(curves)[1:]:
                axes.plot(curves["k"], curves[name], marker="o", label=name)
            axes.set(xscale="log", xlabel="k", ylabel="hit rate at k")
            axes.set_xticks(curves["k"], map(str, curves["k"]), minor=False)
            axes.legend(frameon=False)


def _joined(parts: list[LabelledLogits]) -> LabelledLogits:
    return LabelledLogits(*map(np.concatenate, zip(*parts, strict=True)))
