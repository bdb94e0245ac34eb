"""Renders the report as one page that needs nothing else."""

import base64
import contextlib
import io
import os
from typing import Any

from recordcache import storage
from recordcache.cache.reader import Record, open_split
from recordcache.errors import RecordCacheError, UsageError
from recordcache.extras import require
from recordcache.manifests.limits import MAX_AUDIO_BYTES
from recordcache.report.figures import RARE_BELOW
from recordcache.visible import visible

_CLIP_BYTES = 220_000  # Ten of them, in base64, leave room in a page of 5 MB.
_CLIP_SECONDS = 30
_LONGEST_TEXT = 400
_PLAYABLE = {".wav": "wav", ".flac": "flac", ".mp3": "mpeg", ".ogg": "ogg", ".opus": "ogg", ".m4a": "mp4"}
_LABELS = {
    "duration_seconds": "duration, seconds",
    "transcript_chars": "transcript, characters",
    "chars_per_second": "characters per second",
}


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raises if the extra is missing, or the page would replace something other than a page."""
    target = storage.absolute(path)
    files = storage.at(target)
    if files.is_folder(target):
        raise UsageError(f"--output {target} is a folder; give a file, such as report.html")
    if (info := files.stat(target)) and info.size and not target.lower().endswith((".html", ".htm")):
        raise UsageError(f"--output {target} would replace a file that is not a page; give a name that ends in .html")
    for module in ("jinja2", "matplotlib"):
        require(module, "report", "the report's page")


def write_page(figures: dict[str, Any], path: str | os.PathLike[str]) -> None:
    check_writable(path)
    import jinja2

    from recordcache.report import charts

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("recordcache.report", ""),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(corpus=_corpus_text, number="{:,}".format, percent="{:.1%}".format, hours=_hours)
    images = {_LABELS[name]: charts.histogram(each, _LABELS[name]) for name, each in figures["histograms"].items()}
    has_speakers = any(each["speakers"]["count"] for each in figures["splits"].values())
    page = environment.get_template("page.html.jinja").render(
        **figures,
        images={label: _data_url("image/svg+xml", svg) for label, svg in images.items()},
        speaker_image=has_speakers and _data_url("image/svg+xml", charts.speaker_hours(figures["splits"])),
        sounds=[_sound(figures["cache"], clip["split"], clip["index"]) for clip in figures["clips"]],
        rare_below=RARE_BELOW,
    )
    target = storage.absolute(path)
    storage.at(target).write(target, page.encode())


def _corpus_text(text: object, longest: int = _LONGEST_TEXT) -> str:
    shown = visible(text)
    return shown if len(shown) <= longest else shown[:longest] + "…"


def _hours(hours: float) -> str:
    return f"{hours:,.1f} h" if hours >= 1 else f"{hours * 60:.1f} min" if hours >= 1 / 60 else f"{hours * 3600:.1f} s"


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _content(record: Record) -> bytes | None:
    path = record.audio_path
    if record.audio_bytes is not None or not path or storage.is_remote(path):
        return record.audio_bytes
    info = storage.LOCAL.stat(path)
    return storage.LOCAL.read(path) if info and 0 < info.size <= MAX_AUDIO_BYTES else None


def _sound(cache_dir: str, split: str, index: int) -> str | None:
    """None if the audio is not at hand. A file that is not audio never gets into the page."""
    import soundfile

    from recordcache import audio

    with contextlib.suppress(RecordCacheError, OSError, ValueError, soundfile.SoundFileError):
        content = _content(open_split(cache_dir, split)[index])
        if not (content and audio.probe_bytes(content, "a clip")):
            return None
        suffix = audio.suffix_of(content)
        if len(content) <= _CLIP_BYTES and suffix in _PLAYABLE and (suffix != ".wav" or content.startswith(b"RIFF")):
            return _data_url(f"audio/{_PLAYABLE[suffix]}", content)
        if decoded := audio.decode(content, "a clip"):
            (samples, rate), file = decoded, io.BytesIO()
            with soundfile.SoundFile(file, "w", rate, 1, format="OGG", compression_level=1) as smaller:
                for start in range(0, min(len(samples), _CLIP_SECONDS * rate), rate):
                    if file.tell() < _CLIP_BYTES:
                        smaller.write(samples[start : start + rate].mean(axis=1))
            return _data_url("audio/ogg", file.getvalue())
    return None
