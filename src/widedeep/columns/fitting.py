"""Fitting the statistics of every column, in memory that doesn't grow with the number of rows."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.columns.distributions import input_histograms
from widedeep.columns.profile import PROFILE_ROWS, hashed_values, typical_values
from widedeep.columns.statistics import LabelStatistics, Statistics
from widedeep.columns.training_rows import TrainingRows
from widedeep.config.data import DataConfig
from widedeep.config.schema import Config
from widedeep.sources.splits import Splits
from widedeep.support.errors import InputError

SAMPLE_ROWS = 500_000  # boundaries and scaling come from at most about this many rows
_MAX_MEAN_IN_SPREADS = 1000  # up to which float32 rounds a label by less than a ten-thousandth of its spread


def fit_statistics(config: Config, splits: Splits, root: Path) -> Statistics:
    """Statistics of all defined columns, from the training split. Vocabulary files are relative to `root`."""
    definitions = config.features.columns
    numeric_sources = sorted({c.sources(definitions)[0] for c in definitions.values() if c.bands})
    sample, whole_rows, missing_shares = _survey(splits, list(config.inputs(list(definitions))), numeric_sources)
    return Statistics(
        rows=splits.rows("train"),
        columns=TrainingRows(config, root, splits.scan("train"), sample, missing_shares).fit_columns(),
        label=(_fit_targets if config.data.targets else _fit_label)(config.data, splits),
        missing_shares=missing_shares,
        typical_values=typical_values(whole_rows),
        hashed_values=hashed_values(whole_rows, definitions.values()),
        input_histograms=input_histograms(whole_rows, definitions.values()),
    )


def _survey(
    splits: Splits, inputs: Sequence[str], sampled: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame, dict[str, float]]:
    """One pass for a sample of some inputs, a small sample of all, and the share of missing values in each."""
    rows = splits.rows("train")
    random = np.random.default_rng(0)
    missing = dict.fromkeys(inputs, 0)
    samples, small_samples = [], []
    for batch in splits.batches("train", inputs):
        for name in inputs:
            values = batch[name]
            missing[name] += int((values.list.len() == 0).sum()) if values.dtype == pl.List else values.null_count()
        draws = random.random(batch.height)
        samples.append(batch.filter(draws < SAMPLE_ROWS / rows).select(sampled))
        small_samples.append(batch.filter(draws < PROFILE_ROWS / rows))
    return pl.concat(samples), pl.concat(small_samples), {name: count / rows for name, count in missing.items()}


def _fit_targets(data: DataConfig, splits: Splits) -> LabelStatistics:
    """A mean and a deviation for each of several targets. Those of classes go unused."""
    found = []
    for name in data.targets:
        if not splits.scan("train").select(pl.col(name).count()).collect().item():
            raise InputError(f"No training row has the label {name!r}. Add some, or remove it from data.targets.")
        own = data.of_target(name)
        found.append(
            LabelStatistics(mean=[0], deviation=[1]) if own.make_task().has_classes else _fit_label(own, splits)
        )
        if origin := found[-1].origin:
            raise InputError(
                f"The label {name!r} varies too little around {origin[0]:g} for float32 to hold beside other targets.",
                fix="Take that amount off it, or give it a model of its own",
            )
    return LabelStatistics(mean=[own.mean[0] for own in found], deviation=[own.deviation[0] for own in found])


def _fit_label(data: DataConfig, splits: Splits) -> LabelStatistics:
    rows, label = splits.scan("train"), pl.col(data.label)
    weight = pl.col(data.weight) if data.weight else pl.lit(1.0)
    if classes := splits.classes:
        weighted = rows.select(label.alias("class"), weight.alias("weight"))
        weighted = weighted.explode("class") if data.make_task().label_is_list else weighted
        totals = dict(weighted.group_by("class").agg(pl.col("weight").sum()).collect(engine="streaming").iter_rows())
        counts = np.array([totals.get(name, 0.0) for name in classes])
        return LabelStatistics(classes=classes, class_shares=_rounded(counts / (counts.sum() or 1.0)))

    items = [label] if data.label_dimension == 1 else [label.list.get(i) for i in range(data.label_dimension)]

    def summary(values: Iterable[pl.Expr]) -> np.ndarray:
        return np.array(rows.select(v.alias(str(i)) for i, v in enumerate(values)).collect(engine="streaming").row(0))

    means, spreads = summary(item.mean() for item in items), summary(item.std(0) for item in items)
    deviation, origin = _rounded([spread or 1.0 for spread in spreads]), []
    if data.make_task().has_unit and (np.abs(means) > _MAX_MEAN_IN_SPREADS * np.array(deviation)).any():
        unit = 10 ** np.floor(np.log10(deviation))
        origin = (np.round(means / unit) * unit).tolist()
        means = summary((item - start).mean() for item, start in zip(items, origin, strict=True))
    return LabelStatistics(origin=origin, mean=_rounded(means), deviation=deviation)


def _rounded(values: Sequence[float] | np.ndarray) -> list[float]:
    """Polars sums in parallel, so the last digits vary from run to run."""
    return [float(f"{value:.7g}") for value in values]
