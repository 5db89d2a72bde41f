"""Writing to an MLflow run."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunTag

from widedeep.core.config.schema import Config
from widedeep.core.config.validation import flatten
from widedeep.core.credentials import redacted
from widedeep.core.digests import digest_of
from widedeep.core.files import to_yaml
from widedeep.data.values.problems import BadRowError
from widedeep.model.training.history import Validation
from widedeep.tracking.errors import outage_behind
from widedeep.tracking.store import Store, if_found
from widedeep.tracking.tags import ERROR

# A parameter of every run. The comparison view plots the first three that differ, by the alphabet.
ALGORITHM = "algorithm"
_MAX_VALUE_LENGTH = 500  # config.yaml, among the artifacts, has every value whole
_MAX_KEY_LENGTH = 250


def flat_parameters(config: Config) -> dict[str, Any]:
    """The settings as MLflow's UI can compare them: one entry for each column, and numbers for the layers."""
    settings = config.model_settings()
    features = config.features.model_dump(mode="json", exclude_defaults=True)
    settings["data"] = config.data.model_dump(mode="json", exclude_defaults=True, exclude={"types", "format"})
    settings["decision"] = config.decision.model_dump(mode="json", exclude_none=True)
    for side in ("wide", "deep"):
        optimizer = config.model.optimizer(side)
        settings["model"][f"{side}_optimizer"] = optimizer.model_dump(mode="json", exclude_unset=True)
    flat = flatten({key: value for key, value in settings.items() if key != "features"})
    flat["features.wide"] = config.features.wide
    for group in ("columns", "deep"):
        flat |= {f"features.{group}.{name}": value for name, value in features.get(group, {}).items()}
    units = config.model.hidden_units
    return flat | {"model.depth": len(units)} | {f"model.width_{i}": width for i, width in enumerate(units, 1)}


def safe_key(name: str, length: int = _MAX_KEY_LENGTH) -> str:
    """MLflow takes few characters in a key, and treats it as a path. A long key ends in a digest, to stay distinct."""
    key = re.sub(r"[^\w.\- ]|\.(?=\.)", lambda match: f"_{ord(match[0]):x}_", name)
    return key if len(key) <= length else f"{key[: length - 9]}_{digest_of(name)[:8]}"


def metric_key(split: str, metric: str) -> str:
    return f"{split}/{metric}"


@dataclass(frozen=True)
class Run:
    """One MLflow run, to write to.

    Its metrics `curve/NAME` are logged at each validation. `validation/NAME` and `test/NAME` are the final model's.
    """

    store: Store
    id: str

    @classmethod
    def start(
        cls, store: Store, experiment: str, *, name: str | None = None, tags: Mapping[str, object] | None = None
    ) -> "Run":
        texts = {key: str(value) for key, value in (tags or {}).items() if value is not None}
        made = store.client.create_run(store.experiment_id(experiment), tags=texts, run_name=name)
        return cls(store, made.info.run_id)

    @classmethod
    def find(cls, store: Store, run_id: str | None) -> "Run | None":
        """None if the store doesn't know the run, or it was deleted."""
        found = if_found(store.client.get_run, run_id) if run_id else None
        return cls(store, found.info.run_id) if found and found.info.lifecycle_stage == "active" else None

    @classmethod
    def tagged(cls, store: Store, experiment: str, tag: str, value: str) -> "Run | None":
        """The newest run with that tag, whose value must hold no quotes."""
        found = store.client.search_runs([store.experiment_id(experiment)], f"tags.`{tag}` = '{value}'", max_results=1)
        return cls(store, found[0].info.run_id) if found else None

    def tags(self) -> dict[str, str]:
        return self.store.client.get_run(self.id).data.tags

    def set_tags(self, tags: Mapping[str, object]) -> None:
        self.store.client.log_batch(self.id, tags=[RunTag(k, str(v)) for k, v in tags.items() if v is not None])

    def log_parameters(self, parameters: Mapping[str, Any]) -> None:
        texts = {k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in parameters.items()}
        self.store.client.log_batch(
            self.id, params=[Param(safe_key(k), v[:_MAX_VALUE_LENGTH]) for k, v in texts.items()]
        )

    def log_config(self, config: Config) -> None:
        self.log_parameters({ALGORITHM: "widedeep"} | flat_parameters(config))
        self.store.client.log_text(self.id, to_yaml(config.plain()), "config.yaml")

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        self.store.client.log_batch(self.id, metrics=[Metric(key, value, now, step) for key, value in metrics.items()])

    def log_validation(self, validation: Validation) -> None:
        metrics = {"epoch": validation.epoch, "training_loss": validation.training_loss, **validation.watched}
        # These describe the labels, so their curves would be flat.
        constant = ("accuracy_baseline", "label/mean")
        logged = {metric_key("curve", k): v for k, v in metrics.items() if v is not None and k not in constant}
        self.log_metrics(logged, validation.step)

    def lead_with(self, metric: str, validation: Validation) -> None:
        """Call it before any other metric is logged, as MLflow's comparison view plots the first that all runs have."""
        if metric in validation.metrics:
            self.log_metrics({metric_key("validation", metric): validation.metrics[metric]}, validation.step)

    def logged_steps(self, metric: str = "curve/epoch") -> set[int]:
        return {point.step for point in self.store.client.get_metric_history(self.id, metric)}

    def log_folder(self, folder: Path, name: str | None) -> None:
        self.store.client.log_artifacts(self.id, str(folder), name)

    def set_status(self, status: str) -> None:
        """RUNNING, FINISHED, FAILED or KILLED."""
        if status == "RUNNING":
            self.store.client.update_run(self.id, status=status)
        else:
            self.store.client.set_terminated(self.id, status)

    @contextmanager
    def marked_on_failure(self) -> Iterator[None]:
        """End the run as FAILED if the block raises, or as KILLED after Ctrl-C."""
        try:
            yield
        except Exception as error:
            if not outage_behind(error):
                with suppress(Exception):  # the failure matters more than its record
                    # A bad row's message quotes its cell, which mustn't leave the project.
                    text = f"{error.place}: a bad row." if isinstance(error, BadRowError) else str(error)
                    self.set_tags({ERROR: redacted(text)[:_MAX_VALUE_LENGTH]})
                    self.set_status("FAILED")
            raise
        except KeyboardInterrupt:
            with suppress(Exception):
                self.set_status("KILLED")
            raise
