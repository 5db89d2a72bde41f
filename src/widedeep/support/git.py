"""The state of the git checkout that a run came from."""

import subprocess
from pathlib import Path

# The pipeline rewrites these as it runs, so they say nothing about what the user changed.
_WRITTEN_BY_RUNS = ("dvc.lock", "params.yaml")


def git_output(root: Path, *arguments: str) -> str | None:
    """What `git ARGUMENTS` prints in `root`, or None if git is absent or fails."""
    try:
        result = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=False)
    except OSError:
        return None
    return result.stdout.strip() if result.returncode == 0 else None


def commit_and_dirtiness(root: Path) -> tuple[str | None, bool | None]:
    """HEAD's hash, and whether the project has uncommitted changes. Each is None outside a repository."""
    changes = git_output(root, "status", "--porcelain", "--", ".", *(f":!{name}" for name in _WRITTEN_BY_RUNS))
    return git_output(root, "rev-parse", "--verify", "HEAD"), None if changes is None else bool(changes)
