"""Feature columns, a network and a way of training that suit the data's columns and size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widedeep.autoconfig.names import plain_name
from widedeep.autoconfig.profiling import FEW_VALUES, Profile
from widedeep.autoconfig.sampling import Sample

_TINY_ROWS, SMALL_ROWS, _LARGE_ROWS = 500, 5000, 1_000_000
# (below this many rows, max_epochs, patience)
_EPOCH_LIMITS = ((SMALL_ROWS, 200, 15), (50_000, 80, 8), (_LARGE_ROWS, 30, 4), (math.inf, 5, 4))
_MAX_IN_VOCABULARY = 200_000
_MAX_BUCKETS = 2_000_000
_MAX_BANDED_NUMBERS = 100
_DAY = 86_400


@dataclass
class Features:
    """The features section, with a few words on what became of each input."""

    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    wide: list[str] = field(default_factory=list)
    deep: dict[str, dict[str, Any]] = field(default_factory=dict)
    uses: dict[str, str] = field(default_factory=dict)

    def add(self, source: str, suffix: str, column: dict[str, Any], deep: str | int | None, *, wide: bool) -> None:
        """Add a column that reads `source`. `deep` is its use there: `value`, `indicator` or an embedding's width."""
        name = plain_name(plain_name(source) + suffix, self.columns)
        self.columns[name] = column if name == source else {"kind": column["kind"], "source": source, **column}
        if wide:
            self.wide.append(name)
        if deep:
            self.deep[name] = {"as": deep} if isinstance(deep, str) else {"as": "embedding", "dimension": deep}

    def settings(self) -> dict[str, Any]:
        return {"columns": self.columns, "wide": self.wide, "deep": self.deep}


def choose_features(inputs: Sequence[Profile], sample: Sample, *, by_time: bool) -> Features:
    """The feature columns for these inputs. `by_time` says that the rows are split by time."""
    features = Features()
    banded = sum(column.role == "number" for column in inputs) <= _MAX_BANDED_NUMBERS
    for column in inputs:
        if column.role == "number":
            use = _add_number(features, column, sample.rows, banded)
        elif column.role == "date":
            use = _add_date(features, column, by_time)
        elif column.role == "vector":
            size = int(column.values.list.len().to_numpy().max())
            features.add(column.name, "", {"kind": "numeric", "size": size}, "value", wide=False)
            use = f"{size} scaled values"
        elif column.role == "numbered":
            use = _add_number(features, column, sample.rows, banded)
            use += f"; {_add_category(features, column, sample, '_id')}"
        else:
            use = _add_category(features, column, sample)
        features.uses[column.name] = use
    return features


def _add_number(features: Features, column: Profile, rows: int, banded: bool) -> str:
    counts = column.counts
    normalize = _scaling(column.values.drop_nulls().to_numpy().astype(np.float64))
    features.add(column.name, "", {"kind": "numeric", "normalize": normalize}, "value", wide=False)
    use = {"standard": "standardized", "log": "on a log scale", "quantile": "scaled by rank"}[normalize]
    if len(counts) <= 2 or not banded:
        return use
    bands = 64 if rows >= SMALL_ROWS else 8
    if len(counts) <= FEW_VALUES and rows >= 100 * len(counts):
        bands = FEW_VALUES
    features.add(column.name, "_band", {"kind": "bucketized", "quantiles": bands}, 4, wide=True)
    use += f"; {min(bands, len(counts))} bands"
    if column.role == "number" and len(counts) > bands and _is_spiky(counts):
        features.add(column.name, "_exact", {"kind": "bucketized", "quantiles": 256}, None, wide=True)
        use += "; a wide weight for each recurring value"
    return use


def _scaling(values: np.ndarray) -> str:
    """`standard`, unless a long tail would squeeze the other values together: then `log`, or else `quantile`."""

    def has_long_tail(numbers: np.ndarray) -> bool:
        numbers = numbers / (np.abs(numbers).max() or 1)
        centred = (numbers - numbers.mean()) / (numbers.std() or 1)
        return bool(np.mean(centred**4) > 10)

    if len(values) < 2 or len(np.unique(values)) <= FEW_VALUES or not has_long_tail(values):
        return "standard"
    return "quantile" if has_long_tail(np.sign(values) * np.log1p(np.abs(values))) else "log"


def _is_spiky(counts: np.ndarray) -> bool:
    """Whether some exact values, such as list prices, recur far more often than their neighbours."""
    if not FEW_VALUES < len(counts) <= 1000 or np.median(counts) < 3:
        return False
    return bool(np.median(np.diff(counts) ** 2 / (counts[1:] + counts[:-1])) > 2)


def _add_category(features: Features, column: Profile, sample: Sample, suffix: str = "") -> str:
    counts = column.counts
    # Values that the sample has only once stand for about as many in each further sample of its size.
    distinct = int(len(counts) + (counts == 1).sum() * (sample.rows / sample.frame.height - 1) ** 0.8)
    definition: dict[str, Any] = {"kind": "vocabulary"}
    use = f"a vocabulary of {'' if distinct == len(counts) else 'about '}{distinct:,}"
    if distinct > _MAX_IN_VOCABULARY:
        definition = {"kind": "hashed", "buckets": min(int(float(f"{2 * distinct:.1g}")), _MAX_BUCKETS)}
        use = f"about {distinct:,} values, hashed into {definition['buckets']:,} buckets"
    elif distinct > FEW_VALUES:
        # Rare values share an id, which also trains the one that unseen values will get.
        definition["min_count"] = 2 if column.role == "words" or sample.rows < SMALL_ROWS else 3
    width = 16 if distinct > 100 and sample.rows >= SMALL_ROWS else 8
    deep: str | int = "indicator" if distinct <= 2 else width
    features.add(column.name, suffix, definition, deep, wide=True)
    return use if deep == "indicator" else f"{use}; embedded at width {width}"


def _add_date(features: Features, column: Profile, by_time: bool) -> str:
    seconds = column.values.drop_nulls().to_numpy()
    days = np.ptp(seconds) / _DAY if len(seconds) else 0
    # A date part is useful only if the data spans its cycle. Otherwise it just marks a stretch of the past.
    worthwhile = {
        "hour": len(np.unique(seconds % _DAY // 3600)) > 1,
        "weekday": days >= 7,
        "day": days >= 90,
        "month": days >= (730 if by_time else 90),
    }
    parts = [part for part, wanted in worthwhile.items() if wanted]
    # By rank, a time beyond the training rows counts as their last, so no trend runs on for ever.
    features.add(column.name, "", {"kind": "numeric", "normalize": "quantile"}, "value", wide=False)
    for part in parts:
        features.add(
            column.name, f"_{part}", {"kind": "date_part", "part": part}, 8 if part == "hour" else 4, wide=True
        )
    return ", ".join(["its place in time", *parts])


def choose_model(rows: int) -> dict[str, Any]:
    """The model settings that differ from the schema's defaults, for a table of that many rows."""
    return {
        "hidden_units": [128, 64] if rows < _TINY_ROWS else [256, 128],
        "dropout": 0.2 if rows < 10_000 else 0.15,
        # Small initial embeddings and a strong penalty keep rare ids from overfitting.
        "embedding_stddev": 0.01,
        "embedding_l2": 3.0,
        "wide_optimizer": {"name": "ftrl", "learning_rate": 0.03},
        "deep_optimizer": {"name": "adam", "learning_rate": 0.003 if rows < 10_000 else 0.005},
    }


def choose_training(rows: int) -> dict[str, Any]:
    """The training settings for that many rows. Few rows get small batches, many epochs and more patience."""
    batch_size = int(np.clip(2 ** round(math.log2(rows / 100)), 32, 1024))
    max_epochs, patience = next(limits for below, *limits in _EPOCH_LIMITS if rows < below)
    # The loss moves smoothly, where AUC and accuracy jump.
    settings = {"batch_size": batch_size, "max_epochs": max_epochs, "patience": patience, "metric": "average_loss"}
    if rows >= _LARGE_ROWS:  # the best moment may come within the second epoch
        settings["eval_every_steps"] = int(float(f"{rows / batch_size / 5:.1g}"))
    return settings | {"average_weights": 0.7}
