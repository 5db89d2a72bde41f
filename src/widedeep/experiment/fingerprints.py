"""What each step depends on besides its settings and the step before it: code, libraries and outside files."""

import re
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, get_args

import widedeep
from widedeep.config.data import FileKind
from widedeep.config.features import Embedding
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.sources.paths import resolve_files
from widedeep.support.digests import digest_of, file_digest
from widedeep.support.errors import InputError
from widedeep.support.functions import function_file

_STEPS = {
    "ingest": ("widedeep.sources.ingest", ["polars", "pyarrow"]),
    "prepare": ("widedeep.experiment.prepare", ["polars", "tensorflow"]),
    "train": ("widedeep.experiment.train", ["keras", "tensorflow"]),
    "evaluate": ("widedeep.experiment.evaluate", ["tensorflow"]),
    "register": ("widedeep.experiment.recording", []),
}
_IMPORT = re.compile(r"^\s*from (widedeep[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SOURCES = Path(widedeep.__file__).parent.parent


def _source_file(module: str) -> Path:
    return _SOURCES.joinpath(*module.split(".")).with_suffix(".py")


@cache
def code_digest(step: str) -> str:
    """Of the modules that the step imports, directly or not, and of the versions of this package and its libraries."""
    entry, libraries = _STEPS[step]
    sources: dict[str, str] = {}
    pending = [entry]
    while pending:
        module = pending.pop()
        if module not in sources and _source_file(module).is_file():
            sources[module] = _source_file(module).read_text(encoding="utf-8")
            for package, names in _IMPORT.findall(sources[module]):
                pending += [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
            if module == "widedeep.sources.formats.registry":  # which imports the formats by name
                pending += [f"widedeep.sources.formats.{kind}" for kind in get_args(FileKind)]
    return digest_of(widedeep.__version__, sources, [_installed_version(name) for name in libraries])


def _installed_version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:  # as when TensorFlow is installed as tensorflow-cpu
        return None


def fingerprint(step: str, config: Config, project: Project, parent_digest: str | None = None) -> dict[str, Any]:
    files = outside_files(step, config, project.root)
    for place, path in files:
        if not path.is_file():
            raise InputError(f"{place}: there is no file {path}.")
    found = {"code": code_digest(step), "files": [file_digest(path, project.digest_memo) for _, path in files]}
    return found | ({"parent": parent_digest} if parent_digest and step in ("prepare", "train") else {})


def outside_files(step: str, config: Config, root: Path) -> list[tuple[str, Path]]:
    if step == "ingest":
        keys = ("files", "validation_files", "test_files")
        given = {key: patterns for key in keys if (patterns := getattr(config.data, key))}
        return [(f"data.{key}", path) for key, patterns in given.items() for path in resolve_files(patterns, root)]
    if step == "prepare":
        columns = config.features.columns.items()
        return [(f"features.columns.{n}.{key}", root / file) for n, c in columns for key, file in c.files.items()]
    if step != "train":
        return []
    uses = [(name, config.features.deep[name]) for name in config.deep_columns]
    files = [
        (f"features.deep.{n}.pretrained", root / u.pretrained)
        for n, u in uses
        if isinstance(u, Embedding) and u.pretrained
    ]
    if config.model.model_fn:
        files.append(("model.model_fn", function_file(config.model.model_fn, root, "model.model_fn")))
    return files
