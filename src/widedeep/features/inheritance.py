"""Statistics for a warm start: what the parent model learned has to keep its meaning."""

from collections.abc import Collection

from widedeep.core.columns.base import RawKey
from widedeep.core.config.features import FeaturesConfig
from widedeep.core.config.schema import Config
from widedeep.features.statistics import Statistics


def inherit(config: Config, fitted: Statistics, parent_config: Config, parent: Statistics) -> Statistics:
    """`fitted`, with the parent's scaling and boundaries, and with its tokens kept in fitted vocabularies."""
    columns, (parent_config, parent) = dict(fitted.columns), in_current_names(config, parent_config, parent)
    for name, column in config.features.columns.items():
        if same_meaning(name, config, parent_config):
            columns[name] = column.inherit(columns[name], parent_config.features.columns[name], parent.columns[name])
    label = parent.label if same_label(config, fitted, parent_config, parent) else fitted.label
    return fitted.model_copy(update={"columns": columns, "label": label})


def current_names(names: Collection[str], config: Config) -> dict[str, str]:
    """For each other name of a renamed column among `names`, the one that it has there."""
    return {old: name for name in names for old in config.data.other_names.get(name, ()) if old not in names}


def in_current_names(config: Config, parent_config: Config, parent: Statistics) -> tuple[Config, Statistics]:
    """The parent with today's names for the renamed inputs, and for the feature columns that are named after them."""
    if not config.data.earlier_names:
        return parent_config, parent
    inputs, names = current_names(config.data.types, config), current_names(config.features.columns, config)
    features, data = parent_config.features.plain(), parent_config.data
    for column in features["columns"].values():
        for place, part in enumerate(parts := column.get("of", [])):
            is_column = isinstance(part, str)
            parts[place] = (
                names.get(part, part) if is_column else {"source": inputs.get(part["source"], part["source"])}
            )
    features |= {key: {names.get(n, n): own for n, own in features[key].items()} for key in ("columns", "deep")}
    features["wide"] = [names.get(name, name) for name in features["wide"]]
    for use in (use for use in features["deep"].values() if use.get("attend")):
        use["attend"] = names.get(use["attend"], use["attend"])
    types = data.types | {inputs[old]: kind for old, kind in data.types.items() if old in inputs}
    # So that the columns stay in the order of the parent's weights.
    earlier = data.earlier_names | {
        new: [data.first_name(old)] for old, new in (names | inputs).items() if old in data.types
    }
    data = data.model_copy(update={"types": types, "earlier_names": earlier})
    return (
        parent_config.model_copy(update={"data": data, "features": FeaturesConfig.model_validate(features)}),
        parent.model_copy(update={"columns": {names.get(name, name): own for name, own in parent.columns.items()}}),
    )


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
