"""Finding the files that a version was trained on, by their digests, after they have changed or gone."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from widedeep.core.config.project import Project
from widedeep.core.digests import file_digest
from widedeep.core.errors import InputError
from widedeep.core.git import git_output
from widedeep.core.terminal import progress

_MAX_LATER_COMMITS = 10
_MAX_NAMED = 5


class _Copy(NamedTuple):
    """A file that may be one of those wanted."""

    path: Path
    where: str
    name: str | None = None  # that it has in the project


@dataclass
class FileSearch:
    """Looks in the project, among the `given` files, in commits (and so in DVC's remote), and in all of DVC's cache."""

    project: Project
    given: Sequence[Path]
    commit: str | None  # the version's
    time: float  # when it was made, in epoch seconds
    _failure: str = field(default="", init=False)

    def restore(self, digests: Mapping[str, str | None], place: Callable[[str], Path]) -> dict[str, str]:
        """Copy each named file to its `place`, and return where it was found. Without a digest, its name is enough."""
        missing, found = dict(digests), {}
        with progress("Finding its files", len(missing)) as update, tempfile.TemporaryDirectory() as scratch:
            copies = self._copies(missing, Path(scratch, "file"))
            while missing and (copy := next(copies, None)):
                digest = file_digest(copy.path, self.project.digest_memo)
                for name in [n for n, own in missing.items() if own == digest or (own is None and n == copy.name)]:
                    place(name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(copy.path, place(name))
                    found[name] = copy.where
                    del missing[name]
                update(len(found), copy.where)
        if missing:
            raise self._refusal(list(missing))
        return found

    def _copies(self, missing: Mapping[str, object], spare: Path) -> Iterator[_Copy]:
        """The likeliest first. `missing` shrinks meanwhile, and a commit's files are fetched to `spare`."""
        for name in list(missing):
            if (self.project.root / name).is_file():
                yield _Copy(self.project.root / name, "the project", name)
        yield from (_Copy(path, str(path)) for path in self.given)
        for commit in self._commits(list(missing)):
            try:
                yield from self._in_commit(commit, list(missing), spare)
            except Exception as error:  # each kind of remote has errors of its own, and the cache may yet have the file
                self._failure = self._failure or str(error).strip().partition("\n")[0].rstrip(".")
        yield from self._in_cache()

    def _commits(self, names: list[str]) -> list[str]:
        """The version's, and the next ones that change data: people train first, and commit afterwards."""
        root, paths = self.project.root, ["*.dvc", *(name for name in names if _is_inside(name))]
        own = self.commit and git_output(root, "rev-parse", "--verify", "--end-of-options", f"{self.commit}^{{commit}}")
        later = [f"^{own}"] if own else [f"--since=@{int(self.time)}"]
        found = git_output(root, "rev-list", "--all", "--reverse", *later, "--", *paths) or ""
        return [*filter(None, [own]), *found.split()[:_MAX_LATER_COMMITS]]

    def _in_commit(self, commit: str, names: list[str], spare: Path) -> Iterator[_Copy]:
        """The files that git holds there, and those that DVC tracks, which come from its cache or today's remote."""
        from dvc.repo import Repo

        root = self.project.root
        with Repo(str(root), uninitialized=True) as today:
            remotes = {"core": {"remote": today.config["core"].get("remote")}, "remote": today.config["remote"]}
            top, config = Path(today.root_dir), remotes if remotes["core"]["remote"] else None
        with Repo(str(root), uninitialized=True, config=config) as repository, repository.switch(commit):
            for name in filter(_is_inside, names):
                with suppress(FileNotFoundError):
                    repository.dvcfs.get_file(f"/{(root / name).relative_to(top).as_posix()}", str(spare))
                    yield _Copy(spare, f"commit {commit[:8]}", name)
                    spare.unlink()

    def _in_cache(self) -> Iterator[_Copy]:
        """`dvc repro` caches the data whether or not it is committed. DVC names files by MD5, so each must be read."""
        from dvc.exceptions import NotDvcRepoError
        from dvc.repo import Repo

        with suppress(NotDvcRepoError), Repo(str(self.project.root)) as repository:
            files = filter(Path.is_file, Path(repository.cache.local_cache_dir).glob("files/md5/*/*"))
            for path in sorted(files, key=lambda path: abs(path.stat().st_mtime - self.time)):
                yield _Copy(path, "DVC's cache")

    def _refusal(self, names: list[str]) -> InputError:
        listed = [f"{name} ({'changed' if (self.project.root / name).exists() else 'gone'})" for name in names]
        more = f" and {len(names) - _MAX_NAMED:,} more" * (len(names) > _MAX_NAMED)
        failure = f" Reading a commit failed: {self._failure}." if self._failure else ""
        files = ", ".join(listed[:_MAX_NAMED]) + more
        return InputError(
            f"it was trained on {files}, and neither git nor DVC has that content.{failure}",
            fix="Give a copy, or a folder of copies, with --data PATH",
        )


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts
