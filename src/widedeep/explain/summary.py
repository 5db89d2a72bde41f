"""What a model as a whole relies on, as tables and pictures."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from widedeep.explain.importance import importance_measure, permutation_importance
from widedeep.explain.wide_weights import strongest_wide_weights
from widedeep.inference.predictor import Predictor

_MAX_SHOWN = 20
_MAX_LABEL_LENGTH = 70


@dataclass(frozen=True)
class Summary:
    rows: int
    measure: str
    importance: pl.DataFrame
    wide_weights: pl.DataFrame  # with `output` only if the model has several

    def as_table(self) -> pl.DataFrame:
        importance = self.importance.select(
            kind=pl.lit("importance"), name="column", column="column", value="importance", deviation="deviation"
        )
        weights = self.wide_weights.rename({"weight": "value"}).with_columns(kind=pl.lit("wide_weight"))
        return pl.concat([importance, weights], how="diagonal")


def summarize(predictor: Predictor, rows: pl.DataFrame) -> Summary:
    """From canonical rows, with their label if there is one."""
    importance = permutation_importance(predictor, rows)
    weights = strongest_wide_weights(predictor, rows, _MAX_SHOWN)
    if len(predictor.task.outputs) == 1:
        weights = weights.drop("output")
    return Summary(rows.height, importance_measure(predictor, rows), importance, weights)


def draw_summary(summary: Summary, split: str, folder: Path) -> None:
    """Writes importance.png, and wide_weights.png if there are any."""
    top, weights = summary.importance.head(_MAX_SHOWN), summary.wide_weights
    title = f"Permutation importance on {summary.rows:,} {split} rows"
    _draw_bars(folder / "importance.png", title, summary.measure, top["column"], top["importance"], top["deviation"])
    if weights.height:
        names = weights["output"] + ": " + weights["name"] if "output" in weights else weights["name"]
        _draw_bars(
            folder / "wide_weights.png", "Strongest wide weights", "added to the logit", names, weights["weight"]
        )


def _draw_bars(
    path: Path, title: str, measure: str, names: pl.Series, values: pl.Series, deviations: pl.Series | None = None
) -> None:
    from widedeep.inference.plots import picture

    labels = [" ".join(name.split()) for name in names]
    labels = [label if len(label) <= _MAX_LABEL_LENGTH else f"{label[:_MAX_LABEL_LENGTH]}…" for label in labels]
    with picture(path, title, (5.5 + 0.07 * max(map(len, labels)), 1.5 + 0.25 * len(labels))) as axes:
        colours = ["tab:blue" if value >= 0 else "tab:orange" for value in values]
        axes.barh(range(len(labels)), values, xerr=deviations, color=colours)
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=measure, ylim=(len(labels) - 0.4, -0.6))
        axes.axvline(0, color="grey", linewidth=1)
