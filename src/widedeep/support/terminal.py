"""Messages and progress. Both go to standard error, which leaves standard output to results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from widedeep.support.credentials import redacted

# Users' names and values pass through here, so nothing is read as markup.
errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = Console(markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    errors.print(redacted(message))


def warn(message: str) -> None:
    errors.print(f"Warning: {redacted(message)}", style="yellow")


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
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(title, total=total, note="")

        def update(completed: float, note: str = "") -> None:
            bar.update(task, completed=completed, note=note)

        yield update
