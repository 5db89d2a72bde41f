"""A caller's condition on the items, in SQL. DuckDB's parser checks it, and it can reach nothing but their table."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy

import duckdb
import numpy as np
import polars as pl

from widedeep.core.errors import InputError, suggest
from widedeep.data.values.columns import match_columns
from widedeep.data.values.sql import SANDBOX, is_one_expression, nodes, syntax_tree

_MAX_LENGTH = 10_000
_PLAIN = {"BETWEEN", "CASE", "CAST", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT", "OPERATOR", "TYPE"}
# None of these makes a value much longer than its arguments, as a request's condition runs on the server.
_FUNCTIONS = {
    "lower",
    "upper",
    "length",
    "abs",
    "contains",
    "starts_with",
    "ends_with",
    "list_contains",
    "list_has_any",
}
_OPERATORS = {"+", "-", "*", "/", "%", "~~", "!~~", "~~*", "!~~*", "list_value"}  # the tildes are LIKE and ILIKE
_SCANNED_SHARE = 1 / 8  # of the items. For more, reading them all in place is quicker than picking them out.
_UNASKED, _FAILS, _MEETS = range(3)


class Meeting:
    """A mask of the items that meet a condition. An item is tested when it is first looked up, as few ever are."""

    def __init__(self, count: int, test: Callable[[np.ndarray | None], np.ndarray]) -> None:
        self._states, self._test = np.zeros(count, np.int8), test
        self._listed: np.ndarray | None = None

    def __and__(self, listed: np.ndarray) -> "Meeting":
        both = copy(self)
        both._listed = listed
        return both

    def __getitem__(self, items: np.ndarray | slice) -> np.ndarray:
        if (is_unasked := self._states[items] == _UNASKED).any():
            if isinstance(items, slice) or is_unasked.sum() > _SCANNED_SHARE * len(self._states):
                self._states[:] = self._test(None).view(np.int8) + _FAILS
            else:
                self._states[items[is_unasked]] = self._test(items[is_unasked]).view(np.int8) + _FAILS
        meets = self._states[items] == _MEETS
        return meets if self._listed is None else meets & self._listed[items]


class ItemTable:
    """The items' columns, on which conditions are tested. Threads may share it."""

    def __init__(self, items: pl.DataFrame) -> None:
        self._items, self._names, self._database = items.rechunk(), items.columns, duckdb.connect(config=SANDBOX)

    def where(self, condition: str) -> Meeting:
        """An item for which the condition is null doesn't meet it."""
        if len(condition) > _MAX_LENGTH:
            raise InputError(f"The condition has over {_MAX_LENGTH:,} characters.", fix="Give many items as a list")
        with self._cursor() as database:
            columns = pl.DataFrame([self._items.to_series(place) for place in self._check(database, condition) or [0]])
        query = f"SELECT coalesce(met::BOOLEAN, false) AS met FROM (SELECT {condition}\nFROM items) AS _(met)"

        def test(items: np.ndarray | None) -> np.ndarray:
            with self._cursor() as database:
                rows = columns if items is None else columns[items]
                database.register("items", rows.to_arrow(compat_level=pl.CompatLevel.newest()))  # which copies no text
                return np.asarray(database.execute(query).fetchnumpy()["met"], bool)

        return Meeting(self._items.height, test)

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with self._database.cursor() as database:
                yield database
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].split(" Error: ")[-1].rstrip(".")
            raise InputError(f"{cause}.", place="The condition") from None
        except InputError as error:
            raise InputError(str(error), place="The condition") from None

    def _check(self, database: duckdb.DuckDBPyConnection, condition: str) -> set[int]:
        """Returns the places of the columns that it reads."""
        tree, places = syntax_tree(database, f"SELECT {condition}"), set[int]()
        if tree["error"] or not is_one_expression(tree):
            cause = tree.get("error_message", "it must be one expression")
            raise InputError(f"{cause}.", fix="Write it like in_stock and category = 'pet'")
        for node in list(nodes(tree))[::-1]:
            if node["class"] == "FUNCTION":
                if (name := node["function_name"].lower()) not in _FUNCTIONS | _OPERATORS:
                    raise InputError(f"it can't use {name}. Its functions are {', '.join(sorted(_FUNCTIONS))}.")
            elif node["class"] not in _PLAIN:
                raise InputError(f"it has a {node['class'].lower()}, and may only read an item's own columns.")
            elif node["class"] == "COLUMN_REF":
                if not (found := match_columns(self._names, [name := ".".join(node["column_names"])])):
                    raise InputError(f"the items have no column {name!r}. {suggest(name, self._names)}")
                places.update(found.values())
        return places
