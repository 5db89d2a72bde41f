"""Files through a model and into a table, in memory that doesn't grow with their size."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import TYPE_CHECKING

import polars as pl

from widedeep.artifact.folder import ModelFolder
from widedeep.inference.drift import DriftWatch
from widedeep.inference.files import Batch, FileRows
from widedeep.inference.inputs import check_exported
from widedeep.inference.writers import Write, beside
from widedeep.sources.background import ahead
from widedeep.support.terminal import progress, warn

if TYPE_CHECKING:
    from widedeep.inference.scorer import Scorer

# Each table that it yields comes with the number of rows that it covers.
Tables = Callable[["Scorer", Iterable[Batch]], Iterator[tuple[int, pl.DataFrame]]]


def predictions(scorer: "Scorer", batches: Iterable[Batch]) -> Iterator[tuple[int, pl.DataFrame]]:
    for batch in batches:
        yield batch.inputs.height, beside(batch.kept, scorer.predict(batch.inputs, batch.locate))


def explanations(scorer: "Scorer", batches: Iterable[Batch]) -> Iterator[tuple[int, pl.DataFrame]]:
    from widedeep.explain.contributions import Explainer

    explainer, done = Explainer(scorer), 0
    for whole in batches:
        for batch in whole.pieces(explainer.rows_at_once):
            table = explainer.table(batch.inputs, batch.locate)
            kept = [column.gather(table["row"] - 1) for column in batch.kept]
            yield batch.inputs.height, beside(kept, table.with_columns(pl.col("row") + done))
            done += batch.inputs.height


def stream(model: ModelFolder, rows: FileRows, tables: Tables, write: Write, *, show_progress: bool = False) -> int:
    """Write the tables, then warn of columns that have drifted. Returns the number of rows."""
    check_exported(model)
    watch = DriftWatch(model)

    def watched() -> Iterator[Batch]:
        for batch in rows.batches():
            watch.add(batch.inputs)
            yield batch

    batches = watched()
    batches = chain([next(batches)], batches)  # most bad files are refused here, without the wait for TensorFlow
    from widedeep.inference.scorer import Scorer

    done = 0
    with progress("Scoring", None) if show_progress else nullcontext(lambda *_: None) as update:
        for count, table in tables(Scorer(model), ahead(batches)):
            write(table)
            done += count
            update(done, f"{done:,} rows")
    for warning in watch.warnings():
        warn(warning)
    return done
