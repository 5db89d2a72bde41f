"""The data behind a version: recording it beside the version's run, and finding the splits again by their digests."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from widedeep.artifact.folder import ModelFolder
from widedeep.config.data import DataConfig
from widedeep.config.project import Project
from widedeep.experiment.seen_rows import SeenRows, hash_seen_rows, load_seen_rows, save_seen_rows
from widedeep.sources.ingest import ingest
from widedeep.sources.paths import resolve_files, source_name
from widedeep.sources.splits import SPLITS, Splits
from widedeep.support.errors import InputError
from widedeep.support.files import read_json, remove_unused, write_json
from widedeep.tracking import tags
from widedeep.tracking.artifacts import fetch_artifact
from widedeep.tracking.runs import Run
from widedeep.tracking.store import Store

FORMAT_VERSION = 1
_DATA = "lineage/data.json"
_SEEN = "lineage/seen_rows.npz"


@contextmanager
def scratch_folder(project: Project) -> Iterator[Path]:
    """On the project's disk, since splits that are made again may not fit in the system's temporary folder."""
    folder = project.cache / "scratch"
    folder.mkdir(parents=True, exist_ok=True)
    remove_unused(folder)  # what killed commands left
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        yield Path(scratch)


def write_lineage(folder: Path, model: ModelFolder, splits: Splits, inherited: list[SeenRows] | None) -> None:
    """Write the artifacts into `folder`, which stands for the root of a run's."""
    about = {split: {"rows": splits.rows(split), "digest": splits.digest(split)} for split in SPLITS}
    write_json(folder / _DATA, {"format_version": FORMAT_VERSION, "files": splits.sources, "splits": about})
    save_seen_rows(hash_seen_rows(model.config, splits, inherited), folder / _SEEN)


def seen_rows_of(store: Store, run_id: str | None, scratch: Path) -> list[SeenRows]:
    return load_seen_rows(fetch_artifact(store, run_id, _SEEN, scratch / str(run_id)))


def source_files_of(store: Store, run_id: str | None, scratch: Path) -> list[str]:
    """The names of the files that the run's splits were made from, if they were recorded."""
    with suppress(ValueError, KeyError):
        if path := fetch_artifact(store, run_id, _DATA, scratch / str(run_id)):
            return list(read_json(path)["files"])
        if run := Run.find(store, run_id):  # until it is registered a run has only the tag, which may be cut short
            return list(json.loads(run.tags()[tags.SOURCE_FILES]))
    return []


def as_it_was(data: DataConfig, files: list[str], root: Path) -> DataConfig:
    """The settings without the files that their globs have gained since, as each day's do."""
    if not files:
        return data
    kept = {}
    for key in ("files", "validation_files", "test_files"):
        names = [source_name(path, root) for path in resolve_files(getattr(data, key), root)]
        kept[key] = [name for name in names if name in files]
    return data.model_copy(update=kept)


def find_splits(
    project: Project, model: ModelFolder, test_digest: str | None, files: list[str], scratch: Path
) -> Splits | None:
    """The splits with that test split or, where none is recorded, those that the model was trained on."""
    wanted: Mapping[str, str] = {"test": test_digest} if test_digest else model.record.split_digests
    if not wanted:
        return None
    for folder in _folders_of_splits(project, model, files, scratch):
        with suppress(InputError):
            splits = Splits(folder)
            if all(splits.digest(split) == digest for split, digest in wanted.items()):
                for split in SPLITS:
                    splits.scan(split)  # which refuses a split that has lost a file
                return splits
    return None


def _folders_of_splits(project: Project, model: ModelFolder, files: list[str], scratch: Path) -> Iterator[Path]:
    yield project.splits
    yield from sorted((project.cache / "splits").glob("[!.]*/"))
    try:
        made = ingest(as_it_was(model.config.data, files, project.root), project.root, scratch / "splits")
    except InputError:
        return
    yield made.folder
