"""Failures that are reported as a message, without a traceback."""

import difflib
from collections.abc import Iterable

_MOST_NAMES_LISTED = 20


class WideDeepError(Exception):
    """A failure whose message names the cause and the way out."""

    exit_status = 1


class InputError(WideDeepError, ValueError):
    """Bad data, settings or arguments."""

    exit_status = 2


def missing_extra(what: str, extra: str) -> InputError:
    # By its path: the name alone would fetch whatever a package index has under it.
    return InputError(f"{what} needs the extra {extra!r}. In widedeep's source folder, run: pip install '.[{extra}]'")


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known names nearest to `name`, or else lists them."""
    names = [str(item) for item in known]
    by_folded = {item.casefold(): item for item in names}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=3, cutoff=0.7)
    if nearest:
        return f"Did you mean {' or '.join(repr(by_folded[item]) for item in nearest)}?"
    if not names:
        return "There are none."
    more = ", ..." if len(names) > _MOST_NAMES_LISTED else ""
    return f"Choose from: {', '.join(names[:_MOST_NAMES_LISTED])}{more}."
