"""Reads a split's records in order, in large blocks."""

from collections.abc import Iterator

from recordcache.cache.split_files import SplitFiles

_BLOCK_BYTES = 8 << 20


def line_blocks(files: SplitFiles) -> Iterator[bytes]:
    """Blocks of whole lines, found without the offsets. The last lacks its newline if the file does."""
    rest = b""
    for start in range(0, files.size, _BLOCK_BYTES):
        block = rest + files.records.read(start, min(_BLOCK_BYTES, files.size - start))
        end = block.rfind(b"\n") + 1
        rest = block[end:]
        if end:
            yield block[:end]
    if rest:
        yield rest
