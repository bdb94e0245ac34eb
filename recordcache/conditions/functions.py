"""DuckDB's own list of its functions."""

import functools
from dataclasses import dataclass

from recordcache.conditions import engine


@dataclass(frozen=True)
class Overload:
    """One signature of a function. A macro has a definition, and no types."""

    category: str  # "scalar", "macro", "aggregate", "window", "table", ...
    parameters: list[str | None]
    further_parameters: str | None
    result: str | None
    is_stable: bool
    definition: str | None

    def takes(self, count: int) -> bool:
        return count == len(self.parameters) or (count > len(self.parameters) and bool(self.further_parameters))

    def parameter(self, place: int) -> str | None:
        return self.parameters[place] if place < len(self.parameters) else self.further_parameters


@functools.cache
def catalog() -> dict[str, list[Overload]]:
    """Every function's overloads, by its name."""
    rows = engine.fetch(
        "SELECT lower(function_name), function_type, parameter_types, varargs, return_type,"
        " coalesce(stability = 'CONSISTENT', true), macro_definition FROM duckdb_functions() WHERE schema_name = 'main'"
    )
    functions: dict[str, list[Overload]] = {}
    for name, *details in rows:
        functions.setdefault(name, []).append(Overload(*details))
    return functions


def row_overloads(name: str, argument_count: int) -> list[Overload]:
    """The overloads that make one value from this many values of one row."""
    return [
        each for each in catalog().get(name, []) if each.category in ("scalar", "macro") and each.takes(argument_count)
    ]
