"""The gate: the candidate and the champion score the same rows, and the rules check the scores. It changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.errors import InputError
from widedeep.data.examples import examples_of
from widedeep.data.values.instants import exact_times
from widedeep.evaluation.estimates import CALIBRATION, LabelledSample, calibration_error
from widedeep.evaluation.evaluator import Rows, evaluator_of
from widedeep.evaluation.segments.measure import measure_segments
from widedeep.features.targets import labels_and_weights
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import Predictor
from widedeep.tracking.gate import rules as checks
from widedeep.tracking.gate.constraints import check_constraints
from widedeep.tracking.gate.probes import PROBED_ROWS, ModelError, model_errors, probe
from widedeep.tracking.gate.rows import FileRows, SplitRows
from widedeep.tracking.gate.slices import find_slices, find_units
from widedeep.tracking.gate.verdict import Check, Verdict
from widedeep.tracking.gate.versions import Version

_MAX_SEEN_BY_REFIT = 0.01  # of a file's rows
Targets = tuple[np.ndarray, np.ndarray]  # labels and weights


class _AlikeLabelsError(InputError):
    """Rows on which no model can be told from another."""


def run_gate(
    verdict: Verdict,
    candidate: Version,
    champion: Version | None,
    source: FileRows | SplitRows | None,
    rules: PromotionConfig,
    scratch: Path,
) -> None:
    """Fill in `verdict`. The champion is None if there is none or it doesn't load. Without rows, few rules run."""
    shipped = candidate.model
    verdict.warnings += shipped.config.leak_warnings
    if champion:
        verdict.warnings += checks.changed_decision(shipped, champion.model)
        champion.model.follow({"data": {"earlier_names": shipped.config.data.earlier_names}})
        verdict.checks += [checks.check_labels(shipped, champion.model), checks.check_inputs(shipped, champion.model)]
        verdict.checks += [*checks.check_bounds(shipped, champion.model), *check_constraints(shipped, champion.model)]
    if source and _needs_holdouts([candidate, champion], source, scratch):
        candidate, champion = candidate.holdout, champion and champion.holdout
    rival, evaluator = None if "same labels" in verdict.failed else champion, evaluator_of(shipped.config.data)
    source = source and _after_what_was_learned(source, [candidate, *filter(None, [rival])], verdict)

    def compare(verdict: Verdict, source: FileRows | SplitRows) -> pl.DataFrame:
        rows = evaluator.gate_rows(source, candidate.model)
        return _RowsComparison(verdict, candidate, rival, rows, evaluator.gate_rules(rules), scratch).run()

    try:
        examples = compare(verdict, source) if source else None
        if source and rival and "champion" in verdict.metrics:
            further = evaluator.further_scores(source, candidate.model, rival.model)
            verdict.checks += [checks.check_further(further, rules)] if further else []
        verdict.checks += probe(shipped, examples, rules.dry_run, rules.latency_ms if verdict.champion else None)
        if isinstance(source, SplitRows) and source.splits.rows("test_known"):
            known = Verdict(name=verdict.name, candidate=verdict.candidate, champion=verdict.champion)
            try:
                compare(known, replace(source, split="test_known"))
            except _AlikeLabelsError as error:  # as with a rare class, which ingest demands only of the test split
                verdict.checks.append(Check.skipped("known groups", error.cause))
            verdict.known_metrics = known.metrics
            measured = (check for check in known.checks if check.figures)
            verdict.checks += [
                check.model_copy(update={"rule": f"{check.rule}, on known groups"}) for check in measured
            ]
    except ModelError as error:
        raise InputError(f"Version {candidate.number} doesn't load, or can't score these rows: {error}") from None


def _needs_holdouts(versions: list[Version | None], source: FileRows | SplitRows, scratch: Path) -> bool:
    """A refit model has learned from its test split, and maybe from a file's rows. Its holdout model has not."""
    refits = (version for version in versions if version and version.model.record.refit_rows)
    shares = (version.overlap("model", source, scratch).share for version in refits)
    if isinstance(source, SplitRows) or any(share >= _MAX_SEEN_BY_REFIT for share in shares):
        return True
    known = list(filter(None, versions))
    return _learned_rows(source, known)[0] > 0


def _learned_rows(source: FileRows | SplitRows, versions: list[Version]) -> tuple[int, int, float]:
    """How many of the rows have labels of a period that a version learned from, how many there are, and its end."""
    model, until = versions[0].model, max(version.model.statistics.learned_until for version in versions)
    if not (np.isfinite(until) and (time := examples_of(model.config.data).time)):
        return 0, 0, until
    times = np.concatenate([exact_times(rows, time).real for rows in source.read(model, model.config.data.key_types)])
    return int((times < until).sum()), len(times), until


def _after_what_was_learned(
    source: FileRows | SplitRows, versions: list[Version], verdict: Verdict
) -> FileRows | SplitRows:
    """Cut-offs move as a log grows, so an example may be new to a model that has learned its outcome from another."""
    learned, count, until = _learned_rows(source, versions)
    if not learned:
        return source
    who = "the candidate or the champion has learned from"
    if learned == count:
        raise InputError(
            f"All labels of {source.title} tell of a period that {who}.", fix="Give newer rows with --data"
        )
    verdict.warnings.append(f"{learned:,} of {count:,} rows are left out, as their labels tell of a period that {who}.")
    return replace(source, since=until)


class _ModelScores(NamedTuple):
    sample: LabelledSample
    logits: np.ndarray  # [rows, outputs], in the order of the candidate's outputs; then any bounds


@dataclass(frozen=True)
class _RowsComparison:
    """Scores one set of rows with both models, and adds the metrics and the rules' results to `verdict`."""

    verdict: Verdict
    candidate: Version
    champion: Version | None
    rows: Rows
    rules: PromotionConfig
    scratch: Path

    def run(self) -> pl.DataFrame:
        """Returns a few of the rows, with which the candidate can be probed."""
        verdict, model, title = self.verdict, self.candidate.model, self.rows.title
        logits, targets, examples = self._score(model, labelled=True)
        if not len(logits):
            raise InputError(f"{title} has no rows. Give labelled rows with --data FILE.")
        if not (sample := self._sample(targets)).has_varied_labels:
            problem = "the same label" if len(sample.counted_labels) else "the weight 0"
            raise _AlikeLabelsError(f"Every row of {title} has {problem}.", fix="Give other rows with --data FILE")
        verdict.rows, verdict.row_count = f"the {len(logits):,} rows of {title}", len(logits)
        verdict.metric = self.rules.metric_for(model.task)

        seen = self.candidate.overlap("candidate", self.rows, self.scratch)
        verdict.warnings += seen.warnings
        if seen.is_proven:
            detail = f"it has trained on {seen.share:.0%} of these rows. Give rows that are new to it with --data"
            verdict.checks.append(Check.of("new rows", False, detail))
        champion = self._champions_scores(self.champion, sample) if self.champion else None
        verdict.checks += self._checks(_ModelScores(sample, logits), champion)
        return examples

    def _score(self, model: ModelFolder, *, labelled: bool) -> tuple[np.ndarray, list[Targets], pl.DataFrame]:
        """The model's logits, each batch's labels and weights if it has them, and the first few rows."""
        with model_errors():
            predictor = Predictor(model)
        width = len(model.task.outputs) + len(model.task.bounds)
        logits, targets, examples, done = [np.empty((0, width))], [], pl.DataFrame(), 0
        for batch in self.rows.read_inputs(model, labelled=labelled):
            with model_errors(InputError):
                logits.append(predictor.logits(batch, partial(self._place, done), bounded=True))
            if labelled or not self.rows.are_shared:
                targets.append(labels_and_weights(batch, self.candidate.model.task))
            examples, done = examples if done else batch.head(PROBED_ROWS), done + batch.height
        return np.concatenate(logits), targets, examples

    def _place(self, done: int, row: int) -> str:
        return f"{self.rows.title}, row {done + row + 1}"

    def _sample(self, targets: list[Targets]) -> LabelledSample:
        model = self.candidate.model
        labels, weights = map(np.concatenate, zip(*targets, strict=True))
        if (units := self.rows.units(labels)) is None:
            units = find_units(self.rows, model, len(weights))
        return LabelledSample(model.task, labels, weights, units, self.rules.named_metrics)

    def _champions_scores(self, champion: Version, sample: LabelledSample) -> _ModelScores | None:
        """None, and a failed rule, if the champion can't score the rows of the candidate's `sample`."""
        try:
            logits, targets, _ = self._score(champion.model, labelled=False)
            if not self.rows.are_shared:
                sample = self._sample(targets)
            elif len(logits) != len(sample.weights):  # as when only one of them takes the first line for a header
                raise InputError(f"it finds {len(logits):,} rows where the candidate finds {len(sample.weights):,}.")
            if not np.isfinite(logits).all():
                raise ModelError("its predictions aren't all finite")
        except (ModelError, InputError) as error:
            unread = f"it can't read these rows: {error} Give a file that suits both with --data"
            detail = unread if isinstance(error, InputError) else str(error)
            self.verdict.checks.append(Check.of("champion scores", False, detail))
            return None
        self.verdict.warnings += champion.overlap("champion", self.rows, self.scratch).warnings
        own = champion.model.task
        places = {name: place for place, name in enumerate([*own.outputs, *own.bounds])}
        sample = sample.deciding(own.decision)
        return _ModelScores(sample, logits[:, [places[name] for name in (*sample.task.outputs, *own.bounds)]])

    def _checks(self, candidate: _ModelScores, champion: _ModelScores | None) -> Iterator[Check]:
        (sample, logits), rules = candidate, self.rules
        if broken := int((~np.isfinite(logits)).any(axis=1).sum()):
            detail = f"{broken:,} of its predictions are NaN or infinite"
            yield Check.of("finite predictions", False, detail, rows=broken)
            return
        self.verdict.metrics = {"candidate": _figures(*candidate)} | (
            {"champion": _figures(*champion)} if champion else {}
        )
        yield from checks.check_floors(sample, logits, rules)
        yield from checks.check_promises(sample, logits, rules)
        slices = find_slices(self.rows, self.candidate.model, rules, self.verdict.warnings)
        self.verdict.weakest = measure_segments(sample, logits, slices).findings()
        if self.verdict.champion is None:
            return
        if champion:
            yield checks.check_comparison(sample, logits, champion.logits, rules, champion.sample)
            if self.champion and self.champion.model.task.wanted == sample.task.wanted:
                yield from checks.check_decisions(candidate, champion, rules)
        else:
            yield Check.skipped(checks.comparison_name(rules), "the two can't be compared")
        if rules.calibration is not None:
            yield checks.check_calibration(sample, logits, champion.logits if champion else None, rules.calibration)
        if champion and rules.slices != []:
            yield checks.check_slices(sample, logits, champion.logits, ((own.name, own.rows) for own in slices), rules)


def _figures(sample: LabelledSample, logits: np.ndarray) -> dict[str, float]:
    """The task's metrics and, where each row has a prediction of its own, the calibration error for `monitor`."""
    is_pointwise = sample.task.pointwise(sample.labels, logits)
    return sample.metrics(logits) | ({CALIBRATION: calibration_error(sample, logits)} if is_pointwise else {})
