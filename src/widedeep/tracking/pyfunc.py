"""What `mlflow.pyfunc.load_model` calls. Logged models name this module or import it, so it must keep its name."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import polars as pl
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST
from pyarrow import csv

from widedeep.core.config.input_type import InputType
from widedeep.core.errors import InputError
from widedeep.core.forks import fork_guarded
from widedeep.data.values.frames import as_frame
from widedeep.serving.advice import for_callers
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import Predictor
from widedeep.tracking.mlflow_internals import replace_csv_parser

_FIRST_INEXACT_INTEGER = 2**53


class _BadRowsError(MlflowException, InputError):
    """MLflow's server passes on the message of its own exceptions only."""


class _PyfuncModel:
    def __init__(self, folder: ModelFolder) -> None:
        self._predictor = Predictor(folder)
        folder.tables.opened()

    @fork_guarded
    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """A row of predictions for each row of the frame that MLflow has made of the caller's input."""
        types = self._predictor.request_types
        table = _unfolded(model_input, types)
        try:
            rows = self._predictor.named(as_frame(table))
            _refuse_rounded_ids(rows, types)
            predictions = self._predictor.predict_raw(rows)
        except InputError as error:
            raise _BadRowsError(for_callers(error), BAD_REQUEST) from None
        return pd.DataFrame({column.name: column.to_numpy() for column in predictions}, index=table.index)


def _unfolded(table: pd.DataFrame, inputs: Mapping[str, InputType]) -> pd.DataFrame:
    """Undo MLflow's reading of {"a": ["x", "y"], "b": ["u", "v"]} as one row of lists, where it means two rows."""
    singles = [name for name, kind in inputs.items() if not kind.is_list and name in table]
    if len(table) != 1 or not singles or not isinstance(table[singles[0]].iloc[0], list):
        return table
    cells = table.iloc[0].to_dict()
    is_table = all(isinstance(cell, list) and len(cell) == len(cells[singles[0]]) for cell in cells.values())
    return pd.DataFrame(cells) if is_table else table


def _refuse_rounded_ids(rows: pl.DataFrame, inputs: Mapping[str, InputType]) -> None:
    for name, kind in inputs.items():
        if kind.type in ("text", "integer") and name in rows and rows[name].dtype == pl.Float64:
            is_rounded = abs(rows[name].to_numpy()) >= _FIRST_INEXACT_INTEGER
            if is_rounded.any():
                raise InputError(
                    f"row {is_rounded.argmax() + 1}, column {name!r}: this long id has lost digits, as MLflow and "
                    "pandas turn integers beside a null into floats. Send it as text."
                )


def _read_csv_as_text(source: str | TextIO) -> pd.DataFrame:
    """From a path or a stream. Not by pandas, which shifts the columns where rows have a cell too many."""
    body = Path(source).read_bytes() if isinstance(source, str) else source.read().encode()
    whole = csv.ReadOptions(block_size=len(body) + 1)
    try:
        names = csv.open_csv(BytesIO(body), whole, csv.ParseOptions(newlines_in_values=True)).schema.names
        rows = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=len(names) > 1)
        as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, "string"))
        table = csv.read_csv(BytesIO(body), whole, rows, as_text)
    except ValueError as error:
        raise _BadRowsError(f"The rows are not valid CSV: {error}", BAD_REQUEST) from None
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise _BadRowsError(f"The header names {repeated[0]!r} twice.", BAD_REQUEST)
    return table.select(list(filter(None, names))).to_pandas()


@fork_guarded
def _load_pyfunc(data_path: str) -> _PyfuncModel:
    replace_csv_parser(_read_csv_as_text)
    return _PyfuncModel(ModelFolder(Path(data_path)))
