"""Counts SentencePiece tokens."""

import functools
import hashlib
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordcache import storage
from recordcache.errors import UsageError
from recordcache.extras import require
from recordcache.options import BuildOptions


def _model(options: BuildOptions) -> tuple[Any, str]:
    path = str(options.tokenizer_model)
    info = storage.at(path).stat(path)
    if info is None:
        raise UsageError(f"--tokenizer-model {path} does not exist; check its path")
    return _load(path, info.version)


@functools.lru_cache(maxsize=1)
def _load(path: str, version: str) -> tuple[Any, str]:
    processor = require("sentencepiece", "tokenizer", "--tokenizer-model").SentencePieceProcessor()
    content = storage.at(path).read(path)
    try:
        processor.LoadFromSerializedProto(content)
    except (RuntimeError, OSError, ValueError):
        raise UsageError(
            f"--tokenizer-model {path} is not a SentencePiece model; give the trainer's .model file"
        ) from None
    return processor, hashlib.sha256(content).hexdigest()


def model_digest(options: BuildOptions) -> str | None:
    return _model(options)[1] if options.tokenizer_model else None


def token_lengths(transcripts: pa.Array, options: BuildOptions) -> NDArray[np.uint32]:
    encoded = _model(options)[0].encode(transcripts.to_pylist(), num_threads=1)
    return np.fromiter(map(len, encoded), np.uint32, len(encoded)).clip(min=1)
