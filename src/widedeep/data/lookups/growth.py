"""Telling which lines have been added to files since they were read, so that only those need be read."""

import hashlib
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from widedeep.data.formats.paths import is_partition
from widedeep.data.lookups.base import Status, TableSource, status_of

_BLOCK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 14
_MAX_ADDED_BYTES = 1 << 28
REST_SECONDS = 60.0  # without a change, after which a file counts as complete


class Mark(NamedTuple):
    """The bytes of a file that have been read."""

    status: Status
    size: int
    digest: bytes


class Growth(NamedTuple):
    """What a source has gained, as pairs of `files`: one to read, and one with the leading rows to skip in it.

    A new file is read whole. Added lines are read behind their file's first lines, which show its header and format.
    """

    files: list[tuple[TableSource, TableSource]]
    marks: dict[Path, Mark]  # of the files that aren't new


def is_at_rest(modified_ns: int) -> bool:
    return time.time() - modified_ns / 1e9 >= REST_SECONDS


def marks_of(source: TableSource, known: Mapping[Path, Mark]) -> dict[Path, Mark]:
    """The `known` marks, and those of the source's other files. Empty if one has changed since it was found."""
    marks = dict(known)
    for path in source.files.keys() - known.keys():
        with path.open("rb") as file:
            marks[path] = Mark(
                source.statuses[path], source.statuses[path].size, hashlib.file_digest(file, "sha256").digest()
            )
        if status_of(path) != source.statuses[path]:
            return {}
    return marks


def growth_of(source: TableSource, marks: Mapping[Path, Mark], scratch: Path) -> Growth | None:
    """None if a file is gone, or has changed otherwise than by further lines.

    A last line waits for its line break, until the file is at rest.
    """
    if not marks.keys() <= source.files.keys():
        return None

    def copy(path: Path, content: bytes) -> TableSource:
        own = Path(tempfile.mkdtemp(dir=scratch), *filter(is_partition, path.parent.parts), path.name)
        own.parent.mkdir(parents=True, exist_ok=True)
        own.write_bytes(content)
        return replace(source, files={own: source.files[path]})

    growth = Growth([], dict(marks))
    for path, name in source.files.items():
        if path not in marks:
            growth.files.append((replace(source, files={path: name}), replace(source, files={})))
        elif marks[path].status != source.statuses[path] or marks[path].size < marks[path].status.size:
            if not (read := _added_lines(path, marks[path], source.statuses[path])):
                return None
            head, lines, growth.marks[path] = read
            growth.files.append((copy(path, head + lines), copy(path, head)))
    return growth


def _added_lines(path: Path, mark: Mark, status: Status) -> tuple[bytes, bytes, Mark] | None:
    if not 0 <= status.size - mark.size <= _MAX_ADDED_BYTES:
        return None
    with path.open("rb") as file:
        digest, block = hashlib.sha256(), b""
        for start in range(0, mark.size, _BLOCK_BYTES):
            digest.update(block := file.read(min(_BLOCK_BYTES, mark.size - start)))
        if digest.digest() != mark.digest or not block.endswith(b"\n"):
            return None
        lines = file.read(status.size - mark.size)
        if not is_at_rest(status.modified):
            lines = lines[: lines.rfind(b"\n") + 1]
        digest.update(lines)
        file.seek(0)
        head = file.read(min(_HEAD_BYTES, mark.size) - 1) + file.readline()
    return head, lines, Mark(status, mark.size + len(lines), digest.digest())
