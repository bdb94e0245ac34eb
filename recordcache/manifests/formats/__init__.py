"""The manifest formats and corpus layouts. Each is one file, and one line in the list below."""

import functools
import pkgutil

from recordcache.manifests.formats.base import Format, RawBatch
from recordcache.manifests.formats.by_line import LineFormat

__all__ = ["Format", "LineFormat", "RawBatch", "all_formats", "format_named", "format_of"]

# A file goes to the first of these that claims it. If a folder holds several kinds, only the first is read.
_FORMATS = (
    "common_voice:CommonVoice",
    "tables:Tsv",
    "parquet:Parquet",
    "tables:CompressedTsv",
    "avro:Avro",
    "webdataset:WebDataset",
    "jsonl:JsonLines",
    "tables:Csv",
    "librispeech:LibriSpeech",
    "tables:TableInTextFile",
)


@functools.cache
def all_formats() -> tuple[Format, ...]:
    return tuple(pkgutil.resolve_name(f"{__name__}.{entry}")() for entry in _FORMATS)


def format_named(name: str) -> Format:
    return next(each for each in all_formats() if each.name == name)


def format_of(path: str, *, named: bool = False) -> Format | None:
    """The format that claims a file. `named` says that the user named it, or gave a glob that matches it."""
    return next((each for each in all_formats() if each.claims_file(path, named=named)), None)
