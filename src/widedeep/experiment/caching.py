"""Splits and encoded data for runs outside the pipeline: made once, shared, and apart from DVC's outputs."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from widedeep.artifact.folder import ModelFolder
from widedeep.columns.encoded import EncodedData
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.experiment.fingerprints import code_digest, fingerprint
from widedeep.sources.ingest import ingest
from widedeep.sources.splits import Splits
from widedeep.support.digests import digest_of
from widedeep.support.files import remove_unused


def ingest_project(project: Project, config: Config, out: Path) -> Splits:
    return ingest(config.data, project.root, out, cache=project.cache / "files", code_version=code_digest("ingest"))


def cached_splits(project: Project, config: Config) -> Splits:
    folder = project.cache / "splits" / digest_of(config.data.plain(), fingerprint("ingest", config, project))
    _make_once(folder, lambda: ingest_project(project, config, folder))
    return Splits(folder)


def cached_encoding(project: Project, config: Config, splits: Splits, parent: ModelFolder | None) -> EncodedData:
    folder = (
        project.cache
        / "encoded"
        / digest_of(
            splits.digest("train"),
            splits.digest("validation"),
            config.data.plain(),
            config.features.plain()["columns"],
            fingerprint("prepare", config, project, parent.digest if parent else None),
        )
    )

    def encode() -> None:
        from widedeep.experiment.prepare import prepare

        prepare(config, splits, folder, root=project.root, parent=parent)

    _make_once(folder, encode)
    return EncodedData(folder)


def _make_once(folder: Path, make: Callable[[], object]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            remove_unused(folder.parent)
            make()
        folder.touch()
