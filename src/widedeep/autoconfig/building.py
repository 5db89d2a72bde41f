"""Putting a project on the disk: all of it or none of it, and never over a file that is there."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from widedeep.autoconfig.data_files import RAW
from widedeep.config.project import Project
from widedeep.support.errors import InputError, WideDeepError
from widedeep.support.git import git_output

# The pipeline would replace these.
_OUTPUTS = ("params.yaml", "dvc.lock", ".stamps", "data/splits", "data/encoded", "model", "reports")
_KEPT_IF_PRESENT = ("README.md", ".gitignore", ".dvcignore", ".dvc/.gitignore", ".dvc/config")
_MADE_BY_TOOLS = (".git", "params.yaml", "data/raw.dvc", "data/.gitignore", ".dvc/cache", ".dvc/tmp")


def check_place(root: Path, paths: tuple[str, ...] = ("conf/config.yaml", "dvc.yaml")) -> None:
    """Refuse a folder in which `paths`, or the pipeline's outputs, would replace something."""
    if not shutil.which("git"):
        raise WideDeepError("A project needs git, which isn't on the PATH. Install it.")
    wanted = [root / path for path in (*paths, *_OUTPUTS) if path not in _KEPT_IF_PRESENT]
    taken = [path for path in wanted if os.path.lexists(path)]
    taken += [folder for path in wanted for folder in path.parents if os.path.lexists(folder) and not folder.is_dir()]
    if taken:
        raise InputError(f"{taken[0]} is in the way, and init overwrites nothing. Choose another folder, or move it.")


def build_project(root: Path, files: Mapping[str, str], data: Mapping[Path, Path]) -> list[str]:
    """Write `files`, and copy each file of `data` to its place. Returns what the user should know or do."""
    copies = {source: place for source, place in data.items() if source.resolve() != (root / place).resolve()}
    check_place(root, (*files, *map(str, copies.values())))
    _check_space(root, sum(source.stat().st_size for source in (*copies, *data)))
    if any((root / RAW).rglob("*.dvc")):  # as from `dvc import-db`. DVC passes over the files that git ignores.
        files = {**files, ".gitignore": files[".gitignore"].replace(f"/{RAW}\n", "")}
    left = [path for path in _KEPT_IF_PRESENT if os.path.lexists(root / path)]
    notes = [f"{path} was there already, and is left as it is." for path in left]
    new = {path: text for path, text in files.items() if path not in left}
    if ".dvc/config" in left and not (root / ".dvc/config.local").exists():
        new[".dvc/config.local"] = files[".dvc/config"]
    if ".dvc/config" in left:
        notes.append("For `dvc exp run` to read conf/ in every clone, run: dvc config hydra.enabled true")
    if ".gitignore" in left and not (root / "data/.gitignore").exists():
        new["data/.gitignore"] = "/raw\n" * (f"/{RAW}\n" in files[".gitignore"]) + "/splits\n/encoded\n"

    with _undone_on_failure([root / path for path in (*new, *map(str, copies.values()), *_MADE_BY_TOOLS)]):
        for path, text in new.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            with (root / path).open("x", encoding="utf-8", newline="\n") as file:
                file.write(text)
        for source, place in copies.items():
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, root / place)
        is_new = _needs_own_repository(root)
        if is_new:
            _run(root, "git", "init", "--quiet")
        with ThreadPoolExecutor(1) as pool:  # DVC and Hydra each take a second to start
            tracking = pool.submit(_track_data, root)
            from widedeep.pipeline.params import compose_params

            compose_params(Project(root, root))
            notes += tracking.result()
        if ".gitignore" in left:
            _exclude(root, files[".gitignore"])
            notes.append("What git should ignore was added to .git/info/exclude, which holds for this clone only.")
        if not is_new or not _commit(root, [*new, "params.yaml", f"{RAW}.dvc"]):
            notes.append("Nothing was committed. `dvc exp run` needs the project's files in a commit.")
    return notes


def _track_data(root: Path) -> list[str]:
    if git_output(root, "ls-files", str(RAW)) or (root / f"{RAW}.dvc").exists() or any((root / RAW).rglob("*.dvc")):
        return [f"{RAW} is under version control already, and stays so."]
    _run(root, sys.executable, "-m", "dvc", "add", "--no-relink", str(RAW))
    return []


def _check_space(root: Path, needed: int) -> None:
    free = shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free
    if needed > free:
        raise WideDeepError(
            f"The data and DVC's copy of it need {needed / 1e9:,.1f} GB, but {root} has room for {free / 1e9:,.1f}. "
            "Free some space, or choose another disk."
        )


@contextmanager
def _undone_on_failure(paths: list[Path]) -> Iterator[None]:
    """If the block fails, remove those of `paths` and their parents that didn't exist before."""
    absent = {place for path in paths for place in (path, *path.parents) if not os.path.lexists(place)}
    try:
        yield
    except BaseException:
        for path in absent:
            if path.parent not in absent:
                shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
        raise


def _needs_own_repository(root: Path) -> bool:
    """True outside a git repository, and in one that ignores the project, since DVC refuses ignored files."""
    is_outside = git_output(root, "rev-parse", "--show-toplevel") is None
    is_ignored = bool(git_output(root, "check-ignore", "dvc.yaml", f"{RAW}.dvc"))
    return not (root / ".git").exists() and (is_outside or is_ignored)


def _run(root: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False, stdin=subprocess.DEVNULL)
    if done.returncode:
        name = " ".join(command[2:4] if command[0] == sys.executable else command[:2])
        cause = (done.stderr or done.stdout).strip() or f"Its exit status was {done.returncode}."
        raise WideDeepError(f"`{name}` failed, so no project was made. {cause}")


def _exclude(root: Path, ignored: str) -> None:
    """Add the patterns of a .gitignore text to the repository's info/exclude."""
    prefix = git_output(root, "rev-parse", "--show-prefix") or ""
    path = root / (git_output(root, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude")
    patterns = [line for line in ignored.splitlines() if line and not line.startswith("#")]
    path.parent.mkdir(exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write("\n# widedeep\n")
        file.writelines(f"/{prefix}{line[1:] if line[0] == '/' else f'**/{line}'}\n" for line in patterns)


def _commit(root: Path, paths: list[str]) -> bool:
    """Commit `paths`, under a stand-in author if git knows none. Returns whether that worked."""
    author = []
    for key, value in (("user.name", "widedeep"), ("user.email", "widedeep@localhost")):
        if not git_output(root, "config", key):
            author += ["-c", f"{key}={value}"]
    made = [path for path in paths if (root / path).exists() and path != ".dvc/config.local"]
    added = git_output(root, "add", "--force", "--", *made)
    return (
        added is not None and git_output(root, *author, "commit", "--message", "Start a widedeep project") is not None
    )
