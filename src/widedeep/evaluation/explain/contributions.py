"""Each input's contribution to a row's logits, from its predictions alone: Shapley values, by sampled orders.

A walk starts at a reference row and takes on the explained row's values, one input at a time. Each input is credited
with the step that the logits then make, so the steps of any walk add up to the whole way:

    logits(row) = mean logits(references) + Σ contributions

Every reference is walked in one order and in its reverse. That is exact where inputs act alone or in pairs, and an
estimate where three or more interact. The orders are fixed, so a row's explanation doesn't depend on its batch.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from widedeep.core.config.schema import Config
from widedeep.data.values.problems import Locate, row_number
from widedeep.serving.files import Batch
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import PREDICTION_KEYS, Predictor
from widedeep.serving.sample import typical_rows
from widedeep.serving.writers import beside

_ORDERS = 16
_CELLS_AT_ONCE = 1 << 20


def input_groups(config: Config) -> dict[str, list[str]]:
    """The inputs that can vary by themselves. A list and its weights can't, and go together as `list+weights`."""
    groups = {name: [name] for name in config.inputs()}
    for name in config.used_columns:
        if (pair := config.features.columns[name].weighted_pair) and config.data.types[pair[0]].is_list:
            joined = list(dict.fromkeys(groups[pair[0]] + groups[pair[1]]))
            groups |= dict.fromkeys(joined, joined)
    return {"+".join(group): group for group in groups.values()}


def reference_rows(model: ModelFolder) -> pl.DataFrame:
    """Typical training values or, for a model that doesn't know any, one row in which every value is missing."""
    return typical_rows(model.config.inputs(), model.statistics)


class Explainer:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._groups = predictor, input_groups(predictor.config)
        self._references = reference_rows(predictor.folder)
        self._outputs = predictor.task.outputs

        random, count = np.random.default_rng(0), len(self._groups)
        forward = np.array([random.permutation(count) for _ in range(_ORDERS)])
        self._turns = np.concatenate([forward, count - 1 - forward])  # [walks, groups]: when each group changes
        self._starts = np.tile(np.arange(_ORDERS) % self._references.height, 2)
        self._start_logits = predictor.logits(self._references)[self._starts]
        self.baseline = self._start_logits.mean(axis=0)
        self.rows_at_once = max(1, _CELLS_AT_ONCE // (self._turns.size * max(count, len(self._outputs))))

    def contributions(self, rows: pl.DataFrame) -> np.ndarray:
        """[rows, groups, logits] for canonical rows, best `rows_at_once` at a time."""
        walks, count = self._turns.shape
        own = self._references.height + np.arange(rows.height)[:, None, None]
        mixed = []
        for place, names in enumerate(self._groups.values()):
            has_changed = np.arange(count) >= self._turns[:, place, None]  # [walks, steps]
            picks = pl.Series(np.where(has_changed, own, self._starts[:, None]).ravel(), dtype=pl.UInt32)
            mixed += [pl.concat([self._references[name], rows[name]], rechunk=True).gather(picks) for name in names]
        along = self._predictor.logits(pl.DataFrame(mixed)).reshape(rows.height, walks, count, len(self._outputs))
        starts = np.broadcast_to(self._start_logits[:, None], (rows.height, walks, 1, len(self._outputs)))
        steps = np.diff(along, axis=2, prepend=starts)
        return np.take_along_axis(steps, self._turns[None, :, :, None], axis=2).mean(axis=1)

    def table(self, rows: pl.DataFrame, locate: Locate = row_number) -> pl.DataFrame:
        """A line for each row or, if the model has several logits, for each row and `output`."""
        predictor, width = self._predictor, len(self._outputs)
        parts = sorted(predictor.parts, key=lambda part: (part != "wide", part != "deep"))
        outputs = predictor.outputs(rows, [*PREDICTION_KEYS, "logits", *(f"{part}_logits" for part in parts)], locate)
        predicted = predictor.prediction_frame(outputs).drop(predictor.task.bounds)
        row_of_line = np.repeat(np.arange(rows.height), width)

        columns: dict[str, pl.Series | np.ndarray] = {"row": row_of_line + 1}
        if "class" in predicted:
            columns["class"] = predicted.drop_in_place("class").gather(row_of_line)
        if width > 1:
            columns["output"] = pl.Series(self._outputs * rows.height, dtype=pl.String)
        numbers = [column for column in predicted if column.dtype != pl.String]  # less several targets' classes
        columns["probability" if predictor.classes else "prediction"] = np.column_stack(numbers).ravel()
        columns["logit"] = outputs["logits"].ravel()
        columns |= {f"{part}_logit": outputs[f"{part}_logits"].ravel() for part in parts}
        columns["baseline"] = np.tile(self.baseline, rows.height).astype(outputs["logits"].dtype)
        shares = self.contributions(rows).astype(np.float32)
        columns |= {f"contribution_{name}": shares[:, place].ravel() for place, name in enumerate(self._groups)}
        return pl.DataFrame(columns)


def explanations(predictor: Predictor, batches: Iterable[Batch]) -> Iterator[tuple[int, pl.DataFrame]]:
    """`Explainer.table` for a file's batches, as `serving.files.stream` writes them."""
    explainer, done = Explainer(predictor), 0
    for whole in batches:
        for batch in whole.pieces(explainer.rows_at_once):
            table = explainer.table(batch.inputs, batch.locate)
            kept = [column.gather(table["row"] - 1) for column in batch.kept]
            yield batch.inputs.height, beside(kept, table.with_columns(pl.col("row") + done))
            done += batch.inputs.height
