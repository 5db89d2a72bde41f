"""The best items for users: the cheap step picks candidates, and the model ranks them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from widedeep.core.config.events import Events
from widedeep.core.config.input_type import InputType
from widedeep.core.config.schema import Config
from widedeep.core.errors import InputError
from widedeep.data.lookups.timeline import find, paired
from widedeep.data.values.labels import parse_labels
from widedeep.data.values.problems import problems_where, refuse, row_number, shown
from widedeep.recommend.baskets import cart_offsets
from widedeep.recommend.candidates import Scores
from widedeep.recommend.catalogue import item_columns
from widedeep.recommend.log import are_events, codes_of, events_of, kinds_of
from widedeep.recommend.lookup import event_lookup
from widedeep.serving.folder import ModelFolder
from widedeep.serving.inputs import with_missing
from widedeep.serving.predictor import Predictor

_BATCH_ROWS = 100_000
MAX_RANKED = 1000  # of a caller's own items. Among more, the first step picks.


@dataclass(frozen=True)
class Options:
    k: int = 10
    events: pl.DataFrame | None = None  # canonical, besides those that the model has
    items: pl.Series | None = None  # the only ones to rank
    include_seen: bool | None = None  # by default, as `events.repeats` says
    where: str | None = None  # a condition on the items' table
    excluded: pl.Series | None = None


def user_types(config: Config, request_types: Mapping[str, InputType] | None = None) -> dict[str, InputType]:
    """What may be said of a user to recommend for. Only the user's own column is needed."""
    of_item = {*item_columns(config.data), *events_of(config.data).key[1:]}
    return {name: kind for name, kind in (request_types or config.request_types()).items() if name not in of_item}


def event_types(config: Config) -> dict[str, InputType]:
    """Of a caller's own events. Only the user and the item are needed."""
    events, data = events_of(config.data), config.data
    types = {name: data.key_types[name] for name in (*events.key, events.time)}
    return types | ({data.label: InputType(type="text")} if data.event_class else {})


def item_types(config: Config) -> dict[str, InputType]:
    """What may be said of an item to find similar ones for. Only its own column is needed."""
    events = events_of(config.data)
    return {events.item: config.data.key_types[events.item]} | {n: config.data.types[n] for n in events.attributes}


def own_events(rows: pl.DataFrame, model: ModelFolder) -> pl.DataFrame:
    """Of canonical rows of `event_types`, those that go into histories: all but the ones with a negative label."""
    data, rows = model.config.data, with_missing(rows, event_types(model.config))
    if data.event_class:
        own = data.of_target(data.label) if data.targets else data
        labels, problems = parse_labels(rows[data.label], own, model.task.classes, ".", optional=True)
        refuse(problems, row_number)
        rows = rows.filter(are_events(labels.alias(data.label).to_frame(), data) | labels.is_null())
    settings = events_of(data)
    if settings.kind:
        advice = f"is no kind of event. Give one of {', '.join(settings.kinds)}."
        is_odd = pl.Series(kinds_of(rows, settings) == len(settings.kinds))
        refuse(problems_where(is_odd, rows[settings.kind], lambda value: f"{shown(value)} {advice}"), row_number)
    return rows.drop_nulls(settings.user)


def recommendations(predictor: Predictor, users: pl.DataFrame, options: Options) -> Iterator[pl.DataFrame]:
    """For canonical rows of `user_types`, in order: the user, `rank`, the item and `score`. At least one table."""
    settings, lookup = events_of(predictor.config.data), event_lookup(predictor.tables)
    if why := predictor.task.why_no_ranking:
        raise InputError(why)
    log, count = lookup.log, max(settings.candidates, options.k)
    allowed = lookup.catalogue.allowed(options.where, options.items, options.excluded)
    listed = None
    if allowed is not None and options.items is not None and len(options.items) <= MAX_RANKED:
        listed = np.setdiff1d(codes_of(options.items, log.items), -1)
        listed = listed[allowed[listed]]
    size = max(1, _BATCH_ROWS // (count if listed is None else len(listed) + 1))
    users = with_missing(users, user_types(predictor.config, predictor.request_types))
    for batch in users.iter_slices(size) if users.height else [users]:
        histories = log.histories(batch, options.events)
        seen = log.hidden(histories, options.include_seen)
        if listed is None:
            queries, items = lookup.catalogue.retriever.candidates(histories, seen, count, allowed)
            if options.include_seen and "own" not in settings.sources:  # an item is no neighbour of itself
                keys = np.union1d(paired(queries, items), paired(histories.queries, histories.items))
                queries, items = np.divmod(Scores(keys, keys).among(allowed).keys, 1 << 32)
        else:
            queries, items = np.repeat(np.arange(batch.height), len(listed)), np.tile(listed, batch.height)
            is_new = find(seen, paired(queries, items)) < 0
            queries, items = queries[is_new], items[is_new]
        logits = predictor.outputs(lookup.candidate_rows(batch, histories, queries, items), ["logits"])["logits"]
        scores = predictor.task.ranking_scores(logits.astype(np.float64))  # in float32, high probabilities would tie
        if len(histories.cart) and predictor.config.data.task == "ranking":
            scores = scores + cart_offsets(log, histories, queries, items)
        order = np.lexsort((items, -scores, queries))
        ranks = np.arange(len(order)) - np.searchsorted(queries[order], queries[order]) + 1
        best = order[ranks <= options.k]
        yield pl.DataFrame(
            [
                batch[settings.user].gather(queries[best]),
                pl.Series(_free("rank", settings), ranks[ranks <= options.k]),
                log.items.gather(items[best]).alias(settings.item),
                pl.Series(_free("score", settings), scores[best].astype(logits.dtype)),
            ]
        )


def _free(name: str, settings: Events) -> str:
    return f"{name}_" if name in (settings.user, settings.item) else name
