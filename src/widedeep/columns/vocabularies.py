"""The tokens of a vocabulary column: given, read from a file, or counted."""

from collections import Counter
from pathlib import Path

import polars as pl

from widedeep.column_kinds.base import NUMBER_DIGITS, ColumnStatistics
from widedeep.column_kinds.vocabulary import Vocabulary
from widedeep.config.data import InputType
from widedeep.sources.values import canonical_text
from widedeep.support.errors import InputError
from widedeep.support.terminal import warn


def fit_vocabulary(
    name: str, column: Vocabulary, type_: InputType, values: pl.LazyFrame, root: Path
) -> ColumnStatistics:
    """`values` has every training value, in the column `token`."""
    counts = values.drop_nulls().group_by("token").len().collect(engine="streaming")
    counts = counts.sort("len", "token", descending=[True, False])
    if column.missing == "drop" and type_.item == "integer":
        counts = counts.filter(pl.col("token") != -1)

    if column.is_counted:
        kept = counts.filter(pl.col("len") >= column.min_count)["token"][: column.max_size]
        tokens = list(dict.fromkeys(_spell(kept)))
    else:
        tokens = _given_tokens(name, column, type_, root)
    if column.default is not None and column.default >= len(tokens):
        raise InputError(f"features.columns.{name}: default {column.default} is no id among {len(tokens)} values.")

    known = counts.filter(pl.Series(_spell(counts["token"]), dtype=pl.String).is_in(tokens))
    total = int(counts["len"].cast(pl.Int64).sum())
    unseen = total - int(known["len"].cast(pl.Int64).sum())
    if total and unseen == total and not column.is_counted:
        warn(
            f"features.columns.{name}: no training value is in its vocabulary. The data has {counts['token'][0]!r}, "
            f"and the vocabulary {tokens[0]!r}."
        )
    return ColumnStatistics(vocabulary=tokens, unseen_share=unseen / max(total, 1))


def _given_tokens(name: str, column: Vocabulary, type_: InputType, root: Path) -> list[str]:
    """The column's `values` or the lines of its `file`, spelt as the data will be."""
    tokens = (column.values or _read_lines(name, root / str(column.file)))[: column.max_size]
    if not type_.verbatim:
        tokens = [canonical_text(token) or "" for token in tokens]
    if type_.item == "number":
        numbers = pl.Series(tokens).cast(pl.Float64, strict=False)
        if numbers.has_nulls():
            raise InputError(f"features.columns.{name}: {tokens[numbers.is_null().arg_true()[0]]!r} is not a number.")
        tokens = _spell(numbers)
    repeated = [token for token, count in Counter(tokens).items() if count > 1]
    if repeated:
        raise InputError(f"features.columns.{name}: the vocabulary has {repeated[0]!r} twice. Remove one.")
    return tokens


def _read_lines(name: str, path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"features.columns.{name}.file: can't read {path} as UTF-8 text ({error}).") from None


def _spell(values: pl.Series) -> list[str]:
    if values.dtype == pl.Float64:
        return [f"{value + 0.0:.{NUMBER_DIGITS}g}" for value in values]
    return values.cast(pl.String).to_list()
