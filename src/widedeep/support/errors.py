"""Failures that are reported as a message, without a traceback."""

import difflib
import re
from collections.abc import Iterable, Iterator

_MOST_NAMES_LISTED = 20
# Polars, SQLite, MLflow and TensorFlow each have an error of their own for it, and keep only the words.
_FULL_DISK = re.compile("No space left on device|Disk quota exceeded|database or disk is full")


class WideDeepError(Exception):
    """A failure whose message names the cause and the way out."""

    exit_status = 1


class InputError(WideDeepError, ValueError):
    """Bad data, settings or arguments."""

    exit_status = 2


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and then those that led to it."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def is_full_disk(error: BaseException) -> bool:
    return any(_FULL_DISK.search(str(cause)) for cause in causes(error))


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
