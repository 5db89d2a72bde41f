"""One tracked run from raw files to a logged model, which leaves the pipeline's outputs alone."""

import json
from collections.abc import Sequence
from pathlib import Path

from widedeep.config.cluster import read_cluster
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.experiment.deferring import reach_store, record_or_defer
from widedeep.experiment.experiment import Experiment
from widedeep.tracking import tags
from widedeep.training.workers import joined_workers


def run_once(project: Project, config: Config, out: Path, overrides: Sequence[str] = ()) -> str | None:
    """Writes model/ and reports/ under `out`. Returns the run's id, or None on a worker that isn't the chief."""
    if not (cluster := read_cluster()) or not cluster.position:
        reach_store(project)
    experiment = Experiment(project, config)
    splits, parent = experiment.splits, experiment.parent

    # Bad data has been refused by now, without the wait for TensorFlow and MLflow.
    from widedeep.experiment.tracked import train_tracked
    from widedeep.experiment.train import assist

    name, run_tags = " ".join(overrides)[:200] or None, {tags.OVERRIDES: json.dumps(list(overrides))}
    with joined_workers(cluster, config.training) as workers:
        if not workers.is_chief:
            assist(config, experiment.encoded, root=project.root, parent=parent, workers=workers)
            return None
        run, model = train_tracked(experiment, out / "model", run_name=name, run_tags=run_tags, workers=workers)
        with run.marked_on_failure():
            experiment.evaluate(model, out / "reports")
            record_or_defer(project, run, model, splits, out / "reports")
    return run.id
