"""Tables that are saved as folders: the columns that Hive's folder names hold, and a Delta table's current files."""

import json
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from widedeep.support.errors import InputError

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_DELTA_LOG = "_delta_log"


def is_partition(folder: str) -> bool:
    return "=" in folder[1:]


def partition_values(path: Path) -> dict[str, str | None]:
    """The columns that the folders directly above a file name: `region=north/part-0.parquet` has a `region`."""
    folders = list(takewhile(is_partition, reversed(path.parent.parts)))
    pairs = (folder.split("=", 1) for folder in reversed(folders))
    return {unquote(name): None if value == _NULL_PARTITION else unquote(value) for name, value in pairs}


def without_replaced_files(files: list[Path]) -> list[Path]:
    """`files`, less those that lie in a Delta table but are no part of its latest version."""
    folders = {folder for parent in {file.parent for file in files} for folder in (parent, *parent.parents)}
    for table in sorted(folder for folder in folders if (folder / _DELTA_LOG).is_dir()):
        if (current := _current_files(table)) is not None:
            files = [file for file in files if file in current or not file.is_relative_to(table)]
    return files


def _current_files(table: Path) -> set[Path] | None:
    """By the table's log. None if that names no file at all."""
    way_out = "Export the table as plain Parquet files"
    added: dict[str, Any] = {}
    is_table = is_mapped = False
    try:
        for action in _actions(table / _DELTA_LOG):
            if about := action.get("metaData"):
                is_mapped = dict(about.get("configuration") or {}).get("delta.columnMapping.mode", "none") != "none"
            is_mapped |= bool(action.get("sidecar"))
            if entry := action.get("add"):
                added[entry["path"]], is_table = entry.get("deletionVector"), True
            elif (entry := action.get("remove")) and added.get(entry["path"]) == entry.get("deletionVector"):
                added.pop(entry["path"], None)
    except (ValueError, KeyError, OSError) as error:
        raise InputError(f"The log of the Delta table {table} can't be read ({error}).", fix=way_out) from None
    if is_mapped or any(added.values()):
        cause = f"The Delta table {table} has deletion vectors, column mapping or sidecars, which aren't read."
        raise InputError(cause, fix=way_out)
    current = {table / unquote(path) for path in added}
    if lost := sorted(file for file in current if not file.is_file()):
        raise InputError(f"The Delta table {table} lacks its file {lost[0].name}.", fix="Copy the whole table again")
    return current if is_table else None


def _actions(log: Path) -> Iterator[dict[str, Any]]:
    """Those of the latest checkpoint, and of each commit after it. Their names start with a version of 20 digits."""
    checkpoints = sorted(log.glob("*.checkpoint*.parquet"))
    version = checkpoints[-1].name[:20] if checkpoints else ""
    for checkpoint in checkpoints:
        if checkpoint.name.startswith(version):
            from pyarrow import parquet

            # A checkpoint's removals are of files that it doesn't add.
            yield from (row | {"remove": None} for row in parquet.ParquetFile(checkpoint).read().to_pylist())
    commits = [commit for commit in sorted(log.glob("*.json")) if commit.stem.isdigit() and commit.stem > version]
    for number, commit in enumerate(commits, int(version or -1) + 1):
        if int(commit.stem) != number:
            raise ValueError(f"version {number} is missing")
        yield from map(json.loads, filter(str.strip, commit.read_text(encoding="utf-8").split("\n")))
