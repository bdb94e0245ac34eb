"""NeMo manifests, and archives of transcripts."""

import json

from recordcache import audio, compression
from recordcache.archive import document_line
from recordcache.cache import blobs
from recordcache.exports.stretch import Stretch
from recordcache.storage import Sink


def write_nemo(stretch: Stretch, sink: Sink) -> None:
    """NeMo opens audio by path and goes by its suffix, so blobs are written out as files."""
    lines = []
    for number, record in stretch.numbered():
        path = record.audio_path
        if record.audio_bytes is not None:
            name = blobs.blob_name(record.audio_bytes).removesuffix(".bin") + audio.suffix_of(record.audio_bytes, path)
            blobs.store_blobs(f"{stretch.output_dir}/audio", {name: record.audio_bytes})
            path = f"{stretch.output_dir}/audio/{name}"
        entry = {"audio_filepath": path, "text": record.transcript, **stretch.facts(number, record)}
        lines.append(json.dumps(entry, ensure_ascii=False) + "\n")
    sink.write("".join(lines).encode())


def write_archive(stretch: Stretch, sink: Sink) -> None:
    lines = (document_line(record.transcript, stretch.facts(number, record)) for number, record in stretch.numbered())
    sink.write(compression.compress(b"".join(lines), 3))
