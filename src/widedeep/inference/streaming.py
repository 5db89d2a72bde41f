"""Files through a model and into a table, in memory that doesn't grow with their size."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain

import polars as pl

from widedeep.artifact.folder import ModelFolder
from widedeep.inference.drift import DriftWatch
from widedeep.inference.files import Batch, FileRows
from widedeep.inference.inputs import check_exported
from widedeep.inference.predictor import Predictor
from widedeep.inference.writers import Write, beside
from widedeep.sources.background import ahead
from widedeep.support.terminal import progress, warn

# Each table that it yields comes with the number of rows that it covers.
Tables = Callable[[Predictor, Iterable[Batch]], Iterator[tuple[int, pl.DataFrame]]]


def predictions(predictor: Predictor, batches: Iterable[Batch]) -> Iterator[tuple[int, pl.DataFrame]]:
    for batch in batches:
        yield batch.inputs.height, beside(batch.kept, predictor.predict(batch.inputs, batch.locate))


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
    done = 0
    with progress("Scoring", None) if show_progress else nullcontext(lambda *_: None) as update:
        for count, table in tables(Predictor(model), ahead(batches)):
            write(table)
            done += count
            update(done, f"{done:,} rows")
    for warning in watch.warnings():
        warn(warning)
    return done
