"""Cuts stretches out of a recording, as FLAC."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import soundfile

from recordcache import audio, storage

_DEEP_SUBTYPES = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")


@contextlib.contextmanager
def recording(path: str) -> Iterator[Any]:
    """A `SoundFile` that seeks exactly, or None if the file is not audio. What needs PyAV is first decoded to disk."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(storage.at(path).open(path))
        try:
            if container := audio.container_for_av(stream):
                decoded = stack.enter_context(tempfile.TemporaryFile())
                blocks = audio.decode_with_av(stream, path, container)
                if first := next(blocks, None):
                    with soundfile.SoundFile(
                        decoded, "w", first[1], first[0].shape[1], "PCM_16", format="RF64"
                    ) as copy:
                        copy.write(first[0].clip(-1, 1))
                        for samples, _ in blocks:
                            copy.write(samples.clip(-1, 1))
                decoded.seek(0)
                opened = stack.enter_context(soundfile.SoundFile(decoded))
            else:
                opened = stack.enter_context(soundfile.SoundFile(stream if storage.is_remote(path) else path))
        except soundfile.SoundFileError:
            opened = None
        yield opened


def cut(sound: Any, offset: float, seconds: float) -> bytes | None:
    """None if that stretch cannot be decoded."""
    bits, frames = 24 if sound.subtype in _DEEP_SUBTYPES else 16, round(seconds * sound.samplerate)
    flac = io.BytesIO()
    try:
        sound.seek(round(offset * sound.samplerate))
        samples = sound.read(frames, always_2d=True)
        if not len(samples) or frames - len(samples) > sound.samplerate // 10:
            return None
        # Scaled here, because libsndfile's own scaling does not give integer samples back exactly.
        scale = 1 << bits - 1
        integers = np.rint(np.nan_to_num(samples) * scale).clip(-scale, scale - 1).astype(np.int32) << 32 - bits
        soundfile.write(flac, integers, sound.samplerate, f"PCM_{bits}", format="FLAC")
    except soundfile.SoundFileError:
        return None
    return flac.getvalue()
