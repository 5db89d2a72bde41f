"""Boosted trees as a kind of member.

One model grows for each fold, all in step, until their loss on the held-out rows stops falling. That gives the number
of rounds, and each row's out-of-fold logits. After cross-validation the model that ships is one more, grown on all
rows: scoring with those of the folds would take several times as long.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.core.config.model import TreesConfig
from widedeep.core.terminal import progress, say
from widedeep.features.batch import Features
from widedeep.features.encoded import BLOCK_ROWS
from widedeep.features.folds.base import stored_draws
from widedeep.features.layout import build_layout
from widedeep.model.assembly import Assembly
from widedeep.model.members.base import FitContext, Member
from widedeep.model.members.trees.booster import Booster, TreeRows, silence_thread
from widedeep.model.members.trees.differences import Differences
from widedeep.model.members.trees.forest import Forest
from widedeep.model.members.trees.inputs import InputPlan, LearnedInputs, monotone_signs
from widedeep.model.members.trees.statistics import KeyStatistics
from widedeep.model.training.input_fn import Chunk
from widedeep.model.training.learner import State
from widedeep.model.training.threads import use_threads

_STRIDE, _PATIENCE = 10, 40  # rounds between two looks at the held-out loss, and without a new best
_UNJUDGED_ROUNDS = 100
_WHOLE_STEP, _RATES = 15, (0.05, 0.3)  # rounds × rate that most tables need, and the bounds of a rate that gives it
_MAX_CELLS = 30_000_000  # of the matrix, of which fitting holds a few copies
_JUDGED_ROWS, _BLOCKS_AT_ONCE = 50_000, 32


class Trees(Member):
    name = "trees"

    def __init__(self, assembly: Assembly) -> None:
        super().__init__(assembly)
        self._task, self._outputs = assembly.head.task, assembly.head.logit_dimension
        self._settings = assembly.config.model.trees or TreesConfig()
        self._plan = InputPlan.of(assembly.config, assembly.layout, self._outputs)
        self._width = self._plan.width(assembly.layout, self._outputs)
        self._most_rounds = self._settings.count // self._outputs
        if not self._settings.learning_rate:
            rate = float(np.clip(_WHOLE_STEP / max(self._most_rounds, 1), *_RATES))
            self._settings = self._settings.model_copy(update={"learning_rate": rate})

    def is_wanted(self) -> bool:
        model, has_losses = self.assembly.config.model, self._task.objectives(np.zeros((1, self._outputs)))
        return bool(model.trees and not model.model_fn and has_losses and self._width and self._most_rounds >= _STRIDE)

    def fit(self, context: FitContext) -> State:
        config, head, folds = self.assembly.config, self.assembly.head, context.folds
        threads, total = use_threads(config.training.threads), context.data.rows["train"]
        rows = self._sample(context, "train", min(self._settings.max_rows, _MAX_CELLS // self._width))
        if (sampled := len(rows.weights)) < total:
            say(f"The trees learn from a sample, {sampled:,} of {total:,} rows.")
        if config.data.keep_negatives < 1:
            rows = rows._replace(weights=rows.weights / np.where(rows.labels[:, 0], 1, config.data.keep_negatives))

        signs = monotone_signs(config, self.assembly.layout)

        def booster(kept: np.ndarray, threads: int) -> Booster:
            kept = kept & (rows.weights > 0)
            learned = rows.where(kept) if kept.any() else _unlabelled(rows)
            return Booster(self._task, learned, self._plan.are_pairs, self._settings, config.seed, threads, signs)

        self._boosters = [booster(rows.folds != k, max(1, threads // folds.count)) for k in range(folds.count)]
        self._rounds = rounds = self._grow(context, threads, sampled)
        shipped = self._boosters[0]
        if folds.is_cross_validation:  # more rows bear more rounds
            rounds = min(round(rounds * (1 + 0.5 / folds.count)), self._most_rounds)
            (shipped := booster(np.ones(sampled, bool), threads)).grow(rounds)
        self.choices = {"rounds": rounds, "rows": sampled}
        self._inputs, self._forest = shipped.inputs, shipped.forest(rounds, head.offset, head.scale)
        parts = (self._plan, self._inputs.differences, self._inputs.statistics, self._forest)
        return {f"{self.name}/{name}": array for part in parts for name, array in part._asdict().items()}

    def _grow(self, context: FitContext, threads: int, sampled: int) -> int:
        """Grow the model of each fold. Returns the number of rounds with the lowest held-out loss."""
        judged = [self._sample(context, split, _JUDGED_ROWS) for split in context.judged_splits]
        if not judged:
            replayed = context.folds.replayed and context.folds.replayed.members.get(self.name)
            wanted = _UNJUDGED_ROUNDS
            if replayed:  # a refit has more rows, and so bears more rounds
                wanted = round(replayed.choices["rounds"] * (sampled / replayed.choices["rows"]) ** 0.5)
            rounds = min(wanted, self._most_rounds)
            self._boosters[0].grow(rounds)
            return rounds
        rows = _joined([part._replace(weights=part.weights / (part.weights.sum() or 1)) for part in judged])
        masks = [rows.folds == fold for fold in range(len(self._boosters))]
        matrices = [booster.matrix(rows.where(mask)) for booster, mask in zip(self._boosters, masks, strict=True)]
        logits = np.array([booster.constant for booster in self._boosters])[rows.folds]

        def advance(fold: int) -> None:
            self._boosters[fold].grow(_STRIDE)
            logits[masks[fold]] += self._boosters[fold].added(matrices[fold], done, _STRIDE)

        done, best, lowest = 0, _STRIDE, np.inf
        pool = ThreadPoolExecutor(threads, initializer=silence_thread)
        with pool, progress("Growing trees", self._most_rounds) as show:
            while done + _STRIDE <= self._most_rounds and done - best < _PATIENCE:
                list(pool.map(advance, range(len(masks))))
                show(done := done + _STRIDE)
                if (loss := rows.weights @ self._task.losses(rows.labels, logits)) < lowest:
                    best, lowest = done, loss
        return best

    def held_out(self, context: FitContext, split: str) -> np.ndarray:
        scored = []
        for rows in self._read(context, split, np.arange(context.data.blocks(split))):
            logits = np.zeros((len(rows.folds), self._outputs))
            for fold, booster in enumerate(self._boosters):
                matrix = booster.matrix(rows.where(rows.folds == fold))
                logits[rows.folds == fold] = booster.constant + booster.added(matrix, 0, self._rounds)
            scored.append(logits)
        return self.assembly.level.of_split(self.assembly.head.reported(np.concatenate(scored)), context.data, split)

    def assign(self, state: Mapping[str, np.ndarray]) -> None:
        def stored(kind: Any) -> Any:
            return kind(*(state[f"{self.name}/{name}"] for name in kind._fields))

        self._plan, self._forest = stored(InputPlan), stored(Forest)
        self._inputs = LearnedInputs(stored(Differences), stored(KeyStatistics))

    def logits(self, features: Features) -> dict[str, tf.Tensor]:
        return {self.name: self._forest(self._inputs.beside(*self._plan(features, self.assembly.layout)))}

    def _sample(self, context: FitContext, split: str, most: int) -> TreeRows:
        """Blocks from all over the split, as it may be sorted."""
        blocks = np.random.default_rng(self.assembly.config.seed).permutation(context.data.blocks(split))
        return _joined(list(self._read(context, split, np.sort(blocks[: -(-max(most, 1) // BLOCK_ROWS)]))))

    def _read(self, context: FitContext, split: str, blocks: np.ndarray) -> Iterator[TreeRows]:
        config, data = self.assembly.config, context.data
        layout = build_layout(config, data.statistics, config.features.columns)
        for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
            table = data.read(split, blocks[first : first + _BLOCKS_AT_ONCE])
            chunk = self.assembly.level.of_chunk(Chunk.of(table, layout), layout)
            features = Features(layout, tf.constant(chunk.ids), tf.constant(chunk.floats), {})
            plain, keys = (tensor.numpy() for tensor in self._plan(features, self.assembly.layout))
            labels, weights = chunk.labels.astype(np.float64), chunk.row_weights.astype(np.float64)
            yield TreeRows(plain, keys, labels, weights, stored_draws(table), context.folds.of_table(split, table))


def _joined(parts: list[TreeRows]) -> TreeRows:
    return TreeRows(*map(np.concatenate, zip(*parts, strict=True)))


def _unlabelled(rows: TreeRows) -> TreeRows:
    """One row with a label of zeros, for a fold that leaves none to learn from, as when one group has all rows."""
    first = rows.where(np.arange(1))
    return first._replace(labels=0 * first.labels, weights=np.ones(1))
