"""A source with a name, a split or settings of its own."""

import dataclasses
from typing import Any

from recordcache.options.declare import StrPath


@dataclasses.dataclass(frozen=True, init=False)
class Source:
    """One entry of `BuildOptions.sources`. In a recipe it is a `[[source]]` table.

    Args:
        path: A manifest, a folder of them, or a glob.
        name: What summaries call it, and the value of `source` in its rows. The default is its path.
        split: "train", "validation" or "test", to put all of its rows there. Otherwise they are split by speaker.
        **settings: Its own values for options that concern reading or a single row.
    """

    path: StrPath
    name: str | None
    split: str | None
    settings: dict[str, Any] = dataclasses.field(hash=False)

    def __init__(self, path: StrPath, *, name: str | None = None, split: str | None = None, **settings: Any) -> None:
        vars(self).update(path=path, name=name, split=split, settings=settings)
