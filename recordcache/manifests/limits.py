"""What is refused in every format."""

from typing import BinaryIO

from recordcache.errors import InputError

MAX_LINE_BYTES = 16 << 20
MAX_AUDIO_BYTES = 512 << 20  # over four hours of 16 kHz WAV

_LFS_POINTER = b"version https://git-lfs."


def refuse_pointer(path: str, stream: BinaryIO) -> None:
    head = stream.read(len(_LFS_POINTER))
    stream.seek(0)
    if head == _LFS_POINTER:
        raise InputError(f"{path} is a Git LFS pointer, not the data; run `git lfs pull` in its repository")
