"""Refuses a condition whose verdict could depend on anything but the row."""

import difflib

from recordcache.conditions import functions, syntax
from recordcache.conditions.engine import Refusal
from recordcache.conditions.syntax import Node

_REFUSED_CLASSES = {
    "SUBQUERY": "a subquery is not allowed. To use another table, add its columns with --join",
    "WINDOW": "a window function is not allowed, because each row is judged on its own",
    "STAR": "* and COLUMNS are not allowed. Name each column",
    "POSITIONAL_REFERENCE": "a column cannot be given by its number. Name it",
    "PARAMETER": "a parameter such as ? or $1 is not allowed. Write the value",
    "DEFAULT": "DEFAULT is not allowed. Write the value",
}
# SQL calls these without brackets, so they are parsed as columns.
_CLOCKS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
# The catalog calls these stable, but they describe the engine, or run a query of their own.
_ABOUT_THE_ENGINE = ("version", "json_serialize_plan", "json_serialize_sql", "json_deserialize_sql")


def check(node: Node) -> None:
    """Checks an expression and everything inside it.

    Raises:
        Refusal: Some part of it is not allowed.
    """
    if node["class"] in _REFUSED_CLASSES:
        raise Refusal(_REFUSED_CLASSES[node["class"]])
    if node["class"] == "COLUMN_REF" and syntax.column_name(node).lower() in _CLOCKS:
        raise _not_of_the_row(syntax.column_name(node))
    for child in syntax.children(node):
        check(child)
    if node["class"] == "FUNCTION":
        _check_call(node["function_name"], len(node["arguments"]))


def _not_of_the_row(name: str) -> Refusal:
    return Refusal(f"{name} is not determined by the row, so two builds could differ. Write a fixed value")


def _check_call(name: str, argument_count: int) -> None:
    catalog = functions.catalog()
    if name not in catalog:
        nearest = difflib.get_close_matches(name, catalog, n=1)
        hint = f"Did you mean {nearest[0]}()?" if nearest else "See DuckDB's list of functions"
        raise Refusal(f"there is no function {name}(). {hint}")
    categories = {each.category for each in catalog[name]}
    if not categories & {"scalar", "macro"}:
        what = "an aggregate" if "aggregate" in categories else "a function of many rows"
        raise Refusal(f"{name.removesuffix('_star')}() is {what}, but each row is judged on its own")
    overloads = functions.row_overloads(name, argument_count)
    if not overloads:
        raise Refusal(f"{name}() does not take {argument_count} argument(s)")
    # An overload for times with a zone is unstable only because the zone is a setting, and ours is fixed.
    is_stable = any(each.is_stable for each in overloads)
    counts_from_today = name == "age" and argument_count == 1
    if not is_stable or counts_from_today or name in _ABOUT_THE_ENGINE:
        raise _not_of_the_row(f"{name}()")
    for definition in filter(None, (each.definition for each in overloads)):
        try:
            check(syntax.parse(definition))
        except Refusal:
            raise _not_of_the_row(f"{name}()") from None
