"""Indexes tar shards, a JSON Lines file or a folder of audio."""

import os
import posixpath
from dataclasses import dataclass

import numpy as np

from recordcache import audio, compression, publishing, storage
from recordcache.errors import InputError
from recordcache.line_blocks import LONGEST_DOCUMENT, LineTooLong, whole_lines
from recordcache.offsets import OFFSET
from recordcache.storage.walking import walk
from recordcache.stores import index_files
from recordcache.stores.database import DATABASE, INFO, META_FOLDER
from recordcache.work.runs import new_run_id

_FILES_AT_ONCE = 1000


@dataclass(frozen=True)
class Indexed:
    count: int
    noun: str
    unreadable: int = 0  # audio files that got no metadata


def write_index(path: str | os.PathLike[str]) -> Indexed:
    """What `recordcache index` does. A tar stands for its folder."""
    path = storage.absolute(path)
    is_folder = storage.at(path).is_folder(path)
    if not (is_folder or storage.at(path).exists(path)):
        raise InputError(f"{path} does not exist; check the path")
    folder, run_id = path if is_folder else posixpath.dirname(path), new_run_id()
    with publishing.writing(folder, "recordcache index"):
        staged = publishing.staging_folder(folder, run_id)
        if not (is_folder or path.lower().endswith(".tar")):
            name = f"{posixpath.basename(path)}.idx"
            result, withdraw, place = _index_lines(path, f"{staged}/{name}"), [], [name]
        else:
            names = [found.removeprefix(f"{folder}/") for found, _ in walk(folder)]
            if shards := [name for name in names if name.lower().endswith(".tar")]:
                result, place = _index_shards(folder, shards, staged)
                withdraw = [INFO, f"{META_FOLDER}/.info.yaml", DATABASE]
            else:
                result, withdraw, place = _index_audio(folder, names, staged), [], [DATABASE]
        publishing.publish(folder, run_id, withdraw=withdraw, place=place, markers=1)
    return result


def _index_shards(folder: str, shards: list[str], staged: str) -> tuple[Indexed, list[str]]:
    indexes = (index_files.index_shard(folder, name) for name in shards)
    names, count = index_files.write_dataset_index(staged, indexes, {"train": shards, "val": [], "test": []})
    files = storage.at(folder)
    # The user's own splits and sample type stay as they are.
    theirs = [
        name
        for name in index_files.SETTINGS
        if files.exists(f"{folder}/{name}") or files.exists(f"{folder}/{name.removesuffix('.yaml')}.json")
    ]
    return Indexed(count, "samples"), [name for name in names if name not in theirs]


def _index_audio(folder: str, names: list[str], staged: str) -> Indexed:
    clips = [name for name in names if name.lower().endswith(audio.SUFFIXES)]
    if not clips:
        raise InputError(f"{folder} holds no tar shards and no audio; for JSON Lines, name the file")
    count = 0
    with index_files.database_in(staged) as database:
        for first in range(0, len(clips), _FILES_AT_ONCE):
            group = clips[first : first + _FILES_AT_ONCE]
            infos = storage.at(folder).map(audio.probe_file, [f"{folder}/{name}" for name in group])
            media = [(name, index_files.media_json(info)) for name, info in zip(group, infos, strict=True) if info]
            index_files.add_media(database, media)
            count += len(media)
    return Indexed(count, "audio files", len(clips) - count)


def _index_lines(path: str, target: str) -> Indexed:
    """Blank lines belong to the record before them, and leading ones to the first."""
    position = records = lines = 0
    with storage.at(path).open(path) as stream, storage.at(target).create(target) as sink:
        if compression.is_compressed(stream, path):
            raise InputError(f"{path} is compressed, which allows no random access; decompress it first")
        try:
            for block, _ in whole_lines(compression.plain_chunks(stream, path), 1 << 20, LONGEST_DOCUMENT):
                starts = []
                for line in block.split(b"\n")[:-1]:
                    lines += 1
                    if text := line.strip():
                        if not (text.startswith(b"{") and text.endswith(b"}")):
                            remedy = "mend or remove that line" if records else "only JSON Lines can be indexed"
                            raise InputError(f"{path}, line {lines} is not a JSON object; {remedy}")
                        starts.append(position if records else 0)
                        records += 1
                    position += len(line) + 1
                sink.write(np.array(starts, OFFSET).tobytes())
        except LineTooLong as error:
            raise error.at(path, lines + 1) from None
        if not records:
            raise InputError(f"{path} has no records, so there is nothing to index")
        sink.write(np.array([stream.tell()], OFFSET).tobytes())
    return Indexed(records, "records")
