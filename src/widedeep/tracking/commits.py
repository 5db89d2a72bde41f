"""Whether a commit holds a model's settings. A clean checkout doesn't tell, as overrides leave no trace in conf/."""

import shutil
import tempfile
from pathlib import Path

from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.config.validation import flatten
from widedeep.core.errors import InputError
from widedeep.core.git import git_output


def uncommitted_settings(root: Path, commit: str | None, config: Config) -> list[str] | None:
    """The keys in which `config` differs from that commit's conf/. None if the repository can't tell."""
    from widedeep.core.config.composition import compose_config  # which imports Hydra

    with tempfile.TemporaryDirectory() as scratch:
        archive, project = Path(scratch, "settings.zip"), Path(scratch, "project")
        if not commit or git_output(root, "archive", "-o", str(archive), "--end-of-options", commit, "*.yaml") is None:
            return None
        shutil.unpack_archive(archive, project)
        try:
            committed = flatten(compose_config(Project(project, project)).model_settings())
        except InputError:
            return None
    used = flatten(config.model_settings())
    keys = (key for key in used | committed if used.get(key) != committed.get(key))
    return list(dict.fromkeys(".".join(key.split(".")[:3]) for key in keys))  # a column or a variant counts once
