"""A corpus with planted leaks, duplicates and awkward text."""

from tests.support import build, rows, sound, write_parquet, write_tsv

SCRIPT = "<script>document.title='taken'</script> \x1b[2J \u202e مرحبا بالعالم"


def planted_cache(folder):
    train = rows(300) + rows(3, first=3) + rows(1, first=3)  # four extra records, of three values
    train += rows(1, first=500, sentence=SCRIPT, client_id=SCRIPT, duration=0.02, path="quick.wav")
    train += (
        rows(1, first=501, sentence=SCRIPT * 9) + rows(1, first=502, sentence="?!") + rows(2, first=504, client_id="")
    )
    validation = [{**row, "client_id": f"v{n % 4}"} for n, row in enumerate(rows(40, first=1000))]
    validation += rows(1, first=2000, client_id="s5") + rows(1, first=2002, client_id=SCRIPT)  # shared speakers
    validation += rows(
        1, first=2003, client_id="v0", path="clips/../clips/./7.wav", sentence="Ǯ only here"
    )  # shared audio
    validation += rows(1, first=8, client_id="v0", path="other.wav")  # a shared transcript
    (folder / "quick.wav").write_bytes(sound(20, "WAV", 48000))
    embedded = [
        {"text": f"embedded {n}", "speaker": f"e{n}", "duration": 29 - n, "audio": sound(0.5)} for n in range(2)
    ]
    sources = [write_tsv(folder / "train.tsv", train), write_parquet(folder / "train.parquet", embedded[:1])]
    held_out = [write_tsv(folder / "dev.tsv", validation), write_parquet(folder / "dev.parquet", embedded[1:])]
    build(sources, folder / "cache", validation_dataset_sources=held_out, max_chars_per_second=5000, unit_bytes=3000)
    return folder / "cache"
