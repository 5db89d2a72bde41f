"""`widedeep.fit`."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widedeep.api.files import as_arguments, write_frames
from widedeep.api.model import Model
from widedeep.api.tables import Batches, labelled_batches
from widedeep.core.config.data import DataConfig
from widedeep.core.config.overrides import Overrides, Settings, merged, nested
from widedeep.core.config.project import Project
from widedeep.core.config.section import as_list
from widedeep.core.errors import InputError
from widedeep.core.forks import fork_guarded
from widedeep.core.terminal import say, warn
from widedeep.data.formats.totals import ends_in_total
from widedeep.data.ingest import ingest, ingest_frames
from widedeep.data.lookups.table_finder import TableFinder
from widedeep.data.splits.folder import Splits, copy_tables
from widedeep.workflows.experiment import Experiment
from widedeep.workflows.init.data_files import RAW
from widedeep.workflows.init.plan import Plan, make_plan, total_row_setting
from widedeep.workflows.init.roles import role_settings
from widedeep.workflows.init.sample import sample_frames
from widedeep.workflows.init.start import plan_files

_VALIDATION = RAW / "validation.parquet"


@fork_guarded
def fit(
    data: Any,
    label: str | Sequence[str] | None = None,
    *,
    validation: Any = None,
    task: str | None = None,
    positive: object = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    time: str | Sequence[str] | None = None,
    group: str | None = None,
    entity: str | None = None,
    predict: str | None = None,
    horizon: str | None = None,
    join: Any = None,
    preset: str | None = None,
    settings: Overrides | None = None,
) -> Model:
    """Train a model, with the columns and settings that `widedeep init` would choose.

    Args:
        data: A pandas or Polars frame, a pair `(features, labels)`, or an input_fn that yields such pairs.
        label: The column to predict, or a list of several. Labels that come apart from their features need no name.
        validation: The rows that early stopping watches, in any of those forms. By default, a share of `data`.
        task: `binary`, `multiclass`, `multilabel`, `regression`, `poisson` or `quantile`. By default, by the label.
        positive: The positive class. By default, the evident one or else the rarer one.
        drop: Columns that the model must not use: names, or patterns such as `tmp_*`.
        keep: Columns to use even if they give the label away, in the same form.
        time: A column by which the newest rows are for validation, or a pair that holds the day and the hour.
        group: A column whose rows of one value stay in one split.
        entity: The column that says whose future to predict, such as a customer, or whose series a row is of.
        predict: In place of a label, an SQL aggregate over an entity's rows in the horizon, such as `count(*) = 0`.
        horizon: How far ahead to predict, such as `30d`. It needs `time`.
        join: Further tables, as for `init --join`: a frame or a path, a list of them, or a mapping from names to them.
            A name such as `lines:basket_id`, or a pair `(frame, "basket_id")`, also gives the key.
        preset: `quick`, `balanced` or `best`. By default `balanced`, and for a warm start the parent's members.
        settings: Any of the config: nested, as `{"model.dropout": 0.2}` or as `["model.dropout=0.2"]`.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> rows = pd.DataFrame({"age": rng.integers(18, 80, 600), "plan": rng.choice(["basic", "plus"], 600)})
        >>> rows["churn"] = rng.random(600) < np.where(rows["plan"] == "basic", 0.8, 0.1)
        >>> model = widedeep.fit(rows, "churn", preset="quick", settings={"training.max_epochs": 5})
        >>> model.metrics["auc"] > 0.75
        True
    """
    overrides = merged(
        {"data": {"split": {"test": 0} | ({} if validation is None else {"validation": 0})}}, nested(settings)
    )
    named = overrides["data"].get("label", "label") if label is None and predict is None else label
    labels = [str(name) for name in as_list(named)]
    roles = role_settings(
        labels, task=task, positive=positive, time=time, group=group, entity=entity, predict=predict, horizon=horizon
    )
    overrides = merged(roles, merged(overrides, roles))
    if predict is not None and validation is not None:
        raise InputError("With predict=, the newest cut-offs are for validation.", fix="Give all of the log as data")
    label = labels[0] if labels else "label"
    held_out = None if validation is None else labelled_batches(validation, label)
    drop, keep = ([names] if isinstance(names, str) else names for names in (drop, keep))
    project, scratch = Project.find(required=False), Path(tempfile.mkdtemp(prefix="widedeep-")).resolve()
    try:
        frames, name = _Frames(labelled_batches(data, label), held_out, drop, keep), "log" if predict else "data"
        rows = frames if horizon is None and join is None else _WrittenFrames(frames, join, scratch, name)
        plan = rows.plan(overrides, preset or "balanced")
        if not preset and (parent := Experiment(project, plan.config).parent):  # whose members the weights belong to
            members = {key: parent.config.model.plain()[key] for key in ("members", "trees")}
            preset = "quick" if parent.config.members == 1 else "balanced"
            plan = rows.plan(merged({"model": members}, overrides), preset)
        config = plan.config
        for heading, line in plan.facts:
            say(f"{heading}: {line}.")
        if config.data.split.is_refit:
            say(f"Split by {config.data.split.by}: {plan.reasons['split']}. The model is then refit on all rows.")
        for warning in plan.warnings:
            warn(warning)

        experiment = Experiment(project, config, root=Path.cwd())
        experiment.splits = rows.ingest(config.data, scratch / "work" / "splits")
        experiment.prepare(scratch / "work" / "encoded")
        folder = experiment.train(scratch / "model")
        copy_tables(experiment.splits.folder, scratch)
        folder.table_finder = TableFinder(fitted=scratch)
        model = Model(folder, experiment.splits)
        shutil.rmtree(scratch / "work")
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    model.gives_pandas = type(data).__module__.startswith("pandas")
    weakref.finalize(model, shutil.rmtree, scratch, ignore_errors=True)
    return model


@dataclass(frozen=True)
class _Frames:
    """The caller's rows, which are planned and ingested from memory."""

    data: Batches
    validation: Batches | None
    drop: Sequence[str]
    keep: Sequence[str]

    def plan(self, overrides: Settings, preset: str) -> Plan:
        drops_total = total_row_setting(overrides) == "drop"  # ingest names the row
        rows = (frame.head(-1) if drops_total and ends_in_total(frame) else frame for frame in self.data())
        return make_plan(sample_frames(rows), overrides, self.drop, preset=preset, keep=self.keep)

    def ingest(self, config: DataConfig, out: Path) -> Splits:
        return ingest_frames(config, out, self.data(), self.validation() if self.validation else None)


class _WrittenFrames:
    """A log, or rows with further tables. They become the files of a project in `root`, as `init` would make it."""

    def __init__(self, frames: _Frames, join: Any, root: Path, name: str) -> None:
        self._frames, self._root = frames, root
        self._data = write_frames(frames.data(), root / RAW / f"{name}.parquet")
        if frames.validation:
            write_frames(frames.validation(), root / _VALIDATION)
        self._joins = as_arguments(join, root / RAW)

    def plan(self, overrides: Settings, preset: str) -> Plan:
        frames, root = self._frames, self._root
        if frames.validation:
            overrides = merged(overrides, {"data": {"validation_files": _VALIDATION.as_posix()}})
        plan, places = plan_files(root, [self._data], [], overrides, frames.drop, preset, self._joins, frames.keep)
        for path, place in places.items():
            if not (root / place).exists():
                (root / place).parent.mkdir(exist_ok=True)
                shutil.copyfile(path, root / place)
        return plan

    def ingest(self, config: DataConfig, out: Path) -> Splits:
        return ingest(config, self._root, out)
