"""Decodes audio, whole or in segments."""

import contextlib
import io
import itertools
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from recordcache.audio import containers
from recordcache.audio.headers import open_soundfile
from recordcache.audio.ref import AudioRef, AudioStream, NoAudioFile

Samples = NDArray[np.float32]  # shaped (frames, channels)

_DEEP_SUBTYPES = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")
_OVERRUN_SECONDS = 0.1  # Manifests round.


def decode(clip: AudioRef) -> tuple[Samples, int] | None:
    """The samples of the whole recording, and their rate. None if it is not audio."""
    with clip.open() as stream:
        if container := _container_for_av(stream):
            decoded = list(_decode_with_av(stream, clip.name, container))
            return (np.concatenate([samples for samples, _ in decoded]), decoded[0][1]) if decoded else None
        sound = open_soundfile(stream, clip)
        if sound is None:
            return None
        with sound, contextlib.suppress(soundfile.SoundFileError):
            return sound.read(dtype="float32", always_2d=True), sound.samplerate
    return None


def _container_for_av(stream: AudioStream) -> str | None:
    head, _ = containers.read_head(stream)
    return "flac" if containers.is_streamed_flac(head) else containers.container_of(head)


def _decode_with_av(stream: AudioStream, name: str, container: str) -> Iterator[tuple[Samples, int]]:
    """Samples with their rate, as far as they can be decoded."""
    with containers.opened_by_av(stream, name, container) as opened:
        if opened is not None:
            import av

            planar = av.AudioResampler("fltp")
            for frame in opened.decode(opened.streams.audio[0]):
                yield from ((each.to_ndarray().T, each.rate) for each in planar.resample(frame))


class Recording(contextlib.ExitStack):
    """Cuts segments out of one recording, which it keeps open in between. Use it in a `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self._opened: tuple[AudioStream, Any] | None = None

    def cut(self, segment: AudioRef) -> bytes | None:
        """The segment as FLAC. None if it cannot be decoded."""
        if self._opened is None:
            try:
                stream = self.enter_context(segment.open())
            except NoAudioFile:
                return None
            self._opened = (stream, self._seekable(stream, segment))
        stream, sound = self._opened
        flac = None if sound is None else _cut(sound, segment)
        stream.raise_failure()
        if flac is None and sound is not None:
            self.close()  # A decoder that has failed cannot be trusted with the next segment.
            self._opened = None
        return flac

    def _seekable(self, stream: AudioStream, clip: AudioRef) -> Any:
        """A `SoundFile` that seeks exactly, or None if it is not audio. What needs PyAV is first decoded to disk."""
        container = _container_for_av(stream)
        if container is None:
            sound = open_soundfile(stream, clip)
            return None if sound is None else self.enter_context(sound)
        decoded = _decode_with_av(stream, clip.name, container)
        first = next(decoded, None)
        if first is None:
            return None
        # Python writes the copy, so that a full disk is an OSError and not a verdict on the audio.
        copy = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        for samples, _ in itertools.chain([first], decoded):
            copy.write(_as_pcm16(samples))
        copy.flush()
        copy.seek(0)
        layout = {"samplerate": first[1], "channels": first[0].shape[1], "subtype": "PCM_16", "format": "RAW"}
        return self.enter_context(soundfile.SoundFile(copy.fileno(), closefd=False, **layout))


def _as_pcm16(samples: Samples) -> bytes:
    """Rounded as libsndfile does it."""
    wide = np.rint(samples.astype(np.float64) * 2.0**31).clip(-(2**31), 2**31 - 1).astype(np.int32)
    return (wide >> 16).astype(np.int16).tobytes()


def _cut(sound: Any, segment: AudioRef) -> bytes | None:
    bits = 24 if sound.subtype in _DEEP_SUBTYPES else 16
    frames = round((segment.seconds or 0) * sound.samplerate)
    flac = io.BytesIO()
    try:
        sound.seek(round((segment.start or 0) * sound.samplerate))
        samples = sound.read(frames, always_2d=True)
        if segment.channel is not None:
            samples = samples[:, segment.channel : segment.channel + 1]
        if not samples.size or frames - len(samples) > int(sound.samplerate * _OVERRUN_SECONDS):
            return None
        # Scaled here, because libsndfile's own scaling does not give integer samples back exactly.
        scale = 1 << bits - 1
        integers = np.rint(np.nan_to_num(samples) * scale).clip(-scale, scale - 1).astype(np.int32) << 32 - bits
        soundfile.write(flac, integers, sound.samplerate, f"PCM_{bits}", format="FLAC")
    except soundfile.SoundFileError:
        return None
    return flac.getvalue()
