"""Finding the files that settings name. The pipeline's run with nothing to do uses this, so it needs no Polars."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from widedeep.sources.partitions import is_partition, without_replaced_files
from widedeep.support.errors import InputError, suggest

_BESIDE_DATA = re.compile(r".*\.(dvc|crc)|~\$.*|_SUCCESS|_(common_)?metadata|_(started|committed)_\w+")
_LOG_FOLDERS = {"_delta_log", "_spark_metadata", "_temporary"}


def resolve_files(patterns: Sequence[str], root: Path) -> list[Path]:
    """The files that paths, folders and globs name: pattern by pattern, sorted within each, and each file once."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        matches = _matches(Path(pattern).expanduser(), root)
        if not matches:
            raise InputError(f"No file matches {pattern!r} in {root}. {_way_out(root / Path(pattern).expanduser())}")
        for path in matches:
            found.setdefault(path.resolve(), path)
    return list(found.values())


def source_name(path: Path, root: Path) -> str:
    """What a file is called in outputs: the same in every copy of the project."""
    path, root = Path(os.path.normpath(path.absolute())), Path(os.path.normpath(root.absolute()))
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _matches(pattern: Path, root: Path) -> list[Path]:
    path = root / pattern
    if path.is_dir():
        files = [file for file in path.rglob("*") if _is_data(file) and not _is_hidden(file.relative_to(path))]
    elif path.exists():  # before globbing, as a real name may hold brackets
        return [path]
    else:
        names = glob.glob(str(pattern), root_dir=root, recursive=True)  # noqa: PTH207 (Path.glob refuses absolute ones)
        files = [root / name for name in names if _is_data(root / name)]
    return sorted(without_replaced_files(files))


def _is_data(path: Path) -> bool:
    """Whether this isn't one of the files that DVC, Spark and Excel leave beside data, nor an empty part."""
    if not path.is_file() or _BESIDE_DATA.fullmatch(path.name) or _LOG_FOLDERS.intersection(path.parts):
        return False
    return not (path.name.startswith("part-") and not path.stat().st_size)


def _is_hidden(relative: Path) -> bool:
    return any(part.startswith((".", "_")) and not is_partition(part) for part in relative.parts)


def _way_out(path: Path) -> str:
    if any(Path(f"{place}.dvc").is_file() for place in (path, *path.parents)):
        return "DVC tracks it: run `dvc pull` or `dvc checkout`."
    if path.is_dir():
        return "That folder holds no data yet."
    neighbours = sorted(file.name for file in path.parent.glob("[!.]*"))
    return suggest(path.name, neighbours) if neighbours else "Check the path."
