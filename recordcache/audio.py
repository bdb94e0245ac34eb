"""What audio headers say. soundfile reads them, and PyAV those that it cannot, or gets wrong."""

import contextlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import soundfile
from numpy.typing import NDArray

from recordcache import storage
from recordcache.extras import require

SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac", ".webm", ".aiff", ".aif", ".sph")

_HEAD_BYTES = 4096
_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)  # with counts of frames and bytes
_TRAILING_TAG_BYTES = 256
_UNKNOWN_FRAMES = 1 << 62  # libsndfile gives the largest count it has for a stream of unknown length.
_EMPTY_WAV_BYTES = 1024


@dataclass(frozen=True)
class AudioInfo:
    frames: int  # per channel
    sample_rate: int
    channels: int

    @property
    def seconds(self) -> float:
        return self.frames / self.sample_rate


def probe_file(path: str) -> AudioInfo | None:
    """None if the file is missing, is not audio, or has no frames."""
    try:
        with storage.at(path).open(path) as stream:
            return _probe(stream, path, is_local=not storage.is_remote(path))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return None


def probe_bytes(content: bytes, name: str) -> AudioInfo | None:
    return _probe(io.BytesIO(content), name, is_local=False)


def suffix_of(content: bytes, path: str | None = None) -> str:
    """By the content where that tells, as names are often missing or wrong."""
    head, size = _head(io.BytesIO(content))
    known = {b"RIFF": ".wav", b"RF64": ".wav", b"fLaC": ".flac", b"OggS": ".opus" if b"OpusHead" in head else ".ogg"}
    by_container = {"mp4": ".m4a", "matroska": ".webm", "aac": ".aac"}.get(_container_for_av(head, size) or "")
    named = next((suffix for suffix in SUFFIXES if (path or "").lower().endswith(suffix)), ".wav")
    return known.get(head[:4]) or by_container or (".mp3" if _is_mpeg(head) else named)


def container_for_av(stream: BinaryIO) -> str | None:
    """FFmpeg's name for the format, if soundfile cannot be trusted to decode it and seek in it."""
    head, _ = _head(stream)
    is_streamed_flac = head.startswith(b"fLaC") and not int.from_bytes(head[21:26]) % (1 << 36)
    container = "flac" if is_streamed_flac else _container_for_av(head, -1)
    stream.seek(0)
    return container


def decode(content: bytes, name: str) -> tuple[NDArray[np.float32], int] | None:
    """The samples, shaped (frames, channels), and their rate. None if it is not audio."""
    stream = io.BytesIO(content)
    if container := container_for_av(stream):
        blocks = list(decode_with_av(stream, name, container))
        return (np.concatenate([samples for samples, _ in blocks]), blocks[0][1]) if blocks else None
    try:
        samples, rate = soundfile.read(stream, dtype="float32", always_2d=True)
    except soundfile.SoundFileError:
        return None
    return samples, rate


@contextlib.contextmanager
def _opened_by_av(av: Any, stream: BinaryIO, container: str) -> Iterator[Any]:
    stream.seek(0)
    # With its format given, FFmpeg cannot take the file for a playlist and follow it.
    with av.open(stream, "r", format=container, metadata_errors="ignore") as opened:
        yield opened


def decode_with_av(stream: BinaryIO, name: str, container: str) -> Iterator[tuple[NDArray[np.float32], int]]:
    """Blocks of samples with their rate, as far as they can be decoded."""
    av = require("av", "av", f"reading the {container} audio {name}")
    with contextlib.suppress(av.FFmpegError, IndexError), _opened_by_av(av, stream, container) as opened:
        planar = av.AudioResampler("fltp")
        for frame in opened.decode(opened.streams.audio[0]):
            yield from ((each.to_ndarray().T, each.rate) for each in planar.resample(frame))


def _probe(stream: BinaryIO, name: str, *, is_local: bool) -> AudioInfo | None:
    head, size = _head(stream)
    container = _container_for_av(head, size)
    if container is None:
        stream.seek(0)
        # Given a name, libsndfile reads without calling back into Python.
        info = _soundfile_header(name if is_local else stream)
        if info is not None and 0 < info.frames < _UNKNOWN_FRAMES:
            return info
        # Written to a pipe, so the length was never filled in.
        streamed = info is not None and size > _EMPTY_WAV_BYTES
        container = {b"RIFF": "wav", b"fLaC": "flac", b"OggS": "ogg"}.get(head[:4]) if streamed else None
    return _count_packets(stream, name, container) if container else None


def _soundfile_header(file: str | BinaryIO) -> AudioInfo | None:
    try:
        with soundfile.SoundFile(file) as sound:
            return AudioInfo(sound.frames, sound.samplerate, sound.channels)
    except (soundfile.SoundFileError, TypeError):  # TypeError: a headerless .raw file
        return None


def _head(stream: BinaryIO) -> tuple[bytes, int]:
    """The first bytes after any ID3 tags and padding, and the size of the file from there."""
    start = stream.seek(0)
    head = stream.read(_HEAD_BYTES)
    while head.startswith(b"ID3") and len(head) >= 10:
        start += 10 + sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(head[6:10])))
        stream.seek(start)
        head = stream.read(_HEAD_BYTES)
    padding = len(head) - len(head.lstrip(b"\0")) if head.startswith(bytes(4)) else 0
    return head[padding:], stream.seek(0, io.SEEK_END) - start - padding


def _is_mpeg(head: bytes) -> bool:
    return head[:1] == b"\xff" and head[1:2] >= b"\xe0"


def _container_for_av(head: bytes, size: int) -> str | None:
    if head[4:8] == b"ftyp":
        return "mp4"
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return "matroska"
    if not _is_mpeg(head):
        return None
    if head[1] & 0x06 == 0:
        return "aac"
    # libsndfile believes the length header of a file that was cut or joined, and without one it guesses.
    length_header = _XING.search(head[:64])
    return None if length_header and 0 <= size - int.from_bytes(length_header[1]) <= _TRAILING_TAG_BYTES else "mp3"


def _count_packets(stream: BinaryIO, name: str, container: str) -> AudioInfo | None:
    av = require("av", "av", f"reading the {container} audio {name}")
    try:
        with _opened_by_av(av, stream, container) as opened:
            audio = opened.streams.audio[0]
            # Packets before time 0 prime the decoder, and are not heard.
            ticks = sum(max(0, (each.duration or 0) + min(each.pts or 0, 0)) for each in opened.demux(audio))
            ticks -= min(audio.start_time or 0, ticks) if container == "mp3" else 0  # MP3 marks its priming so.
            frames = round(ticks * audio.time_base * (audio.rate or 0))
            return AudioInfo(frames, audio.rate, audio.channels) if frames else None
    except (av.FFmpegError, IndexError):
        return None
