"""The grammar of overrides, which `init -S`, `predict -S` and `fit(settings=...)` share.

An override is KEY=VALUE, as for Hydra: the key is dotted, and the value reads as it would in conf/. A key that takes
text, such as a delimiter or a class, takes its value as it was typed, so `data.format.comment=#` needs no quotes.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from widedeep.core.config.data import DataConfig
from widedeep.core.config.file_format import FileFormat
from widedeep.core.config.input_type import InputType
from widedeep.core.config.section import merged
from widedeep.core.config.validation import validate_section
from widedeep.core.errors import InputError, suggest
from widedeep.core.terminal import listed_names

__all__ = ["Overrides", "Settings", "file_overrides", "merged", "nested"]

Settings = dict[str, Any]
Overrides = Mapping[str, Any] | Sequence[str]

_SECTIONS = (
    *("data", "data.format", "data.types", "data.split", "data.label_aliases"),
    *("features", "model", "training", "decision", "decision.costs", "report", "data.earlier_names"),
)
_TEXTS = ("data.format.", "data.types.", "data.positive", "data.label", "data.weight", "data.split.column")
_LISTS_OF_TEXT = ("data.format.names", "data.missing")
_NAMED_BY_USERS = ("types", "earlier_names", "label_aliases", "class_weights", "columns", "deep", "params", "monotone")


def nested(overrides: Overrides | None) -> Settings:
    """Nested settings from KEY=VALUE texts, or from a mapping whose keys may be dotted.

    >>> nested(["model.dropout=0.2"]) == nested({"model.dropout": 0.2}) == {"model": {"dropout": 0.2}}
    True
    """
    texts = [overrides] if isinstance(overrides, str) else overrides or ()
    settings = _nested(overrides.items() if isinstance(overrides, Mapping) else map(_parse, texts))
    for section in _SECTIONS:
        if not isinstance(reduce(lambda node, key: node.get(key, {}), section.split("."), settings), Mapping):
            raise InputError(f"{section} is a section.", fix=f"Set one of its keys, as in {section}.KEY=VALUE")
    return settings


def _nested(pairs: Iterable[tuple[str, Any]]) -> Settings:
    settings: Settings = {}
    for key, value in pairs:
        path = _keys(str(key))
        if isinstance(value, Mapping):
            value = _copied(value) if path[-1] in _NAMED_BY_USERS else _nested(value.items())
        if key == "data.missing" and isinstance(value, list):  # each -S adds its own
            value = [*settings.get("data", {}).get("missing", []), *value]
        for name in reversed(path):
            value = {name: value}
        settings = merged(settings, value)
    return settings


def _copied(value: Any) -> Any:
    return {str(key): _copied(item) for key, item in value.items()} if isinstance(value, Mapping) else value


def _keys(key: str) -> list[str]:
    """The parts of a dotted key. The name of a column or of a class may itself hold dots."""
    if key.startswith(("data.label_aliases.", "data.earlier_names.", "training.class_weights.", "model.monotone.")):
        return key.split(".", 2)
    if not key.startswith("data.types."):
        return key.split(".")
    column, _, field = (rest := key.removeprefix("data.types.")).rpartition(".")
    return ["data", "types", *([column, field] if column and field in InputType.model_fields else [rest, "type"])]


def _parse(text: str) -> tuple[str, Any]:
    key, has_value, value = text.lstrip("+").partition("=")
    if not has_value:
        raise InputError(f"The setting {text!r} has no value. Write {key}=VALUE.")
    bare = value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value
    if key in _LISTS_OF_TEXT or key.startswith("data.earlier_names."):
        is_list = key == "data.format.names" or (bare.startswith("[") and bare.endswith("]"))
        return key, listed_names([bare.removeprefix("[").removesuffix("]")]) if is_list else [bare]
    is_typed = key in ("data.format.skip_rows", "data.label_dimension", "data.label_is_text") or key.endswith(
        ".verbatim"
    )
    is_typed |= key == "data.split.column" and value == "null"
    if key.startswith(_TEXTS) and not is_typed and not (value.startswith("{") and value.endswith("}")):
        return key, bare
    # Here, as they would add a tenth to the time that `predict` takes to start.
    import yaml
    from omegaconf.errors import OmegaConfBaseException

    from widedeep.core.config import yaml_edits as editing

    try:
        content = editing.load(f"value: {value}")["value"]
    except (yaml.YAMLError, OmegaConfBaseException):
        raise InputError(f"The setting {text!r} can't be read. Put its value in quotes.") from None
    is_whole_type = key.startswith("data.types.") and isinstance(content, dict)
    return ("data.types", {key.removeprefix("data.types."): content}) if is_whole_type else (key, content)


def file_overrides(
    settings: Sequence[str], data: DataConfig, types: dict[str, InputType]
) -> tuple[DataConfig, dict[str, InputType], FileFormat]:
    """A model's data section and input types with the overrides of `predict -S`, and the file's format."""
    known = [*(f"data.format.{field}" for field in FileFormat.model_fields), "data.missing"]
    known += [f"data.types.{name}.format" for name in types if types[name].item == "datetime"]
    known += [f"data.types.{name}.delimiter" for name in types if types[name].is_list]
    for key in (text.partition("=")[0] for text in settings):
        if key not in known and not key.startswith("data.earlier_names."):
            raise InputError(f"-S {key} is no setting of a file to score. {suggest(key, known)}")
    given = nested(settings).get("data", {})
    changed = {
        name: validate_section(InputType, types[name].plain() | fields, f"-S data.types.{name}")
        for name, fields in given.get("types", {}).items()
    }
    data = data.knowing(given.get("earlier_names", {}))
    data = data.model_copy(update={"missing": [*data.missing, *given.get("missing", [])]})
    return data, types | changed, validate_section(FileFormat, given.get("format", {}), "-S data.format")
