"""Objects on Google Cloud Storage that have `Content-Encoding: gzip`."""

import errno
import gzip
import random
import tracemalloc

import pytest

from recordcache import storage
from tests.runners.transfer import upload
from tests.support import audio_rows, build, contents, rows, sound, write_jsonl, write_parquet, write_tsv

pytestmark = pytest.mark.parametrize("scheme", ["gs"])


def put_encoded(url, stored):
    blob = storage.at(url).blob(url)
    blob.content_encoding = "gzip"
    blob.upload_from_string(stored)
    return url


def test_every_way_of_reading_gives_the_content(remote):
    files = storage.at(remote)
    content = random.Random(0).randbytes(1000) * 3000
    url = put_encoded(f"{remote}/a", gzip.compress(content[:5000]) + gzip.compress(content[5000:]))
    assert files.read(url) == content
    pinned = files.pin(url)
    assert files.stat(url) == pinned.info
    assert pinned.info.size == len(content)
    assert [entry.info for entry in files.list(remote)] == [None]
    assert pinned.read(2_000_001, 50) == content[2_000_001:2_000_051]
    with files.open(url) as stream:
        stream.seek(-3, 2)
        assert stream.read(10) == content[-3:]
    put_encoded(url, gzip.compress(b"newer"))
    assert (files.read(url), files.stat(url).size, pinned.read(0, 5)) == (b"newer", 5, content[:5])


def test_memory_does_not_grow_with_the_content(remote):
    url = put_encoded(f"{remote}/a", gzip.compress(bytes(1 << 20)) * 100)
    tracemalloc.start()
    try:
        assert storage.at(url).stat(url).size == storage.at(url).pin(url).info.size == 100 << 20
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


def test_a_gz_file_stays_one_whether_or_not_it_was_compressed_again(remote):
    file = gzip.compress(b"content")
    for url in (put_encoded(f"{remote}/once.gz", file), put_encoded(f"{remote}/twice.gz", gzip.compress(file))):
        assert (storage.at(url).read(url), storage.at(url).stat(url).size) == (file, len(file))


@pytest.mark.parametrize("stored", [b"not gzip", gzip.compress(b"content")[:-4]], ids=["plain", "cut short"])
def test_a_false_encoding_is_the_stores_error(remote, stored):
    url = put_encoded(f"{remote}/a", stored)
    with pytest.raises(OSError, match="Content-Encoding is gzip, but") as failure:
        storage.at(url).open(url)
    assert (failure.value.errno, failure.value.filename) == (errno.EIO, url)


def test_a_build_equals_that_of_plain_objects(remote, tmp_path):
    corpus = tmp_path / "corpus"
    write_tsv(corpus / "m.tsv", rows(600))
    write_parquet(corpus / "m.parquet", audio_rows(30), row_group_size=10)
    clip = {"audio_filepath": "a.wav", "text": "a"}
    write_jsonl(corpus / "m.jsonl", [clip, {**clip, "offset": 1, "duration": 1}])
    (corpus / "a.wav").write_bytes(sound(3, "WAV"))
    sources = [f"{upload(corpus, remote)}/{name}" for name in ("m.tsv", "m.parquet", "m.jsonl")]
    build(sources, tmp_path / "plain", unit_bytes=10_000)
    for path in corpus.iterdir():
        put_encoded(f"{remote}/{path.name}", gzip.compress(path.read_bytes()))
    build(sources, tmp_path / "encoded", unit_bytes=10_000)
    assert contents(tmp_path / "encoded") == contents(tmp_path / "plain")
