"""Which registered version a model is, and the figures that it had before it was served."""

import re
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from widedeep.artifact.folder import ModelFolder
from widedeep.config.project import Project
from widedeep.monitoring.realised import CALIBRATION
from widedeep.monitoring.report import Expected
from widedeep.promotion.verdict import Verdict
from widedeep.support.errors import InputError
from widedeep.tracking import registry
from widedeep.tracking.artifacts import fetch_artifact
from widedeep.tracking.locating import is_uri, locate_model
from widedeep.tracking.outages import outage_behind
from widedeep.tracking.pinning import pin
from widedeep.tracking.store import Store


@dataclass(frozen=True)
class Monitored:
    model: ModelFolder
    name: str
    version: str | None = None
    store: Store | None = None
    why_no_store: str = ""

    def expected(self) -> Expected | None:
        """The gate's figures if it was promoted, or else those on its validation rows."""
        history, record = self.model.record.history, self.model.record
        rows = record.cross_validation.rows if record.cross_validation else self.model.statistics.validation_rows
        metrics = {k: v for k, v in history.best.metrics.items() if np.isfinite(v)} if history else {}
        return self._at_promotion() or (
            Expected(source="validation", rows=rows or None, metrics=metrics) if metrics else None
        )

    def _at_promotion(self) -> Expected | None:
        if not self.store or not self.version:
            return None
        from widedeep.tracking.champions import read_champions  # which imports MLflow

        changes = reversed(read_champions(self.store, self.name).changes)
        change = next((c for c in changes if c.version == self.version and "candidate" in c.figures), None)
        if not change:
            return None
        metrics = change.figures["candidate"]
        if CALIBRATION not in metrics:
            metrics = self._calibration(metrics) | metrics
        count = re.match(r"the ([\d,]+) rows", change.rows or "")
        return Expected(source="promotion", rows=int(count[1].replace(",", "")) if count else None, metrics=metrics)

    def _calibration(self, metrics: dict[str, float]) -> dict[str, float]:
        """Older histories lack it, but the verdict with these metrics has it if the gate measured it."""
        assert self.store
        run_id = self.store.client.get_model_version(self.name, self.version).run_id
        with tempfile.TemporaryDirectory() as scratch:
            folder = fetch_artifact(self.store, run_id, "promotion", Path(scratch))
            for path in sorted(folder.glob("*.json"), reverse=True) if folder else ():
                try:
                    verdict = Verdict.model_validate_json(path.read_bytes())
                except ValueError:  # as where a metric was undefined
                    continue
                for check in verdict.checks if verdict.metrics.get("candidate") == metrics else ():
                    if check.rule == "calibration" and "candidate" in check.figures:
                        return {CALIBRATION: check.figures["candidate"]}
        return {}


def find_model(model: str, project: Project) -> Monitored:
    """An alias is looked up once, so a promotion meanwhile can't mix two versions. A folder is found by its digest."""
    store, has_mlflow = Store.of(project), find_spec("mlflow") is not None
    if is_uri(model) and not has_mlflow:
        raise InputError(f"Looking up {model} needs MLflow, which isn't installed.", fix="Name a model folder")
    if pinned := pin(model, store):
        return Monitored(locate_model(pinned.uri, project), pinned.name, pinned.version, store)
    folder = locate_model(model, project)
    name = folder.config.name
    if not has_mlflow or store.is_absent:
        return Monitored(
            folder, name, why_no_store="there is no store here" if has_mlflow else "MLflow isn't installed"
        )
    try:
        known = registry.versions_of(store, name, folder.digest)
    except Exception as error:  # a folder can be monitored while the store is down
        if not (outage := outage_behind(error)):
            raise
        return Monitored(folder, name, why_no_store=str(outage).rstrip("."))
    return Monitored(folder, name, str(known[0].version) if known else None, store)
