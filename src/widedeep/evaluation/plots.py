"""Pictures of a report's curves."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_TITLES = {
    "roc": "ROC on the test split",
    "precision_recall": "Precision and recall on the test split",
    "calibration": "Calibration on the test split",
    "confusion": "Confusion matrix on the test split",
    "lift": "Lift on the test split",
    "cost": "Cost by threshold on the test split",
    "thresholds": "What each threshold gives on the test split",
    "intervals": "Coverage by the interval's width on the test split",
    "by_class": "The commonest classes on the test split",
    "residuals": "Residuals (actual − predicted) on the test split",
}
_MAX_CLASSES_SHOWN = 20
_MAX_NAME_LENGTH = 70
_LOG_BELOW = 0.05
GUIDE: dict[str, Any] = {"color": "grey", "linestyle": ":", "linewidth": 1}


@contextmanager
def picture(path: Path, title: str, size: tuple[float, float] = (5.5, 4.5)) -> Iterator[Axes]:
    """Axes to draw on, saved as a PNG."""
    with panels(path, title, 1, size) as (axes,):
        yield axes


@contextmanager
def panels(path: Path, title: str, count: int, size: tuple[float, float]) -> Iterator[list[Axes]]:
    """Several axes, one above the other. Users' text is drawn as it is, never as a formula."""
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=size, layout="constrained")
        stack = list(figure.subplots(count, squeeze=False)[:, 0])
        stack[0].set_title(title)
        yield stack
        path.parent.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Glyph .* missing")
            figure.savefig(path, dpi=110)


def draw_curve(name: str, table: pl.DataFrame, path: Path) -> None:
    if name == "by_class":
        table = table.sort("weight", descending=True, maintain_order=True).head(_MAX_CLASSES_SHOWN)
        scores = table.select("precision", "recall", "f1").to_dict()
        with bar_chart(path, _TITLES[name], "", table["class"], scores) as axes:
            axes.set_xlim(0, 1)
        return
    with picture(path, _TITLES[name]) as axes:
        if name in _DRAWINGS:
            _DRAWINGS[name](axes, table)
            return
        x, y = table.columns[:2]
        axes.set(xlabel=x.replace("_", " "), ylabel=y.replace("_", " "))
        if name == "residuals":
            axes.scatter(table[x], table[y], s=8, alpha=0.4, linewidths=0)
            axes.axhline(0, **GUIDE)
            return
        axes.plot(table[x], table[y], marker="o" if name == "calibration" else None)
        if name == "precision_recall":
            axes.set_ylim(0, 1.02)
        else:
            axes.axline((0, 0), slope=1, **GUIDE)


def draw_learning_curve(table: pl.DataFrame, metric: str, best_epoch: float, path: Path) -> None:
    with picture(path, "Learning curve") as axes:
        validated = table["validation_metric"].is_not_null().any()
        axes.plot(table["epoch"], table["validation_metric" if validated else "training_loss"], marker="o")
        axes.axvline(best_epoch, label="kept weights", **GUIDE)
        axes.set(xlabel="epoch", ylabel=f"validation {metric}" if validated else "training loss")
        axes.legend(frameon=False)


@contextmanager
def bar_chart(
    path: Path, title: str, measure: str, names: Iterable[str], series: Mapping[str, Any], **style: Any
) -> Iterator[Axes]:
    """A `picture` of level bars from the top down: for each name, one of each series. `style` goes to `barh`."""
    labels, height = [short_name(name) for name in names], 0.8 / len(series)
    with picture(path, title, (5.5 + 0.07 * max(map(len, labels)), 1.8 + 0.28 * len(labels))) as axes:
        for place, (label, values) in enumerate(series.items()):
            axes.barh(np.arange(len(labels)) - 0.4 + (place + 0.5) * height, values, height, label=label, **style)
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=measure, ylim=(len(labels) - 0.5, -0.5))
        if len(series) > 1:
            axes.figure.legend(frameon=False, loc="outside lower center", ncols=len(series))
        yield axes


def short_name(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[:_MAX_NAME_LENGTH]}…"


def _draw_confusion(axes: Axes, table: pl.DataFrame) -> None:
    totals = table.unpivot(["actual", "predicted"], index="rows").group_by("value").agg(pl.col("rows").sum())
    classes = sorted(totals.sort("rows", "value", descending=True)["value"][:_MAX_CLASSES_SHOWN])
    counts = np.zeros((len(classes), len(classes)), np.int64)
    for actual, predicted, rows in table.iter_rows():
        if actual in classes and predicted in classes:
            counts[classes.index(actual), classes.index(predicted)] = rows
    axes.imshow(counts, cmap="Blues")
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=min(10, 80 / len(classes)))
    labels = [name[:20] for name in classes]
    axes.set_xticks(range(len(classes)), labels, rotation=45 if len(classes) > 3 else 0)
    axes.set_yticks(range(len(classes)), labels)
    axes.set(xlabel="predicted", ylabel="actual")


def _draw_lift(axes: Axes, table: pl.DataFrame) -> None:
    axes.bar(table["decile"], table["lift"], label="this decile")
    axes.plot(table["decile"], table["cumulative_lift"], "o-", color="C1", label="up to this decile")
    axes.axhline(1, **GUIDE)
    axes.set(xlabel="decile, highest scores first", ylabel="positives, as a multiple of the average")
    axes.set_xticks(table["decile"])
    axes.legend(frameon=False)


def _draw_by_threshold(axes: Axes, table: pl.DataFrame) -> None:
    """A line for each figure, and the model's own threshold."""
    chosen, is_cost = table.filter("chosen").row(0, named=True), "cost" in table.columns
    for name in table.drop("threshold", "chosen").columns:
        rows = table.filter(pl.col("acted_share") > 0) if name == "precision" else table
        is_level = name.startswith("act_on")
        (line,) = axes.plot(rows["threshold"], rows[name], "--" if is_level else "-", label=name.replace("_", " "))
        if not is_level:
            axes.plot(chosen["threshold"], chosen[name], "o", color=line.get_color())
    axes.axvline(chosen["threshold"], label=f"the model's threshold, {chosen['threshold']:.3g}", **GUIDE)
    axes.set(xlabel="threshold on the probability", ylabel="cost of a row" if is_cost else "share", ylim=(0, None))
    if 0 < chosen["threshold"] < _LOG_BELOW:  # as for a rare class, where all that matters lies close to zero
        axes.set(xscale="log", xlim=(chosen["threshold"] / 30, 1))
        axes.xaxis.set_major_formatter("{x:g}")
    axes.figure.legend(frameon=False, loc="outside lower center", ncols=2)


def _draw_intervals(axes: Axes, table: pl.DataFrame) -> None:
    axes.plot(table["width"], table["coverage"], marker="o", label="a tenth of the rows")
    axes.axhline(table["asked"][0], label="decision.coverage", **GUIDE)
    axes.set(xlabel="mean of upper − lower", ylabel="share of labels covered", xlim=(0, None), ylim=(0, 1.02))
    axes.legend(frameon=False, loc="lower right")


_DRAWINGS = {
    "intervals": _draw_intervals,
    "confusion": _draw_confusion,
    "lift": _draw_lift,
    "cost": _draw_by_threshold,
    "thresholds": _draw_by_threshold,
}
