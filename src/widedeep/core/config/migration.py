"""Reading the configs that earlier releases stored, whatever the defaults are today.

A stored config holds every setting that its release had. `_added` lists the settings that have been added since the
first release, each with the value that does what releases without it did. A new setting gets an entry there, and the
entry never changes. Its default in the schema is free to.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from widedeep.core.config.schema import Config
from widedeep.core.config.validation import validate

Settings = dict[str, Any]


def _added(settings: Settings) -> Iterator[tuple[Settings, Settings]]:
    """Each section of `settings`, with the values that it means by lacking them."""
    data, features, model = settings["data"], settings["features"], settings["model"]

    yield data, {"total_row": "auto", "suspects": {}, "joins": [], "events": None}
    yield data, {"quantiles": [0.1, 0.5, 0.9], "label_is_text": False, "targets": {}}
    yield data, {"question": None}
    yield data, {"aggregates": []}
    yield data["split"], {"max_together": None, "known": 0.0, "group": None, "group_with": [], "refit": None}
    yield data, {"forecast": None}
    yield data, {"earlier_names": {}}
    yield data["split"], {"gap": None}
    for table in (data, *data.get("joins", ())):
        yield table["format"], {"quoted": None}
    for events in filter(None, [data.get("events")]):
        yield events, {"repeats": False, "decay": 0.6, "steps": 5, "factors": 0, "trained": None}
        yield events, {"order": None, "baskets": False, "kind": None, "kinds": []}
        yield events, {"sources": {"neighbours": 1.0, "alike": 0.5, "popular": 0.15}}
    for kind in data["types"].values():
        yield kind, {"zone": None, "unit": None, "hour": None}

    for column in features["columns"].values():
        if column["kind"] == "numeric":
            yield column, {"pieces": 0}
    for use in features["deep"].values():
        if use["as"] == "embedding":
            yield use, {"attend": None, "positions": 50}

    yield model, {"members": 1, "floor": None, "include_tables": False}
    yield model, {"frequencies": 0, "frequency_stddev": 0.3, "curves": 3, "curve_speed": 1.0, "scale_values": False}
    yield model, {"trees": None, "mix": {}}
    yield model, {"cross_layers": 2, "cross_rank": None, "experts": 4}
    yield model, {"monotone": {}}
    for side in ("wide", "deep"):
        yield model[f"{side}_optimizer"], {"weight_decay": 0.0}

    yield settings["training"], {"calibrate": False}

    costs = {"false_positive": None, "false_negative": None}
    yield (
        settings,
        {"decision": {"costs": costs} | dict.fromkeys(("min_precision", "min_recall", "top_share", "coverage"))},
    )


def stored_config(settings: Settings) -> Config:
    """The config that a model folder or a run stored, with what its release lacked filled in."""
    settings = deepcopy(settings)
    settings["training"].setdefault("bfloat16", False)  # only the oldest model folders lack it, and no digest does
    for section, implied in _added(settings):
        section.update(implied | section)
    return validate(settings)


def identity(config: Config) -> Settings:
    """The model's settings, written the same by every release, for the digests that name studies and checkpoints."""
    settings = config.model_settings()
    for section, implied in _added(settings):
        for key, value in implied.items():
            if section[key] == value:
                del section[key]
    return settings
