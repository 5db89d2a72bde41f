"""Where a model's side tables and event log are when it scores. They are data, so a model holds them only if asked.

The first of these that has a table provides it:

1. the files or the project that the caller names;
2. the model's own folder;
3. the files that the model's settings name, as they are today, in the project;
4. the project's splits, if the model was trained on them.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from widedeep.core.config.data import DataConfig
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.data.formats.paths import resolve_files
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.folder import TABLES, Splits

if TYPE_CHECKING:
    from widedeep.data.lookups.table_files import TableFiles

VARIABLE = "WIDEDEEP_TABLES"
Stamps = dict[str, list[tuple[Path, int, int]]]


@dataclass
class TableFinder:
    """`given` are files, folders and globs, of which one may be a project. `roots` are further projects to look in."""

    given: Sequence[str] = ()
    roots: Sequence[Path] = ()
    fitted: Path | None = None  # holds the tables that `widedeep.fit` made, while its process has the model
    events: Sequence[str] = ()  # files with further rows for the tables that are found
    previous: Tables | None = None  # a server's, which the new ones follow. They then stay out of the project's cache.

    def __post_init__(self) -> None:
        # Made absolute at once, as a notebook may change its working folder.
        given = self.given or filter(None, os.environ.get(VARIABLE, "").split(os.pathsep))
        self.given, self.roots = (
            [str(Path(path).expanduser().absolute()) for path in given],
            list(dict.fromkeys([*self.roots, Project.find(required=False).root, Path.cwd()])),
        )

    def near(self, model: Path) -> "TableFinder":
        """One that finds the same tables for a copy of the model that lies elsewhere."""
        return replace(self, roots=self._roots_for(model))

    def _roots_for(self, model: Path) -> list[Path]:
        # A store's models lie in the project that made the store, which may since have been copied.
        around = [root for root in model.resolve().parents if Project.is_root(root)]
        return [*self.roots, *around] if "mlruns" in model.parts else [*around, *self.roots]

    def stamps(self, config: DataConfig, model: Path) -> Stamps:
        """For each pattern that `find` may read, the size and time of its files. They change when the tables do."""
        patterns = [*self.given, *self.events] if config.lookups else []
        if patterns or not (model / TABLES).is_dir():
            named = [Path(path) for path in self.given if Project.is_root(Path(path))]
            own = {pattern for lookup in Tables(config, model).lookups for pattern in lookup.source.patterns}
            patterns = [path for path in patterns if Path(path) not in named]
            patterns += [str(root / pattern) for root in named or self._roots_for(model) for pattern in own]
        stamps = {}
        for pattern in dict.fromkeys(patterns):
            with suppress(InputError, OSError):
                files = [(path, path.stat()) for path in resolve_files([pattern], Path.cwd())]
                stamps[pattern] = [(path, status.st_size, status.st_mtime_ns) for path, status in files]
        return stamps

    def find(self, config: DataConfig, model: Path, train_digest: str | None) -> Tables:
        """The tables of the model in the folder `model`, whose training split had that digest."""
        holds_tables, further = (model / TABLES).is_dir(), self.events
        if not config.lookups or (holds_tables and not self.given and not further):
            return Tables(config, model)
        if self.fitted and self.fitted.is_dir() and not further:
            return Tables(config, self.fitted)
        from widedeep.data.lookups.table_files import TableFiles  # which imports the readers of every format

        named = [Path(path) for path in self.given if Project.is_root(Path(path))]
        roots = named or [*filter(None, [self.fitted]), *self._roots_for(model)]
        files = TableFiles(config, [path for path in self.given if Path(path) not in named], further)
        if holds_tables and not named:  # further rows can only be added to files
            return self._built(files.completed_from(roots[0]) if further else files, model, None)

        for root in dict.fromkeys(roots):
            splits, found = _splits_in(root, train_digest), files.completed_from(root)
            # A project that can't be written to, such as a container's mount, gets no cache.
            project = Project.at(root) if Project.is_root(root) and os.access(root, os.W_OK) else None
            if splits and not files.is_any_found and found.are_those_of(splits, project):
                return found.behind(Tables(config, splits.folder))
            if splits or not found.lacking:
                return self._built(found, splits.folder if splits else None, project)
        raise _not_found(min((files.completed_from(root).lacking for root in roots), key=len)[0])

    def _built(self, files: "TableFiles", earlier: Path | None, project: Project | None) -> Tables:
        """`earlier` holds tables that stand in for side tables without files."""
        if files.lacking_examples:
            raise _not_found(files.lacking_examples[0])
        if project and not self.previous and not files.lacking:
            return files.behind(Tables(files.config, files.cached(project)))
        tables = Tables(files.config, Path(tempfile.mkdtemp(prefix="widedeep-")))
        weakref.finalize(tables, shutil.rmtree, tables.owner, ignore_errors=True)
        files.write(tables, earlier, self.previous)
        return files.behind(tables)


def _splits_in(root: Path, train_digest: str | None) -> Splits | None:
    with suppress(InputError):
        if (splits := Splits(Project.at(root).splits)).digest("train") == train_digest:
            return splits
    return None


def _not_found(table: str) -> InputError:
    return InputError(
        f"This model looks rows up in {table}, which it doesn't hold and which is not here.",
        fix=f"Run it in its project, after dvc pull; or name the project or the file with --tables PATH, "
        f"load(..., tables=PATH) or {VARIABLE}=PATH; or train it with model.include_tables=true",
    )
