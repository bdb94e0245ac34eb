"""Random-access file stores, with Megatron Energon's interface and files. Imports neither Beam nor torch."""

from recordcache.stores.base import (
    DecodeFileStore,
    FileStore,
    FileStoreDecoder,
    FileStoreWrapper,
    SourceInfo,
    get_media_metadata,
)
from recordcache.stores.decoding import AVDecoder, SampleDecoder
from recordcache.stores.indexing import write_index
from recordcache.stores.jsonl import JsonlFileStore
from recordcache.stores.metadata import AVMetadata, ImageMetadata
from recordcache.stores.system import SystemFileStore
from recordcache.stores.webdataset import WebdatasetFileStore

__all__ = [
    "AVDecoder",
    "AVMetadata",
    "DecodeFileStore",
    "FileStore",
    "FileStoreDecoder",
    "FileStoreWrapper",
    "ImageMetadata",
    "JsonlFileStore",
    "SampleDecoder",
    "SourceInfo",
    "SystemFileStore",
    "WebdatasetFileStore",
    "get_media_metadata",
    "write_index",
]
