"""Converts an export's audio, and writes it out for toolkits that open audio by path."""

import io
import re

import numpy as np
import soundfile

from recordcache import audio, storage
from recordcache.audio.containers import read_head
from recordcache.codec.checksums import Checksum
from recordcache.common.visible import is_utf8
from recordcache.errors import UsageError
from recordcache.publishing.ledger import Entry
from recordcache.publishing.ownership import Permission

_FULL_SCALE = 1 << 15
# A WAV's format chunk: its size, the tag of plain or extensible PCM, the channels and rates, and 16 bits a sample.
_PCM_16 = re.compile(rb"fmt .{4}(\x01\x00|\xfe\xff).{12}\x10\x00", re.DOTALL)


def stored_suffix(clip: audio.AudioRef, path: str | None) -> str:
    """What `audio.suffix_of` gives for the clip, of which only the start is read."""
    with clip.open() as stream:
        head, _ = read_head(stream)
    return audio.suffix_of(head, path)


def has_format(clip: audio.AudioRef, audio_format: str) -> bool:
    """Whether the clip is "flac", or "wav" with 16-bit samples, which is the only kind that Kaldi reads."""
    with clip.open() as stream:
        head, _ = read_head(stream)
        is_riff = stream.read(4) == b"RIFF"
    if audio_format == "flac":
        return head.startswith(b"fLaC")
    return is_riff and _PCM_16.search(head) is not None


def convert(clip: audio.AudioRef, audio_format: str) -> bytes | None:
    """The clip as "flac" or "wav", with its own rate and channels. None if it cannot be decoded."""
    return _as_flac(clip) if audio_format == "flac" else _as_wav(clip)


def _as_flac(clip: audio.AudioRef) -> bytes | None:
    info = audio.probe(clip)
    if info is None:
        return None
    with audio.Recording() as recording:
        return recording.cut(clip.segment(0, info.seconds))


def _as_wav(clip: audio.AudioRef) -> bytes | None:
    decoded = audio.decode(clip)
    if decoded is None or not decoded[0].size:
        return None
    samples, rate = decoded
    # Scaled here, because libsndfile's own scaling does not give integer samples back exactly.
    integers = np.rint(np.nan_to_num(samples) * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(np.int16)
    wav = io.BytesIO()
    soundfile.write(wav, integers, rate, "PCM_16", format="WAV")
    return wav.getvalue()


def write_clip(path: str, content: bytes, overwrite: bool) -> None:
    """Its name is its hash, so a file of that name with other content is not ours."""
    if not is_utf8(path):
        raise UsageError(f"--output-dir gives paths such as {path!a}, which is not UTF-8; choose another folder")
    files = storage.at(path)
    if files.is_taken(path):
        if Entry(Checksum.of(content)).describes(path):
            return
        Permission(overwrite).check(path)
    files.write(path, content)
