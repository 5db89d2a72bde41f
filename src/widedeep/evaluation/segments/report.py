"""The figures by segment, as `segments.json` and `monitor --json` hold them, and as tables for people."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import polars as pl
from pydantic import BaseModel

SEGMENTS_FILE = "segments.json"
BIAS = "bias"  # the mean prediction less the mean label


class MetricFigure(BaseModel):
    """A metric with its 95% interval. Where the rows can't tell one, its bounds are null."""

    value: float
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        interval = "" if self.low is None or self.high is None else f" ({short(self.low)} to {short(self.high)})"
        return short(self.value) + interval


class SegmentFigures(BaseModel):
    column: str
    condition: str
    rows: int
    metrics: dict[str, MetricFigure]  # less those that are undefined on these rows

    @property
    def name(self) -> str:
        return f"{self.column} {self.condition}"


class Weakness(BaseModel):
    """A segment in which a metric is worse than over all rows."""

    metric: str
    segment: str
    rows: int
    figure: MetricFigure
    overall: float
    is_proven: bool  # beyond chance, although it was picked from all segments and metrics


class SegmentReport(BaseModel):
    format_version: int = 1
    overall: dict[str, float] = {}
    weakest: list[Weakness] = []  # in the order of the metrics
    segments: list[SegmentFigures] = []

    @classmethod
    def read(cls, path: Path | None) -> Self:
        """An empty one if there is no file, as for an earlier release's report."""
        return cls.model_validate_json(path.read_bytes()) if path and path.is_file() else cls()

    @property
    def title(self) -> str:
        return f"The weakest of {len(self.segments):,} segments"

    @property
    def proven(self) -> list[Weakness]:
        return [found for found in self.weakest if found.is_proven]

    def findings(self) -> list[str]:
        """A sentence for each metric that some segments are provably weak in."""
        places: dict[str, list[str]] = {}
        for found in self.proven:
            places.setdefault(found.metric, []).append(f"{short(found.figure.value)} for {found.segment}")
        return [
            f"{name} is {short(self.overall[name])} overall, but {' and '.join(own)}" for name, own in places.items()
        ]

    def weakest_table(self) -> tuple[list[str], list[list[str]]]:
        header = ["metric", "segment", "rows", "value (95% interval)", "overall"]
        return header, [
            [w.metric, w.segment + " ?" * (not w.is_proven), f"{w.rows:,}", str(w.figure), short(w.overall)]
            for w in self.weakest
        ]

    def legend(self) -> Iterator[str]:
        if not all(found.is_proven for found in self.weakest):
            yield "A segment with ? may be the weakest by chance."
        if any(found.metric.startswith(BIAS) for found in self.weakest):
            yield "bias is the mean prediction less the mean label."

    def table(self) -> pl.DataFrame:
        """A line for each segment and metric."""
        lines = [
            (own.column, own.name, own.rows, name, figure.value, figure.low, figure.high, self.overall.get(name))
            for own in self.segments
            for name, figure in own.metrics.items()
        ]
        schema = {"column": str, "segment": str, "rows": int, "metric": str}
        return pl.DataFrame(lines, schema | dict.fromkeys(["value", "low", "high", "overall"], float), orient="row")


def short(value: float) -> str:
    size = abs(value)
    return format(value, ",.0f" if 100 <= size < 1e12 else ".3f" if 0.01 <= size < 1 or not size else "#.3g")
