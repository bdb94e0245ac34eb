"""Finds rows of a large table by a text key."""

import mmap
import tempfile
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordcache.columnar import utf8
from recordcache.columnar.utf8 import Integers


class KeyIndex:
    """Sorted hashes, because Arrow's own look-up would hash millions of keys again for every batch."""

    def __init__(self, batches: Iterable[pa.Array]) -> None:
        """The keys wait in a temporary file, so that memory holds only 24 bytes for each."""
        lengths = [np.zeros(1, np.int64)]
        all_hashes = [np.zeros(0, np.uint64)]
        with tempfile.TemporaryFile() as file:
            for keys in batches:
                data, offsets = utf8.unpack(keys)
                file.write(data.data)
                lengths.append(np.diff(offsets))
                all_hashes.append(utf8.hashes(keys))
            file.write(b"\0")  # An empty file cannot be mapped.
            file.flush()
            mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        self.keys = utf8.pack(mapped, np.concatenate(lengths).cumsum())
        hashes = np.concatenate(all_hashes)
        self._order = np.argsort(hashes, kind="stable")
        self._hashes = hashes[self._order]

    def rows_of(self, keys: pa.Array) -> Integers:
        """For each key, the first row that has it, or -1."""
        rows = np.full(len(keys), -1)
        hashes = utf8.hashes(keys)
        waiting = np.argsort(hashes)  # In order, the search stays in the processor's cache.
        places = np.searchsorted(self._hashes, hashes[waiting])
        # More than one round is needed only where different keys have one hash.
        while len(waiting) and len(self._hashes):
            has_hash = (places < len(self._hashes)) & (self._hashes.take(places, mode="clip") == hashes[waiting])
            waiting = waiting[has_hash]
            places = places[has_hash]
            is_equal = utf8.as_mask(pc.equal(self.keys.take(self._order[places]), keys.take(waiting)))
            rows[waiting[is_equal]] = self._order[places[is_equal]]
            waiting = waiting[~is_equal]
            places = places[~is_equal] + 1
        return rows

    def repeats(self) -> Integers:
        """The rows whose key an earlier row has too."""
        suspects = np.sort(self._order[1:][self._hashes[1:] == self._hashes[:-1]])
        repeats: Integers = suspects[self.rows_of(self.keys.take(suspects)) != suspects]
        return repeats
