"""`widedeep baseline`: a model against boosted trees and a constant, on rows that none of them has trained on.

Each baseline is an MLflow run with predictions but no model, which is made once for the same rows and code.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.config.composition import compose_config
from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.digests import digest_of, file_digest
from widedeep.core.errors import InputError
from widedeep.core.files import read_json, write_json
from widedeep.core.tasks import comparable_metric
from widedeep.core.tasks.decision import Decision
from widedeep.core.terminal import say
from widedeep.data.splits.folder import SPLITS, Splits
from widedeep.evaluation.baseline.fit import Outcome, Setup, fit_baselines
from widedeep.evaluation.baseline.verdict import Lead, find_lead
from widedeep.evaluation.estimates import LabelledSample
from widedeep.features.folds import choose_folds
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import Predictor
from widedeep.tracking import tags
from widedeep.tracking.gate.slices import units_of
from widedeep.tracking.lineage import find_splits, scratch_folder, source_files_of
from widedeep.tracking.model_uris import locate_model
from widedeep.tracking.runs import ALGORITHM, Run, metric_key
from widedeep.tracking.store import Store, fetch_artifact
from widedeep.workflows.experiment import Experiment
from widedeep.workflows.fingerprints import code_digest

_IN_A_SENTENCE = {"boosting": "gradient boosting", "constant": "a constant"}
_KINDS = ("boosting", "constant")
_FOLDER = "baseline"


@dataclass
class Comparison:
    """The content of `widedeep baseline --json`. Without a model there are no verdicts."""

    metric: str
    split: str
    rows: int
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)  # of the model and of each baseline
    runs: dict[str, str] = field(default_factory=dict)
    verdicts: dict[str, Lead] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on what boosting was given
    warnings: list[str] = field(default_factory=list)


def compare(project: Project, source: str | None, metric: str | None, max_rows: int | None) -> Comparison:
    """`source` is a model folder or a URI. Without it, the pipeline's model, if there is one yet."""
    current, store = compose_config(project), Store.of(project)
    model = locate_model(source or str(project.model), project) if source or project.model.exists() else None
    metric = _metric(metric, current, model.config if model else current)
    with scratch_folder(project) as scratch:
        setup = _setup_of(model, project, store, max_rows, scratch) if model else _setup(project, current, max_rows)
        split = _held_out_split(setup)
        comparison = Comparison(metric, split, setup.splits.rows(split), warnings=list(setup.splits.warnings))
        baselines = _baseline_runs(store, current.name, setup, scratch)
        if model:
            logits, labels, weights = Predictor(model.holdout).score(setup.splits.batches(split))
            sample = LabelledSample(model.task, labels, weights, _units(setup, split), [metric])
            logits = logits.astype(np.float64)
            comparison.metrics["model"] = sample.metrics(logits)
            comparison.warnings += _caveats(model, None if source else current, setup.splits, project, split)
        for kind, (run, outcome) in baselines.items():
            comparison.metrics[kind], comparison.runs[kind] = outcome.metrics[split], run.id
            comparison.notes += outcome.notes
            if model:
                rival, decision = _IN_A_SENTENCE[kind], Decision(**outcome.decision or {})
                comparison.verdicts[kind] = find_lead(sample, logits, outcome.logits, rival, metric, decision)
    return comparison


def _metric(given: str | None, current: Config, config: Config) -> str:
    """By default the gate's, unless the model is of a task that lacks it."""
    task, gates = config.make_task(), current.promotion.metric
    return comparable_metric(task, given or (gates if gates and task.metric(gates) else None), "--metric")


def _setup(project: Project, config: Config, max_rows: int | None) -> Setup:
    """As a model of this config would be trained."""
    splits = Experiment(project, config).splits
    task = config.make_task(splits.classes or ())
    return Setup(config, task, splits, choose_folds(config.data, _sizes(splits), config.members), max_rows)


def _sizes(splits: Splits) -> dict[str, int]:
    return {split: splits.rows(split) for split in SPLITS}


def _setup_of(model: ModelFolder, project: Project, store: Store, max_rows: int | None, scratch: Path) -> Setup:
    model.check_exported()
    if not model.record.split_digests:
        raise InputError(f"{model.path} has no record of the rows that it was trained on.", fix="Name another model")
    files = [] if store.is_absent else source_files_of(store, model.record.run_id, scratch)
    if not (splits := find_splits(project, model, None, files, scratch)):
        raise InputError(
            "The rows that the model was trained on have changed or are gone, and today's test rows may be among them.",
            fix="Train it again with dvc repro, or restore its data with dvc checkout",
        )
    folds = choose_folds(model.config.data, _sizes(splits), model.config.members)
    return Setup(model.config, model.task, splits, folds, max_rows)


def _held_out_split(setup: Setup) -> str:
    """Also refuses what can't be trained or compared, before any time is spent on it."""
    if not setup.task.objectives(np.zeros((1, len(setup.task.outputs)))):
        raise InputError(f"Gradient boosting has no loss for the {setup.config.data.task} task, so it has no baseline.")
    if not setup.splits.rows("train"):
        raise InputError("The training split has no rows. Check data.files and data.split.")
    if setup.compared_split:
        return setup.compared_split
    is_learned = "validation" in setup.folds.learned_splits
    why = "the model's members train on the validation split too" if is_learned else "no validation split"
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


def _baseline_runs(store: Store, experiment: str, setup: Setup, scratch: Path) -> dict[str, tuple[Run, Outcome]]:
    """Each baseline's run and outcome: from the store if it has them, and else trained and recorded now."""
    found: dict[str, tuple[Run, Outcome]] = {}
    with store.lock("baseline"):
        for kind in _KINDS:
            run = Run.tagged(store, experiment, tags.BASELINE_ID, _identity(kind, setup))
            if run and (folder := fetch_artifact(store, run.id, _FOLDER, scratch / "stored" / kind)):
                found[kind] = run, Outcome(**read_json(folder / "outcome.json"), logits=np.load(folder / "logits.npy"))
        if len(found) == len(_KINDS):
            say("The baselines for these rows are recorded already, and were not trained again.")
            return found
        for kind, outcome in fit_baselines(setup).items():
            if kind not in found:
                found[kind] = _record(store, experiment, kind, setup, outcome, scratch / kind), outcome
    return {kind: found[kind] for kind in _KINDS}


def _identity(kind: str, setup: Setup) -> str:
    config, columns = setup.config, setup.config.features.columns.values()
    categories = sorted({source for column in columns for source in column.category_sources})
    rows = [config.data.plain(), [setup.splits.digest(split) for split in SPLITS], repr(setup.folds), setup.max_rows]
    task = [setup.task.outputs, config.decision.plain()]
    return digest_of(kind, rows, list(config.inputs()), categories, task, config.seed, code_digest("baseline"))


def _record(store: Store, experiment: str, kind: str, setup: Setup, outcome: Outcome, folder: Path) -> Run:
    digests = {tags.split_digest(split): setup.splits.digest(split) for split in SPLITS}
    labels = {tags.BASELINE: kind, tags.DESCRIPTION: "\n\n".join(outcome.notes) or None, **digests}
    run = Run.start(store, experiment, name=f"baseline: {kind}", tags=labels)
    with run.marked_on_failure():
        run.log_parameters({ALGORITHM: kind} | {f"settings.{key}": value for key, value in outcome.parameters.items()})
        metrics = {metric_key(split, k): v for split, found in outcome.metrics.items() for k, v in found.items()}
        run.log_metrics(metrics | {"training_seconds": outcome.seconds})
        facts = asdict(outcome)
        logits = facts.pop("logits")
        write_json(folder / "outcome.json", facts)
        np.save(folder / "logits.npy", logits)
        run.log_folder(folder, _FOLDER)
        run.set_status("FINISHED")
        run.set_tags({tags.BASELINE_ID: _identity(kind, setup)})
    return run
