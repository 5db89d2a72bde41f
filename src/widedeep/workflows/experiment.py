"""Ingest, prepare, train and evaluate for one config. The pipeline, `train`, sweeps and `fit` all go through here."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.digests import digest_of
from widedeep.core.files import remove_unused
from widedeep.data.ingest import ingest
from widedeep.data.splits.folder import Splits
from widedeep.features.encoded import EncodedData
from widedeep.model.training.workers import ALONE
from widedeep.serving.folder import ModelFolder, Record
from widedeep.workflows.fingerprints import code_digest, fingerprint
from widedeep.workflows.provenance import with_provenance


class Experiment:
    """Each step writes the folder that it is given, and imports TensorFlow only if it needs it.

    `splits` and `encoded` may be set to existing ones. Otherwise they are made on first use, in the project's cache,
    where all runs outside the pipeline share them.
    """

    def __init__(self, project: Project, config: Config, root: Path | None = None) -> None:
        """The files that the config names are relative to `root`, by default the project's."""
        self.project, self.config, self._root = project, config, root or project.root

    @cached_property
    def parent(self) -> ModelFolder | None:
        """The model that `training.warm_start` names."""
        if not self.config.training.warm_start:
            return None
        from widedeep.workflows.parents import find_parent  # which imports MLflow

        return find_parent(self.project, self.config)

    @cached_property
    def splits(self) -> Splits:
        return Splits(self._cached("splits", [self.config.data.plain(), self.fingerprint("ingest")], self.ingest))

    @cached_property
    def encoded(self) -> EncodedData:
        read = [split for split in self.splits.names if self.config.data.split.is_refit or "test" not in split]
        key = [*map(self.splits.digest, read), self.config.data.plain()]
        key += [self.config.features.plain()["columns"], self.fingerprint("prepare")]
        return EncodedData(self._cached("encoded", key, self.prepare))

    def fingerprint(self, step: str) -> dict[str, Any]:
        """What a step depends on besides its settings and the step before it."""
        parent = self.parent if step in ("prepare", "train") else None
        return fingerprint(step, self.config, self.project) | ({"parent": parent.digest} if parent else {})

    def ingest(self, out: Path) -> Splits:
        cache, code = self.project.cache / "files", code_digest("ingest")
        self.splits = ingest(self.config.data, self._root, out, cache=cache, code_version=code)
        return self.splits

    def prepare(self, out: Path) -> EncodedData:
        splits, parent = self.splits, self.parent  # first, so that bad input is refused without waiting for TensorFlow
        from widedeep.workflows.prepare import prepare

        self.encoded = prepare(self.config, splits, out, root=self._root, parent=parent)
        return self.encoded

    def train(self, out: Path, origin: Record | None = None, **options: Any) -> ModelFolder:
        """`origin` and `options` are those of `workflows.train.train`."""
        encoded = self.encoded
        from widedeep.workflows.train import train

        origin = with_provenance(origin or Record(), self.config, self._root, options.get("workers", ALONE).count)
        return train(self.config, encoded, out, root=self._root, parent=self.parent, origin=origin, **options)

    def evaluate(self, model: ModelFolder, out: Path) -> dict[str, dict[str, float]]:
        from widedeep.evaluation.report import evaluate

        return evaluate(model, self.splits, out, self.config.report, self._root)

    def _cached(self, kind: str, key: list[Any], make: Callable[[Path], object]) -> Path:
        folder = self.project.cache / kind / digest_of(*key)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                remove_unused(folder.parent)
                make(folder)
            folder.touch()
        return folder
