"""Settings that a user gives before there is a config: as KEY=VALUE texts, dotted keys or nested mappings."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import yaml
from omegaconf.errors import OmegaConfBaseException

from widedeep.config import editing
from widedeep.config.data import DataConfig, FileFormat, InputType
from widedeep.config.validation import validate_section
from widedeep.support.errors import InputError, suggest
from widedeep.support.names import listed_names

Settings = dict[str, Any]
Overrides = Mapping[str, Any] | Sequence[str]

_SECTIONS = ("data", "data.format", "data.types", "data.split", "data.label_aliases", "features", "model", "training")
_TEXTS = ("data.format.", "data.types.", "data.positive", "data.label", "data.weight", "data.split.column")
_LISTS_OF_TEXT = ("data.format.names", "data.missing")
_NAMED_BY_USERS = ("types", "label_aliases", "class_weights", "columns", "deep", "params")


def nested(overrides: Overrides | None) -> Settings:
    settings = _nested(overrides)
    for section in _SECTIONS:
        if not isinstance(reduce(lambda node, key: node.get(key, {}), section.split("."), settings), Mapping):
            raise InputError(f"{section} is a section. Set one of its keys, as in {section}.KEY=VALUE.")
    return settings


def _nested(overrides: Overrides | None) -> Settings:
    settings: Settings = {}
    if isinstance(overrides, Mapping):
        pairs = list(overrides.items())
    else:
        pairs = [_parse(text) for text in ([overrides] if isinstance(overrides, str) else overrides or ())]
    for key, value in pairs:
        *parents, last = _keys(str(key))
        if isinstance(value, Mapping):
            value = _copied(value) if last in _NAMED_BY_USERS else _nested(value)
        if key == "data.missing" and isinstance(value, list):  # each -S adds its own
            value = [*settings.get("data", {}).get("missing", []), *value]
        for name in reversed([*parents, last]):
            value = {name: value}
        settings = merged(settings, value)
    return settings


def merged(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> Settings:
    """Mappings merge, unless the new one is of another kind, whose keys wouldn't fit the old."""
    result = dict(settings)
    for key, new in changes.items():
        old = result.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping) and not _differ_in_kind(old, new):
            new = merged(old, new)
        result[key] = new
    return result


def _differ_in_kind(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    return any(isinstance(new.get(tag), str) and old.get(tag, new[tag]) != new[tag] for tag in ("kind", "as"))


def _copied(value: Any) -> Any:
    return {str(key): _copied(item) for key, item in value.items()} if isinstance(value, Mapping) else value


def _keys(key: str) -> list[str]:
    """A column's or a class's name may have dots in it."""
    if key.startswith(("data.label_aliases.", "training.class_weights.")):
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
    if key in _LISTS_OF_TEXT:
        is_list = key == "data.format.names" or (bare.startswith("[") and bare.endswith("]"))
        return key, listed_names([bare.removeprefix("[").removesuffix("]")]) if is_list else [bare]
    is_typed = key in ("data.format.skip_rows", "data.label_dimension") or key.endswith(".verbatim")
    if key.startswith(_TEXTS) and not is_typed and not value.startswith("{"):
        return key, bare
    try:
        content = editing.load(f"value: {value}")["value"]
    except (yaml.YAMLError, OmegaConfBaseException):
        raise InputError(f"The setting {text!r} can't be read. Put its value in quotes.") from None
    is_whole_type = key.startswith("data.types.") and isinstance(content, dict)
    return ("data.types", {key.removeprefix("data.types."): content}) if is_whole_type else (key, content)


def file_overrides(
    settings: Sequence[str], data: DataConfig, types: dict[str, InputType]
) -> tuple[DataConfig, dict[str, InputType], FileFormat]:
    of_file = {f"data.format.{field}": field for field in FileFormat.model_fields}
    of_columns = {f"data.types.{name}.format": (name, "format") for name in types if types[name].item == "datetime"}
    of_columns |= {f"data.types.{name}.delimiter": (name, "delimiter") for name in types if types[name].is_list}
    known = [*of_file, "data.missing", *of_columns]

    file_format: dict[str, Any] = {}
    for setting in settings:
        key, has_value, value = setting.partition("=")
        if key not in known:
            raise InputError(f"-S {key} is no setting of a file to score. {suggest(key, known)}")
        if not has_value:
            raise InputError(f"-S {key} has no value. Write -S {key}=VALUE.")
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        try:
            if key in of_file:
                file_format[of_file[key]] = listed_names([value.strip("[]")]) if of_file[key] == "names" else value
                validate_section(FileFormat, file_format)
            elif key in of_columns:
                name, field = of_columns[key]
                types = types | {name: validate_section(InputType, types[name].plain() | {field: value})}
            else:
                markers = listed_names([value[1:-1]]) if value.startswith("[") and value.endswith("]") else [value]
                data = data.model_copy(update={"missing": [*data.missing, *markers]})
        except InputError as error:
            raise InputError(f"-S {key.rpartition('.')[0]}.{error}") from None
    return data, types, FileFormat(**file_format)
