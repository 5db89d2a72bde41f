"""The stages of dvc.yaml. Each imports what it needs, as most of a small stage's time goes to imports."""

from collections.abc import Callable

from widedeep.config.cluster import read_cluster
from widedeep.config.project import Project
from widedeep.pipeline.params import compose_params, experiment_name, read_params
from widedeep.support.errors import InputError
from widedeep.support.terminal import say


def compose(project: Project) -> None:
    from widedeep.experiment.deferring import reach_store
    from widedeep.pipeline.stamps import write_stamps

    config = compose_params(project)
    reach_store(project)
    write_stamps(project, config)


def ingest(project: Project) -> None:
    from widedeep.experiment.caching import ingest_project

    splits = ingest_project(project, read_params(project), project.splits)
    say("Rows: " + ", ".join(f"{splits.rows(split):,} {split}" for split in ("train", "validation", "test")) + ".")


def prepare(project: Project) -> None:
    from widedeep.experiment.parents import find_parent
    from widedeep.experiment.prepare import prepare
    from widedeep.sources.splits import Splits

    config = read_params(project)
    prepare(config, Splits(project.splits), project.encoded, root=project.root, parent=find_parent(project, config))


def train(project: Project) -> None:
    from widedeep.columns.encoded import EncodedData
    from widedeep.experiment.parents import find_parent
    from widedeep.experiment.tracked import train_tracked
    from widedeep.tracking import tags
    from widedeep.training.workers import joined_workers

    config, experiment = read_params(project), experiment_name()
    if (cluster := read_cluster()) and cluster.position:
        raise InputError("TF_CONFIG: only the chief runs the pipeline. On this worker, run widedeep train.")
    with joined_workers(cluster, config.training) as workers:
        _, model = train_tracked(
            project,
            config,
            EncodedData(project.encoded),
            project.model,
            parent=find_parent(project, config),
            run_name=experiment,
            run_tags={tags.DVC_EXPERIMENT: experiment},
            workers=workers,
        )
    if history := model.record.history:
        say(f"Trained for {history.validations[-1].epoch:.3g} epochs. {history.describe_best()}")


def evaluate(project: Project) -> None:
    from widedeep.artifact.folder import ModelFolder
    from widedeep.experiment.evaluate import evaluate
    from widedeep.sources.splits import Splits

    evaluate(ModelFolder(project.model), Splits(project.splits), project.reports)


def register(project: Project) -> None:
    from widedeep.artifact.folder import ModelFolder
    from widedeep.experiment.recording import ensure_run, record_report, register_model
    from widedeep.sources.splits import Splits
    from widedeep.tracking.registry import CHALLENGER, set_alias
    from widedeep.tracking.store import Store

    name, store, model = read_params(project).name, Store.of(project), ModelFolder(project.model)
    run = ensure_run(store, name, model)
    record_report(run, model, Splits(project.splits), project.reports)
    if experiment_name():
        say(f"The experiment is MLflow run {run.id}. It moves no alias.")
        return
    version = register_model(run, name, model, Splits(project.splits))
    set_alias(store, name, CHALLENGER, version)
    say(f"models:/{name}@{CHALLENGER} is version {version}, from run {run.id}.")


STAGES: dict[str, Callable[[Project], None]] = {
    stage.__name__: stage for stage in (compose, ingest, prepare, train, evaluate, register)
}
