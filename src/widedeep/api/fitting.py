"""`widedeep.fit`."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from widedeep.api.examples import labelled_batches
from widedeep.api.model import Model
from widedeep.autoconfig.planning import make_plan, role_settings, total_row_setting
from widedeep.autoconfig.sampling import sample_frames
from widedeep.config.overrides import Overrides, merged, nested
from widedeep.config.project import Project
from widedeep.experiment.experiment import Experiment
from widedeep.sources.ingest import ingest_frames
from widedeep.sources.totals import ends_in_total
from widedeep.support.settings import as_list
from widedeep.support.terminal import warn


def fit(
    data: Any,
    label: str | Sequence[str] | None = None,
    *,
    validation: Any = None,
    task: str | None = None,
    positive: object = None,
    drop: Sequence[str] = (),
    time: str | None = None,
    group: str | None = None,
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
        time: A column by which the newest rows are for validation.
        group: A column whose rows of one value stay in one split.
        preset: `quick`, `balanced` or `best`. By default `balanced`, or `quick` to warm-start from a single network.
        settings: Any of the config: nested, as `{"model.dropout": 0.2}` or as `["model.dropout=0.2"]`.
    """
    overrides = merged(
        {"data": {"split": {"test": 0} | ({} if validation is None else {"validation": 0})}}, nested(settings)
    )
    labels = [str(name) for name in as_list(overrides["data"].get("label", "label") if label is None else label)]
    roles, label = role_settings(labels, task, positive, time, group), labels[0]
    overrides = merged(roles, merged(overrides, roles))
    batches = labelled_batches(data, label)
    drops_total = total_row_setting(overrides) == "drop"  # ingest names the row
    rows = (frame.head(-1) if drops_total and ends_in_total(frame) else frame for frame in batches())
    project = Project.find(required=False)
    plan_with = partial(make_plan, sample_frames(rows), overrides, [drop] if isinstance(drop, str) else drop)
    plan = plan_with(preset=preset or "balanced")
    if not preset and (parent := Experiment(project, plan.config).parent) and parent.config.members == 1:
        plan = plan_with(preset="quick")
    config = plan.config
    for warning in plan.warnings:
        warn(warning)

    scratch = Path(tempfile.mkdtemp(prefix="widedeep-"))
    try:
        held_out = None if validation is None else labelled_batches(validation, label)()
        experiment = Experiment(project, config, root=Path.cwd())
        experiment.splits = ingest_frames(config.data, scratch / "work" / "splits", batches(), held_out)
        experiment.prepare(scratch / "work" / "encoded")
        model = Model(experiment.train(scratch / "model"), experiment.splits)
        shutil.rmtree(scratch / "work")
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    weakref.finalize(model, shutil.rmtree, scratch, ignore_errors=True)
    return model
