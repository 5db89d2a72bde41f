"""Messages and progress, which go to standard error, and lists of names as they are typed."""

import csv
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from widedeep.core.credentials import redacted

# Users' names and values pass through here, so nothing is read as markup.
errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = Console(markup=False, highlight=False, emoji=False)
_held_warnings: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)


def say(message: str) -> None:
    if _held_warnings.get() is None:
        errors.print(redacted(message))


def warn(message: str) -> None:
    if (held := _held_warnings.get()) is None:
        errors.print(f"Warning: {redacted(message)}", style="yellow")
    else:
        held.append(redacted(message))


def printable(text: str) -> str:
    """Users' text without the characters that would move a terminal's cursor."""
    return "".join(char if char.isprintable() else " " for char in text)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]], right: Container[str] = ()) -> None:
    """Print a result. The columns named in `right` hold numbers. A cell that is too long is folded, never cut."""
    columns = (Column(name, justify="right" if name in right else "left", overflow="fold") for name in headers)
    table = Table(*columns, box=None)
    for row in rows:
        table.add_row(*row)
    results.print(table)


@contextmanager
def silenced() -> Iterator[list[str]]:
    """Show no message and no progress from this thread. Yields the list that gathers its warnings."""
    held: list[str] = []
    token = _held_warnings.set(held)
    try:
        yield held
    finally:
        _held_warnings.reset(token)


@contextmanager
def progress(title: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Show a bar on a terminal. Yields `update(completed, note="")`."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    is_shown = errors.is_terminal and _held_warnings.get() is None
    bar = Progress(*columns, console=errors, transient=True, disable=not is_shown)
    with bar if is_shown else nullcontext():  # older versions of Rich end a hidden bar with an empty line
        task = bar.add_task(title, total=total, note="")

        def update(completed: float, note: str = "") -> None:
            bar.update(task, completed=completed, note=note)

        yield update


def listed_names(texts: Sequence[str]) -> list[str]:
    """The names in texts such as `a,b`. One that holds a comma stands in double quotes."""
    names = (name.strip() for row in csv.reader(texts, skipinitialspace=True) for name in row)
    return list(dict.fromkeys(filter(None, names)))
