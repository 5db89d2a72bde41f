"""Statistics for a warm start: what the parent model learned has to keep its meaning."""

from widedeep.core.columns.base import RawKey
from widedeep.core.config.schema import Config
from widedeep.features.statistics import Statistics


def inherit(config: Config, fitted: Statistics, parent_config: Config, parent: Statistics) -> Statistics:
    """`fitted`, with the parent's scaling and boundaries, and with its tokens kept in fitted vocabularies."""
    columns = dict(fitted.columns)
    for name, column in config.features.columns.items():
        if same_meaning(name, config, parent_config):
            columns[name] = column.inherit(columns[name], parent_config.features.columns[name], parent.columns[name])
    label = parent.label if same_label(config, fitted, parent_config, parent) else fitted.label
    return fitted.model_copy(update={"columns": columns, "label": label})


def same_label(config: Config, statistics: Statistics, parent_config: Config, parent: Statistics) -> bool:
    def meaning(config: Config, statistics: Statistics) -> tuple[object, ...]:
        task = config.data.make_task(statistics.label.classes)
        return task.describe(), task.classes, bool(statistics.label.origin), bool(config.data.level)

    return meaning(config, statistics) == meaning(parent_config, parent)


def same_meaning(name: str, config: Config, parent_config: Config) -> bool:
    """Whether the parent has this column, defined so that its weights still apply."""
    return name in parent_config.features.columns and _meaning(name, config) == _meaning(name, parent_config)


def _meaning(part: str | RawKey, config: Config) -> object:
    if isinstance(part, RawKey):
        return part.source, config.data.types[part.source].item == "integer"
    column = config.features.columns[part]
    parts = [(inner, _meaning(inner, config)) for inner in column.parts(config.features.columns)]
    return column.model_dump(exclude={*column.free_settings, "of"}), parts, config.monotone_columns.get(part)
