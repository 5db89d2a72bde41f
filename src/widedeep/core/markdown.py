"""Markdown in which users' values stay text."""

import re
from collections.abc import Iterable, Sequence

# All that could begin markup, a link or a new cell. Entities are read alike by every renderer; backslashes aren't.
_ACTIVE = re.compile(r"[^\w .,;%'\"/()+=?-]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)


def as_text(value: object) -> str:
    """`value` escaped for Markdown. It is safe anywhere in a line but at its start."""
    return _ACTIVE.sub(lambda match: f"&#{ord(match[0])};" if match[0].isprintable() else " ", str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[as_text(cell) for cell in header], ["---"] * len(header), *([as_text(c) for c in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def padded(text: str) -> str:
    """With a space after each cell of its tables, which MLflow's pages draw with none between them."""
    return "\n".join(line if line.startswith("| ---") else line.replace(" |", "&emsp;|") for line in text.split("\n"))
