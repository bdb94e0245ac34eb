"""NeMo manifests, and archives of transcripts."""

import json

from recordcache.archive import document_line
from recordcache.codec import compression
from recordcache.exports.records import ExportRecords
from recordcache.storage import Sink


def write_nemo(records: ExportRecords, sink: Sink) -> None:
    """NeMo opens audio by path and goes by its suffix, so blobs are written out as files."""
    lines = []
    for number, record in records.numbered():
        path = record.audio_path if records.has_file(number, record) else records.write_audio(number, record)
        entry = {"audio_filepath": path, "text": record.transcript, **records.json_facts(number, record)}
        lines.append(json.dumps(entry, ensure_ascii=False) + "\n")
    sink.write("".join(lines).encode())


def write_archive(records: ExportRecords, sink: Sink) -> None:
    lines = (
        document_line(record.transcript, records.json_facts(number, record)) for number, record in records.numbered()
    )
    sink.write(compression.compress(b"".join(lines), 3))
