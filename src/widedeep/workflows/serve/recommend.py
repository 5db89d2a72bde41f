"""POST /recommend and POST /similar: from a body to the fields of its answer, as JSON without the braces."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

import polars as pl
from pydantic import Field

from widedeep.core.config.input_type import InputType
from widedeep.core.config.schema import Config
from widedeep.core.config.section import Section
from widedeep.core.config.validation import validate_section
from widedeep.core.errors import InputError, located, suggest
from widedeep.data.formats.source import Request
from widedeep.data.values.columns import match_columns
from widedeep.data.values.problems import shown
from widedeep.recommend.log import codes_of, events_of
from widedeep.recommend.lookup import event_lookup
from widedeep.recommend.recommender import (
    MAX_RANKED,
    Options,
    event_types,
    item_types,
    own_events,
    recommendations,
    user_types,
)
from widedeep.recommend.similar import similar_items
from widedeep.serving.inputs import canonical_inputs, refuse_ambiguous_numbers
from widedeep.serving.predictor import Predictor
from widedeep.workflows.serve.bodies import as_table, from_records, json_content
from widedeep.workflows.serve.limits import MAX_CELLS, check_limit, check_texts

MAX_CANDIDATES = 200_000
_MAX_UNKNOWN_NAMED = 100


class _ListBody(Section):
    k: int = Field(10, ge=1)
    items: list[Any] | None = None  # names, or for /similar objects that also hold attributes
    exclude: list[Any] | None = None
    where: str | None = None


class _RecommendBody(_ListBody):
    user: Any = None
    users: list[Any] | None = None  # names, or objects that also hold a time or other inputs
    events: list[Any] = Field(default_factory=list)
    include_seen: bool | None = None


class _SimilarBody(_ListBody):
    item: Any = None


_Body = TypeVar("_Body", bound=_ListBody)


def recommend(predictor: Predictor, body: bytes) -> str:
    config, settings = predictor.config, events_of(predictor.config.data)
    given, users = _read(body, _RecommendBody, "user")
    brought = given.events
    is_short = given.items is not None and len(given.items) <= MAX_RANKED
    each = len(given.items or ()) if is_short else max(settings.candidates, given.k)
    check_limit(len(users) * max(each, len(brought), 1), MAX_CANDIDATES, "candidates or events, over all its users")

    asked, events = _table(config, "users", users, user_types(config, predictor.request_types), settings.user), None
    records = [row if isinstance(row, dict) else {settings.item: row} for row in brought]
    if records:
        if len(users) == 1:  # whose events needn't name the user
            records = [{settings.user: asked[settings.user][0]} | record for record in records]
        events = _table(config, "events", records, event_types(config), settings.user, settings.item)
        with located("events"):
            events = own_events(events, predictor.folder)
    items, excluded = _names(config, "items", given.items), _names(config, "exclude", given.exclude)
    options = Options(given.k, events, items, given.include_seen, given.where, excluded)
    answer = f'"recommendations":{pl.concat(recommendations(predictor, asked, options)).write_json()}'
    return answer + _unknown(predictor, items, None if events is None else events[settings.item])


def similar(predictor: Predictor, body: bytes) -> str:
    config, settings = predictor.config, events_of(predictor.config.data)
    given, items = _read(body, _SimilarBody, "item")
    check_limit(len(items) * max(100, given.k), MAX_CANDIDATES, "candidates, over all its items")
    asked, lookup = _table(config, "items", items, item_types(config), settings.item), event_lookup(predictor.tables)
    allowed = lookup.catalogue.allowed(given.where, None, _names(config, "exclude", given.exclude))
    table = pl.concat(similar_items(lookup, asked, given.k, allowed))
    unmatched = asked[settings.item].filter(~asked[settings.item].is_in(table[settings.item].implode()))
    return f'"similar":{table.write_json()}' + _unknown(predictor, unmatched)


def _read(body: bytes, kind: type[_Body], one: str) -> tuple[_Body, list[Any]]:
    """The body, and what it asks about: under the key `one`, or as a list under its plural."""
    try:
        content = json_content(body.decode("utf-8-sig"), MAX_CELLS)
    except UnicodeDecodeError:
        raise InputError("The body is not UTF-8 text.", fix="Send JSON in UTF-8") from None
    if not isinstance(content, dict) or (one in content) == (content.get(f"{one}s") is not None):
        raise InputError(f"The body must be a JSON object with either a list of `{one}s`, or one `{one}`.")
    return validate_section(kind, content), [content[one]] if one in content else content[f"{one}s"]


def _table(config: Config, key: str, rows: list[Any], types: Mapping[str, InputType], *needed: str) -> pl.DataFrame:
    """Canonical rows. A bare value stands for the last of the `needed` columns."""
    with located(key):
        if dict in set(map(type, rows)):
            records = [row if isinstance(row, dict) else {needed[-1]: row} for row in rows]
            others = config.data.other_names
            fields = {
                field: match_columns([field], types, others) for field in {str(n): 0 for row in records for n in row}
            }
            if unread := [field for field, names in fields.items() if not names]:
                raise InputError(f"this model doesn't read {shown(unread[0])}. {suggest(unread[0], types)}")
            named = {*needed, *(name for names in fields.values() for name in names)}
            types = {name: kind for name, kind in types.items() if name in named}
            request = Request(key, types, optional=types.keys() - set(needed), other_names=others)
            frame = request.select(as_table(from_records(records, request)))
        else:
            types, frame = {needed[-1]: types[needed[-1]]}, as_table({needed[-1]: rows})
        check_texts(frame, types)
        refuse_ambiguous_numbers(frame, types, config.data)
        return canonical_inputs(frame, types, config.data.missing, config.data.key_types)


def _names(config: Config, key: str, items: list[Any] | None) -> pl.Series | None:
    item = events_of(config.data).item
    return None if items is None else _table(config, key, items, {item: config.data.key_types[item]}, item)[item]


def _unknown(predictor: Predictor, *lists: pl.Series | None) -> str:
    """The field that names the items which were passed over, if there are any."""
    catalogue = event_lookup(predictor.tables).log.items
    unknown = (own.filter(codes_of(own, catalogue) < 0) for own in lists if own is not None)
    names = list(dict.fromkeys(name for own in unknown for name in own.head(_MAX_UNKNOWN_NAMED)))
    return f',"unknown_items":{json.dumps(names)}' if names else ""
