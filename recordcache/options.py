"""The options of a build."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recordcache.declare import Affects, Options, StrPath, declared, option
from recordcache.errors import UsageError

FIELDS = ("transcript", "speaker", "duration", "id", "path", "audio")

_PREFIX_SEPARATOR = re.compile(r"=(?=/|\w+://)")
_SOURCES, _CACHE, _SPLITS, _FILTERS, _RUNNING = "sources", "cache", "splits", "filters", "running"
_NOT_NEGATIVE, _POSITIVE = (0, math.inf), (1, math.inf)


def _limit(help: str, default: float, **details: Any) -> Any:
    return option(_FILTERS, f"drop rows {help}", default, **details)


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """How a pipeline runs. None of this changes what it writes."""

    runner_config: str | None = option(
        _RUNNING,
        "Beam options from a TOML file: direct, processes, prism, flink, dataflow or your own; flags override it",
        None,
        metavar="NAME|FILE",
        affects=Affects.NOTHING,
    )
    threads: int = option(_RUNNING, "local workers; 0 is every core", 0, bounds=_NOT_NEGATIVE, affects=Affects.NOTHING)
    progress_interval: int = option(
        _RUNNING,
        "rows between progress updates, at the least; 0 turns them off",
        1000,
        bounds=_NOT_NEGATIVE,
        affects=Affects.NOTHING,
    )
    beam_args: Sequence[str] = option(_RUNNING, None, (), affects=Affects.NOTHING)

    @property
    def workers(self) -> int:
        return self.threads or (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        )


@dataclass(frozen=True, kw_only=True)
class BuildOptions(RunOptions):
    """The flags of `recordcache build`, with `_` for `-`. A flag that repeats is a list with a plural name."""

    dataset_sources: Sequence[StrPath] = option(
        _SOURCES,
        "a manifest, a folder of them, or a glob",
        flag="--dataset-source",
        is_path=True,
        affects=Affects.NOTHING,  # Fingerprints hold the manifests themselves.
    )
    validation_dataset_sources: Sequence[StrPath] = option(
        _SOURCES,
        "a source that fills validation; with any, both fractions are 0",
        (),
        flag="--validation-dataset-source",
        is_path=True,
        affects=Affects.NOTHING,
    )
    columns: Sequence[str] = option(
        _SOURCES, f"read FIELD ({', '.join(FIELDS)}) from column NAME", (), flag="--column", metavar="FIELD=NAME"
    )
    no_speaker: Sequence[str] = option(_SOURCES, "a speaker that stands for none, such as N/A", (), metavar="VALUE")
    audio_root: StrPath | None = option(
        _SOURCES, "the folder that relative audio paths start from", None, is_path=True, is_stored=True
    )
    probe_durations: str | None = option(
        _SOURCES,
        "read audio headers although a manifest has durations: for rows with none, or for all rows",
        None,
        choices=("missing", "all"),
    )
    skip_malformed_rows: bool = option(_SOURCES, "count broken rows as skipped_malformed and go on", False)

    record_cache_dir: StrPath = option(_CACHE, "the folder to publish into", is_path=True, affects=Affects.NOTHING)
    tokenizer: str = option(
        _CACHE,
        "the trainer's tokenizer; `character` lowercases transcripts",
        "sentencepiece",
        choices=("sentencepiece", "character"),
    )
    tokenizer_model: StrPath | None = option(
        _CACHE,
        "fill token_lengths with this SentencePiece model. The trainer never recomputes them, so it must be the"
        " model that you will train with",
        None,
        is_path=True,
    )
    audio_path_prefixes: Sequence[str] = option(
        _CACHE,
        "write audio paths below the folder OLD as below NEW, where the trainer will find them",
        (),
        flag="--audio-path-prefix",
        metavar="OLD=NEW",
    )
    embed_audio: bool = option(_CACHE, "copy audio files into blobs, so that the cache can move", False)
    unique_ids: bool = option(_CACHE, "add #repeat-2, #repeat-3, ... to an utterance id that came up before", False)
    compression: str = option(
        _CACHE, "`zstd` writes seekable S.jsonl.zst, which the trainer cannot read", "none", choices=("none", "zstd")
    )
    overwrite: bool = option(
        _CACHE, "replace files in the way that are not a cache's, but never a source", False, affects=Affects.NOTHING
    )
    rejects: bool = option(_CACHE, "do not write rejects.jsonl.zst, the list of dropped rows", True)

    seed: int = option(_SPLITS, "seed of the hash that splits speakers", 13, bounds=(0, 2**64 - 1))
    val_fraction: float = option(_SPLITS, "share of speakers for validation", 0.1, bounds=_NOT_NEGATIVE)
    test_fraction: float = option(_SPLITS, "share of speakers held out for testing", 0.1, bounds=_NOT_NEGATIVE)
    write_test_split: bool = option(_SPLITS, "also write test.jsonl", False)
    max_train_samples: int | None = option(
        _SPLITS, "keep the first N train records", None, bounds=_NOT_NEGATIVE, affects=Affects.OUTPUT
    )
    max_val_samples: int | None = option(
        _SPLITS, "keep the first N validation records", None, bounds=_NOT_NEGATIVE, affects=Affects.OUTPUT
    )

    min_audio_duration_sec: float = _limit("that last fewer seconds", 0.01)
    max_audio_duration_sec: float = _limit("that last more seconds", 30.0)
    min_transcript_chars: int = _limit("with fewer characters", 1, bounds=_POSITIVE)
    max_transcript_chars: int = _limit("with more characters", 400)
    max_symbol_ratio: float = _limit("with a larger share of symbols", 0.5)
    min_chars_per_second: float = _limit("with fewer characters a second", 0.0)
    max_chars_per_second: float = _limit("with more characters a second", math.inf)
    min_words_per_second: float = _limit("with fewer words a second", 0.0)
    max_words_per_second: float = _limit("with more words a second", math.inf)
    min_duration_per_char: float = _limit("with fewer seconds a character", 0.0)
    max_duration_per_char: float = _limit("with more seconds a character", math.inf)
    min_duration_per_word: float = _limit("with fewer seconds a word", 0.0)
    max_duration_per_word: float = _limit("with more seconds a word", math.inf)
    require_readable_audio: bool = option(_FILTERS, "drop rows whose local audio file does not exist", False)
    require_audio_bytes: bool = option(_FILTERS, "drop rows with no embedded audio; always store it as a blob", False)

    fresh: bool = option(_RUNNING, "ignore the work of earlier runs", False, affects=Affects.NOTHING)
    work_dir: StrPath | None = option(
        _RUNNING,
        "where to keep shards for resuming, if not in the cache's .recordcache folder",
        None,
        is_path=True,
        affects=Affects.NOTHING,
    )
    unit_bytes: int = option(
        _RUNNING, "input bytes in one unit of work", 32 << 20, bounds=_POSITIVE, affects=Affects.NOTHING
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.dataset_sources:
            raise UsageError("give at least one --dataset-source")
        if self.val_fraction + self.test_fraction >= 1:
            raise UsageError(
                "--val-fraction and --test-fraction must add up to less than 1, or nothing is left to train on"
            )
        if self.write_test_split and (self.validation_dataset_sources or not self.test_fraction):
            raise UsageError("--write-test-split needs --test-fraction above 0, and no --validation-dataset-source")
        if self.tokenizer_model and self.tokenizer != "sentencepiece":
            raise UsageError("--tokenizer-model is a SentencePiece model, so it cannot go with --tokenizer character")
        if self.min_audio_duration_sec <= 0:
            raise UsageError("--min-audio-duration-sec must be above 0")
        flags = {each.name: each.flag for each in declared(BuildOptions)}
        for low in (name for name in flags if name.startswith("min_")):
            high = "max_" + low.removeprefix("min_")
            if getattr(self, high) < getattr(self, low):
                raise UsageError(f"{flags[high]} ({getattr(self, high)}) is below {flags[low]} ({getattr(self, low)})")
        for split, name in (("train", "max_train_samples"), ("validation", "max_val_samples")):
            if getattr(self, name) == 0:
                raise UsageError(f"{flags[name]} 0 would leave the {split} split empty; give 1 or more")
        if not all(old and new for old, _, new in (each.partition("=") for each in self.audio_path_prefixes)):
            raise UsageError("--audio-path-prefix takes OLD=NEW, such as s3://bucket/corpus=/mnt/corpus")
        for mapping in self.columns:
            field, _, name = mapping.partition("=")
            if field not in FIELDS or not name:
                raise UsageError(
                    f"--column takes FIELD=NAME, where FIELD is one of {', '.join(FIELDS)}; not {mapping!r}"
                )

    @property
    def cache_dir(self) -> str:
        return str(self.record_cache_dir)

    @property
    def compressed(self) -> bool:
        return self.compression == "zstd"

    @property
    def splits(self) -> tuple[str, ...]:
        """The splits that the build writes."""
        with_validation = bool(self.validation_dataset_sources) or self.val_fraction > 0
        return ("train", *["validation"] * with_validation, *["test"] * self.write_test_split)

    @property
    def sample_limits(self) -> dict[str, int]:
        limits = {"train": self.max_train_samples, "validation": self.max_val_samples}
        return {split: limit for split, limit in limits.items() if limit is not None and split in self.splits}

    @property
    def moved_folders(self) -> list[tuple[str, str]]:
        """`--audio-path-prefix` as pairs that end in a slash. OLD may have `=` in it, as partitioned folders do."""
        pairs = (
            _PREFIX_SEPARATOR.split(each, maxsplit=1) if _PREFIX_SEPARATOR.search(each) else each.split("=", 1)
            for each in self.audio_path_prefixes
        )
        return [(old.rstrip("/") + "/", new.rstrip("/") + "/") for old, new in pairs]

    def mapped_columns(self, field: str) -> tuple[str, ...]:
        """The names that `--column` gives for `field`."""
        return tuple(name for key, _, name in (each.partition("=") for each in self.columns) if key == field)
