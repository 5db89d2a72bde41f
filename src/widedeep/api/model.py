"""A trained model in Python, and `widedeep.load`."""

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from widedeep.api.files import as_arguments, as_path
from widedeep.api.quiet import quietly
from widedeep.api.tables import feature_batches, labelled_batches
from widedeep.core.config.input_type import InputType
from widedeep.core.config.project import Project
from widedeep.core.config.section import as_list
from widedeep.core.errors import InputError
from widedeep.core.files import atomic_folder
from widedeep.core.forks import fork_guarded
from widedeep.core.tasks.constant import no_better_than_constant
from widedeep.core.terminal import say, warn
from widedeep.data.examples import examples_of
from widedeep.data.formats.totals import checked_table
from widedeep.data.lookups.table_finder import TableFinder
from widedeep.data.splits.checks import too_few_rows
from widedeep.data.splits.folder import TABLES, Splits
from widedeep.data.values.columns import find_columns, match_columns
from widedeep.data.values.frames import as_frame
from widedeep.data.values.labels import example_types, implied_labels, parse_examples, typed_classes
from widedeep.data.values.parse import canonical_frame
from widedeep.data.values.problems import refuse
from widedeep.evaluation.caveats import validation_warnings
from widedeep.evaluation.estimates import LabelledSample, units_of
from widedeep.evaluation.segments.division import SegmentColumns
from widedeep.evaluation.segments.measure import measure_segments
from widedeep.evaluation.segments.report import SegmentReport
from widedeep.serving.advice import for_callers
from widedeep.serving.folder import GRAPH, HOLDOUT, ModelFolder
from widedeep.serving.inputs import blank_row, canonical_inputs, refuse_ambiguous_numbers, with_missing
from widedeep.serving.log_rows import at_moment, moment, new_examples, own_rows, with_events
from widedeep.serving.predictor import LabelledLogits, Predictor
from widedeep.serving.writers import beside


class Model:
    """A trained model, as `widedeep.fit` and `widedeep.load` return it.

    Examples:
        With the `model` and the `rows` of `widedeep.fit`'s example:

        >>> new = pd.DataFrame({"age": [30, 30], "plan": ["basic", "plus"]})
        >>> model.predict(new).columns.tolist()
        ['class', 'probability']
        >>> model.predict_labels(new).tolist()
        [True, False]
        >>> model.evaluate(rows)["accuracy"] > 0.8
        True
    """

    gives_pandas = False  # where `predict` has no frame to go by: whether `fit` had one of pandas

    @fork_guarded
    def __init__(self, folder: ModelFolder, splits: Splits | None = None) -> None:
        """With the `splits` that it was just trained on, it warns if it is no better than a constant there."""
        self._folder, self._scorer, self._history = folder, Predictor(folder), folder.record.history
        self._examples_kind = examples_of(folder.config.data)
        folder.tables.opened()
        if splits:
            for warning in validation_warnings(
                Predictor(folder.holdout) if folder.record.refit_rows else self._scorer, splits
            ):
                warn(warning)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy holds the model's files. Of side tables and a log it holds only where they are."""
        return _from_files, (self._files(), self._folder.table_finder.near(self._folder.path))

    def __repr__(self) -> str:
        data = self._scorer.config.data
        return f"<widedeep.Model: {data.task} of {data.label!r}, from {len(self._scorer.inputs)} inputs>"

    @property
    def settings(self) -> dict[str, Any]:
        """All that shaped the model, as `fit` takes it."""
        return self._scorer.config.model_settings()

    @property
    def classes(self) -> list[str]:
        """In a binary task the positive class comes last. A numeric label has none."""
        return list(self._scorer.classes)

    @property
    def metrics(self) -> dict[str, float]:
        """On the validation rows, when training was at its best. Where rows are in groups, those are new groups."""
        return dict(self._history.best.metrics) if self._history else {}

    @property
    def known_metrics(self) -> dict[str, float]:
        """On held-out rows of the groups that it was trained on. Empty unless the split holds out both kinds."""
        return dict(self._history.best.known) if self._history else {}

    @fork_guarded
    def predict(self, data: Any = None, *, at: Any = None, events: Any = None) -> Any:
        """One row out for each row in: a pandas frame with the same index for a pandas frame, else a Polars frame.

        Args:
            data: The rows. Without any, a model of a log gives a row for each known entity, with its column first.
            at: The time of rows that have none. By default, the end of the log.
            events: Newer rows of the log or of a related table: a frame, a file or a list of them. A mapping names
                each table as `join` did, and the log itself `log`.
        """
        with self._with_events(events) as model:
            time = moment(model._folder, at)
            if data is not None:
                return _like(data, model._predictions(data, time))
            rows, names = own_rows(model._folder, time)
            predicted = model._scorer.predict(model._completed(rows))
        typed = [typed_classes(own.to_list()).alias(own.name) if own.dtype == pl.String else own for own in names]
        named = beside(typed, predicted)
        return named.to_pandas() if self.gives_pandas else named

    @fork_guarded
    def predict_labels(self, data: Any) -> Any:
        """Each row's predicted class or number in the label's own type: a pandas Series for pandas, else Polars'."""
        config, task = self._scorer.config.data, self._scorer.task
        if task.prediction_columns[0] != "class" and (len(task.outputs) > 1 or self.classes or config.targets):
            raise InputError(f"This {config.task} model predicts several values a row.", fix="Use predict")
        labels = self._predictions(data).to_series().alias(config.label)
        if self.classes and not config.label_is_text:
            labels = labels.replace_strict(self.classes, typed_classes(self.classes))
        return _like(data, labels)

    @fork_guarded
    def evaluate(self, data: Any) -> dict[str, float]:
        """The task's metrics on labelled rows, in any form that `fit` takes. It also prints the weakest segments.

        For a model of a log, they may be newer rows of that log. It is then scored at the cut-offs since its training.
        """
        scorer, columns = self._scorer, self._segment_columns(None)
        scored, report = self._by_segment(data, columns)
        for warning in too_few_rows("The data", scored.labels[:, : scorer.task.label_width], scored.weights):
            warn(warning)
        for warning in no_better_than_constant("these rows", scorer.task, *scored):
            warn(warning)
        for name in columns.lacking:
            warn(f"report.segments: the table has no column {name!r}.")
        for found in report.findings():
            say(f"By segment: {found}.")
        return scorer.metrics(scored)

    @fork_guarded
    def segments(self, data: Any, by: str | Sequence[str] | None = None) -> Any:
        """The metrics and the bias in each segment of labelled rows, with 95% intervals: a line for each pair.

        Args:
            data: The rows, as for `evaluate`. A pandas frame gives a pandas frame, and others a Polars frame.
            by: The columns, which needn't be inputs. By default, those of the model's `report.segments`.

        Examples:
            With the `model` and the `rows` of `widedeep.fit`'s example:

            >>> model.segments(rows, by="plan").query("metric == 'accuracy'")["segment"].tolist()
            ["plan = 'basic'", "plan = 'plus'"]
        """
        columns = self._segment_columns(None if by is None else list(map(str, as_list(by))))
        table = self._by_segment(data, columns)[1].table()
        if columns.lacking:
            raise InputError(f"The table has no column {columns.lacking[0]!r}.", fix="Add it, or name others in by=")
        return table.to_pandas() if type(data).__module__.startswith("pandas") else table

    def _segment_columns(self, named: list[str] | None) -> SegmentColumns:
        return SegmentColumns(self._folder, self._scorer.config.report.segments if named is None else named)

    def _by_segment(self, data: Any, columns: SegmentColumns) -> tuple[LabelledLogits, SegmentReport]:
        scorer, config, groups = self._scorer, self._scorer.config.data, []

        def gathered(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
            for batch in batches:
                columns.add(batch)
                groups.append(batch.get_column(config.unit_column or "", default=None))
                yield batch

        if self._examples_kind.are_made and config.label not in (data := scorer.named(as_frame(data), config.labels)):
            with self._with_events(data) as model:
                if not (made := new_examples(model._folder)):
                    cause = "The log doesn't reach a whole horizon past what the model has learned from."
                    raise InputError(cause, fix="Give newer rows")
                scored = scorer.score(gathered(map(model._scorer.tables.complete, made)))
        else:
            further = dict.fromkeys(filter(None, [config.unit_column]), InputType(type="text")) | columns.types
            further = {name: kind for name, kind in further.items() if name not in config.added}
            scored = scorer.score(gathered(self._examples_kind.scored(scorer.tables, self._examples(data, further))))
        known = [own for own in groups if own is not None]
        units = units_of(pl.concat(known)) if len(known) == len(groups) else np.arange(len(scored.weights))
        sample = LabelledSample(scorer.task, scored.labels, scored.weights, units)
        return scored, measure_segments(sample, scored.logits.astype(np.float64), columns)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model folder, for `load`, `widedeep predict` or `widedeep serve`. It replaces only another model."""
        out = Path(folder).expanduser().resolve()
        if out.exists() and not (out.is_dir() and _holds_only_a_model(out)):
            raise InputError(f"{out} holds something other than a model, which saving would replace. Name another.")
        with atomic_folder(out) as draft:
            self._copy_into(draft)

    def _copy_into(self, folder: Path) -> None:
        shutil.copytree(self._unchanged_folder(), folder, dirs_exist_ok=True, copy_function=shutil.copyfile)

    def _files(self) -> dict[str, bytes]:
        folder = self._unchanged_folder()
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}

    @contextmanager
    def _with_events(self, events: Any) -> Iterator["Model"]:
        """A model whose tables also hold these rows."""
        if events is None:
            yield self
            return
        with tempfile.TemporaryDirectory(prefix="widedeep-") as scratch:
            yield Model(with_events(self._folder, map(Path, as_arguments(events, Path(scratch)))))

    def _predictions(self, data: Any, at: float | None = None) -> pl.DataFrame:
        scorer, pieces, done = self._scorer, [], 0
        for frame in feature_batches(data):
            locate = partial(_row_after, done)
            if frame.height:
                rows = at_moment(self._folder, self._canonical(frame, done), at)
                pieces.append(scorer.predict(self._completed(rows), locate))
            done += frame.height
        return pl.concat(pieces) if pieces else scorer.predict(blank_row(scorer.inputs)).clear()

    def _completed(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = self._scorer.complete(rows)
        for caution in self._examples_kind.cautions(self._scorer.tables, rows):
            warn(caution)
        return rows

    def _unchanged_folder(self) -> Path:
        if ModelFolder(self._folder.path).digest != self._folder.digest:
            raise InputError(f"{self._folder.path} holds another model than when it was loaded. Load it again.")
        return self._folder.path

    def _canonical(self, frame: pl.DataFrame, rows_before: int) -> pl.DataFrame:
        frame = self._scorer.named(frame)
        types, missing = self._scorer.types_in(frame.columns), self._scorer.config.data.missing
        keys = self._scorer.config.data.key_types
        try:
            checked_table(frame, partial(_row_after, rows_before), "score")
            refuse_ambiguous_numbers(frame, types, self._scorer.config.data, partial(_row_after, rows_before))
            if not rows_before:
                return canonical_inputs(frame, types, missing, keys)
            return canonical_frame(
                frame, types, missing=missing, locate=partial(_row_after, rows_before), ordering=keys
            )
        except InputError as error:
            raise InputError(for_callers(error)) from None

    def _examples(self, data: Any, further: dict[str, InputType]) -> Iterator[pl.DataFrame]:
        """Canonical labelled rows, with those of the `further` columns that they have."""
        config, done = self._scorer.config.data, 0
        for frame in labelled_batches(data, config.label)():
            frame = self._scorer.named(frame, example_types(config, further).keys() - self._scorer.request_types.keys())
            present = {name: further[name] for name in match_columns(frame.columns, further)}
            types = example_types(config, present | self._scorer.types_in(frame.columns))
            frame = checked_table(frame, partial(_row_after, done), config.total_row)
            positions = find_columns(frame.columns, list(types), "The table", implied_labels(config))
            frame = pl.DataFrame([frame.to_series(position).alias(name) for name, position in positions.items()])
            refuse_ambiguous_numbers(
                frame, {name: types[name] for name in positions}, config, partial(_row_after, done)
            )
            examples, problems = parse_examples(frame, config, types, self._scorer.classes or None, ".")
            refuse(problems, partial(_row_after, done))
            examples_of(config).require_times(examples, "The table")
            done += frame.height
            yield with_missing(examples, self._scorer.request_types)


class ModelInMemory(Model):
    """A model that holds its files as bytes, so that it needs no folder and even a killed process leaves none."""

    def __init__(self, model: Model) -> None:
        vars(self).update(vars(model))  # its graph is loaded, and reads no file again
        self._held = model._files()

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_files_in_memory, (self._held,)

    def _copy_into(self, folder: Path) -> None:
        _write_files(self._held, folder)

    def _files(self) -> dict[str, bytes]:
        return self._held


def load(model: str | os.PathLike[str], tables: Any = None) -> Model:
    """Load a model folder, or an MLflow URI such as `models:/churn@champion`.

    A URI is looked up at `MLFLOW_TRACKING_URI`, or else in the project that the working folder is in.

    Args:
        model: The folder or the URI.
        tables: The model's side tables and event log, if they aren't in its project or you have newer ones: a frame,
            a file or a project's folder, or a list of them. Each goes to the table whose columns it has.

    Examples:
        With the `model` and the `rows` of `widedeep.fit`'s example:

        >>> model.save("churn-model")
        >>> widedeep.load("churn-model").predict(rows).equals(model.predict(rows))
        True
    """
    from widedeep.tracking.model_uris import locate_model

    scratch = tempfile.TemporaryDirectory(prefix="widedeep-")
    paths = [as_path(table, Path(scratch.name, f"table {n}.parquet")) for n, table in enumerate(as_list(tables), 1)]
    found = locate_model(os.fspath(model), Project.find(required=False), paths)
    found.path = found.path.resolve()  # a notebook may change its working folder before it saves
    weakref.finalize(found, scratch.cleanup)
    return Model(found)


def _from_files(files: dict[str, bytes], finder: TableFinder | None = None) -> Model:
    """Unpickle a model. Stored pickles name this function."""
    folder = Path(tempfile.mkdtemp(prefix="widedeep-"))
    _write_files(files, folder)
    model = Model(ModelFolder(folder, finder))
    weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
    return model


def _from_files_in_memory(files: dict[str, bytes]) -> ModelInMemory:
    """Unpickle an estimator's model. Stored pickles name this function."""
    with quietly(), tempfile.TemporaryDirectory(prefix="widedeep-") as folder:
        _write_files(files, Path(folder))
        return ModelInMemory(Model(ModelFolder(Path(folder))))


def _write_files(files: dict[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _like(data: Any, result: pl.DataFrame | pl.Series) -> Any:
    """`result` in pandas, with the index of `data`, if that is a pandas frame or row."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Series):  # one row
        return result.to_pandas().set_axis([0 if data.name is None else data.name])
    return result.to_pandas().set_axis(data.index) if pandas and isinstance(data, pandas.DataFrame) else result


def _row_after(rows_before: int, row: int) -> str:
    return f"row {rows_before + row + 1}"


def _holds_only_a_model(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()}
    others = {"config.yaml", "statistics.json", "record.json", "saved_model", GRAPH, HOLDOUT, TABLES, "model_fn.py"}
    return not names or names - others == {"manifest.json", "state.npz"}
