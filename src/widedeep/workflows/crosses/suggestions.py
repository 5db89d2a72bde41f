"""Suggesting crosses for a project's model, and writing them into its features config."""

import tempfile
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from widedeep.core.columns.base import RawKey
from widedeep.core.config.composition import compose_config, compose_settings
from widedeep.core.config.drafts import Keys, draft_of
from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.config.validation import validate
from widedeep.core.errors import InputError
from widedeep.core.terminal import progress, say
from widedeep.features.encoded import BLOCK_ROWS
from widedeep.features.layout import Layout, build_layout, is_bag
from widedeep.workflows.crosses.residuals import ResidualFitter
from widedeep.workflows.crosses.search import Parts, Suggestion, search_crosses
from widedeep.workflows.experiment import Experiment

_SAMPLE_ROWS = {"train": 400_000, "validation": 100_000, "validation_known": 100_000}
_FEW_JUDGED_ROWS, _JUDGED_SHARE = 5000, 0.25
_MAX_COLUMNS = 60
_COARSE_BUCKETS = 8


class Proposal(NamedTuple):
    suggestions: dict[str, Suggestion]  # by the name that each would have, best first
    columns: dict[str, dict[str, Any]]  # their definitions, after those of any bands that they need


def suggest_crosses(project: Project, overrides: Sequence[str] = (), most: int = 10) -> Proposal:
    settings = compose_settings(project, overrides)
    bands = _coarse_bands(validate(settings))
    settings["features"]["columns"] |= bands
    # Further members would have seen the validation rows.
    settings["model"] = settings.get("model", {}) | {"members": 1, "trees": None, "mix": None}
    config = validate(settings)
    if config.data.targets or config.data.make_task().implied_labels:
        raise InputError(
            f"Crosses are searched for one label, and the task is {config.data.task}.", fix="Add them by hand"
        )
    columns = config.features.columns
    free = {name: columns[name] for name in config.unconstrained(columns)}
    names = [n for n, c in free.items() if not (c.is_dense or c.parts(columns) or is_bag(n, config))]
    if len(names) < 2:
        raise InputError("A cross needs two columns of one value a row, and features.columns has fewer.")
    experiment = Experiment(project, config)
    if not experiment.splits.rows("validation"):
        raise InputError("Crosses are scored on validation rows, and there are none. Set data.split.validation.")
    if experiment.splits.rows("validation") < _FEW_JUDGED_ROWS:
        experiment = Experiment(project, _with_more_validation(config))
    data = experiment.encoded
    layout = build_layout(config, data.statistics, columns)

    say("Training the current model, to see what it misses.")
    rows, ids = _score_sample(experiment, layout)
    candidates = _most_telling(rows, {name: ids[:, layout[name].position] for name in names})

    def reads_different_inputs(parts: Parts) -> bool:
        return all(columns[a].sources(columns) != columns[b].sources(columns) for a, b in combinations(parts, 2))

    with progress("Trying crosses", 1) as show:
        found = search_crosses(
            rows,
            candidates,
            most=most,
            allowed=reads_different_inputs,
            known=_wide_crosses(config),
            sampled_share=rows.training / data.rows["train"],
            show=show,
        )
    suggestions = {_unused("_x_".join(item.parts), columns): item for item in found}
    needed = {name: band for name, band in bands.items() if any(name in item.parts for item in found)}
    crosses = {n: {"kind": "crossed", "of": list(s.parts), "buckets": s.buckets} for n, s in suggestions.items()}
    return Proposal(suggestions, needed | crosses)


def write_crosses(project: Project, proposal: Proposal, overrides: Sequence[str] = ()) -> str:
    """Add the crosses to conf/ and to the wide side. Returns the diff."""
    current = compose_config(project)
    features = current.features
    if "wide" not in current.model.sides:
        raise InputError(
            "--write adds crosses to the wide side, which model.sides leaves out. Select model: wide_deep."
        )
    if compose_config(project, overrides).features != features:
        raise InputError("--write changes the features that conf/ selects, and the overrides name others. Drop them.")
    changes: dict[Keys, Any] = {("features", "columns", name): column for name, column in proposal.columns.items()}
    with draft_of(project) as draft:
        draft.set(changes | {("features", "wide"): [*features.wide, *proposal.suggestions]})
        compose_config(draft.project)
        return draft.save()


def _with_more_validation(config: Config) -> Config:
    """A cross must stand out among hundreds, which takes many rows to show. No test row changes its split."""
    split = config.data.split
    if config.data.validation_files or split.by in ("time", "last") or split.test > 0.5:
        return config
    share = "known" if split.known else "validation"  # a cross of ids helps only where they are known
    split = split.model_copy(update={share: max(getattr(split, share), _JUDGED_SHARE)})
    return config.model_copy(update={"data": config.data.model_copy(update={"split": split})})


def _coarse_bands(config: Config) -> dict[str, dict[str, Any]]:
    """A band for each number that has none with few enough buckets to be crossed."""
    columns = config.features.columns
    numbers = [(c.sources(columns)[0], c.bands) for c in columns.values() if c.bands and c.vector_size == 1]
    banded = {source for source, bands in numbers if bands <= 2 * _COARSE_BUCKETS}
    return {
        _unused(f"{source}_coarse", columns): {"kind": "bucketized", "source": source, "quantiles": _COARSE_BUCKETS}
        for source in dict.fromkeys(source for source, _ in numbers)
        if source not in banded
    }


def _unused(name: str, columns: dict[str, Any]) -> str:
    return _unused(f"{name}_", columns) if name in columns else name


def _wide_crosses(config: Config) -> list[Parts]:
    columns = config.features.columns
    crosses = [parts for name in config.wide_columns if (parts := columns[name].parts(columns))]
    return [tuple(sorted(part.source if isinstance(part, RawKey) else part for part in parts)) for parts in crosses]


def _most_telling(rows: ResidualFitter, ids: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The pairs grow with the square of the columns, so beyond a limit those that say most of the label are kept."""
    if len(ids) <= _MAX_COLUMNS:
        return ids
    say(f"Trying the {_MAX_COLUMNS} of {len(ids)} columns that tell most about the label.")
    constant = np.broadcast_to(rows.logits.mean(axis=0), rows.logits.shape)
    alone = ResidualFitter(rows.task, rows.labels, constant, rows.weights, rows.training)
    gains = {name: alone.fit(np.unique(values, return_inverse=True)[1], steps=1).gain for name, values in ids.items()}
    return {name: ids[name] for name in sorted(gains, key=gains.__getitem__)[-_MAX_COLUMNS:]}


def _score_sample(experiment: Experiment, layout: Layout) -> tuple[ResidualFitter, np.ndarray]:
    """The current model's logits on a sample of the training and validation rows, and those rows' ids."""
    from widedeep.model.training.input_fn import Chunk
    from widedeep.model.training.learner import Learner
    from widedeep.serving.save import assemble

    config, data = experiment.config, experiment.encoded
    with tempfile.TemporaryDirectory() as scratch:
        state = experiment.train(Path(scratch) / "model", export=False).state()
    assembly = assemble(config, data.statistics, experiment.project.root)
    assembly.assign(state)
    learner = Learner(assembly, layout)

    pieces, training = [], 0
    for split, limit in _SAMPLE_ROWS.items():
        if not data.rows.get(split):
            continue
        blocks = np.sort(np.random.default_rng(0).permutation(data.blocks(split))[: limit // BLOCK_ROWS])
        for some in np.array_split(blocks, -(-len(blocks) // 16)):
            chunk = Chunk.of(data.read(split, some), layout)
            weights = chunk.row_weights.astype(np.float64)
            if split == "train":
                training += len(weights)
                weights[chunk.labels[:, 0] == 0] /= config.data.keep_negatives
            pieces.append(
                (chunk.labels.astype(np.float64), learner.logits(chunk).astype(np.float64), weights, chunk.ids)
            )
    labels, logits, weights, ids = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    labels = assembly.head.true_labels(labels)
    if assembly.head.task.has_unit:
        unit = np.maximum((labels - logits)[training:].std(axis=0), np.finfo(float).tiny)
        labels, logits = labels / unit, logits / unit
    return ResidualFitter(assembly.head.task, labels, logits, weights / weights.mean(), training), ids
