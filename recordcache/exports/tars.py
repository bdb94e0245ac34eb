"""WebDataset tar shards."""

import json
import tarfile

from recordcache import audio
from recordcache.exports.stretch import Stretch
from recordcache.storage import Sink


def write_tar(stretch: Stretch, sink: Sink) -> None:
    for number, record in stretch.numbered():
        content = stretch.audio_of(number, record)
        parts = {
            audio.suffix_of(content, record.audio_path): content,
            ".txt": record.transcript.encode(),
            ".json": json.dumps(stretch.facts(number, record), ensure_ascii=False).encode(),
        }
        for suffix, data in parts.items():
            # Ids may repeat or hold dots, and keys may do neither.
            member = tarfile.TarInfo(f"{stretch.records.name}-{number:010d}{suffix}")
            member.size = len(data)
            sink.write(member.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE))
    sink.write(bytes(2 * tarfile.BLOCKSIZE))
