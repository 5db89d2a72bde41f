"""The gate: both models score the same rows or events, and the rules judge the scores. It changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.artifact.folder import ModelFolder
from widedeep.columns.checks import check_lists
from widedeep.columns.targets import labels_and_weights
from widedeep.config.promotion import PromotionConfig
from widedeep.promotion import rules as checks
from widedeep.promotion.estimates import CALIBRATION, Sample, calibration_error
from widedeep.promotion.interface import check_inputs, check_labels
from widedeep.promotion.rows import Rows
from widedeep.promotion.scoring import ScoringJob, score_in_fresh_process, write_parts
from widedeep.promotion.slices import find_slices, find_units
from widedeep.promotion.verdict import Check, Verdict
from widedeep.promotion.versions import Version
from widedeep.support.errors import InputError
from widedeep.tasks.per_user import user_numbers


@dataclass
class Gate:
    """Fills in `verdict`. The champion is None if there is none or it doesn't load, and without rows few rules run."""

    verdict: Verdict
    candidate: Version
    champion: Version | None
    rows: Rows | None
    rules: PromotionConfig
    scratch: Path
    _jobs: dict[str, ScoringJob] = field(default_factory=dict)
    _rival: Sample | None = None  # in the ranking task, the champion's own lists

    def judge(self) -> None:
        model, rows, verdict = self.candidate.model, self.rows, self.verdict
        if self.champion:
            verdict.checks += [check_labels(model, self.champion.model), check_inputs(model, self.champion.model)]

        # All rows are read first, so that bad ones are refused without the wait for TensorFlow.
        sample = self._queue_candidate()
        has_rival = sample is not None and self._queue_champion(len(sample.weights))
        slices = find_slices(rows, model, self.rules) if rows and has_rival and not model.task.is_listwise else {}
        results = score_in_fresh_process(self._jobs, self.scratch)
        if error := results["candidate"].error:
            raise InputError(f"Version {self.candidate.number} doesn't load, or can't score these rows: {error}")

        if rows and sample is not None:
            verdict.rows = f"the {len(sample.weights):,} rows of {rows.title}"
            verdict.metric = self.rules.metric_for(model.task)
            verdict.warnings += self.candidate.warnings_of_seen_rows("candidate", rows, self.scratch)
            rival = self._champion_logits(rows, results["champion"].error) if has_rival else None
            verdict.checks += self._judge_scores(sample, self._logits("candidate"), rival, slices)
        verdict.checks += results["candidate"].checks

    def _queue_candidate(self) -> Sample | None:
        model = self.candidate.model
        targets = []

        def batches() -> Iterator[pl.DataFrame]:
            for batch in _checked_rows(self.rows, model, labelled=True) if self.rows else ():
                targets.append(labels_and_weights(batch, model.task))
                yield batch

        is_first = self.verdict.champion is None
        self._queue(
            "candidate", model, batches(), self.rules.model_copy(update={"latency_ms": None} if is_first else {})
        )
        if not self.rows:
            return None
        count = sum(len(weights) for _, weights in targets)
        if not count:
            raise InputError(f"{self.rows.title} has no rows. Give labelled rows with --data FILE.")
        sample = self._sample(self.rows, targets)
        counted = sample.labels[sample.weights > 0, : model.task.label_width]
        if not (counted != counted[:1]).any():
            problem = "the same label" if len(counted) else "the weight 0"
            raise InputError(f"Every row of {self.rows.title} has {problem}. Give other rows with --data FILE.")
        return sample

    def _sample(self, rows: Rows, targets: list[tuple[np.ndarray, np.ndarray]]) -> Sample:
        model = self.candidate.model
        labels, weights = map(np.concatenate, zip(*targets, strict=True))
        units = user_numbers(labels[:, 1:]) if model.task.is_listwise else find_units(rows, model, len(weights))
        return Sample(model.task, labels, weights, units, self.rules.named_metrics)

    def _queue_champion(self, count: int) -> bool:
        if not self.champion or not self.rows or "same labels" in self.verdict.failed:
            return False
        model, task, heights, targets = self.champion.model, self.candidate.model.task, [], []

        def batches(rows: Rows) -> Iterator[pl.DataFrame]:
            for batch in _checked_rows(rows, model):
                heights.append(batch.height)
                if task.is_listwise:
                    targets.append(labels_and_weights(batch, task))
                yield batch
            if task.is_listwise:
                self._rival = self._sample(rows, targets)
            elif sum(heights) != count:  # as when only one of them takes the first line for a header
                raise InputError(f"it finds {sum(heights):,} rows where the candidate finds {count:,}.")

        try:
            self._queue("champion", model, batches(self.rows))
        except InputError as error:
            detail = f"it can't read these rows: {error} Give a file that suits both with --data"
            self.verdict.checks.append(Check.of("champion scores", False, detail))
        return "champion" in self._jobs

    def _queue(
        self, role: str, model: ModelFolder, batches: Iterator[pl.DataFrame], rules: PromotionConfig | None = None
    ) -> None:
        parts, logits = write_parts(batches, self.scratch / role), self.scratch / f"{role}.npy"
        self._jobs[role] = ScoringJob(model=model.path, parts=parts, logits=logits, rules=rules)

    def _logits(self, role: str) -> np.ndarray:
        return np.load(self._jobs[role].logits).astype(np.float64)

    def _champion_logits(self, rows: Rows, error: str | None) -> np.ndarray | None:
        """With its outputs in the order of the candidate's."""
        assert self.champion
        if error or not np.isfinite(logits := self._logits("champion")).all():
            self.verdict.checks.append(Check.of("champion scores", False, error or "its predictions aren't all finite"))
            return None
        self.verdict.warnings += self.champion.warnings_of_seen_rows("champion", rows, self.scratch)
        places = {name: place for place, name in enumerate(self.champion.model.task.outputs)}
        return logits[:, [places[name] for name in self.candidate.model.task.outputs]]

    def _judge_scores(
        self, sample: Sample, logits: np.ndarray, rival: np.ndarray | None, slices: dict[str, np.ndarray]
    ) -> Iterator[Check]:
        rules, verdict = self.rules, self.verdict
        if broken := int((~np.isfinite(logits)).any(axis=1).sum()):
            yield Check.of("finite predictions", False, f"{broken:,} of its predictions are NaN or infinite")
            return
        scored = {"candidate": logits} | ({} if rival is None else {"champion": rival})
        samples = {"candidate": sample, "champion": self._rival or sample}
        verdict.metrics = {role: samples[role].metrics(scores) for role, scores in scored.items()}
        if not sample.task.is_listwise:  # for `monitor` to compare with
            for role, scores in scored.items():
                verdict.metrics[role][CALIBRATION] = calibration_error(sample, scores)
        yield from checks.check_floors(sample, logits, rules)
        if verdict.champion is None:
            return
        if rival is None:
            yield Check.skipped(checks.comparison_name(rules), "the two can't be compared")
        elif self._rival and verdict.metric == "average_loss" and not np.array_equal(self._rival.labels, sample.labels):
            detail = "average_loss can't compare models that rank different items. Set promotion.metric=ndcg_at_10"
            yield Check.of(checks.comparison_name(rules), False, detail)
        else:
            yield checks.check_comparison(sample, logits, rival, rules, self._rival)
        if sample.task.is_listwise:  # a candidate's score is no prediction of its own
            return
        if rules.calibration is not None:
            yield checks.check_calibration(sample, logits, rival, rules.calibration)
        if rival is not None and rules.slices != []:
            yield checks.check_slices(sample, logits, rival, slices, rules)


def _checked_rows(rows: Rows, model: ModelFolder, *, labelled: bool = False) -> Iterator[pl.DataFrame]:
    config, done = model.config, 0
    for batch in rows.read_inputs(model, labelled=labelled):
        check_lists(batch, config, config.used_columns, lambda row, done=done: f"{rows.title}, row {done + row + 1}")  # type: ignore[misc]
        done += batch.height
        yield batch
