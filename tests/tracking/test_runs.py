"""What is written to a run."""

import pytest

from tests import kit
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.data.ingest import ingest_frames
from widedeep.tracking.runs import Run, safe_key
from widedeep.tracking.store import Store
from widedeep.tracking.tags import ERROR


def test_a_failed_run_names_a_bad_row_without_its_cell(tmp_path, empty_store):
    (tmp_path / "mlflow.db").write_bytes(empty_store.read_bytes())
    run, rows = Run.start(Store.of(Project.at(tmp_path)), "shop"), kit.examples(50)
    rows = rows.with_columns(rows["age"].cast(str).scatter(2, "call 555-0199"))
    with pytest.raises(InputError, match="555-0199"), run.marked_on_failure():
        ingest_frames(kit.config().data, tmp_path / "splits", [rows])
    assert run.tags()[ERROR] == "The training data, row 3, column 'age': a bad row."


def test_long_names_stay_distinct_as_mlflow_keys():
    first, second = (safe_key("features.columns." + "x" * 300 + end) for end in "ab")
    assert (first != second, len(first), len(second)) == (True, 250, 250)
