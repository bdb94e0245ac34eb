"""NeMo manifests, and archives of transcripts."""

import json

from recordcache import audio, storage
from recordcache.archive import document_line
from recordcache.cache import blobs
from recordcache.codec import compression
from recordcache.codec.checksums import Checksum
from recordcache.common.visible import is_utf8
from recordcache.errors import UsageError
from recordcache.exports.records import ExportRecords
from recordcache.publishing.ledger import Entry
from recordcache.publishing.ownership import Permission
from recordcache.storage import Sink


def write_nemo(records: ExportRecords, sink: Sink) -> None:
    """NeMo opens audio by path and goes by its suffix, so blobs are written out as files."""
    lines = []
    for number, record in records.numbered():
        path = record.audio_path
        if record.audio_bytes is not None:
            name = blobs.blob_name(record.audio_bytes).removesuffix(".bin") + audio.suffix_of(record.audio_bytes, path)
            path = f"{records.output_dir}/audio/{name}"
            _write_clip(path, record.audio_bytes, records.overwrite)
        entry = {"audio_filepath": path, "text": record.transcript, **records.json_facts(number, record)}
        lines.append(json.dumps(entry, ensure_ascii=False) + "\n")
    sink.write("".join(lines).encode())


def _write_clip(path: str, content: bytes, overwrite: bool) -> None:
    """Its name is its hash, so a file of that name with other content is not ours."""
    if not is_utf8(path):
        raise UsageError(f"--output-dir gives paths such as {path!a}, which is not UTF-8; choose another folder")
    files = storage.at(path)
    if files.is_taken(path):
        if Entry(Checksum.of(content)).describes(path):
            return
        Permission(overwrite).check(path)
    files.write(path, content)


def write_archive(records: ExportRecords, sink: Sink) -> None:
    lines = (
        document_line(record.transcript, records.json_facts(number, record)) for number, record in records.numbered()
    )
    sink.write(compression.compress(b"".join(lines), 3))
