"""Fitting the statistics of every column, in memory that doesn't grow with the number of rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.columns.base import ColumnStatistics
from widedeep.core.columns.text import FreeText
from widedeep.core.columns.vocabulary import Vocabulary
from widedeep.core.config.data import DataConfig
from widedeep.core.config.schema import Config
from widedeep.core.errors import InputError
from widedeep.core.tasks.labels import LabelStatistics
from widedeep.data.examples import Examples, examples_of
from widedeep.data.splits.folder import Splits
from widedeep.data.values.instants import exact_times
from widedeep.features.distributions import input_histograms
from widedeep.features.profile import PROFILE_ROWS, hashed_values, typical_values
from widedeep.features.row_filter import RowFilter
from widedeep.features.seasons import time_column, with_seasons
from widedeep.features.statistics import Statistics
from widedeep.features.vocabularies import fit_terms, fit_vocabulary


@dataclass(frozen=True)
class TrainingSplit:
    config: Config
    root: Path  # to which a column's files are relative
    scan: pl.LazyFrame  # every row
    sample: pl.DataFrame  # of the inputs that are read as quantities
    missing_shares: dict[str, float]

    def numbers(self, source: str, default: float | None) -> np.ndarray:
        """The sample's values of an input. Missing ones are `default`, or left out."""
        values = self.sample[source]
        values = (values.explode() if values.dtype == pl.List else values).cast(pl.Float64)
        return (values.drop_nulls() if default is None else values.fill_null(default)).to_numpy()

    def vocabulary(self, name: str, column: Vocabulary) -> ColumnStatistics:
        """Counted columns that share an embedding count their inputs together, so that a token has one id in all."""
        types = self.config.data.types
        sources = self.config.features.counted_together(name) or [column.source]
        if len({types[source].item for source in sources}) > 1:
            raise InputError(f"features.deep.{name}.shared: {sources} differ in data.types. Give them one type.")
        tokens = [self.scan.select(pl.col(source).alias("token")) for source in sources]
        tokens = [own.explode("token") if types[s].is_list else own for s, own in zip(sources, tokens, strict=True)]
        return fit_vocabulary(name, column, types[column.source], pl.concat(tokens), self.root)

    def terms(self, column: FreeText) -> ColumnStatistics:
        return fit_terms(column, self.scan)

    def fit_columns(self) -> dict[str, ColumnStatistics]:
        columns = dict(self.config.features.columns)
        for name in self.config.monotone_columns:
            columns[name] = columns[name].model_copy(update={"pieces": getattr(columns[name], "pieces", 0) or _RAMPS})
        return {name: column.fit(name, self) for name, column in columns.items()}


SAMPLE_ROWS = 500_000  # boundaries and scaling come from at most about this many rows
_RAMPS = 16  # of the monotone tower, over a column that has no `pieces` of its own
_MOST_LEVELS = 10
_MAX_MEAN_IN_SPREADS = 1000  # up to which float32 rounds a label by less than a ten-thousandth of its spread


def fit_statistics(config: Config, splits: Splits, root: Path) -> Statistics:
    """Statistics of all defined columns, from the training split. Vocabulary files are relative to `root`."""
    definitions = config.features.columns
    numeric_sources = sorted({c.sources(definitions)[0] for c in definitions.values() if c.bands})
    inputs, time = list(config.inputs(list(definitions))), time_column(config.data)
    sample, timed_rows, missing_shares = _survey(splits, inputs, numeric_sources, [time] if time else [])
    whole_rows = pl.DataFrame([timed_rows[name] for name in inputs])
    own = sorted({*inputs, *config.data.key_types} - set(config.data.added))  # what a file to monitor has too
    learned = (batch for split in ("train", "validation") for batch in splits.batches(split, own))
    return Statistics(
        rows=splits.rows("train"),
        columns=TrainingSplit(config, root, splits.scan("train"), sample, missing_shares).fit_columns(),
        label=(_fit_targets if config.data.targets else _fit_label)(config.data, splits),
        missing_shares=missing_shares,
        typical_values=typical_values(whole_rows),
        hashed_values=hashed_values(whole_rows, definitions.values()),
        input_histograms=with_seasons(input_histograms(whole_rows, definitions.values()), timed_rows, config.data),
        trained_rows=RowFilter.of(learned, own, splits.rows("train") + splits.rows("validation")),
        learned_until=_learned_until(examples_of(config.data), splits),
    )


def _learned_until(examples: Examples, splits: Splits) -> float:
    if not (examples.label_seconds and (time := examples.time)):
        return -np.inf
    batches = (batch for split in ("train", "validation") for batch in splits.batches(split, [time], exact=True))
    return float(max(exact_times(batch, time).real.max(initial=-np.inf) for batch in batches)) + examples.label_seconds


def _survey(
    splits: Splits, inputs: Sequence[str], sampled: Sequence[str], others: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame, dict[str, float]]:
    """One pass for a sample of some inputs, a small sample of all and of `others`, and their missing shares."""
    rows = splits.rows("train")
    random = np.random.default_rng(0)
    missing = dict.fromkeys(inputs, 0)
    samples, small_samples = [], []
    for batch in splits.batches("train", list(dict.fromkeys([*inputs, *others]))):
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

    if data.level:  # a series that has just begun may be far above its level, which says nothing of the others
        label = (label / pl.col(data.level)).clip(-_MOST_LEVELS, _MOST_LEVELS)
    items = [label] if data.label_dimension == 1 else [label.list.get(i) for i in range(data.label_dimension)]

    def summary(values: Iterable[pl.Expr]) -> np.ndarray:
        return np.array(rows.select(v.alias(str(i)) for i, v in enumerate(values)).collect(engine="streaming").row(0))

    means, spreads = summary(item.mean() for item in items), summary(item.std(0) for item in items)
    deviation, origin = _rounded([spread or 1.0 for spread in spreads]), []
    is_in_unit = data.make_task().has_unit and not data.level
    if is_in_unit and (np.abs(means) > _MAX_MEAN_IN_SPREADS * np.array(deviation)).any():
        unit = 10 ** np.floor(np.log10(deviation))
        origin = (np.round(means / unit) * unit).tolist()
        means = summary((item - start).mean() for item, start in zip(items, origin, strict=True))
    return LabelStatistics(origin=origin, mean=_rounded(means), deviation=deviation)


def _rounded(values: Sequence[float] | np.ndarray) -> list[float]:
    """Polars sums in parallel, so the last digits vary from run to run."""
    return [float(f"{value:.7g}") for value in values]
