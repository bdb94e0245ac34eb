"""WebDataset tar shards."""

import json
import tarfile
from collections.abc import Collection

from recordcache import audio
from recordcache.exports.records import ExportRecords
from recordcache.storage import Sink


def audio_suffixes(records: ExportRecords) -> set[str]:
    """The suffixes that these records' audio would have. Two are enough to show that they differ."""
    suffixes = set()
    for number, record in records.numbered():
        suffixes.add(records.stored_suffix(number, record))
        if len(suffixes) > 1:
            break
    return suffixes


def mixed_audio_warning(suffixes: Collection[str]) -> str:
    return (
        f"the audio has several formats ({', '.join(sorted(suffixes))}), so all of it was written as FLAC:"
        " `datasets` reads only one. For Energon or webdataset, --audio-format keep leaves it as it is"
    )


def write_tar(records: ExportRecords, sink: Sink) -> None:
    for number, record in records.numbered():
        content = records.audio_of(number, record)
        parts = {
            audio.suffix_of(content, record.audio_path): content,
            ".txt": record.transcript.encode(),
            ".json": json.dumps(records.json_facts(number, record), ensure_ascii=False).encode(),
        }
        for suffix, data in parts.items():
            # Ids may repeat or hold dots, and keys may do neither.
            member = tarfile.TarInfo(f"{records.split.name}-{number:010d}{suffix}")
            member.size = len(data)
            sink.write(member.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE))
    sink.write(bytes(2 * tarfile.BLOCKSIZE))
