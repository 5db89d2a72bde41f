"""Score the raw test rows with the exported model, and write the report."""

from pathlib import Path

from widedeep.data.splits import Splits
from widedeep.scoring.curves import evaluation_curves, learning_curve
from widedeep.scoring.folder import ModelFolder
from widedeep.scoring.plots import draw_curve, draw_learning_curve
from widedeep.scoring.scorer import Scorer
from widedeep.support.files import atomic_folder, write_json


def evaluate(model: ModelFolder, splits: Splits, out: Path) -> dict[str, dict[str, float]]:
    """Writes metrics.json, learning.csv, and plots/ with each picture's table in curves/."""
    history = model.record.history
    metrics = {"validation": history.best.metrics if history else {}, "test": {}}
    with atomic_folder(out) as draft:
        if history:
            curve = learning_curve(history)
            curve.write_csv(draft / "learning.csv")
            draw_learning_curve(curve, history.metric, history.best.epoch, draft / "plots" / "learning.png")
        if splits.rows("test"):
            scorer = Scorer(model)
            scored = scorer.score(splits.batches("test"))
            metrics["test"] = scorer.metrics(scored)
            for name, table in evaluation_curves(model.config.data.task, scorer.classes, *scored).items():
                write_json(draft / "curves" / f"{name}.json", table.to_dicts())
                draw_curve(name, table, draft / "plots" / f"{name}.png")
        write_json(draft / "metrics.json", metrics)
    return metrics
