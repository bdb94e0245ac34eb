"""Files in a folder."""

import os
import posixpath
from typing import Any

from recordcache import storage
from recordcache.stores.base import FileStore, SourceInfo
from recordcache.stores.database import Database
from recordcache.stores.metadata import MediaMetadata


class SystemFileStore(FileStore[bytes]):
    """A key is a path below `base_dir`, or a whole path if there is none."""

    def __init__(self, base_dir: str | os.PathLike[str] | None = None) -> None:
        self.base_dir = None if base_dir is None else storage.absolute(base_dir)
        self._database = None if self.base_dir is None else Database(self.base_dir)

    def __getitem__(self, key: str) -> tuple[bytes, SourceInfo]:
        path = os.fspath(key) if self.base_dir is None else posixpath.join(self.base_dir, key)
        source = SourceInfo(dataset_path=self.base_dir, index=key, shard_name=str(self.base_dir), file_names=(key,))
        return storage.at(path).read(path), source

    def get_path(self) -> str:
        return str(self.base_dir)

    def get_media_metadata(self, key: str) -> MediaMetadata:
        if self._database is None:
            raise RuntimeError("media metadata needs a base_dir, indexed with `recordcache index`")
        return self._database.media_metadata(key)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.base_dir,)
