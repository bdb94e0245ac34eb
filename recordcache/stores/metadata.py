"""What an index knows about a media file without opening it."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True, kw_only=True)
class MediaMetadata:
    metadata_type: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in dataclasses.asdict(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class AVMetadata(MediaMetadata):
    metadata_type: ClassVar[str] = "av"

    video_duration: float | None = None
    video_num_frames: int | None = None
    video_fps: float | None = None
    video_width: int | None = None
    video_height: int | None = None
    audio_duration: float | None = None
    audio_channels: int | None = None
    audio_sample_rate: int | None = None
    audio_num_samples: int | None = None


@dataclass(frozen=True, kw_only=True)
class ImageMetadata(MediaMetadata):
    metadata_type: ClassVar[str] = "image"

    width: int
    height: int
    format: str
    mode: str


def parse_metadata(kind: str, text: str) -> MediaMetadata:
    """Fields that a newer Energon has added are left out."""
    classes: dict[str, type[MediaMetadata]] = {"av": AVMetadata, "image": ImageMetadata}
    if kind not in classes:
        raise ValueError(f"the index has media metadata of an unknown type, {kind!r}")
    known = {field.name for field in dataclasses.fields(classes[kind])}
    return classes[kind](**{name: value for name, value in json.loads(text or "{}").items() if name in known})
