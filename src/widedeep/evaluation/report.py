"""Score the raw test rows with the exported model, and write the report."""

import math
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from widedeep.core.files import atomic_folder, write_json, write_text
from widedeep.core.tasks.base import Scored, Table
from widedeep.core.tasks.constant import no_better_than_constant
from widedeep.data.splits.folder import Splits
from widedeep.evaluation.caveats import (
    NOTES_FILE,
    WARNINGS_FILE,
    decision_notes,
    member_notes,
    split_notes,
    validation_warnings,
)
from widedeep.evaluation.evaluator import evaluator_of
from widedeep.evaluation.explain.summary import draw_summary, summarize
from widedeep.evaluation.plots import draw_curve, draw_learning_curve
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import Predictor
from widedeep.serving.sample import sample_rows, sample_size

_EXPLAINED_ROWS = 2000


def evaluate(model: ModelFolder, splits: Splits, out: Path) -> dict[str, dict[str, float]]:
    """Writes metrics.json, notes.txt, warnings.txt, learning.csv, and plots/ with their tables in curves/."""
    history = model.record.history
    metrics = {"validation": history.best.metrics if history else {}, "test": {}}
    scorer, evaluator = Predictor(model.holdout), evaluator_of(model.config.data)
    warnings = [*model.config.leak_warnings, *validation_warnings(scorer, splits)]
    own_notes: Sequence[str] = ()
    with atomic_folder(out) as draft:
        if history:
            curve = pl.DataFrame(history.learning_curve()).cast(pl.Float64)
            curve.write_csv(draft / "learning.csv")
            draw_learning_curve(curve, history.metric, history.best.epoch, draft / "plots" / "learning.png")
        if splits.rows("test"):
            scored, further, caveats, own_notes = evaluator.test(scorer, splits, draft)
            warnings += caveats
            if scored:
                metrics["test"] = scorer.metrics(scored) | further
                warnings += no_better_than_constant("the test split", model.task, *scored)
                _write_curves(
                    scorer.task.curves(Scored(scorer.task, scored.labels, scored.logits), scored.weights), draft
                )
        if history and history.best.known:
            metrics["validation_known"] = history.best.known
        if known := evaluator.known(scorer, splits):
            metrics["test_known"] = scorer.metrics(known)
        notes = [*decision_notes(model, metrics), *split_notes(model), *own_notes, *member_notes(model)]
        write_text(draft / NOTES_FILE, "".join(f"{note}\n" for note in notes))
        _explain_model(scorer, splits, draft)
        # JSON has no NaN, so an undefined metric is null there.
        stored = {
            split: {k: None if math.isnan(v) else v for k, v in found.items()} for split, found in metrics.items()
        }
        write_json(draft / "metrics.json", stored)
        write_text(draft / WARNINGS_FILE, "".join(f"{warning}\n" for warning in [*splits.warnings, *warnings]))
    return metrics


def _write_curves(curves: dict[str, Table], out: Path) -> None:
    """Those of one of several targets are named TARGET/CURVE, and so get a folder."""
    for name, columns in curves.items():
        table = pl.DataFrame(columns)
        write_json(out / "curves" / f"{name}.json", table.to_dicts())
        draw_curve(name.rpartition("/")[2], table, out / "plots" / f"{name}.png")


def _explain_model(scorer: Predictor, splits: Splits, out: Path) -> None:
    """Never on test rows, as people choose features by these pictures."""
    split = "validation" if splits.rows("validation") else "train"
    rows = sample_rows(splits.batches(split), sample_size(scorer.folder, _EXPLAINED_ROWS))
    if rows.height < 2:
        return
    summary = summarize(scorer, rows)
    write_json(out / "curves" / "importance.json", summary.importance.to_dicts())
    write_json(out / "curves" / "wide_weights.json", summary.wide_weights.to_dicts())
    draw_summary(
        summary, "training" if split == "train" or scorer.folder.record.cross_validation else split, out / "plots"
    )
