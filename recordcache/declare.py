"""Declares an option once. Its flag, help, validation and part in fingerprints follow from that."""

import dataclasses
import enum
import math
import numbers
import os
import types
import typing
from collections.abc import Iterator, Sequence
from typing import Any

from recordcache.errors import UsageError
from recordcache.storage import absolute
from recordcache.visible import is_utf8

StrPath = str | os.PathLike[str]


class Affects(enum.IntEnum):
    """The earliest result that an option can change."""

    NOTHING = 0
    OUTPUT = 1
    SHARDS = 2


@dataclasses.dataclass(frozen=True)
class Option:
    name: str
    flag: str
    kind: type
    repeats: bool
    default: Any
    help: str | None  # None: there is no flag
    group: str
    metavar: str | None = None
    choices: Sequence[str] | None = None
    bounds: tuple[float, float] = (-math.inf, math.inf)
    is_path: bool = False
    is_stored: bool = False  # A path that goes into records, and so must be UTF-8.
    affects: Affects = Affects.SHARDS

    def checked(self, value: Any) -> Any:
        """`value` in its plain form: a tuple for a list, a float for a whole number, an absolute path."""
        if self.repeats:
            values = [value] if isinstance(value, str | os.PathLike) else value
            if isinstance(value, dict):
                values = [f"{key}={item}" for key, item in value.items()]
            return tuple(self._checked_one(item) for item in values)
        return None if value is None and self.default is None else self._checked_one(value)

    def _checked_one(self, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        accepted = {int: numbers.Integral, float: numbers.Real}.get(self.kind, self.kind)
        if not isinstance(value, accepted) or value != value:
            wanted = {int: "a whole number", float: "a number", bool: "True or False", str: "text"}[self.kind]
            raise UsageError(f"{self.flag} takes {wanted}, not {value!r}")
        plain = self.kind(value)
        if self.choices and plain not in self.choices:
            raise UsageError(f"{self.flag} must be one of {', '.join(self.choices)}, not {plain!r}")
        low, high = self.bounds
        if self.kind in (int, float) and not low <= plain <= high:
            allowed = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise UsageError(f"{self.flag} must be {allowed}, not {plain}")
        if self.is_path and not plain:
            raise UsageError(f"{self.flag} is empty; give it a path")
        if self.kind is str and "\0" in plain:
            raise UsageError(f"{self.flag} {plain!a} holds a null character; correct it")
        if self.is_path:
            plain = absolute(plain)
        if self.kind is str and (self.is_stored or not self.is_path) and not is_utf8(plain):
            raise UsageError(f"{self.flag} {plain!a} is not UTF-8; rename it, or type it in that encoding")
        return plain


def option(group: str, help: str | None, default: Any = dataclasses.MISSING, **details: Any) -> Any:
    """A dataclass field that is also a flag; `details` are fields of `Option`."""
    return dataclasses.field(default=default, metadata={"group": group, "help": help, **details})


def declared(options_class: type) -> Iterator[Option]:
    for field in dataclasses.fields(options_class):
        kind: Any = field.type
        repeats = typing.get_origin(kind) is Sequence
        while typing.get_origin(kind) in (Sequence, types.UnionType):
            kind = typing.get_args(kind)[0]
        details = {"flag": "--" + field.name.replace("_", "-"), **field.metadata}
        yield Option(name=field.name, kind=kind, repeats=repeats, default=field.default, **details)


class Options:
    """Base of the frozen dataclasses whose fields are made with `option`."""

    def __post_init__(self) -> None:
        for each in declared(type(self)):
            object.__setattr__(self, each.name, each.checked(getattr(self, each.name)))

    def affecting(self, result: Affects) -> dict[str, Any]:
        """The values that can change `result`, by name."""
        return {each.name: getattr(self, each.name) for each in declared(type(self)) if each.affects >= result}
