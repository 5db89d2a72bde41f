"""A version's model card, in Markdown."""

from collections.abc import Mapping, Sequence

from widedeep.core.markdown import as_text, table
from widedeep.core.tasks.metrics import format_metric
from widedeep.data.splits.folder import TABLES, Splits
from widedeep.evaluation.caveats import decision_notes, member_notes, split_notes
from widedeep.evaluation.segments.report import SegmentReport
from widedeep.serving.folder import ModelFolder

_MAX_LISTED = 30


def model_card(
    name: str,
    model: ModelFolder,
    run_id: str,
    test_metrics: Mapping[str, Mapping[str, float]],
    splits: Splits | None,
    warnings: Sequence[str] = (),
    uncommitted: list[str] | None = None,
    segments: SegmentReport | None = None,
) -> str:
    """Sections are separated by an empty line, with the shortest first, so that a long card can be cut at one.

    `uncommitted` are the keys in which the model's settings differ from its commit's, or None if that is unknown.
    """
    sections = [
        f"# Model card of {as_text(name)}",
        _purpose(model),
        *_guarantees(model),
        _metrics(model, test_metrics),
        *(f"**Warning:** {as_text(warning)}" for warning in dict.fromkeys([*model.config.leak_warnings, *warnings])),
        *([_weakest(segments)] if segments and segments.segments else []),
        "## Origin\n" + table(["", ""], _origin(model, run_id, uncommitted)),
        _data(model, splits),
        "## Network\n" + table(["", ""], _network(model)),
        "## Inputs\n" + table(["input", "type", "missing in training"], _inputs(model)),
        "## Limits\nThe figures hold for rows like these splits'. Missing and unseen values get a prediction, which "
        "rests on little evidence. Each verdict of the promotion gate is under promotion/ in the run's artifacts.",
    ]
    return "\n\n".join(sections) + "\n"


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _MAX_LISTED:,} more" if len(items) > _MAX_LISTED else ""
    return ", ".join(items[:_MAX_LISTED]) + more


def _purpose(model: ModelFolder) -> str:
    data, classes = model.config.data, model.statistics.label.classes
    text = model.task.purpose
    if data.targets:
        text = f"A model that predicts {_listed(data.labels)}."
    if (model.path / TABLES).is_dir():
        text += " Its files hold data: the tables that it looks rows up in."
    elif data.lookups:
        text += " It looks rows up in tables that stay with its project."
    if model.task.has_positive_class:
        text += f" The positive class is {classes[1]}, and the negative one {classes[0]}."
    elif classes:
        text += f" The classes are {_listed(classes)}."
    return as_text(f"{text} It returns {_listed(model.task.prediction_columns)}.")


def _guarantees(model: ModelFolder) -> list[str]:
    moves = [
        f"never {'falls' if constraint.sign > 0 else 'rises'} as {name!r} rises"
        for name, constraint in model.config.constraints.items()
    ]
    terms = "That holds for any value while the other inputs stay the same. A missing value has no place in the order."
    terms += " The bounds of the interval are not constrained." * bool(model.task.bounds)
    return [as_text(f"The prediction {', and '.join(moves)}. {terms}")] if moves else []


def _metrics(model: ModelFolder, test: Mapping[str, Mapping[str, float]]) -> str:
    history = model.record.history
    measured = {"validation": history.best.metrics if history and history.validations else {}, **test}
    measured = {split: metrics for split, metrics in measured.items() if metrics}
    names = dict.fromkeys(name for metrics in measured.values() for name in metrics)
    rows = [[name, *(format_metric(m[name]) if name in m else "" for m in measured.values())] for name in names]
    text = "## Metrics\n" + (table(["metric", *measured], rows) if rows else "None were recorded.")
    if notes := " ".join([*decision_notes(model, measured), *split_notes(model), *member_notes(model)]):
        text += f"\n\n{as_text(notes)}"
    if folds := model.record.cross_validation:
        text += f"\n\nFor validation, each of {folds.rows:,} rows was scored by members that never saw it."
    return text


def _weakest(report: SegmentReport) -> str:
    found = table(*report.weakest_table()) if report.weakest else "None is weaker than the rest."
    legend = " ".join([*report.legend(), "The run's segments.csv has every metric of every segment."])
    return f"## {report.title} of the test split\n{found}\n\n{as_text(legend)}"


def _origin(model: ModelFolder, run_id: str, uncommitted: list[str] | None) -> list[tuple[str, object]]:
    record = model.record
    commit = (record.git_commit or "unknown") + (", with uncommitted changes" if record.git_dirty else "")
    settings = "config.yaml, in the run's artifacts"
    if uncommitted is not None:
        settings += f"; the commit {f'differs in {_listed(uncommitted)}' if uncommitted else 'holds the same'}"
    rows: list[tuple[str, object]] = [("run", run_id), ("settings", settings)]
    rows += [("commit", commit), ("model digest", model.digest)]
    if record.parent_digest:
        rows.append(("warm start", f"{model.config.training.warm_start}, model digest {record.parent_digest}"))
    return rows


def _data(model: ModelFolder, splits: Splits | None) -> str:
    if splits is None:
        digests = model.record.split_digests
        return "## Data\n" + (table(["split", "digest"], digests.items()) if digests else "Its data is unknown.")
    rows: list[tuple[str, str, str]] = [(s, f"{splits.rows(s):,}", splits.digest(s)) for s in splits.names]
    files = list(splits.sources.items())
    rows += [(file, "", digest) for file, digest in files[-_MAX_LISTED:]]
    if len(files) > _MAX_LISTED:
        rows.append((f"{len(files) - _MAX_LISTED:,} earlier files, in lineage/data.json", "", ""))
    return "## Data\n" + table(["split or file", "rows", "digest"], rows)


def _network(model: ModelFolder) -> list[tuple[str, object]]:
    config = model.config
    rows: list[tuple[str, object]] = [("wide columns", _listed(config.wide_columns))] if config.wide_columns else []
    if config.deep_columns:
        rows += [("deep columns", _listed(config.deep_columns))]
        rows += [("members", config.members)] * (config.members > 1)
        rows += [("towers", ", ".join(config.towers))]
    if "deep" in config.towers:
        rows += [("hidden units", ", ".join(map(str, config.model.hidden_units)) or "none")]
    return rows + ([("model_fn", config.model.model_fn)] if config.model.model_fn else [])


def _inputs(model: ModelFolder) -> list[tuple[str, str, str]]:
    shares = model.statistics.missing_shares
    inputs = model.config.inputs().items()
    return [(name, kind.type, f"{shares[name]:.1%}" if name in shares else "unknown") for name, kind in inputs]
