"""Whether the champion's callers could use the candidate as they are."""

from widedeep.artifact.folder import ModelFolder
from widedeep.config.data import InputType
from widedeep.promotion.verdict import Check
from widedeep.sources.problems import shown


def check_labels(candidate: ModelFolder, champion: ModelFolder) -> Check:
    new, old = ({"label": model.config.data.label} | model.task.describe() for model in (candidate, champion))
    changes = [
        f"its {key} is {shown(new[key])}, not {shown(old[key])}" for key in new if key in old and new[key] != old[key]
    ]
    classes, earlier = (set(model.statistics.label.classes) for model in (candidate, champion))
    if classes and earlier:
        changes += [f"it adds the classes {shown(sorted(classes - earlier))}"] if classes - earlier else []
        changes += [f"it lacks the classes {shown(sorted(earlier - classes))}"] if earlier - classes else []
    return Check.of("same labels", not changes, "; ".join(changes) or f"both predict {shown(new['label'])}")


def check_inputs(candidate: ModelFolder, champion: ModelFolder) -> Check:
    needed, sent = candidate.config.required_types, champion.config.required_types
    changes = [
        f"it reads {name!r} as {_described(kind)}, not {_described(sent[name])}"
        for name, kind in needed.items()
        if name in sent and not _reads_all_of(kind, sent[name])
    ]
    if added := [name for name in needed if name not in sent]:
        changes.insert(0, f"it needs {', '.join(map(repr, added))}, which the champion's callers don't send")
    return Check.of("same inputs", not changes, "; ".join(changes) or "it needs no input that the champion doesn't")


def _reads_all_of(new: InputType, old: InputType) -> bool:
    if new.is_list != old.is_list or (new.is_list and new.delimiter != old.delimiter):
        return False
    if new.item == old.item:
        return new.format == old.format
    return new.item == "text" or (new.item, old.item) == ("number", "integer")


def _described(kind: InputType) -> str:
    split_at = f" split at {kind.delimiter!r}" if kind.is_list else ""
    return kind.type + split_at + (f" in the format {kind.format!r}" if kind.format else "")
