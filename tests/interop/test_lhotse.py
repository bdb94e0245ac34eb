"""Lhotse validates the Lhotse and Kaldi exports, and loads their audio."""

import pytest

from recordcache import open_split
from tests.exports.corpora import cache_of, export, noise, samples_of, stored_audio


def awkward_cache(folder, clips, **settings):
    """Ids that repeat or hold spaces, speakers that sort badly or are missing, and paths that look like commands."""
    rows = [
        {"id": "z 1", "speaker": "Ann", "path": "two words.wav"},
        {"id": "z 1", "speaker": "Ann", "path": "echo hello |"},
        {"id": "a", "speaker": "Ann Lee", "text": "Привіт, світе"},
        {"id": "Ann"},
    ]
    table = [{**row, "age": 7, "audio": clip} for row, clip in zip(rows, clips, strict=True)]
    return cache_of(folder, table, **settings)


@pytest.mark.parametrize("embed_audio", [False, True])
def test_lhotse_manifests(tmp_path, embed_audio):
    import lhotse
    from lhotse.recipes.utils import read_manifests_if_cached

    clips = [noise(), noise("FLAC", rate=44100, channels=2), noise("OGG", rate=22050), noise("MP3", rate=48000)]
    cache = awkward_cache(tmp_path, clips, keep_columns=["age"], embed_audio=embed_audio)
    assert export(cache, "lhotse", tmp_path / "out") == 0

    manifests = read_manifests_if_cached(["train", "validation"], tmp_path / "out", suffix="jsonl.gz")
    for split in ("train", "validation"):
        lhotse.validate_recordings_and_supervisions(**manifests[split], read_data=True)
    cuts = lhotse.load_manifest(tmp_path / "out/cuts_train.jsonl.gz")
    lhotse.validate(cuts, read_data=True)
    for cut, record in zip(cuts, open_split(cache), strict=True):
        [supervision] = cut.supervisions
        assert supervision.custom.get("original_id", cut.id) == record.utterance_id
        assert (supervision.text, supervision.speaker, supervision.age) == (record.transcript, record.speaker_id, 7)
        assert cut.load_audio() == pytest.approx(samples_of(stored_audio(record)), abs=1e-6)


@pytest.mark.parametrize("audio_format", ["auto", "wav"])
def test_a_kaldi_folder(tmp_path, audio_format):
    import lhotse
    from lhotse.kaldi import load_kaldi_data_dir

    kinds = ["WAV", "WAV", "FLAC", "OGG"]
    cache = awkward_cache(tmp_path, [noise(kind, rate=22050, seed=n) for n, kind in enumerate(kinds)])
    assert export(cache, "kaldi", tmp_path / "out", f"--audio-format={audio_format}") == 0

    recordings, supervisions, _ = load_kaldi_data_dir(tmp_path / "out/train", sampling_rate=22050)
    assert {source.type for each in recordings for source in each.sources} == {"file"}
    lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=True)
    by_text = {each.text: each for each in supervisions}
    records = open_split(cache)
    assert [by_text[each.transcript].speaker for each in records] == ["Ann", "Ann", "Ann%20Lee", "!Ann"]
    for record in records:
        samples = recordings[by_text[record.transcript].recording_id].load_audio()
        assert samples == pytest.approx(samples_of(stored_audio(record)), abs=2**-15)
