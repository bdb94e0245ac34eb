"""A peer: reads the input, then writes and syncs as many bytes as a cache has. python floor.py INPUT CACHE OUT"""

import os
import sys
from pathlib import Path

CHUNK_BYTES = 4 << 20


def main(source: Path, cache: Path, out: Path) -> None:
    buffer = bytearray(CHUNK_BYTES)
    for path in source.iterdir():
        with path.open("rb", buffering=0) as stream:
            while stream.readinto(buffer):
                pass
    remaining = sum(path.stat().st_size for path in [*cache.glob("*.jsonl*"), *cache.glob("*_audio_blobs/*")])
    out.mkdir()
    with (out / "bytes").open("wb", buffering=0) as stream:
        while remaining > 0:
            remaining -= stream.write(buffer)
        os.fsync(stream.fileno())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
