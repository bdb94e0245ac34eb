"""The formats that a cache is exported to. Each writes a stretch of records to one sink."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from recordcache.exports.records import ExportRecords
from recordcache.exports.tables import write_parquet
from recordcache.exports.tars import write_tar
from recordcache.exports.texts import write_archive, write_nemo
from recordcache.storage import Sink


@dataclass(frozen=True)
class Format:
    write: Callable[[ExportRecords, Sink], None]
    suffix: str
    sharded: bool  # Otherwise a split's stretches are joined into one file.

    def file_name(self, split: str, number: int, count: int) -> str:
        return f"{split}-{number:05d}-of-{count:05d}{self.suffix}" if self.sharded else split + self.suffix

    def pattern(self, splits: Iterable[str]) -> re.Pattern[str]:
        """The names that an export of these splits in this format may have."""
        numbers = r"-\d{5,}-of-\d{5,}" if self.sharded else ""
        index = r"(\.idx)?" if self.suffix == ".tar" else ""
        return re.compile(rf"({'|'.join(splits)}){numbers}{re.escape(self.suffix)}{index}")


FORMATS = {
    "webdataset": Format(write_tar, ".tar", sharded=True),
    "parquet": Format(write_parquet, ".parquet", sharded=True),
    "nemo": Format(write_nemo, "_manifest.json", sharded=False),
    "archive": Format(write_archive, ".jsonl.zst", sharded=False),
}
