"""Finding a model's rows, and comparing it with the baselines on those that none has trained on."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.artifact.folder import ModelFolder
from widedeep.baseline.fitting import Setup
from widedeep.baseline.recording import ensure_baselines
from widedeep.baseline.verdict import Verdict, judge
from widedeep.columns.folds import has_lots
from widedeep.config.composition import compose_config
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.experiment.deferring import reach_store
from widedeep.experiment.experiment import Experiment
from widedeep.experiment.lineage import find_splits, scratch_folder, source_files_of
from widedeep.inference.inputs import check_exported
from widedeep.inference.predictor import Predictor
from widedeep.promotion.estimates import Sample
from widedeep.promotion.slices import units_of
from widedeep.sources.splits import Splits
from widedeep.support.digests import file_digest
from widedeep.support.errors import InputError
from widedeep.tasks import comparable_metric
from widedeep.tracking.locating import locate_model
from widedeep.tracking.store import Store

_IN_A_SENTENCE = {"boosting": "gradient boosting", "constant": "a constant"}


@dataclass
class Comparison:
    """The content of `widedeep baseline --json`. Without a model there are no verdicts."""

    metric: str
    split: str
    rows: int
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)  # of the model and of each baseline
    runs: dict[str, str] = field(default_factory=dict)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on what boosting was given
    warnings: list[str] = field(default_factory=list)


def compare(project: Project, source: str | None, metric: str | None, max_rows: int | None) -> Comparison:
    """`source` is a model folder or a URI. Without it, the pipeline's model, if there is one yet."""
    current, store = compose_config(project), Store.of(project)
    reach_store(project)
    model = locate_model(source or str(project.model), project) if source or project.model.exists() else None
    metric = _metric(metric, current, model.config if model else current)
    with scratch_folder(project) as scratch:
        setup = _setup_of(model, project, store, max_rows, scratch) if model else _setup(project, current, max_rows)
        split = _judged_split(setup)
        comparison = Comparison(metric, split, setup.splits.rows(split), warnings=list(setup.splits.warnings))
        baselines = ensure_baselines(store, current.name, setup, scratch)
        if model:
            logits, labels, weights = Predictor(model).score(setup.splits.batches(split))
            sample, logits = (
                Sample(model.task, labels, weights, _units(setup, split), [metric]),
                logits.astype(np.float64),
            )
            comparison.metrics["model"] = sample.metrics(logits)
            comparison.warnings += _caveats(model, None if source else current, setup.splits, project, split)
        for kind, (run, outcome) in baselines.items():
            comparison.metrics[kind], comparison.runs[kind] = outcome.metrics[split], run.id
            comparison.notes += outcome.notes
            if model:
                comparison.verdicts[kind] = judge(sample, logits, outcome.logits, _IN_A_SENTENCE[kind], metric)
    return comparison


def _metric(given: str | None, current: Config, config: Config) -> str:
    """By default the gate's, unless the model is of a task that lacks it."""
    task, gates = config.data.make_task(), current.promotion.metric
    return comparable_metric(task, given or (gates if gates and task.metric(gates) else None), "--metric")


def _setup(project: Project, config: Config, max_rows: int | None) -> Setup:
    """As a model of this config would be trained."""
    splits = Experiment(project, config).splits
    folds = config.members if has_lots(config.data, splits) else 1
    return Setup(config, config.data.make_task(splits.classes or ()), splits, folds, max_rows)


def _setup_of(model: ModelFolder, project: Project, store: Store, max_rows: int | None, scratch: Path) -> Setup:
    check_exported(model)
    if not model.record.split_digests:
        raise InputError(f"{model.path} has no record of the rows that it was trained on.", fix="Name another model")
    files = [] if store.is_absent else source_files_of(store, model.record.run_id, scratch)
    if not (splits := find_splits(project, model, None, files, scratch)):
        raise InputError(
            "The rows that the model was trained on have changed or are gone, and today's test rows may be among them.",
            fix="Train it again with dvc repro, or restore its data with dvc checkout",
        )
    return Setup(
        model.config, model.task, splits, model.config.members if model.record.cross_validation else 1, max_rows
    )


def _judged_split(setup: Setup) -> str:
    """Also refuses what can't be trained or compared, before any time is spent on it."""
    if not setup.task.objectives(np.zeros((1, len(setup.task.outputs)))):
        raise InputError(f"Gradient boosting has no loss for the {setup.config.data.task} task, so it has no baseline.")
    if not setup.splits.rows("train"):
        raise InputError("The training split has no rows. Check data.files and data.split.")
    if setup.judged_split:
        return setup.judged_split
    why = "the model's members train on the validation split too" if setup.folds > 1 else "no validation split"
    raise InputError(
        f"No rows are left to compare on: there is no test split, and {why}.",
        fix="Set data.split.test or data.test_files, and run dvc repro",
    )


def _units(setup: Setup, split: str) -> np.ndarray:
    """What is resampled together, as in the gate: a user's or a group's rows."""
    if not (column := setup.config.data.unit_column):
        return np.arange(setup.splits.rows(split))
    return units_of(pl.concat([batch.to_series() for batch in setup.splits.batches(split, [column])]))


def _caveats(model: ModelFolder, current: Config | None, splits: Splits, project: Project, split: str) -> list[str]:
    """`current` is the config that the model should have, if it is the pipeline's."""
    found = []
    if current and (current.model_settings() != model.config.model_settings() or _files_changed(splits, project)):
        found.append(
            "conf/ or the data has changed since the model was trained. This compares it as it is, on the splits that "
            "it had. Run dvc repro to bring it up to date."
        )
    if split == "validation":
        found.append(
            "There is no test split. The model and boosting both stopped early by these validation rows, and any "
            "tuning on them favours the model."
        )
    if model.record.parent_digest:
        found.append("The model is a warm start, so it has learned from earlier rows that boosting didn't get.")
    return found


def _files_changed(splits: Splits, project: Project) -> bool:
    paths = {project.root / name: digest for name, digest in splits.sources.items()}
    return any(path.is_file() and file_digest(path, project.digest_memo) != known for path, known in paths.items())
