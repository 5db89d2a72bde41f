"""Stamps: one small file for each stage, which changes when something that DVC can't see has changed."""

import uuid
from contextlib import suppress

from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.files import read_json, write_json
from widedeep.tracking.registry import CHALLENGER, digest_at_alias
from widedeep.tracking.store import Store
from widedeep.workflows.experiment import Experiment


def write_stamps(experiment: Experiment) -> None:
    project = experiment.project
    stamps = {step: experiment.fingerprint(step) for step in ("ingest", "prepare", "train", "evaluate", "register")}
    # Not among the stage's params, where projects that were made before this section would lack it.
    stamps["train"]["decision"] = experiment.config.decision.plain()
    stamps["evaluate"]["report"] = experiment.config.report.plain()
    stamps["register"]["request"] = _registration_request(project, experiment.config)
    for step, stamp in stamps.items():
        write_json(project.stamps / f"{step}.json", stamp)


def _registration_request(project: Project, config: Config) -> str:
    """The same as last time while the store's challenger is the workspace's model, and otherwise a new one.

    That reruns `register` after the store was deleted or changed, after a checkout, and after an experiment.
    """
    with suppress(OSError, ValueError, KeyError):
        earlier = read_json(project.stamps / "register.json")["request"]
        digest = read_json(project.model / "manifest.json")["digest"]
        if digest_at_alias(Store.of(project), config.name, CHALLENGER) == digest:
            return earlier
    return uuid.uuid4().hex
