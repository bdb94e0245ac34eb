"""Conditions in SQL, on any column."""

import functools
from dataclasses import dataclass
from typing import ClassVar

from recordcache.conditions.condition import Condition
from recordcache.model.named_columns import values_of
from recordcache.model.verdicts import Verdicts
from recordcache.rules.base import Rows, Rule

UNREADABLE_CELLS = "unreadable_cells"  # The tally, by column, of cells that a condition could not read.


@dataclass(frozen=True)
class Where(Rule):
    """Drops rows for which a condition is false or null.

    Raises:
        UsageError: If a condition is not valid.
    """

    where: tuple[str, ...]

    reasons: ClassVar = {"where": "--where"}

    def __post_init__(self) -> None:
        for expression in self.where:
            Condition(expression).check()

    @property
    def is_active(self) -> bool:
        return bool(self.where)

    @property
    def columns(self) -> list[str]:
        return [name for expression in self.where for name in Condition(expression).columns]

    def judge(self, rows: Rows, verdicts: Verdicts) -> None:
        for condition in map(Condition, self.where):
            values = {name: values_of(rows.batch, name) for name in condition.columns}
            result = condition.evaluate(values, len(rows))
            for name, unreadable in [*result.not_numbers.items(), *result.not_booleans.items()]:
                verdicts.tally(UNREADABLE_CELLS, {name: int((unreadable & verdicts.kept).sum())})
            verdicts.reject("where", ~result.passed, describe=functools.partial(condition.describe, values))
