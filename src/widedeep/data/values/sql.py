"""Checking a user's SQL expression with DuckDB's own parser, and the settings that keep it to its rows."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb

from widedeep.core.errors import InputError, interruptible, suggest

Node = dict[str, Any]  # of a syntax tree, as json_serialize_sql writes it

_NO_ACCESS = dict.fromkeys(
    ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"), False
)
# With one thread, a group's rows stay in order of time, and its sums repeat exactly.
SANDBOX: dict[str, Any] = _NO_ACCESS | {
    "threads": 1,
    "memory_limit": "1GB",
    "temp_directory": "",
    "lock_configuration": True,
}
_PLAIN = {
    "BETWEEN",
    "CASE",
    "CAST",
    "COLUMN_REF",
    "COMPARISON",
    "CONJUNCTION",
    "CONSTANT",
    "FUNCTION",
    "OPERATOR",
    "TYPE",
}
_REFUSED = {"SUBQUERY": "a subquery", "WINDOW": "a window function", "STAR": "* or COLUMNS outside count(*)"}
# With whether each is an aggregate. Other macros may read settings or the catalogue.
_MACROS = dict.fromkeys(("if", "nullif", "split_part", "date_add", "days_in_month", "fdiv"), False)
_MACROS |= dict.fromkeys(("wavg", "weighted_avg", "geomean"), True)
# `age` may read the clock, and `json_serialize_plan` binds a query of its own.
_PURE_FUNCTIONS = """
SELECT function_name, bool_or(function_type = 'aggregate') FROM duckdb_functions()
WHERE stability = 'CONSISTENT' AND NOT regexp_matches(function_name, '^(age|version)$|serialize') GROUP BY ALL
"""
_LOCK = threading.Lock()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=SANDBOX)


def syntax_tree(database: duckdb.DuckDBPyConnection, query: str) -> Node:
    return json.loads(database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0])


def nodes(tree: object) -> Iterator[Node]:
    """The expressions within a syntax tree, innermost first."""
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from nodes(branch)
    if isinstance(tree, dict) and "class" in tree:
        yield tree


def _clauses(statement: Node) -> Node:
    """All that a query has besides what it selects."""
    node = statement["node"]
    return node | {
        "select_list": len(node.get("select_list", ())),
        "from_table": node.get("from_table", {}).get("type"),
    }


@cache
def _no_clauses() -> list[Node]:
    with _database().cursor() as database:
        return list(map(_clauses, syntax_tree(database, "SELECT 0")["statements"]))


def is_one_expression(tree: Node) -> bool:
    """Whether a query selects one thing, and has no clause."""
    return list(map(_clauses, tree["statements"])) == _no_clauses()


@contextmanager
def sandbox(text: str, fix: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection without files, extensions or settings, whose errors are about the expression `text`."""
    try:
        with _LOCK, interruptible():
            yield _database()
    except duckdb.Error as error:
        cause = str(error).splitlines()[0].split(" Error: ")[-1].partition(". You might")[0].rstrip(".!")
        cause = re.sub("must appear in the GROUP BY.*", "stands outside an aggregate", cause)
        raise refusal(text, f"{cause}.", fix) from None


def refusal(text: str, cause: str, fix: str) -> InputError:
    return InputError(cause, place=f"The expression {text!r}", fix=fix)


def checked_tree(database: duckdb.DuckDBPyConnection, text: str, fix: str) -> Node:
    """The tree of `SELECT text`, if that is one expression whose value depends on nothing but its rows."""
    tree, functions = syntax_tree(database, f"SELECT {text}"), _functions(database)
    if tree["error"]:
        raise refusal(text, f"{tree['error_message']}.", "Correct it. A name with spaces needs double quotes")
    if not is_one_expression(tree):
        raise refusal(text, "it must be one expression, without FROM, WHERE or any other clause.", fix)
    for node in list(nodes(tree))[::-1]:
        if node["class"] not in _PLAIN:
            what = _REFUSED.get(node["class"], f"a {node['class'].lower()}")
            raise refusal(text, f"it has {what}, and may only read its own rows.", fix)
        if node["class"] == "FUNCTION" and (name := node["function_name"].lower()) not in functions:
            hint = suggest(name, [known for known, aggregates in functions.items() if aggregates])
            cause = f"{name}() is unknown, or reads something other than its arguments."
            raise refusal(text, f"{cause} {hint}" if hint.startswith("Did") else cause, fix)
    return tree


def is_aggregate(database: duckdb.DuckDBPyConnection, node: Node) -> bool:
    return _functions(database).get(node.get("function_name", "").lower(), False)


@cache
def _functions(database: duckdb.DuckDBPyConnection) -> dict[str, bool]:
    return _MACROS | dict(database.sql(_PURE_FUNCTIONS).fetchall())
