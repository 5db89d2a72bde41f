"""What a column may ask of the training split when it is fitted."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.column_kinds.base import ColumnStatistics
from widedeep.column_kinds.text import FreeText
from widedeep.column_kinds.vocabulary import Vocabulary
from widedeep.columns.term_counts import fit_terms
from widedeep.columns.vocabularies import fit_vocabulary
from widedeep.config.schema import Config
from widedeep.support.errors import InputError


@dataclass(frozen=True)
class TrainingRows:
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
        return {name: column.fit(name, self) for name, column in self.config.features.columns.items()}
