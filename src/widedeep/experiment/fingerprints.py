"""What each step depends on besides its settings and the step before it: code, libraries and outside files."""

import ast
import re
import sys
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
from widedeep.support.files import write_text
from widedeep.support.functions import function_file

# Each step's first module, the packages that reach it only through the data that it is given, and its libraries.
_STEPS = {
    "ingest": ("sources.ingest", (), ["numpy", "polars", "pyarrow"]),
    "prepare": ("experiment.prepare", ("sources", "artifact"), ["numpy", "polars", "pyarrow", "tensorflow"]),
    "train": ("experiment.train", ("sources", "experiment.fingerprints"), ["numpy", "keras", "onnx", "tensorflow"]),
    "evaluate": ("experiment.evaluate", ("sources",), ["numpy", "onnxruntime", "tensorflow"]),
    "register": ("experiment.recording", ("sources",), []),
    "baseline": ("baseline.fitting", ("sources", "artifact"), ["numpy", "scikit-learn"]),
}
# Later steps look rows up in side tables, and draw negatives and candidates from the event log, themselves.
_USED_AFTER_INGEST = ("sources.events", "sources.joins", "sources.tables", "sources.timeline")
_SOURCES = Path(widedeep.__file__).parent
_PROSE = re.compile(r"[A-Za-z]+,? [A-Za-z]+,? [A-Za-z]+")


@cache
def code_digest(step: str) -> str:
    """Of the code that computes a step's output and of its libraries' versions, but not of comments or messages."""
    first, upstream, libraries = _STEPS[step]
    modules: dict[str, str] = {}
    pending = [first]
    while pending:
        name = pending.pop()
        path = _SOURCES.joinpath(*name.split("."))
        path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        is_own = name.startswith(_USED_AFTER_INGEST) or not name.startswith(("support", *upstream))
        if name not in modules and is_own and path.is_file():
            modules[name], imported = _without_wording(path.read_text(encoding="utf-8"))
            pending += imported
            if name == "sources.formats.registry":  # which imports the formats by name
                pending += [f"sources.formats.{kind}" for kind in get_args(FileKind)]
    return digest_of(modules, [_installed_version(name) for name in libraries])


def remembered_code_digest(step: str, project: Project) -> str:
    """`code_digest`, which the project's processes work out once between them: parsing the code takes half a second."""
    libraries = [_installed_version(name) for name in _STEPS[step][2]]
    memo = project.digest_memo / digest_of(step, _sources_digest(), libraries, sys.version)
    if not memo.exists():
        write_text(memo, code_digest(step))
    return memo.read_text()


@cache
def _sources_digest() -> str:
    return digest_of(
        [(path.relative_to(_SOURCES).as_posix(), file_digest(path)) for path in sorted(_SOURCES.rglob("*.py"))]
    )


@cache
def _without_wording(source: str) -> tuple[str, list[str]]:
    """A module's syntax with its docstrings and messages left out, and the names that it imports from this package."""
    parts: list[object] = []
    imported: list[str] = []
    pending: list[Any] = [ast.parse(source)]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            kept = [item for item in node if not _is_for_readers(item)]
            parts.append(len(kept))
            pending += kept
        elif not isinstance(node, ast.AST):
            parts.append(node)
        elif not _is_message(node):
            parts.append(type(node).__name__)
            pending += [value for _, value in ast.iter_fields(node)]
            if isinstance(node, ast.ImportFrom) and (module := node.module or "").startswith("widedeep."):
                module = module.removeprefix("widedeep.")
                imported += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return repr(parts), imported


def _is_for_readers(node: object) -> bool:
    """A docstring, or imports that only annotations use."""
    if isinstance(node, ast.If):
        return getattr(node.test, "id", "") == "TYPE_CHECKING" and not node.orelse
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_message(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return getattr(node.func, "id", "") in ("say", "warn", "progress")
    if isinstance(node, ast.JoinedStr):
        return any(map(_is_message, node.values))
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) and bool(_PROSE.search(node.value))
    return isinstance(node, ast.Raise)


def _installed_version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:  # as when TensorFlow is installed as tensorflow-cpu
        return None


def fingerprint(step: str, config: Config, project: Project) -> dict[str, Any]:
    files = outside_files(step, config, project.root)
    for place, path in files:
        if not path.is_file():
            raise InputError(f"{place}: there is no file {path}.")
    found = {
        "code": remembered_code_digest(step, project),
        "files": [file_digest(path, project.digest_memo) for _, path in files],
    }
    shared = {name: sources for name in config.features.deep if (sources := config.features.counted_together(name))}
    return found | ({"shared": shared} if shared and step == "prepare" else {})


def outside_files(step: str, config: Config, root: Path) -> list[tuple[str, Path]]:
    if step == "ingest":
        keys = ("files", "validation_files", "test_files")
        given = {key: patterns for key in keys if (patterns := getattr(config.data, key))}
        given |= {f"joins.{place}.files": join.files for place, join in enumerate(config.data.joins)}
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
