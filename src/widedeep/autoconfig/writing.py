"""A plan in words: as commented YAML, and as a summary for the terminal."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from widedeep.autoconfig.planning import Plan
from widedeep.autoconfig.profiling import Profile
from widedeep.config.data import DataConfig
from widedeep.config.editing import escaped, one_line
from widedeep.config.events import Events

Line = tuple[str, Any, str]  # a key, its value and a comment
_WIDTH = 120
_WIDEST_ALIGNED = 60
_MAX_COLUMNS_SHOWN = 60
_ROLES = {"numbered": "number or id", "words": "list of words", "text": "free text", "vector": "numbers"}
_EVENT_NOTES = {
    "history": "how many of the user's last items a row gets",
    "attributes": "joined inputs by which items are alike",
    "candidates": "how many items the model ranks for a user",
    "negatives": "drawn for each training event, if there is no label",
    "judged": "the most test events whose candidates are ranked",
    "cutoffs": "the k of NDCG and hit rate",
    "keep_users": "whether the model folder holds the users' histories",
}


def data_yaml(plan: Plan) -> str:
    """The text of conf/data/NAME.yaml, with the reason for each choice as a comment."""
    data, reasons = dict(plan.settings["data"]), plan.reasons
    is_binary = data["task"] == "binary"

    def take(*keys: str, **comments: str) -> str:
        return _lines((key, data.pop(key), comments.get(key, reasons.get(key, ""))) for key in keys if key in data)

    def offer(key: str, comment: str) -> Line:
        """A key that is written even at its default, so that people find it."""
        return key, data.pop(key, DataConfig.model_fields[key].get_default(call_default_factory=True)), comment

    text = f"# Written by `widedeep init` for about {plan.rows:,} rows. After an edit, run `dvc repro`.\n"
    text += take("files", "validation_files", "test_files", files="a path, folder or glob, or a list of them")
    text += "\n# How the files are saved. What is left out is detected, file by file.\n"
    text += _section("format", ((key, value, "") for key, value in data.pop("format", {}).items()))
    text += _lines(
        [
            offer("missing", "further spellings of a missing value, in any column"),
            offer("bad_rows", "skip leaves out, and counts, the rows that can't be read"),
        ]
    )
    text += "\n# The inputs: number, integer, text, datetime, or text_list, integer_list or number_list.\n"
    types, notes = data.pop("types"), {column.name: column.reason for column in plan.columns}
    text += _section(
        "types", ((name, kind, notes.get(name, "made from earlier events")) for name, kind in types.items())
    )
    for column in plan.columns:
        if not column.is_input:
            text += f"  # {_printable(f'{column.name!r} is left out: {column.reason}')}.\n"
    text += "\n" + take("label", "task", "classes", "positive", "label_aliases")
    if "targets" in data:
        text += _section("targets", ((name, target, "") for name, target in data.pop("targets").items()))
    if "joins" in data:
        text += "\n# Side tables, whose columns are added to each row by its key.\njoins:\n"
        text += "".join("  -" + _lines(((k, v, "") for k, v in join.items()), "    ")[3:] for join in data.pop("joins"))
    if "events" in data:
        events = Events.model_validate(data.pop("events")).plain()
        text += (
            "\n" + _section("events", ((key, value, _EVENT_NOTES.get(key, "")) for key, value in events.items())) + "\n"
        )
    offers = [offer("weight", "a column of row weights; class weights are in conf/training")]
    if is_binary:
        offers.append(offer("keep_negatives", "the share of negative training rows; probabilities stay true"))
    split = data.pop("split")
    text += _lines(offers) + take(*data)
    notes = {"by": reasons["split"], "column": "the rows' key for `by: random`, or else their `group` or `time`"}
    notes["max_together"] = "that many rows with equal inputs stay in one split, and further ones are spread"
    split = {"by": split["by"], "column": None} | split
    for name in ("validation", "test"):
        if split.get(f"{name}_from") or split.get(f"{name}_period"):
            notes[name] = f"used only without {name}_from and {name}_period"
    if "test_files" in plan.settings["data"]:
        notes["test"] = "used only without test_files"
    return text + "\n" + _section("split", ((key, value, notes.get(key, "")) for key, value in split.items()))


def features_yaml(plan: Plan) -> str:
    """The text of conf/features/NAME.yaml."""
    features = plan.settings["features"]
    text = "# How the inputs become numbers and ids. A column reads the input of its own name, or its `source`.\n"
    text += "# A cross gives the wide side a weight for each pair: a_x_b: {kind: crossed, of: [a, b], buckets: 1000}\n"
    text += _section("columns", ((name, column, "") for name, column in features["columns"].items()))
    text += "\n# The wide side remembers: it has a weight for each id of these columns.\n"
    text += _lines([("wide", features.get("wide", []), "")])
    text += "\n# The deep side generalizes: it takes each column as a value, an indicator or an embedding.\n"
    return text + _section("deep", ((name, use, "") for name, use in features.get("deep", {}).items()))


def summary(plan: Plan) -> str:
    """What `init` prints: the data, task, split and model, and a line for each column."""
    config, reasons = plan.config, plan.reasons
    data, model, training = config.data, config.model, config.training
    saved = [f"{key} {value!r}" for key, value in data.format.model_dump(exclude={"kind", "names"}).items() if value]
    saved += ["no header"] if data.format.names else []
    facts = [("Data", ", ".join([f"{plan.rows:,} rows", *filter(None, [data.format.kind]), *saved]))]
    if data.missing:
        facts.append(("Missing", f"empty cells, and {', '.join(map(repr, data.missing))}"))
    subject = "" if data.targets or data.make_task().is_listwise else f", of {data.label!r}"
    facts.append(("Task", f"{data.task}{subject}: {reasons['task']}"))
    for join in data.joins:
        since = f", as it was at each row's {join.time!r}" if join.time else ""
        facts.append(("Join", f"{join.files[0]} by {', '.join(map(repr, join.key))}{since}"))
    if data.events:
        facts.append(
            ("History", f"a user's last {data.events.history} items, and counts, from strictly earlier events")
        )
    if data.positive is not None:
        facts.append(("Positive", f"{data.positive!r}: {reasons['positive']}"))
    if data.label_aliases:
        facts.append(("Aliases", ", ".join(f"{alias!r} is {name!r}" for alias, name in data.label_aliases.items())))
    shares = ", ".join(f"{name} {size}" for name in ("validation", "test") if (size := _size_of_split(data, name)))
    facts.append(("Split", f"by {data.split.by}: {reasons['split']}; {shares}".replace("by random", "random", 1)))
    network = f"hidden units {model.hidden_units}, dropout {model.dropout:g}, batches of {training.batch_size:,}"
    facts.append(("Preset", reasons["preset"]))
    facts.append(("Model", f"{network}, at most {training.max_epochs} epochs, to suit that many rows"))

    shown = sorted(plan.columns, key=lambda column: column.is_input) if len(plan.columns) > _MAX_COLUMNS_SHOWN else None
    rows = [_column_row(column, plan) for column in (shown or plan.columns)[:_MAX_COLUMNS_SHOWN]]
    more = f"  ... and {len(plan.columns) - len(rows):,} more\n" if shown else ""
    return f"{_table(facts)}Columns\n{textwrap.indent(_table(rows), '  ')}{more}".rstrip()


def _size_of_split(data: DataConfig, name: str) -> str:
    """What decides the split's rows, in the order that ingest asks. Empty if it has none."""
    start, period, share = (getattr(data.split, f"{name}{key}") for key in ("_from", "_period", ""))
    if getattr(data, f"{name}_files"):
        return f"the {name} files"
    return f"from {start}" if start else f"a period of {period}" if period else f"{share:.0%}" if share else ""


def _column_row(column: Profile, plan: Plan) -> tuple[str, str, str]:
    if not column.is_input:
        return column.name, "dropped", f"a row id: {column.reason}" if column.role == "row id" else column.reason
    notes = filter(None, [column.reason, column.type.format, plan.uses.get(column.name)])
    return column.name, _ROLES.get(column.role, column.role), "; ".join(notes)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _padded(texts: Sequence[str]) -> list[str]:
    width = max((cell_len(text) for text in texts if cell_len(text) <= _WIDEST_ALIGNED), default=0)
    return [text + " " * (width - cell_len(text)) for text in texts]


def _table(rows: Sequence[Sequence[str]]) -> str:
    columns = [_padded([_printable(cell) for cell in column]) for column in zip(*rows, strict=True)]
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


def _section(key: str, lines: Iterable[Line]) -> str:
    body = _lines(lines, indent="  ", align=key in ("columns", "deep"))
    return f"{key}:\n{body}" if body else f"{key}: {{}}\n"


def _lines(lines: Iterable[Line], indent: str = "", *, align: bool = False) -> str:
    lines = list(lines)
    heads = [f"{indent}{one_line(key)}:" for key, _, _ in lines]
    heads = _padded(heads) if align else heads
    texts = [_entry(head, escaped(value)) for head, (_, value, _) in zip(heads, lines, strict=True)]
    padded = iter(_padded([text for text, (_, _, comment) in zip(texts, lines, strict=True) if comment]))
    return "".join(
        f"{next(padded)}  # {_printable(comment)}\n" if comment else f"{text}\n"
        for text, (_, _, comment) in zip(texts, lines, strict=True)
    )


def _entry(head: str, value: Any) -> str:
    if not isinstance(value, list) or not value:
        return f"{head} {one_line(value)}"
    rows = [f"{head} ["]
    for item in map(one_line, value):
        if len(rows[-1]) + len(item) >= _WIDTH and not rows[-1].endswith("["):
            rows.append(" " * (len(head) + 2))
        rows[-1] += f"{item}, "
    return "\n".join(row.rstrip() for row in rows).removesuffix(",") + "]"
