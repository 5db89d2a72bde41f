"""A forecast's report: its errors beside those of the seasonal naive rule, and a plot of it against the truth."""

from pathlib import Path

import numpy as np
import polars as pl

from widedeep.data.forecast.lookup import ForecastLookup, forecast_lookup
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.folder import Splits
from widedeep.evaluation.evaluator import Evaluator, SplitScores
from widedeep.serving.predictor import Predictor

_SHOWN_SERIES, _SHOWN_STEPS = 4, 336


class ForecastEvaluator(Evaluator):
    """`scaled_mae` divides each error by its series' level, so that small series count as much as large ones."""

    def test(self, predictor: Predictor, splits: Splits, out: Path) -> SplitScores:
        data, task = predictor.config.data, predictor.task
        lookup, scored = forecast_lookup(Tables(data, splits.folder)), predictor.score(splits.batches("test"))
        own = lookup.settings
        rows = pl.concat(splits.batches("test", [*own.series, own.time, own.level.name]))
        truth, naive, levels = scored.labels[:, 0], lookup.seasonal_naive(rows), rows[own.level.name].to_numpy()
        forecast = task.ranking_scores(scored.logits.astype(np.float64))

        def mean(values: np.ndarray) -> float:
            return float(np.average(values, weights=scored.weights))

        further = {
            "scaled_mae": mean(np.abs(forecast - truth) / levels),
            "seasonal_naive/mae": mean(np.abs(naive - truth)),
            "seasonal_naive/scaled_mae": mean(np.abs(naive - truth) / levels),
            "seasonal_naive/rmse": mean(np.square(naive - truth)) ** 0.5,
        }
        # A mean is judged by what it is meant to lower: on sparse demand, always predicting 0 has a lower MAE.
        name, power = ("rmse", 2) if task.metric("rmse") else ("mae", 1)
        error, rival = mean(np.abs(forecast - truth) ** power) ** (1 / power), further[f"seasonal_naive/{name}"]
        warning = f"On the test split, the model's {name} of {error:.4g} is above the seasonal naive {rival:.4g}."
        bounds = (scored.logits[:, -2:] if task.bounds else task.expectations(scored.logits)[:, [0, -1]]).T
        lines = {"truth": truth, "forecast": forecast, "seasonal naive": naive, "low": bounds[0], "high": bounds[1]}
        band = "lower to upper" if task.bounds else "outer quantiles"
        _draw(lookup, rows, pl.DataFrame(lines), band, out / "plots" / "forecast.png")
        return SplitScores(scored, further, [warning] * (error > rival))


def _draw(lookup: ForecastLookup, rows: pl.DataFrame, lines: pl.DataFrame, band: str, path: Path) -> None:
    """The newest steps of a few series, from the largest to a small one. Their names are left out, as cells are."""
    from matplotlib.dates import ConciseDateFormatter

    from widedeep.evaluation.plots import panels

    own = lookup.settings
    series = pl.DataFrame([rows[name] for name in own.series]).hash_rows() if own.series else pl.lit(0)
    times = rows[own.time]
    lines = lines.with_columns(series=series, time=lookup.grid.readable(times), step=lookup.grid.numbers(times))
    sizes = lines.group_by("series").agg(size=pl.col("truth").abs().sum()).sort("size", "series", descending=True)
    ranks = np.unique(np.arange(_SHOWN_SERIES) * sizes.height // _SHOWN_SERIES).tolist()
    title = f"{lookup.config.label} on the test split, forecast {own.horizon} ahead"
    with panels(path, title, len(ranks), (10, 2 + 1.7 * len(ranks))) as stack:
        for axes, rank in zip(stack, ranks, strict=True):
            shown = lines.filter(pl.col("series") == sizes["series"][rank]).sort("step")
            shown = shown.filter(pl.col("step") > pl.col("step").max() - _SHOWN_STEPS)
            time, marker = shown["time"].to_numpy(), "." if shown.height < 30 else None
            axes.plot(time, shown["truth"], "k", linewidth=1, marker=marker, label="truth")
            axes.plot(time, shown["forecast"], "C0", linewidth=1.3, marker=marker, label="forecast")
            axes.plot(time, shown["seasonal naive"], "C1", linewidth=0.7, alpha=0.6, label="seasonal naive")
            if (shown["low"] < shown["high"]).any():
                axes.fill_between(time, shown["low"], shown["high"], alpha=0.2, linewidth=0, label=band)
            if own.series:
                axes.set_ylabel(f"no. {rank + 1:,} of {sizes.height:,} by size", size="small")
            if lookup.grid.kind.type == "datetime":
                axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        stack[0].figure.legend(
            *stack[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=4
        )
