"""The runs of `widedeep monitor`. They have an experiment of their own, as one a day would bury the trainings."""

from collections.abc import Mapping
from datetime import UTC, datetime

from widedeep.tracking.runs import Run, safe_key
from widedeep.tracking.store import Store

# On the run. The digest has a tag of its own, as the usual one marks the run that trained a model.
NAME = "widedeep.monitor.name"
VERSION = "widedeep.monitor.version"
DIGEST = "widedeep.monitor.digest"
MODEL_URI = "widedeep.monitor.model_uri"
CONCLUSION = "widedeep.monitor.conclusion"
# On the run and, from its latest run, on the version
OUTCOME = "widedeep.monitor.outcome"
LATEST_RUN = "widedeep.monitor.run"

_MAX_TAG_LENGTH = 5000

Metrics = Mapping[tuple[str, ...], float]  # by the parts of a key, which may be users' names


def experiment_of(name: str) -> str:
    return f"{name}-monitoring"


def start_monitor_run(store: Store, name: str, version: str | None, digest: str) -> Run:
    title = f"{f'version {version}' if version else digest[:8]}, {datetime.now(UTC):%Y-%m-%d %H:%M}"
    tags = {NAME: name, VERSION: version, DIGEST: digest, MODEL_URI: version and f"models:/{name}/{version}"}
    return Run.start(store, experiment_of(name), name=title, tags=tags)


def finish_monitor_run(run: Run, outcome: str, conclusion: str, metrics: Metrics, steps: Mapping[int, Metrics]) -> None:
    for step, values in [(0, metrics), *steps.items()]:
        # A lone dot would be taken for a folder.
        keys = ("/".join("_2e_" if part == "." else safe_key(part)[:200] for part in key) for key in values)
        run.log_metrics(dict(zip(keys, values.values(), strict=True)), step)
    run.set_tags({OUTCOME: outcome, CONCLUSION: conclusion[:_MAX_TAG_LENGTH]})
    run.set_status("FINISHED")
    if version := (tags := run.tags()).get(VERSION):
        for key, value in ((LATEST_RUN, run.id), (OUTCOME, outcome)):
            run.store.client.set_model_version_tag(tags[NAME], version, key, value)
