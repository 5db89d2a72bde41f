"""Score the raw test rows with the exported model, and write the report."""

from pathlib import Path

from widedeep.artifact.folder import ModelFolder
from widedeep.explain.summary import draw_summary, summarize
from widedeep.inference.curves import evaluation_curves, learning_curve
from widedeep.inference.plots import draw_curve, draw_learning_curve
from widedeep.inference.sampling import sample_rows, sample_size
from widedeep.inference.scorer import Scorer
from widedeep.sources.splits import Splits
from widedeep.support.files import atomic_folder, write_json

_EXPLAINED_ROWS = 2000


def evaluate(model: ModelFolder, splits: Splits, out: Path) -> dict[str, dict[str, float]]:
    """Writes metrics.json, learning.csv, and plots/ with each picture's table in curves/."""
    history = model.record.history
    metrics = {"validation": history.best.metrics if history else {}, "test": {}}
    scorer = Scorer(model)
    with atomic_folder(out) as draft:
        if history:
            curve = learning_curve(history)
            curve.write_csv(draft / "learning.csv")
            draw_learning_curve(curve, history.metric, history.best.epoch, draft / "plots" / "learning.png")
        if splits.rows("test"):
            scored = scorer.score(splits.batches("test"))
            metrics["test"] = scorer.metrics(scored)
            for name, table in evaluation_curves(model.config.data.task, scorer.classes, *scored).items():
                write_json(draft / "curves" / f"{name}.json", table.to_dicts())
                draw_curve(name, table, draft / "plots" / f"{name}.png")
        _explain_model(scorer, splits, draft)
        write_json(draft / "metrics.json", metrics)
    return metrics


def _explain_model(scorer: Scorer, splits: Splits, out: Path) -> None:
    """Never on test rows, as people choose features by these pictures."""
    split = "validation" if splits.rows("validation") else "train"
    rows = sample_rows(splits.batches(split), sample_size(scorer.folder, _EXPLAINED_ROWS))
    if rows.height < 2:
        return
    summary = summarize(scorer, rows)
    write_json(out / "curves" / "importance.json", summary.importance.to_dicts())
    write_json(out / "curves" / "wide_weights.json", summary.wide_weights.to_dicts())
    draw_summary(summary, "training" if split == "train" else split, out / "plots")
