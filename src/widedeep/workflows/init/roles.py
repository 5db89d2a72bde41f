"""The settings that the options of `init` and `fit` stand for: which column plays which role."""

from collections.abc import Sequence

from widedeep.core.config.overrides import Settings
from widedeep.core.config.section import as_list
from widedeep.core.errors import InputError


def role_settings(
    label: str | Sequence[str] | None = None,
    *,
    task: str | None = None,
    positive: object = None,
    time: str | Sequence[str] | None = None,
    group: str | None = None,
    user: str | None = None,
    item: str | None = None,
    entity: str | None = None,
    predict: str | None = None,
    horizon: str | None = None,
    order: str | None = None,
    event_kind: str | None = None,
) -> dict[str, Settings]:
    labels, time = list(dict.fromkeys(as_list(label))), ",".join(map(str, as_list(time))) or None
    if (user or item or order or event_kind) and not (user and item and time):
        raise InputError("A recommender needs all of --user, --item and --time.")
    if predict is not None:
        if labels or user or group:
            raise InputError("--predict makes the label and the split. Leave out --label, --user and --group.")
        if not (entity and time and horizon):
            raise InputError("--predict needs all of --entity, --time and --horizon.")
        asked = {"entity": entity, "time": time, "predict": predict, "horizon": horizon}
        return {"data": {"question": asked} | ({"task": task} if task else {})}
    if (entity or horizon) and not (labels and time and horizon):
        raise InputError("To predict ahead, give --time and --horizon, and either --predict or --label.")
    if not labels and not user:
        raise InputError(
            "Name the column to predict with --label or, for a log of events, give --user, --item and --time."
        )
    if len(labels) != 1 and (task or positive is not None):
        raise InputError("The task and the positive class are for one label.", setting="data.targets.LABEL.task=TASK")
    split = {"by": "time" if time else "group", "column": time or group} if time or group else None
    split = {"by": "time", "column": time, "group": group} if time and group else split
    given: Settings = {"label": labels[0] if labels else None, "task": task, "positive": positive, "split": split}
    if user:
        given["events"] = {"user": user, "item": item, "time": time}
        given["events"] |= {role: name for role, name in (("order", order), ("kind", event_kind)) if name}
        given |= {} if labels else {"task": "ranking", "split": None}
    if horizon:
        given["forecast"] = {"time": time, "horizon": horizon} | ({"series": entity} if entity else {})
    if len(labels) > 1:
        given["targets"] = {name: {} for name in labels}
    return {"data": {key: value for key, value in given.items() if value is not None}}
