"""Starting from an earlier model's weights and optimizer state. Rows follow their tokens."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from widedeep.core.config.features import Embedding, PlainValue
from widedeep.core.config.model import MONOTONE, NETWORKS
from widedeep.core.config.schema import Config
from widedeep.features.inheritance import current_names, in_current_names, same_label, same_meaning
from widedeep.features.statistics import Statistics
from widedeep.model.head import Head
from widedeep.model.training.learner import Learner


class TrainedModel(Protocol):
    """What training reads of an earlier model's folder."""

    @property
    def config(self) -> Config: ...

    @property
    def statistics(self) -> Statistics: ...

    @property
    def rows(self) -> Mapping[str, Mapping[str, range]]: ...

    def state(self) -> dict[str, np.ndarray]: ...


class Parent(NamedTuple):
    config: Config
    statistics: Statistics
    rows: Mapping[str, Mapping[str, range]]
    state: Mapping[str, np.ndarray]


def warm_start(learner: Learner, parent: Parent) -> list[str]:
    """Copy all that still applies. Returns what doesn't, in words. FTRL's slots must then be reconciled."""
    assembly, state = learner.assembly, learner.state()
    config, network = assembly.config, assembly.network
    names = current_names(config.features.columns, config)
    rows = {variable: {names.get(n, n): own for n, own in columns.items()} for variable, columns in parent.rows.items()}
    parent = Parent(*in_current_names(config, parent.config, parent.statistics), rows, parent.state)
    if config.members != parent.config.members:
        return [f"any weight, as the parent has {parent.config.members} members and this model {config.members}"]
    fresh: list[str] = []
    label_is_same = same_label(config, assembly.statistics, parent.config, parent.statistics)
    if not label_is_same:
        fresh.append("the wide side and the last deep layer, as the task or the classes changed")
    else:
        head, was_head = assembly.head, Head(parent.config, parent.statistics.label)
        if not np.allclose([head.offset, head.scale], [was_head.offset, was_head.scale]):
            fresh.append("the level of the predictions, as class_weights, keep_negatives or scale_label changed")

    # A tower that doesn't say which rows belong to which column knows its inputs only by their position.
    by_position = tuple(f"{name}/" for name, tower in network.towers.items() if tower.reads_inputs and not tower.rows)
    for name in network.variables():
        if not label_is_same and (name.startswith("wide/") or name.split("/")[1] == "logits"):
            continue
        if name.startswith(f"{MONOTONE}/") and not _same_constraints(config, parent.config):
            fresh.append("the monotone tower, as model.monotone or its columns changed")
        elif name in network.rows:
            fresh += _copy_columns(learner, name, state, parent)
        elif name.startswith(by_position) and not _same_inputs(learner, parent):
            fresh.append(f"the {name.partition('/')[0]} tower, as its inputs changed")
        elif name in parent.state and parent.state[name].shape == state[name].shape:
            _copy(state, name, slice(None), parent, name, slice(None))
        else:
            fresh.append(f"{name}, which the parent doesn't have in the shape {state[name].shape}")

    for side in config.model.used_sides:
        was, now = parent.config.model.optimizer(side).name, config.model.optimizer(side).name
        if was != now:
            fresh.append(f"the {side} optimizer's state, as it changed from {was} to {now}")
    learner.restore(state)
    return list(dict.fromkeys([*fresh, *_left_behind(learner, parent)]))


def _same_constraints(config: Config, was: Config) -> bool:
    columns = list(config.monotone_columns)
    return columns == list(was.monotone_columns) and all(same_meaning(name, config, was) for name in columns)


def _same_inputs(learner: Learner, parent: Parent) -> bool:
    config, was = learner.assembly.config, parent.config

    def is_unmoved(name: str) -> bool:
        learned, inherited = learner.assembly.statistics.columns[name], parent.statistics.columns[name]
        before = was.features.columns[name]
        ids = config.features.columns[name].parent_ids(learned, before, inherited)
        is_embedded = isinstance(config.features.deep[name], Embedding)
        return is_embedded or np.array_equal(ids, np.arange(before.width(inherited)))

    return config.deep_columns == was.deep_columns and all(
        _shape_of_use(config, name) == _shape_of_use(was, name) and same_meaning(name, config, was) and is_unmoved(name)
        for name in config.deep_columns
    )


def _left_behind(learner: Learner, parent: Parent) -> Iterator[str]:
    """What the parent had and this model lacks, or uses in another way."""
    config, was, variables = learner.assembly.config, parent.config, learner.assembly.network.variables()
    for side, before, now in (
        ("wide", was.wide_columns, config.wide_columns),
        ("deep", was.deep_columns, config.deep_columns),
    ):
        yield from (
            f"the parent's column {name!r} on the {side} side, now unused" for name in before if name not in now
        )
    for name, entry in (was.model.mix | config.model.mix).items():
        if entry.kind != NETWORKS or (name in was.model.mix) != (name in config.model.mix):
            yield f"model.mix.{name}, as only networks that both models have under one name can be"
    for name in (name for name in parent.state if not name.startswith(("mix/", "interval/"))):
        if (kind := name.partition("/")[0]) in parent.statistics.member_weights:
            yield f"the parent's {kind}, which can only be fitted anew"
        elif "/" in name and ":" not in name and name not in variables and name not in parent.rows:
            yield f"the parent's {name.rpartition('/')[0]}, which this model doesn't have"
    for name in sorted(set(config.used_columns) & set(was.used_columns)):
        tokens = learner.assembly.statistics.columns[name].vocabulary
        if lost := set(parent.statistics.columns[name].vocabulary) - set(tokens):
            yield f"{len(lost):,} of the parent's values of the column {name!r}, now outside its vocabulary"
    for setting in ("activation", "wide_combiner", "model_fn"):
        if getattr(config.model, setting) != getattr(was.model, setting):
            yield f"the parent's predictions, as model.{setting} changed"
    for name in sorted(set(config.deep_columns) & set(was.deep_columns)):
        for setting in ("combiner", "max_norm"):
            if getattr(config.features.deep[name], setting, None) != getattr(was.features.deep[name], setting, None):
                yield f"the parent's predictions, as features.deep.{name}.{setting} changed"


def _copy_columns(learner: Learner, variable: str, state: dict[str, np.ndarray], parent: Parent) -> list[str]:
    config, statistics = learner.assembly.config, learner.assembly.statistics
    is_kernel, side = variable.endswith("/kernel") and state[variable].ndim == 2, variable.partition("/")[0]
    source = variable.replace("frozen_", "")
    candidates = [source, source.replace("/table_", "/frozen_table_")]
    if is_kernel and variable in parent.rows and parent.state[variable].shape[1] == state[variable].shape[1]:
        # New inputs begin with no effect, so that the model first predicts what its parent did.
        state[variable][:] = 0
    elif is_kernel:
        return [f"{variable}, which the parent doesn't have with {state[variable].shape[1]} units"]

    fresh = []
    for name, rows in learner.assembly.network.rows[variable].items():
        source = next((candidate for candidate in candidates if name in parent.rows.get(candidate, {})), "")
        same_use = side == "wide" or _shape_of_use(config, name) == _shape_of_use(parent.config, name)
        same_use = same_use and bool(source) and parent.state[source].shape[1:] == state[variable].shape[1:]
        if not (same_use and same_meaning(name, config, parent.config)):
            fresh.append(f"the column {name!r} on the {side} side, which is new or defined differently")
            continue
        if is_kernel and isinstance(config.features.deep[name], Embedding):
            ids = np.arange(len(rows))
        else:
            column, was = config.features.columns[name], parent.config.features.columns[name]
            ids = column.parent_ids(statistics.columns[name], was, parent.statistics.columns[name])
            if (each := len(rows) // len(ids)) > 1:  # a value's waves follow it
                ids = np.where(ids[:, None] >= 0, ids[:, None] * each + np.arange(each), -1).ravel()
        kept = np.flatnonzero(ids >= 0)
        _copy(state, variable, rows.start + kept, parent, source, parent.rows[source][name].start + ids[kept])
        if len(kept) < len(ids):
            fresh.append(f"{len(ids) - len(kept):,} new values of the column {name!r}")
    return fresh


def _shape_of_use(config: Config, name: str) -> object:
    use = config.features.deep.get(name)
    if isinstance(use, PlainValue):
        pieces = [getattr(config.features.columns[other], "pieces", 0) for other in config.deep_columns]
        return PlainValue, config.model.frequencies, any(pieces) and (config.model.curves, config.model.curve_speed)
    return use.dimension if isinstance(use, Embedding) else type(use)


def _copy(
    state: dict[str, np.ndarray],
    variable: str,
    rows: np.ndarray | slice,
    parent: Parent,
    source: str,
    source_rows: np.ndarray | slice,
) -> None:
    """Copy rows of a variable, and of each optimizer slot that the parent has for it."""
    for name in state:
        owner, colon, slot = name.partition(":")
        if owner == variable and (source_name := source + colon + slot) in parent.state:
            state[name][rows] = parent.state[source_name][source_rows]
