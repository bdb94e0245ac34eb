"""The filters. A row is dropped for the first reason that applies."""

import math

import numpy as np
import pyarrow as pa

from recordcache import utf8
from recordcache.batch import Batch, Verdicts
from recordcache.options import BuildOptions
from recordcache.rules import characters, text
from recordcache.rules.durations import probe
from recordcache.rules.reasons import RATES
from recordcache.utf8 import Floats, Integers


def filter_batch(batch: Batch, options: BuildOptions) -> Batch:
    """Normalises the transcripts and drops the rows that fail a filter."""
    transcripts = text.normalise(batch.rows["transcript"], lowercase=options.tokenizer == "character")
    batch = batch.with_columns(transcript=transcripts)
    lengths = utf8.lengths(transcripts)
    verdicts = Verdicts(batch.rows.num_rows)
    verdicts.reject("missing_transcript", (lengths == 0) | ~utf8.is_valid(transcripts))
    verdicts.reject(
        "missing_audio", ~(utf8.is_valid(batch.rows["audio_path"]) | utf8.is_valid(batch.rows["audio_bytes"]))
    )
    batch, unreadable = probe(batch, verdicts.kept, options)
    verdicts.reject("unreadable_audio", unreadable)
    durations = batch.rows["duration"].to_numpy(zero_copy_only=False)
    verdicts.reject("missing_duration", np.isnan(durations))
    verdicts.reject_below("audio_too_short", durations, options.min_audio_duration_sec)
    verdicts.reject_above("audio_too_long", durations, options.max_audio_duration_sec)
    verdicts.reject_below("too_short", lengths, options.min_transcript_chars)
    verdicts.reject_above("too_long", lengths, options.max_transcript_chars)
    _judge_symbols(verdicts, transcripts, lengths, options.max_symbol_ratio)
    _judge_rates(verdicts, transcripts, lengths, durations, options)
    return batch.without(verdicts)


def _judge_symbols(verdicts: Verdicts, transcripts: pa.Array, lengths: Integers, max_ratio: float) -> None:
    doubtful = np.flatnonzero(verdicts.kept & ~characters.surely_mostly_letters(transcripts, lengths, max_ratio))
    symbols, alphanumerics = characters.count_symbols_and_alphanumerics(transcripts.take(doubtful), lengths[doubtful])
    ratios, wordless = np.full(len(lengths), np.nan), np.zeros(len(lengths), bool)
    ratios[doubtful], wordless[doubtful] = symbols / lengths[doubtful], alphanumerics == 0
    verdicts.reject_above("symbol_ratio", ratios, max_ratio)
    verdicts.reject("no_alnum", wordless)


def _judge_rates(
    verdicts: Verdicts, transcripts: pa.Array, lengths: Integers, durations: Floats, options: BuildOptions
) -> None:
    limits = [(getattr(options, f"min_{rate}"), getattr(options, f"max_{rate}")) for rate in RATES]
    if all(pair == (0, math.inf) for pair in limits):
        return
    spaces = characters.count_spaces(transcripts)
    letters, words = lengths - spaces, spaces + 1
    with np.errstate(all="ignore"):  # Rows that are already dropped may divide by zero.
        rates = (letters / durations, words / durations, durations / letters, durations / words)
    for name, values, (low, high) in zip(RATES, rates, limits, strict=True):
        verdicts.reject_below(f"{name}_too_low", values, low)
        verdicts.reject_above(f"{name}_too_high", values, high)
