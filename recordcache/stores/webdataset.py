"""The members of indexed tar shards."""

import json
import os
import posixpath
from collections.abc import Iterator
from typing import Any

from recordcache import storage
from recordcache.errors import CacheError
from recordcache.storage import RandomAccess
from recordcache.stores.base import FileStore, SourceInfo
from recordcache.stores.database import INFO, META_FOLDER, Database, MissingIndex, how_to_index
from recordcache.stores.metadata import MediaMetadata
from recordcache.stores.tars import scan_samples, split_name

_MOST_OPEN_SHARDS = 256
_PARTS = "FROM samples JOIN sample_parts USING (tar_file_id, sample_index)"
_FIND_PART = (
    f"SELECT tar_file_id, content_byte_offset, content_byte_size {_PARTS} WHERE sample_key = ? AND part_name = ?"
)


def _shard_names(root: str) -> list[str]:
    """In the order that numbers them."""
    files = storage.at(root)
    old_info = f"{root}/{META_FOLDER}/.info.yaml"
    try:
        if files.exists(f"{root}/{INFO}") or not files.exists(old_info):
            info = json.loads(files.read(f"{root}/{INFO}"))
        else:
            import yaml

            try:
                info = yaml.safe_load(files.read(old_info))  # It constructs nothing that the file names.
            except yaml.YAMLError as error:
                raise ValueError(str(error)) from None
        names = list(map(str, info["shard_counts"]))
    except (FileNotFoundError, NotADirectoryError):
        raise MissingIndex(f"{root} has no index; {how_to_index(root)}") from None
    except (ValueError, KeyError, TypeError) as error:
        raise MissingIndex(f"the index of {root} is damaged ({error}); {how_to_index(root)}") from None
    for name in names:
        if posixpath.normpath(name).split("/")[0] in ("", "..") or "://" in name or ".." in name.split("/"):
            raise MissingIndex(
                f"the index of {root} names the shard {name!r}, outside its folder; {how_to_index(root)}"
            )
    return names


class WebdatasetFileStore(FileStore[bytes]):
    """A key is a member's name: `SAMPLE.PART`."""

    def __init__(self, dataset_path: str | os.PathLike[str]) -> None:
        root = storage.absolute(dataset_path)
        self._root = root
        self._shards = _shard_names(root)
        self._database = Database(root)
        if not self._database.exists():
            raise MissingIndex(f"{root} has no index.sqlite, or an index too old to have one; {how_to_index(root)}")
        self._has_parts = self._database.has_table("sample_parts")
        self._open_shards: dict[int, RandomAccess] = {}

    def __len__(self) -> int:
        return int(next(self._database.rows("SELECT COUNT(*) FROM samples"))[0])

    def __getitem__(self, key: str) -> tuple[bytes, SourceInfo]:
        named = split_name(key)
        if named is None:
            raise ValueError(f"a key of a WebDataset store is SAMPLE.PART, not {key!r}")
        if self._has_parts:
            found = next(self._database.rows(_FIND_PART, *named), None)
        else:
            found = next((place for _, part, *place in self._scanned_parts(named[0]) if part == named[1]), None)
        if found is None:
            raise KeyError(f"{self._root} has no {key!r}")
        shard, start, size = found
        file = self._open_shards.get(shard) or self._open(shard)
        if not 0 <= start <= start + size <= file.info.size:
            raise CacheError(
                f"{self._path(shard)} is shorter than its index says; restore it, or {how_to_index(self._root)}"
            )
        source = SourceInfo(dataset_path=self._root, index=key, shard_name=self._shards[shard], file_names=(key,))
        return file.read(start, size), source

    def _path(self, shard: int) -> str:
        if not 0 <= shard < len(self._shards):
            raise MissingIndex(f"the index of {self._root} is damaged; {how_to_index(self._root)}")
        return f"{self._root}/{self._shards[shard]}"

    def _open(self, shard: int) -> RandomAccess:
        if len(self._open_shards) >= _MOST_OPEN_SHARDS:
            self._open_shards = {}  # Each closes once no thread reads it any more.
        file = storage.at(self._root).pin(self._path(shard))
        self._open_shards[shard] = file
        return file

    def _scanned_parts(self, sample_key: str | None) -> Iterator[tuple[str, str, int, int, int]]:
        """Indexes before Energon 7 say only where samples are."""
        query = "SELECT tar_file_id, byte_offset, byte_size FROM samples"
        one = (
            self._database.rows(f"{query} WHERE sample_key = ? LIMIT 1", sample_key) if sample_key is not None else None
        )
        for shard, start, size in one or self._database.rows(f"{query} ORDER BY tar_file_id, sample_index"):
            with storage.at(self._root).open(self._path(shard)) as stream:
                for sample in scan_samples(stream, self._path(shard), start, start + size):
                    yield from ((sample.key, part, shard, *place) for part, place in sample.parts.items())

    def _parts(self, sample_key: str | None = None) -> Iterator[tuple[str, str, int, int, int]]:
        if not self._has_parts:
            return self._scanned_parts(sample_key)
        query = f"SELECT sample_key, part_name, tar_file_id, content_byte_offset, content_byte_size {_PARTS}"
        order = "ORDER BY tar_file_id, sample_index, content_byte_offset"
        if sample_key is None:
            return self._database.rows(f"{query} {order}")
        return self._database.rows(f"{query} WHERE sample_key = ? {order}", sample_key)

    def get_path(self) -> str:
        return self._root

    def get_media_metadata(self, key: str) -> MediaMetadata:
        return self._database.media_metadata(key)

    def get_total_size(self) -> int:
        return int(next(self._database.rows("SELECT TOTAL(byte_size) FROM samples"))[0])

    def list_all_samples(self) -> Iterator[tuple[str, int, int]]:
        return self._database.rows(
            "SELECT sample_key, byte_size, tar_file_id FROM samples ORDER BY tar_file_id, sample_index"
        )

    def list_all_sample_parts(self) -> Iterator[tuple[str, int, int]]:
        return ((f"{key}.{part}", size, shard) for key, part, shard, _, size in self._parts())

    def list_sample_parts(self, sample_key: str) -> Iterator[tuple[str, int, int]]:
        return ((part, size, shard) for _, part, shard, _, size in self._parts(sample_key))

    def close(self) -> None:
        """The store opens its files again if it is used after this."""
        self._open_shards = {}
        self._database.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._root,)
