"""Telling that a table's file is only half written, from what it was like before. A text file can't say so itself."""

import os
from contextlib import suppress
from pathlib import Path

from widedeep.data.lookups.table_finder import Stamps

_LEAST_SHARE = 0.9  # of its earlier size
_TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".jsonl", ".ndjson"}


class WholeFiles:
    """Files that were read without a fault."""

    def __init__(self, stamps: Stamps, earlier: "WholeFiles | None" = None) -> None:
        self._sizes = {path: size for files in stamps.values() for path, size, _ in files}
        # Some programs write no last line break. These are the patterns whose files are known to have one.
        self.ending_lines: set[str] = earlier.ending_lines if earlier else set()
        for pattern in stamps.keys() - self.ending_lines:
            if not any(_ends_within_line(path) for path, *_ in stamps[pattern]):
                self.ending_lines = self.ending_lines | {pattern}

    def shrunk(self, stamps: Stamps) -> Path | None:
        files = (file for own in stamps.values() for file in own)
        return next((path for path, size, _ in files if size < _LEAST_SHARE * self._sizes.get(path, 0)), None)

    def cut_off(self, stamps: Stamps) -> Path | None:
        paths = (path for pattern in self.ending_lines for path, *_ in stamps.get(pattern, ()))
        return next(filter(_ends_within_line, paths), None)


def _ends_within_line(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:  # reading it will name any other fault
        file.seek(-2, os.SEEK_END)
        return path.suffix.lower() in _TEXT_SUFFIXES and not file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
    return False
