"""A `Split` that was pickled by version 0.1 looks for `Checksum` under this name."""

from recordcache.codec.checksums import Checksum

__all__ = ["Checksum"]
