"""Finding, probing and decoding audio. All of it goes through an `AudioRef`.

Audio that is missing or damaged gives None, which is a verdict on the audio. A storage that fails is an `OSError`.
"""

from recordcache.audio.containers import SUFFIXES, suffix_of
from recordcache.audio.decoding import Recording, decode
from recordcache.audio.headers import AudioInfo, probe
from recordcache.audio.ref import AudioRef, NoAudioFile

__all__ = ["SUFFIXES", "AudioInfo", "AudioRef", "NoAudioFile", "Recording", "decode", "probe", "suffix_of"]
