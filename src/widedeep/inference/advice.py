"""Messages about bad data offer settings of a project. Whoever scores with a finished model has few of those."""

import re

_SETTING = r"(data\.(format|missing|types)|`format`)"


def _without_offer(message: str, setting: str) -> str:
    """Messages end in "Correct it, or set SETTING ...". This drops the second way out."""
    return re.sub(rf", or (?:(?!, or ).)*?{setting}.*", ".", message)


def for_callers(message: str) -> str:
    """For requests and frames, whose sender can set nothing."""
    return _without_offer(message, _SETTING)


def for_commands(message: str) -> str:
    """For commands that take a file's settings as -S KEY=VALUE."""
    if "`format`" in message:
        column = re.search(r", column '(.+?)': ", message)
        return f"{message} Pass it as -S 'data.types.{column[1] if column else 'COLUMN'}.format=FORMAT'."
    if found := re.search(r"data\.(missing|format(\.[a-z_]+)?)", message):
        key = "data.format.KEY" if found[0] == "data.format" else found[0]
        return f"{message} Pass it as -S {key}=VALUE."
    return _without_offer(message, r"data\.types")
