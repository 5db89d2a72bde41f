"""The data behind a version: its files, its splits, and hashes of the rows that it learned from.

They are recorded beside the version's run, so that the gate can find the splits again and tell which rows are new.
"""

import json
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.errors import InputError
from widedeep.core.files import read_json, remove_unused, write_json
from widedeep.data.examples import examples_of
from widedeep.data.formats.paths import resolve_files, source_name
from widedeep.data.ingest import ingest
from widedeep.data.splits.folder import Splits
from widedeep.data.values.hashes import row_hashes
from widedeep.serving.folder import ModelFolder
from widedeep.tracking import tags
from widedeep.tracking.runs import Run
from widedeep.tracking.store import Store, fetch_artifact

MAX_HASHES = 1_000_000
_HIGHEST = 2**64 - 1
FORMAT_VERSION = 1
_DATA = "lineage/data.json"
_SEEN = "lineage/seen_rows.npz"  # by the holdout model
_SEEN_IN_REFIT = "lineage/refit_rows.npz"


@dataclass(frozen=True)
class SeenRows:
    """Every hash up to `limit`. Of many rows that is a sample, and any other rows can be sampled the same way."""

    columns: list[str]  # in the order in which they are hashed
    hashes: np.ndarray  # sorted
    limit: int = _HIGHEST
    is_complete: bool = True  # false if the rows of a model that it was warm-started from are unknown

    def joined(self, hashes: np.ndarray, limit: int = _HIGHEST, *, is_complete: bool = True) -> "SeenRows":
        limit = min(limit, self.limit)
        both = np.concatenate([self.hashes, hashes])
        # NumPy's own union takes over ten times as long.
        kept = pl.Series(both[both <= np.uint64(limit)]).sort().unique(maintain_order=True).to_numpy()
        if len(kept) > MAX_HASHES:
            kept, limit = kept[:MAX_HASHES], int(kept[MAX_HASHES - 1])
        return SeenRows(self.columns, kept, limit, self.is_complete and is_complete)

    def hashes_of(self, rows: pl.DataFrame) -> np.ndarray:
        return row_hashes(rows, self.columns, self.columns.index)

    def share_of(self, batches: Iterable[pl.DataFrame]) -> float | None:
        """The share of these canonical rows that the model has seen. None if too few are in the sample to tell."""
        hashes = np.concatenate(list(map(self.hashes_of, batches)))
        sampled = hashes[hashes <= np.uint64(self.limit)]
        return float(np.isin(sampled, self.hashes).mean()) if len(sampled) else None


def identifying_columns(config: Config) -> list[list[str]]:
    """What tells rows apart: all that a split holds, an id or a time included; and the inputs, which any file has."""
    split = config.data.split
    stored = sorted({*config.data.own_types, *filter(None, [split.column, split.group])}, key=config.data.first_name)
    needed = sorted(examples_of(config.data).identity or config.required_types, key=config.data.first_name)
    return [stored] if stored == needed else [stored, needed]


def hash_seen_rows(config: Config, splits: Splits, inherited: Sequence[SeenRows] | None) -> list[SeenRows]:
    """`inherited` is that of the model that this one was warm-started from, or None if there is no such model."""
    found = [SeenRows(columns, np.zeros(0, np.uint64)) for columns in identifying_columns(config)]
    for split in ("train", "validation"):  # early stopping learns from the validation rows too
        for batch in splits.batches(split, [name for seen in found for name in seen.columns], rows=1 << 18):
            found = [seen.joined(seen.hashes_of(batch)) for seen in found]
    return found if inherited is None else [_with_inherited(seen, inherited, config.data) for seen in found]


def _with_inherited(seen: SeenRows, inherited: Sequence[SeenRows], data: DataConfig) -> SeenRows:
    names = list(map(data.first_name, seen.columns))
    if parent := next((item for item in inherited if list(map(data.first_name, item.columns)) == names), None):
        return seen.joined(parent.hashes, parent.limit, is_complete=parent.is_complete)
    return replace(seen, is_complete=False)


def save_seen_rows(seen: Sequence[SeenRows], path: Path) -> None:
    sets = [{"columns": item.columns, "limit": item.limit, "is_complete": item.is_complete} for item in seen]
    about = json.dumps({"format_version": FORMAT_VERSION, "sets": sets})
    np.savez(path, *(item.hashes for item in seen), about=np.array(about))


def load_seen_rows(path: Path | None) -> list[SeenRows]:
    """Empty if the file is absent or can't be read, which only means that the rows are unknown."""
    if path is None:
        return []
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            about = json.loads(arrays["about"].item())
            sets = about["sets"] if about["format_version"] == FORMAT_VERSION else []
            return [SeenRows(hashes=arrays[f"arr_{index}"], **item) for index, item in enumerate(sets)]
    except (EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return []


@contextmanager
def scratch_folder(project: Project) -> Iterator[Path]:
    """On the project's disk, since splits that are made again may not fit in the system's temporary folder."""
    folder = project.cache / "scratch"
    folder.mkdir(parents=True, exist_ok=True)
    remove_unused(folder)  # what killed commands left
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        yield Path(scratch)


def write_lineage(folder: Path, model: ModelFolder, splits: Splits, store: Store, parent_run: str | None) -> None:
    """Write the artifacts into `folder`, which stands for the root of a run's. `parent_run` is a warm start's."""
    about = {split: {"rows": splits.rows(split), "digest": splits.digest(split)} for split in splits.names}
    write_json(folder / _DATA, {"format_version": FORMAT_VERSION, "files": splits.sources, "splits": about})
    records = [(_SEEN, splits, not model.config.data.split.is_refit)]
    records += [(_SEEN_IN_REFIT, splits.for_refit(), True)] if model.record.refit_rows else []
    for name, rows, from_refit in records:
        inherited = seen_rows_of(store, parent_run, folder.parent, refit=from_refit)
        save_seen_rows(
            hash_seen_rows(model.config, rows, inherited if model.record.parent_digest else None), folder / name
        )


def seen_rows_of(store: Store, run_id: str | None, scratch: Path, *, refit: bool = False) -> list[SeenRows]:
    """Those of the run's holdout model or, with `refit`, of the model that it ships."""
    path = fetch_artifact(store, run_id, _SEEN_IN_REFIT, scratch / str(run_id)) if refit else None
    return load_seen_rows(path or fetch_artifact(store, run_id, _SEEN, scratch / str(run_id)))


def source_files_of(store: Store, run_id: str | None, scratch: Path) -> list[str]:
    return list(source_digests_of(store, run_id, scratch))


def source_digests_of(store: Store, run_id: str | None, scratch: Path) -> dict[str, str]:
    """The digest of each file that the run's splits were made from, by its name, if they were recorded."""
    with suppress(ValueError, KeyError):
        if path := fetch_artifact(store, run_id, _DATA, scratch / str(run_id)):
            return read_json(path)["files"]
        if run := Run.find(store, run_id):  # until it is registered a run has only the tag, which may be cut short
            return json.loads(run.tags()[tags.SOURCE_FILES])
    return {}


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
                for split in splits.names:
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
