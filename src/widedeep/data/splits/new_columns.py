"""Telling the user of columns that have appeared in the source files, and of those that may be a rename."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path

from widedeep.core.config.data import DataConfig
from widedeep.core.errors import InputError
from widedeep.core.terminal import warn
from widedeep.data.formats.source import Request
from widedeep.data.splits.folder import Splits
from widedeep.data.values.columns import LackingColumnError, name_key
from widedeep.data.values.problems import shown

_MAX_LISTED = 10


class NewColumns:
    """A column is new if the last ingest into `splits` didn't meet it. At the first ingest, the first file counts."""

    def __init__(self, splits: Path) -> None:
        self._known: set[str] | None = None
        self._first_names: dict[str, str] = {}
        with suppress(InputError):
            self._first_names = (last := Splits(splits)).first_names
            if last.ignored is not None:
                self._known = set(map(name_key, [*last.ignored, *self._first_names]))

    def check_order(self, config: DataConfig) -> None:
        """Warn if a renamed column's names don't begin with the one that it began with at the last ingest."""
        for name, first in self._first_names.items():
            if name in config.other_names and (now := config.first_name(name)) != first:
                later = [own for own in dict.fromkeys([name, *config.other_names[name]]) if own != first]
                entry = json.dumps({later[-1]: [first, *later[:-1]]}, ensure_ascii=False)
                warn(
                    f"data.earlier_names gives {shown(now)} as a column's oldest name, but that was {shown(first)}. "
                    f"So rows may change their split. To keep them, write {entry}."
                )

    def report(self, file: str, ignored: Collection[str]) -> None:
        if self._known is not None and (new := self._among(ignored)):
            more = f" and {len(new) - _MAX_LISTED:,} more" * (len(new) > _MAX_LISTED)
            names = ", ".join(map(shown, new[:_MAX_LISTED])) + more
            warn(f"{file} has new columns, which are ignored: {names}. To use one, add it to data.types and features.")
        self._known = {*(self._known or ()), *map(name_key, ignored)}

    @contextmanager
    def suggesting_a_rename(self, request: Request) -> Iterator[None]:
        """Where the file lacks a column and has a new one, the error offers the setting."""
        try:
            yield
        except LackingColumnError as error:
            old, new = error.column, self._among(request.unused)
            # Before any file has been read all unused columns seem new, so only a similar name counts.
            if not (nearest := get_close_matches(old, new, 1, 0.6 if self._known is None else 0)):
                raise
            entry = json.dumps({nearest[0]: old}, ensure_ascii=False)
            fix = f"If it was renamed to {shown(nearest[0])}, add to conf/data the line earlier_names: {entry}"
            raise error.replace(fix=fix) from None

    def _among(self, names: Collection[str]) -> list[str]:
        return sorted(name for name in names if name_key(name) not in (self._known or ()))
