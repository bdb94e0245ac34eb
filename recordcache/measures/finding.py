"""Finds audio files whose names another system spelt: with Windows' backslashes, or in macOS's Unicode form."""

import pyarrow as pa
import pyarrow.compute as pc
import unicodedata2

from recordcache import storage
from recordcache.audio.ref import is_present
from recordcache.columnar import utf8
from recordcache.columnar.utf8 import Mask
from recordcache.measures.audio_files import ABSENT, PRESENT, may_open
from recordcache.model.batch import Batch

_FORMS = ("NFC", "NFD")


def find_audio(batch: Batch, is_opened: Mask) -> Batch:
    """Replaces the path of a file that is not there by another spelling of it that is.

    Args:
        batch: The rows.
        is_opened: Those whose files the build looks at anyway. Only these are tried in other Unicode forms, as
            looking for every file with an accent in its name would slow a plain build.
    """
    paths = batch.rows["audio_path"]
    data, offsets = utf8.unpack(paths)
    doubtful = utf8.count_per_value(data, offsets, lambda part: part == ord("\\")) > 0
    if is_opened.any():
        doubtful |= is_opened & ~utf8.as_mask(pc.string_is_ascii(paths))
    if not doubtful.any():
        return batch
    names = paths.filter(doubtful & may_open(batch)).unique().to_pylist()
    base = batch.unit.manifest.base
    searches = list(storage.at(base).map(lambda name: _search(name, base), names))
    found = [next((path for path, is_there in search.items() if is_there), None) for search in searches]
    mended = pc.coalesce(pa.array(found, utf8.TEXT).take(pc.index_in(paths, pa.array(names, utf8.TEXT))), paths)
    seen = {path: PRESENT if is_there else ABSENT for search in searches for path, is_there in search.items()}
    batch = batch.having_seen(list(seen), list(seen.values()))
    return batch.replacing(audio_path=mended)


def _search(path: str, base: str) -> dict[str, bool]:
    """Whether each spelling that was tried is there. The search ends with the first that is."""
    folder = f"{base}/" if path.startswith(f"{base}/") else ""
    name = path.removeprefix(folder).replace("\\", "/")
    spellings = dict.fromkeys([path, folder + name, *(folder + unicodedata2.normalize(form, name) for form in _FORMS)])
    tried = {}
    for spelling in spellings if len(spellings) > 1 else ():
        tried[spelling] = is_present(spelling)
        if tried[spelling]:
            break
    return tried
