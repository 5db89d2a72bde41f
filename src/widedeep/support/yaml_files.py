"""Machine-written YAML, in the version that DVC reads and writes (1.2, where `no` is text)."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML


def to_yaml(content: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    # Lines are never folded: the library would break a key at a space, and could not read that back.
    yaml.default_flow_style, yaml.width = None, 2**30
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(content, text)
    return text.getvalue()


def read_yaml(path: Path) -> Any:
    return YAML(typ="safe").load(path.read_text(encoding="utf-8"))
