"""WebDataset tar shards."""

import json
import tarfile

from recordcache import audio
from recordcache.exports.records import ExportRecords
from recordcache.storage import Sink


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
