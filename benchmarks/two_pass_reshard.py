"""A peer: counts lines, then copies them one at a time. python two_pass_reshard.py INPUT OUT LINES_PER_SHARD"""

import io
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import zstandard


def lines(path: str) -> Iterator[str]:
    with open(path, "rb") as file:
        yield from filter(str.strip, io.TextIOWrapper(zstandard.ZstdDecompressor().stream_reader(file), "utf-8"))


def main(source: str, out: Path, per_shard: int) -> None:
    count = -(-sum(1 for _ in lines(source)) // per_shard)
    remaining = lines(source)
    out.mkdir()
    for number in range(count):
        path = out / f"train-{number:05d}-of-{count:05d}.jsonl.zst"
        with zstandard.ZstdCompressor(level=3).stream_writer(path.open("wb")) as writer:
            for line in itertools.islice(remaining, per_shard):
                writer.write(line.encode())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
