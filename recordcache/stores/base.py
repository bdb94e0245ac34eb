"""The interface of a file store."""

import abc
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from recordcache.stores.metadata import MediaMetadata

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceInfo:
    dataset_path: str | None
    index: str | int
    shard_name: str
    file_names: tuple[str, ...]


class FileStore(abc.ABC, Generic[T]):
    @abc.abstractmethod
    def __getitem__(self, key: str) -> tuple[T, SourceInfo]: ...

    @abc.abstractmethod
    def get_path(self) -> str: ...

    def get(self, key: str, sample: Any = None) -> T:
        """The data alone. Its source is added to the `__sources__` of `sample`, a dict or an object that has them."""
        data, source = self[key]
        if isinstance(sample, dict):
            sample["__sources__"] = (*(sample.get("__sources__") or ()), source)
        elif hasattr(sample, "__sources__"):
            sample.__sources__ = (*(sample.__sources__ or ()), source)
        return data

    def get_media_metadata(self, key: str) -> MediaMetadata:
        raise NotImplementedError(f"{type(self).__name__} has no media metadata")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.get_path()!r})"


class FileStoreWrapper(FileStore[T]):
    """Passes everything on to another store. Override what should differ."""

    def __init__(self, inner: FileStore[Any]) -> None:
        self._inner = inner

    def __getitem__(self, key: str) -> tuple[T, SourceInfo]:
        return self._inner[key]

    def get_path(self) -> str:
        return self._inner.get_path()

    def get_media_metadata(self, key: str) -> MediaMetadata:
        return self._inner.get_media_metadata(key)


class FileStoreDecoder(abc.ABC):
    @abc.abstractmethod
    def decode(self, fname: str, data: bytes) -> Any: ...


class DecodeFileStore(FileStoreWrapper[Any]):
    def __init__(self, inner: FileStore[bytes], *, decoder: FileStoreDecoder) -> None:
        super().__init__(inner)
        self.decoder = decoder

    def __getitem__(self, key: str) -> tuple[Any, SourceInfo]:
        data, source = self._inner[key]
        return self.decoder.decode(key, data), source


def get_media_metadata(store: FileStore[Any], key: str) -> MediaMetadata:
    return store.get_media_metadata(key)
