"""The baselines' MLflow runs. They hold predictions but no model, and are made once for the same rows and code."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from widedeep.baseline.fitting import Outcome, Setup, fit_baselines
from widedeep.experiment.fingerprints import code_digest
from widedeep.sources.splits import SPLITS
from widedeep.support.digests import digest_of
from widedeep.support.files import read_json, write_json
from widedeep.support.terminal import say
from widedeep.tracking import tags
from widedeep.tracking.artifacts import fetch_artifact
from widedeep.tracking.runs import Run, metric_key
from widedeep.tracking.store import Store

_KINDS = ("boosting", "constant")
_FOLDER = "baseline"


def ensure_baselines(store: Store, experiment: str, setup: Setup, scratch: Path) -> dict[str, tuple[Run, Outcome]]:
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
    spelt = sorted({source for column in columns for source in column.category_sources})
    rows = [config.data.plain(), [setup.splits.digest(split) for split in SPLITS], setup.folds, setup.max_rows]
    return digest_of(kind, rows, list(config.inputs()), spelt, setup.task.outputs, config.seed, code_digest("baseline"))


def _record(store: Store, experiment: str, kind: str, setup: Setup, outcome: Outcome, folder: Path) -> Run:
    digests = {tags.split_digest(split): setup.splits.digest(split) for split in SPLITS}
    labels = {tags.BASELINE: kind, tags.DESCRIPTION: "\n\n".join(outcome.notes) or None, **digests}
    run = Run.start(store, experiment, name=f"baseline: {kind}", tags=labels)
    with run.marked_on_failure():
        run.log_parameters({f"baseline.{key}": value for key, value in outcome.parameters.items()})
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
