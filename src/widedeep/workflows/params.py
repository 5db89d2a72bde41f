"""params.yaml: what conf/ composes to, for DVC to compare."""

import json
import os
from typing import Any

from ruamel.yaml import YAMLError

from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.config.validation import flatten, validate
from widedeep.core.credentials import credential_error, holds_credential, redacted
from widedeep.core.digests import digest_of
from widedeep.core.errors import InputError
from widedeep.core.files import read_yaml, to_yaml, write_text
from widedeep.core.terminal import say, warn


def experiment_name() -> str | None:
    """The name of the `dvc exp run` that this process is part of."""
    return os.environ.get("DVC_EXP_NAME")


def read_params(project: Project) -> Config:
    if not project.params.exists():
        raise InputError(f"There is no {project.params}. Run dvc repro, which composes it from conf/.")
    return validate(read_yaml(project.params))


def compose_params(project: Project, *, report_resets: bool = True) -> Config:
    """Write params.yaml from conf/ and return its config. Under `dvc exp run`, DVC has written it already."""
    if experiment_name():
        _refuse_credentials(project)
        return read_params(project)
    from widedeep.core.config.composition import compose_settings  # which imports Hydra, as the later stages needn't

    settings = compose_settings(project)
    config = validate(settings)
    for section in sorted(Config.model_fields.keys() - settings.keys()):
        if (project.conf / section / "default.yaml").is_file():  # as in a project that is older than the section
            warn(f"conf/{section}/default.yaml is not read. Add `- {section}: default` to conf/config.yaml's defaults.")
    text = _header(settings) + to_yaml(settings)
    earlier = project.params.read_text(encoding="utf-8") if project.params.exists() else ""
    if earlier != text:
        if report_resets:
            _report_resets(project, earlier, settings)
        write_text(project.params, text)
    return config


def _refuse_credentials(project: Project) -> None:
    """Take a URL's password out of params.yaml again. DVC writes one that conf/ spells out; a plugin stops others."""
    text = project.params.read_text(encoding="utf-8") if project.params.exists() else ""
    if holds_credential(text):
        write_text(project.params, redacted(text))
        raise credential_error("The experiment's config")


def _header(settings: Any) -> str:
    return (
        f"# Composed from conf/ by `dvc repro`, which discards any edits here. {digest_of(json.dumps(settings))[:8]}\n"
    )


def _report_resets(project: Project, earlier_text: str, settings: dict[str, Any]) -> None:
    try:
        earlier = read_yaml(project.params) if earlier_text else None
        # With its own digest in the header, the file came from conf/, and the user changed conf/ on purpose.
        if not isinstance(earlier, dict) or earlier_text.startswith(_header(earlier)):
            return
    except (YAMLError, TypeError):
        return
    was, now = flatten(earlier), flatten(settings)
    changed = [key for key in was | now if (key in was, was.get(key)) != (key in now, now.get(key))]
    if changed:
        say("params.yaml had values that conf/ doesn't, as after an experiment. They are reset:")
        for key in changed:
            old, new = (json.dumps(side[key], ensure_ascii=False) if key in side else "(unset)" for side in (was, now))
            say(f"  {key}: {old} -> {new}")
        say("To keep an experiment's values, use widedeep adopt RUN.")
