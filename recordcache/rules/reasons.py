"""Why rows are left out. A reason's counter is `skipped_` plus its name."""

RATES = ("chars_per_second", "words_per_second", "duration_per_char", "duration_per_word")

# In the order in which they apply, each with the flag that governs it.
REASONS: dict[str, str] = {
    "malformed": "--skip-malformed-rows",
    "missing_transcript": "--column transcript=NAME",
    "missing_audio": "--column path=NAME",
    "missing_duration": "--column duration=NAME",
    "audio_too_short": "--min-audio-duration-sec",
    "audio_too_long": "--max-audio-duration-sec",
    "too_short": "--min-transcript-chars",
    "too_long": "--max-transcript-chars",
    "symbol_ratio": "--max-symbol-ratio",
    "no_alnum": "",
    **{
        f"{rate}_too_{side}": f"--{bound}-{rate.replace('_', '-')}"
        for rate in RATES
        for side, bound in (("low", "min"), ("high", "max"))
    },
    "split": "--val-fraction, --test-fraction",
    "unreadable_audio": "--audio-root, --require-readable-audio, --require-audio-bytes",
}


def zero_counters() -> dict[str, int]:
    return dict.fromkeys(["scanned", "selected", *(f"skipped_{reason}" for reason in REASONS)], 0)


def drops(counters: dict[str, int]) -> dict[str, int]:
    """The reasons that took rows, largest first. Rows of another split are not among them."""
    taken = {name.removeprefix("skipped_"): n for name, n in counters.items() if name.startswith("skipped_") and n}
    taken.pop("split", None)
    return dict(sorted(taken.items(), key=lambda item: -item[1]))


def with_flag(reason: str) -> str:
    return f"{reason} ({REASONS[reason]})" if REASONS.get(reason) else reason
