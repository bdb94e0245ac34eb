"""Small caches of real audio for the tests of exports."""

import io
from pathlib import Path

import numpy as np
import soundfile

from recordcache import open_split
from recordcache.cli import main
from tests.support import build, write_jsonl

SPLITS = ("train", "validation")


def noise(kind="WAV", rate=8000, channels=1, subtype=None, frames=4001, seed=0):
    buffer = io.BytesIO()
    samples = np.random.default_rng(seed).uniform(-0.5, 0.5, (frames, channels))
    soundfile.write(buffer, samples, rate, subtype, format=kind)
    return buffer.getvalue()


def cache_of(folder, table, **settings):
    """A cache whose train split has these rows. A row may give its `audio`, and has a WAV file otherwise."""
    folder.mkdir(exist_ok=True)
    manifests = {"train": table, "validation": [{"id": "zz-held", "speaker": "zz", "path": "held.wav"}]}
    for split, given in manifests.items():
        written = []
        for number, each in enumerate(given):
            row = {"path": f"{number}.wav", "text": f"take {number}", "duration": 1, **each}
            (folder / row["path"]).write_bytes(row.pop("audio", None) or noise(seed=number))
            written.append(row)
        write_jsonl(folder / f"{split}.jsonl", written)
    held_out = [folder / "validation.jsonl"]
    build(folder / "train.jsonl", folder / "cache", validation_dataset_sources=held_out, **settings)
    assert len(open_split(folder / "cache")) == len(table)
    return folder / "cache"


def export(cache, to, folder, *flags):
    return main(["export", str(cache), f"--to={to}", f"--output-dir={folder}", *flags])


def stored_audio(record):
    return record.audio_bytes or Path(record.audio_path).read_bytes()


def samples_of(content):
    """Shaped (channels, frames)."""
    return soundfile.read(io.BytesIO(content), always_2d=True)[0].T
