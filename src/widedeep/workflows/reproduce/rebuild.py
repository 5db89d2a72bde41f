"""Training a version again in a folder of its own, from its stored settings and the very files that it read."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from widedeep.core.config.project import Project
from widedeep.core.config.section import Section
from widedeep.core.digests import file_digest
from widedeep.core.errors import InputError, located
from widedeep.core.files import atomic_folder, remove_unused
from widedeep.core.terminal import say, silenced
from widedeep.data.formats.paths import resolve_files, source_name
from widedeep.data.splits.folder import Splits
from widedeep.serving.folder import OWN_MODEL_FN, ModelFolder
from widedeep.tracking import registry, tags
from widedeep.tracking.commits import uncommitted_settings
from widedeep.tracking.gate.versions import Version
from widedeep.tracking.lineage import source_digests_of
from widedeep.tracking.model_uris import download_model
from widedeep.tracking.run_queries import list_runs
from widedeep.tracking.store import Store
from widedeep.workflows.experiment import Experiment
from widedeep.workflows.fingerprints import outside_files
from widedeep.workflows.parents import find_parent
from widedeep.workflows.provenance import named_files
from widedeep.workflows.reproduce.comparison import Reproduction
from widedeep.workflows.reproduce.files import FileSearch

_Section = TypeVar("_Section", bound=Section)


def reproduce(project: Project, name: str, number: str, out: Path | None, data: Sequence[str] = ()) -> Reproduction:
    """Leaves its files, model/ and reports/ in `out`, by default in the cache. `data` names copies of its files."""
    _check_absent(out)
    remove_unused(project.cache / "reproduced")
    folder = (out or project.cache / "reproduced" / f"{name}-{number}").resolve()
    with located("--data"):
        given = resolve_files(data, Path.cwd())
    store = Store.of(project)
    version = Version.load(store, project, name, number)
    made = store.client.get_model_version(name, number).creation_timestamp / 1000
    record = version.model.record
    with located(f"Version {number} of {name}"):
        if not record.split_digests:
            raise InputError("it was imported, so there is no training to repeat.")
        parent = _parent_of(version.model, project, store)
        with atomic_folder(folder) as draft:
            rebuild = _Rebuild(version, FileSearch(project, given, record.git_commit, made), draft)
            report = Reproduction(name=name, version=number, commit=record.git_commit)
            report.uncommitted_settings = uncommitted_settings(project.root, record.git_commit, version.model.config)
            rebuild.run(parent, report)
            report.folder = str(folder / rebuild.own.root.relative_to(draft))
            _check_absent(out)  # again, as training takes long and the draft is about to take its place
    return report


def _check_absent(out: Path | None) -> None:
    if out and out.resolve().exists():  # resolved, as absent/../conf leads to a folder although it names none
        raise InputError(f"{out} is in the way.", place="--out", fix="Name a new folder")


@dataclass
class _Rebuild:
    """The model's digest covers its settings. So they stay as they are, and the files are put where they name them."""

    version: Version
    search: FileSearch
    folder: Path

    def __post_init__(self) -> None:
        self.config, self.project = self.version.model.config, self.search.project
        self.named = named_files(self.config)
        paths = [*self.named.values(), (self.config.model.model_fn or "").rpartition(":")[0]]
        root = self.folder.joinpath(*["project"] * max(Path(path).parts.count("..") for path in paths))
        root.mkdir(parents=True, exist_ok=True)  # so deep that no setting leads out of the folder
        self.own = Project(root, root)

    def run(self, parent: ModelFolder | None, report: Reproduction) -> None:
        stored, own = self.version.model, self.own
        report.files = self._restore_named_files()
        report.unrecorded_files = [name for key, name in self.named.items() if key not in stored.record.files]
        self._restore_model_fn()
        experiment = Experiment(own, self.config)
        experiment.splits, experiment.parent = self._ingest(report), parent

        from widedeep.model.training.threads import fix_threads  # which imports TensorFlow

        fix_threads(stored.record.threads or self.config.training.threads)
        say(f"Training version {self.version.number} again.")
        experiment.prepare(own.encoded)
        rebuilt = experiment.train(own.model)
        report.compare(self.version, rebuilt, experiment.splits, experiment.evaluate(rebuilt, own.reports))
        for large in (own.splits, own.encoded, own.local):
            shutil.rmtree(large, ignore_errors=True)

    def _ingest(self, report: Reproduction) -> Splits:
        data, root = self.config.data, self.own.root
        if digests := source_digests_of(self.version.store, self.version.run_id, self.own.cache):
            found = self.search.restore(self._by_todays_names(digests), lambda name: root / self._inside(name))
            report.files |= found
            data = self._with_files_inside(data if data.files else data.model_copy(update={"files": list(found)}))
        else:
            report.unrecorded_files.append("its data")
            root = self.project.root
            data = data.model_copy(update={"files": [str(path) for path in self.search.given] or data.files})
            if not _are_there(data.files, root):
                cause = "it has no record of its files, as when it was fitted in Python."
                raise InputError(cause, fix="Give the same rows, in the same order, with --data FILE")
        return Experiment(self.own, self.config.model_copy(update={"data": data}), root).ingest(self.own.splits)

    def _by_todays_names(self, digests: dict[str, str]) -> dict[str, str]:
        """A file outside the project, such as ~/data.csv, has another full path on another machine."""
        today = {}
        if any(Path(name).is_absolute() and not Path(name).exists() for name in digests):
            with suppress(InputError):
                paths = (path for _, path in outside_files("ingest", self.config, self.project.root))
                today = {(path.name, file_digest(path)): source_name(path, self.project.root) for path in paths}
        return {
            today.get((Path(name).name, digest), name) if Path(name).is_absolute() else name: digest
            for name, digest in digests.items()
        }

    def _inside(self, name: str) -> str:
        """Where a data file or a pattern goes, which may have led out of the project."""
        path = Path(source_name(self.project.root / Path(name).expanduser(), self.project.root))
        return (Path("outside", *path.parts[1:]) if path.is_absolute() else path).as_posix()

    def _with_files_inside(self, section: _Section) -> _Section:
        """The data's settings, or those of a table among them."""
        changed: dict[str, object] = {}
        for key, value in section:
            if key in ("files", "validation_files", "test_files"):
                changed[key] = [self._inside(pattern) for pattern in value]
            elif key in ("joins", "aggregates"):
                changed[key] = [self._with_files_inside(table) for table in value]
        return section.model_copy(update=changed)

    def _restore_named_files(self) -> dict[str, str]:
        digests = {name: self.version.model.record.files.get(key) for key, name in self.named.items()}
        for name in [name for name in digests if Path(name).is_absolute()]:
            _check_in_place(Path(name), digests.pop(name))
        return self.search.restore(digests, lambda name: Path(os.path.normpath(self.own.root / name)))

    def _restore_model_fn(self) -> None:
        """The model has a copy of its file. What that file imports comes from the project as it is now."""
        if not (location := (self.config.model.model_fn or "").rpartition(":")[0]):
            return
        say(f"This runs the version's own code, {self.config.model.model_fn}.")
        copy, is_file = self.version.model.path / OWN_MODEL_FN, location.endswith(".py")
        if Path(location).is_absolute():
            _check_in_place(Path(location), file_digest(copy), f"Copy {copy} there")
            return
        path = Path(os.path.normpath(self.own.root / (location if is_file else OWN_MODEL_FN)))
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(copy, path)
        sys.path.append(str((self.project.root / location).parent if is_file else self.project.root))
        if not is_file and (spec := importlib.util.spec_from_file_location(location, path)) and spec.loader:
            sys.modules[location] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[location])


def _are_there(patterns: Sequence[str], root: Path) -> bool:
    with suppress(InputError):
        return bool(resolve_files(patterns, root))
    return False


def _check_in_place(path: Path, digest: str | None, fix: str = "Put it back as it was") -> None:
    if not path.is_file() or digest not in (None, file_digest(path)):
        raise InputError(f"its settings name {path} by its full path, and that file has changed or is gone.", fix=fix)


def _parent_of(model: ModelFolder, project: Project, store: Store) -> ModelFolder | None:
    """The model that it was warm-started from, by its digest: an alias in the settings has probably moved since."""
    if not (digest := model.record.parent_digest):
        return None
    for uri in _uris_of(store, digest):
        with suppress(InputError):
            parent = download_model(store, project, uri)
            if uri != model.config.training.warm_start:
                say(f"Its warm start, {model.config.training.warm_start}, was then {uri}.")
            return parent
    with suppress(InputError), silenced():
        if (named := find_parent(project, model.config)) and digest in (named.digest, named.holdout.digest):
            return named
    raise InputError(
        f"it was warm-started from {model.config.training.warm_start}, then the model {digest}, which is gone.",
        fix="If you have that model's folder, register it",
    )


def _uris_of(store: Store, digest: str) -> Iterator[str]:
    if digest.isalnum():
        for name in registry.registered_names(store):
            yield from (f"models:/{name}/{found.version}" for found in registry.versions_of(store, name, digest))
        runs = list_runs(store, query=f"tags.`{tags.MODEL_DIGEST}` = '{digest}'")
        yield from (run.tags.get(tags.MODEL_URI, f"runs:/{run.id}/weights") for run in runs)
