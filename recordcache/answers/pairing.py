"""Pairs the records of two caches by their hashes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from recordcache.answers.blocks import THREADS
from recordcache.answers.hashing import HashedRecords, Hashes
from recordcache.columnar.utf8 import Integers

UNPAIRED = -1

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SLICE = 1 << 18  # keys looked up at a time, which bounds the memory for it


def combined(hashes: Hashes, values: NDArray[np.integer]) -> Hashes:
    """A hash of both."""
    result: Hashes = hashes * _MULTIPLIER
    np.add(result, values, out=result, dtype=np.uint64, casting="unsafe")
    return result


def _sort_in_place(keys: Hashes) -> Integers:
    """Returns where each key came from. Equal keys stay in their order."""
    order = np.argsort(keys)
    keys.sort()
    # A stable sort of everything would take several times as long.
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    tied = np.union1d(repeats, repeats + 1)
    order[tied] = order[tied][np.lexsort((order[tied], keys[tied]))]
    return order


def pair_by_occurrence(keys: Hashes, others: Hashes) -> Integers:
    """Pairs the first of each key with the first equal one among `others`, the second with the second, and so on.

    Args:
        keys: It is left sorted, to save a copy.
        others: So is this.

    Returns:
        For each key as it was given, its partner's place in `others` as that was given, or `UNPAIRED`.
    """
    partners = np.full(len(keys), UNPAIRED)
    if not len(others):
        return partners
    with ThreadPoolExecutor(THREADS) as pool:
        order, other_order = pool.map(_sort_in_place, [keys, others])
    for start in range(0, len(keys), _SLICE):
        some = keys[start : start + _SLICE]
        occurrences = np.arange(start, start + len(some)) - np.searchsorted(keys, some)
        places = np.searchsorted(others, some) + occurrences
        found = (places < len(others)) & (others.take(places, mode="clip") == some)
        partners[order[start : start + _SLICE][found]] = other_order[places[found]]
    return partners


def _keys(records: HashedRecords, rows: Integers | slice, with_text: bool, with_split: bool) -> Hashes:
    keys = records.ids[rows]
    if with_text:
        keys = combined(keys, records.texts[rows])
    return combined(keys, records.splits[rows]) if with_split else keys


def unpaired_others(partners: Integers, other_count: int) -> Integers:
    """The places that are nobody's partner."""
    is_free = np.ones(other_count, bool)
    is_free[partners[partners != UNPAIRED]] = False
    return np.flatnonzero(is_free)


def pair_records(old: HashedRecords, new: HashedRecords) -> Integers:
    """Each old record's place among the new ones, or `UNPAIRED`.

    Partners have the same id. Where an id repeats, the records that are most alike are paired first, so that
    removing one of them does not make all the later ones look changed.
    """
    everything = slice(None)
    partners = pair_by_occurrence(
        _keys(old, everything, with_text=True, with_split=True), _keys(new, everything, with_text=True, with_split=True)
    )
    for with_text, with_split in ((True, False), (False, True), (False, False)):
        old_rows = np.flatnonzero(partners == UNPAIRED)
        new_rows = unpaired_others(partners, len(new.ids))
        found = pair_by_occurrence(
            _keys(old, old_rows, with_text, with_split), _keys(new, new_rows, with_text, with_split)
        )
        partners[old_rows[found != UNPAIRED]] = new_rows[found[found != UNPAIRED]]
    return partners
