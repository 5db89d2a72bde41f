"""Where the rules come from."""

from importlib.util import find_spec
from typing import Any

from widedeep.config.monitoring import MonitoringConfig
from widedeep.config.project import Project
from widedeep.config.validation import validate_section
from widedeep.support.terminal import say
from widedeep.support.yaml_files import read_yaml


def read_rules(project: Project) -> MonitoringConfig:
    """Those of conf/, or the defaults. The rest of conf/ isn't validated, as a model there may be half-edited."""
    return validate_section(MonitoringConfig, _settings(project).get("monitoring") or {}, "monitoring")


def _settings(project: Project) -> dict[str, Any]:
    if not (project.conf / "config.yaml").is_file():
        return {}
    if find_spec("hydra"):
        from widedeep.config.composition import compose_settings

        return compose_settings(project)
    is_composed = project.params.is_file()
    source = "those in params.yaml" if is_composed else "the defaults"
    say(f"Hydra isn't installed to compose conf/, so the rules are {source}.")
    return read_yaml(project.params) or {} if is_composed else {}
