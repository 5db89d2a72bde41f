"""A whole model: the weighted sum of its members, under one head.

    raw logits = Σ weight[member] × logits[member]

It has one member of each kind that its config asks for, the networks always among them, and one for each entry of
`model.mix`. Their terms are summed by name, so the parts that the exported model reports add up to its prediction.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.core.config.model import NETWORKS
from widedeep.core.config.schema import Config
from widedeep.core.errors import InputError
from widedeep.core.tasks.decision import Decision
from widedeep.features.batch import Features
from widedeep.features.encoded import RELEARNED, EncodedData
from widedeep.features.layout import build_layout
from widedeep.features.statistics import Statistics
from widedeep.features.tensors import Raw
from widedeep.model.assembly import Assembly
from widedeep.model.intervals.bounds import Interval
from widedeep.model.intervals.held_out import check_rows, interval_of
from widedeep.model.members import MEMBERS
from widedeep.model.members.base import FitContext
from widedeep.model.members.networks import Networks
from widedeep.model.members.variant import Variant
from widedeep.model.members.weights import mixing_weights, weighed_rows
from widedeep.model.model_fn import ModelFn
from widedeep.model.spec import Mode, ModelSpec
from widedeep.model.training.fallbacks import fit_fallbacks
from widedeep.model.training.history import History, MemberScore
from widedeep.model.training.input_fn import chunks_of
from widedeep.model.training.learner import State
from widedeep.model.training.snapshot import Snapshot
from widedeep.model.training.validation import Validated


class Ensemble(Assembly):
    def __init__(self, config: Config, statistics: Statistics, own_model_fn: ModelFn | None = None) -> None:
        super().__init__(config, statistics, own_model_fn)
        self.members = {name: member for name, kind in MEMBERS.items() if (member := kind(self)).is_wanted()}
        self._variants = {name: Variant(self, name, MEMBERS[entry.kind]) for name, entry in config.model.mix.items()}
        for name, variant in self._variants.items():
            if not variant.is_wanted():
                cause = f"{config.model.mix[name].kind} can't serve this task, these columns or these settings."
                raise InputError(cause, place=f"model.mix.{name}", fix="Remove it")
        self.members |= self._variants
        self._interval: Interval | None = None

    @property
    def networks(self) -> Networks:
        networks = self.members[Networks.name]
        assert isinstance(networks, Networks)
        return networks

    def fit(self, context: FitContext) -> tuple[History, State, Validated | None]:
        """Fit every kind, then their weights, the calibration, the fallbacks and the decision.

        Returns the history, the arrays to store and, after cross-validation, each row's out-of-fold logits.
        """
        folds = context.folds
        is_deciding = bool(self.config.decision.given) and not folds.replayed
        if is_deciding and not context.data.rows["validation"]:
            cause = "it is chosen on held-out rows, and the validation split has none."
            raise InputError(cause, place="decision", fix="Give it some", setting="data.split.validation=0.1")
        if is_deciding and self.config.decision.coverage:
            check_rows(self.config, Validated.unscored(context.data, "validation", self.head))
        states = {name: member.fit(context) for name, member in self.members.items()}
        history = self.networks.history
        history.variants = {name: variant.history for name, variant in self._variants.items()}
        is_judged = not folds.replayed and (len(states) > 1 or folds.is_cross_validation or context.on_held_out)
        scored = {split: self._held_out(context, split) for split in context.judged_splits if is_judged}
        whole = self._mix(context, history, scored) if len(states) > 1 else scored.get("validation", {}).get(NETWORKS)
        weights = {name: score.weight for name, score in history.members.items() if score.weight}
        self.learn(member_weights=weights if len(weights) > 1 else {})

        out_of_fold = calibrated = whole if folds.is_cross_validation else None
        if out_of_fold and self.config.training.calibrate and self.head.task.has_classes:
            self.calibrate(factor := out_of_fold.best_factor(self.head))
            calibrated = out_of_fold._replace(
                logits=self.head.offset + factor * (out_of_fold.logits - self.head.offset)
            )
        has_learned = history.best.step > 0 or len(weights) > 1
        self.learn(fallbacks=fit_fallbacks(self, context.data, context.parent, has_learned=has_learned))
        split = self.config.data.split
        has_new_values = (split.group_column or split.by == "time") and not folds.is_cross_validation
        if is_deciding:
            whole = self._decide(context, history, calibrated)
        elif has_new_values and self.statistics.fallbacks and context.data.rows["validation"]:
            whole = self._as_exported(context.data)
            history.mixed = history.best.model_copy(update={"metrics": whole.metrics(self.head)})
        if whole and context.on_held_out:
            context.on_held_out(whole, scored)
        kept = [*(states[name] for name in self._weights), self._interval.state if self._interval else {}]
        return history, Snapshot(item for state in kept for item in state.items()), out_of_fold

    def take_over(self, decision: Decision | None, data: EncodedData) -> None:
        """A refit has no held-out rows, so it decides as the model before it did. `data` is what it has learned."""
        if decision and (splits := [split for split in RELEARNED.values() if data.rows.get(split)]):
            rows = self._as_exported(data, splits[-1])  # only known groups are the same to both models
            decision = self.head.task.refit_decision(decision, rows.logits, rows.weights)
        self.decide(decision)

    def take_over_interval(self, first: "Ensemble", data: EncodedData, state: State) -> State:
        """A refit's interval goes by the errors of the model before it. Returns `state` with its arrays."""
        held_out = EncodedData(data.folder.parent)
        self._interval, decision = interval_of(first, held_out, first._validated(held_out), (self, data))
        self.decide(decision)
        return Snapshot(chain(state.items(), self._interval.state.items()))

    def assign(self, state: Mapping[str, np.ndarray]) -> None:
        for name in self._weights:
            self.members[name].assign(state)
        self._interval = Interval.of(state) if self.head.task.bounds else None

    def predict(self, raw: Raw | None, features: Features) -> ModelSpec:
        spec = super().predict(raw, features)
        if not self._interval:
            return spec
        bounds = self._interval.bounds(self, self.shown(raw, features), spec.predictions["predictions"])
        return replace(spec, predictions=spec.predictions | bounds)

    @property
    def _weights(self) -> dict[str, float]:
        return self.statistics.member_weights or {Networks.name: 1.0}

    def _predict(self, features: Features, params: Mapping[str, Any]) -> ModelSpec:
        if len(self._weights) == 1:
            return super()._predict(features, params)
        parts: dict[str, tf.Tensor] = {}
        for name, weight in self._weights.items():
            for term, logits in self.members[name].logits(features).items():
                parts[term] = parts[term] + weight * logits if term in parts else weight * logits
        return params["head"].create_spec(Mode.PREDICT, parts, None)

    def _mix(self, context: FitContext, history: History, scored: dict[str, dict[str, Validated]]) -> Validated | None:
        """Add each member's weight and score to the history, and those of their mix. Returns its validation logits."""
        if replayed := context.folds.replayed:
            history.members, history.mixed = replayed.members, replayed.mixed
            return None

        weights = self._choose_weights(list(scored.values()))
        # A kind by itself has no fallbacks, so its score on new groups would mislead.
        shown = "validation_known" if "validation_known" in scored else "validation"
        for (name, member), weight in zip(self.members.items(), weights.tolist(), strict=True):
            metrics = scored[shown][name].metrics(self.head) if shown in scored else {}
            history.members[name] = MemberScore(weight=weight, metrics=metrics, split=shown, choices=member.choices)

        mixed = {}
        for split, kinds in scored.items():
            logits = np.tensordot(weights, np.stack([rows.logits for rows in kinds.values()]), 1)
            mixed[split] = kinds[Networks.name]._replace(logits=logits)
        scores = {split: rows.metrics(self.head) for split, rows in mixed.items()}
        update = {"metrics": scores.get("validation", {}), "known": scores.get("validation_known", {})}
        history.mixed = history.best.model_copy(update=update)
        return mixed.get("validation")

    def _decide(self, context: FitContext, history: History, out_of_fold: Validated | None) -> Validated:
        """Fit the decision on the validation rows as the finished model scores new ones, and return those."""
        splits = {"validation": out_of_fold} if out_of_fold else self._validated(context.data)
        rows, known = splits["validation"], splits.get("validation_known")
        if self.config.decision.coverage:  # which needs the rows' inputs too
            self._interval, decision = interval_of(self, context.data, splits)
        else:
            both = Validated.joined(splits.values())
            decision = self.head.task.fit_decision(
                both.labels, both.logits, both.weights, len(both.weights) - len(rows.weights)
            )
        self.decide(decision)
        scores = {"metrics": rows.metrics(self.head)} | ({"known": known.metrics(self.head)} if known else {})
        history.mixed = history.best.model_copy(update=scores)
        return rows

    def _validated(self, data: EncodedData) -> dict[str, Validated]:
        """The validation split and any of known groups, as exported."""
        return {split: self._as_exported(data, split) for split in RELEARNED if data.rows.get(split)}

    def _as_exported(self, data: EncodedData, split: str = "validation") -> Validated:
        """A validation split, scored with the fallbacks for unseen values, which is what new rows will get."""
        layout = build_layout(self.config, data.statistics, self.config.features.columns)
        chunks = chunks_of(data, split, layout)
        logits = [self.predict(None, chunk.features(layout)).predictions["logits"].numpy() for chunk in chunks]
        return Validated.unscored(data, split, self.head)._replace(logits=np.concatenate(logits))

    def _held_out(self, context: FitContext, split: str) -> dict[str, Validated]:
        rows = Validated.unscored(context.data, split, self.head)
        return {name: rows._replace(logits=member.held_out(context, split)) for name, member in self.members.items()}

    def _choose_weights(self, splits: list[dict[str, Validated]]) -> np.ndarray:
        """New groups and known ones count as in early stopping. With no rows to judge on, all kinds count equally."""
        fixed = [entry.weight for entry in self.config.model.mix.values()]
        if not splits:
            kinds = len(self.members) - len(fixed)
            return np.append(np.full(kinds, (1 - sum(fixed)) / kinds), fixed)
        logits, labels, weights = [], [], []
        shares = [1 - self.config.known_share, self.config.known_share] if len(splits) > 1 else [1.0]
        for members, share in zip(splits, shares, strict=True):
            rows = members[Networks.name]
            picked = weighed_rows(*rows.logits.shape)
            logits.append(np.stack([member.logits[picked] for member in members.values()]))
            labels.append(rows.labels[picked])
            weights.append(share * rows.weights[picked] / (rows.weights[picked].sum() or 1))
        joined = np.concatenate(logits, axis=1), np.vstack(labels), np.hstack(weights)
        return mixing_weights(self.head.task, *joined, fixed)
