"""The stock decoder."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordcache import audio
from recordcache.errors import InputError
from recordcache.stores.base import FileStoreDecoder
from recordcache.stores.metadata import AVMetadata


def audio_metadata(info: audio.AudioInfo) -> AVMetadata:
    return AVMetadata(
        audio_duration=info.seconds,
        audio_channels=info.channels,
        audio_sample_rate=info.sample_rate,
        audio_num_samples=info.frames,
    )


class AVDecoder:
    """Audio that is decoded only when its samples are asked for."""

    def __init__(self, data: bytes, name: str = "audio") -> None:
        self.data = data
        self._name = name

    def get_metadata(self) -> AVMetadata:
        info = audio.probe(audio.AudioRef.embedded(self.data, self._name))
        if info is None:
            raise InputError(f"{self._name} is empty or is not audio")
        return audio_metadata(info)

    def get_audio(self) -> tuple[NDArray[np.float32], int]:
        """The samples, shaped (channels, frames), and their rate."""
        decoded = audio.decode(audio.AudioRef.embedded(self.data, self._name))
        if decoded is None:
            raise InputError(f"{self._name} is empty or is not audio")
        return decoded[0].T, decoded[1]


class SampleDecoder(FileStoreDecoder):
    """Gives `str` for text, parsed JSON, an `AVDecoder` for audio, and the bytes of anything else."""

    def decode(self, fname: str, data: bytes) -> Any:
        suffix = "." + fname.rpartition(".")[2].lower()
        if suffix in (".txt", ".text", ".transcript"):
            return data.decode()
        if suffix in (".json", ".jsn"):
            return json.loads(data)
        return AVDecoder(data, fname) if suffix in audio.SUFFIXES else data
