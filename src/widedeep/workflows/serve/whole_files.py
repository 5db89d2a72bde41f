"""Telling that a table's file may be half written, from what it was like before. A text file can't say so itself."""

from contextlib import suppress
from pathlib import Path

from widedeep.data.lookups.growth import is_at_rest
from widedeep.data.lookups.table_finder import Stamps

_LEAST_SHARE = 0.9  # of its earlier size
_TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".jsonl", ".ndjson"}


class WholeFiles:
    """Files that were read without a fault."""

    def __init__(self, stamps: Stamps) -> None:
        self._files = {file for own in stamps.values() for file in own}
        self._sizes = {path: size for path, size, _ in self._files}
        # Some programs write no last line break. A new file is expected to end as the others of its pattern do.
        self._unended = {path for path, size in self._sizes.items() if _ends_within_line(path, size)}
        self._unended_patterns = {pattern for pattern, own in stamps.items() if any(f[0] in self._unended for f in own)}

    def doubt(self, stamps: Stamps) -> str | None:
        """Why one of these files may be half written."""
        files = (file for own in stamps.values() for file in own)
        if shrunk := [path for path, size, _ in files if size < _LEAST_SHARE * self._sizes.get(path, 0)]:
            return f"{shrunk[0]} has shrunk"
        return f"{path} ends within a line" if (path := self.cut_off(stamps)) else None

    def cut_off(self, stamps: Stamps) -> Path | None:
        """A file that has just changed, and that unexpectedly lacks its last line break."""
        for pattern, own in stamps.items():
            for path, size, modified in set(own) - self._files:
                is_usual = path in self._unended if path in self._sizes else pattern in self._unended_patterns
                if not is_usual and not is_at_rest(modified) and _ends_within_line(path, size):
                    return path
        return None


def _ends_within_line(path: Path, size: int) -> bool:
    with suppress(OSError), path.open("rb") as file:  # reading it will name any other fault
        file.seek(size - 2)
        return path.suffix.lower() in _TEXT_SUFFIXES and not file.read(2).rstrip(b"\0").endswith((b"\n", b"\r"))
    return False
