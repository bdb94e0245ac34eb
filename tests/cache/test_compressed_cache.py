import pickle
import random
import struct

import pytest
import zstandard

from recordcache import CacheError, open_split, verify_cache
from tests.support import build, rows, write_tsv


@pytest.mark.parametrize("limit", [None, 333])
def test_it_holds_exactly_the_plain_cache(tmp_path, limit):
    manifest, cache = write_tsv(tmp_path / "m.tsv", rows(1500)), tmp_path / "cache"
    build(manifest, cache, max_train_samples=limit)
    plain, expected = {path.name: path.read_bytes() for path in cache.glob("train.*")}, list(open_split(cache))
    build(manifest, cache, max_train_samples=limit, compression="zstd", unit_bytes=40_000)

    packed = {path.name: path.read_bytes() for path in cache.glob("train.*")}
    data = packed.pop("train.jsonl.zst")
    lines = plain.pop("train.jsonl")
    assert zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read() == lines
    assert packed == {name.replace(".jsonl", ".jsonl.zst"): content for name, content in plain.items()}

    count, descriptor, magic = struct.unpack("<IBI", data[-9:])
    assert (descriptor, magic, struct.unpack("<II", data[-17 - 8 * count :][:8])) == (
        0,
        0x8F92EAB1,
        (0x184D2A5E, 8 * count + 9),
    )
    sizes = list(struct.iter_unpack("<II", data[-9 - 8 * count : -9]))
    assert count > 2
    assert list(map(sum, zip(*sizes, strict=True))) == [len(data) - 17 - 8 * count, len(lines)]

    train = pickle.loads(pickle.dumps(open_split(cache)))
    order = random.Random(0).sample(range(len(expected)), len(expected))
    assert [train[index] for index in order] == [expected[index] for index in order]
    assert verify_cache(cache).ok


def test_the_shards_frames_are_not_compressed_again_and_damage_is_named(tmp_path):
    build(write_tsv(tmp_path / "m.tsv", rows(1500)), tmp_path, compression="zstd")
    path = tmp_path / "train.jsonl.zst"
    data = path.read_bytes()
    assert data.startswith(next(tmp_path.glob(".recordcache/work/shards/*/*.train.jsonl.zst")).read_bytes())
    for damaged in (data[:-1], data[: len(data) // 2] + b"\0\0" + data[len(data) // 2 + 2 :]):
        path.write_bytes(damaged)
        with pytest.raises(CacheError, match=r"train\.jsonl\.zst is c"):
            list(open_split(tmp_path))
        assert not verify_cache(tmp_path).ok
