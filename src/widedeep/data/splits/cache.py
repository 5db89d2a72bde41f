"""Typed rows of source files, kept between runs so that only new and changed files are read."""

import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from widedeep.core.digests import digest_of, file_digest
from widedeep.core.files import atomic_folder, read_json, write_json, write_text
from widedeep.data.splits.parts import StoredRows

_ENTRY_FILE = "source.json"
_ENTRY_NAME = re.compile(r"[0-9a-f]{24}-[0-9a-f]{24}")
_UNUSED_FOR_SECONDS = 7 * 86_400


class RowCache:
    """A folder with one entry for each version of a file and of the settings that it was read with."""

    def __init__(self, folder: Path) -> None:
        self._entries = folder / "rows"
        self._digests = folder / "digests"
        self._used: set[Path] = set()

    def digest(self, path: Path) -> str:
        return file_digest(path, self._digests)

    def part_digest(self, path: Path) -> str:
        return file_digest(path, self._digests, is_linked=True)

    def note(self, digest: str) -> None:
        """Remember for some weeks that an output with this digest was made here."""
        write_text(self._digests / digest, "")

    def has_noted(self, digest: str) -> bool:
        return (self._digests / digest).exists()

    def fetch(self, name: str, key: str, build: Callable[[Path], StoredRows]) -> tuple[Path, StoredRows]:
        """The folder and description of a file's rows, which `build` writes unless they are there, undamaged."""
        entry = self._entries / f"{digest_of(name)}-{key}"
        self._used.add(entry)
        with suppress(OSError, ValueError, TypeError, KeyError):
            source = StoredRows.from_plain(read_json(entry / _ENTRY_FILE))
            if all(self.part_digest(entry / part.file) == part.digest for part in source.parts):
                entry.touch()
                return entry, source
        with atomic_folder(entry) as draft:
            source = build(draft)
            write_json(draft / _ENTRY_FILE, asdict(source))
        return entry, source

    def prune(self) -> None:
        """Keep what this run used and, for a week, one other version of each file. Remove killed runs' drafts."""
        too_old = time.time() - _UNUSED_FOR_SECONDS
        spared: set[str] = set()
        for entry in sorted(set(self._entries.glob("*")) - self._used, key=lambda path: -path.stat().st_mtime):
            file_id = entry.name.partition("-")[0]
            if _ENTRY_NAME.fullmatch(entry.name) and file_id not in spared and entry.stat().st_mtime > too_old:
                spared.add(file_id)
            elif _ENTRY_NAME.search(entry.name):
                shutil.rmtree(entry, ignore_errors=True)
        for memo in self._digests.glob("?" * 24):
            if memo.stat().st_mtime < too_old - 7 * _UNUSED_FOR_SECONDS:
                memo.unlink()


@contextmanager
def open_cache(folder: Path) -> Iterator[RowCache]:
    """Lock the cache, so that no run prunes what another is reading, and prune it after a run that succeeds."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "rows.lock"):
        cache = RowCache(folder)
        yield cache
        cache.prune()
