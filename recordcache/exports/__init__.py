"""The formats that a cache is exported to. Each writes a stretch of records to one sink."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from recordcache.cache.layout import SPLITS
from recordcache.exports.stretch import Stretch
from recordcache.exports.tables import write_parquet
from recordcache.exports.tars import write_tar
from recordcache.exports.texts import write_archive, write_nemo
from recordcache.storage import Sink


@dataclass(frozen=True)
class Format:
    write: Callable[[Stretch, Sink], None]
    suffix: str
    sharded: bool  # Otherwise a split's stretches are joined into one file.

    def file_name(self, split: str, number: int, count: int) -> str:
        return f"{split}-{number:05d}-of-{count:05d}{self.suffix}" if self.sharded else split + self.suffix

    @property
    def pattern(self) -> re.Pattern[str]:
        """The names that an earlier export in this format may have left."""
        numbers = r"-\d{5,}-of-\d{5,}" if self.sharded else ""
        return re.compile(rf"({'|'.join(SPLITS)}){numbers}{re.escape(self.suffix)}(\.idx)?")


FORMATS = {
    "webdataset": Format(write_tar, ".tar", sharded=True),
    "parquet": Format(write_parquet, ".parquet", sharded=True),
    "nemo": Format(write_nemo, "_manifest.json", sharded=False),
    "archive": Format(write_archive, ".jsonl.zst", sharded=False),
}
