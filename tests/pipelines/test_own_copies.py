"""What recordcache made from a corpus is not read as more of that corpus."""

import pytest

from recordcache import UsageError
from recordcache.cli import main
from tests.support import build, records, rows, write_jsonl


def command(*args):
    assert not main(list(map(str, args)))


@pytest.fixture
def corpus(tmp_path):
    folder = tmp_path / "corpus"
    folder.mkdir()
    write_jsonl(folder / "m.jsonl", rows(60))
    build(folder, folder / "v1")
    return folder


@pytest.mark.parametrize("source", ["", "**/*.jsonl*"])
def test_another_cache_and_its_copies_are_passed_over(corpus, tmp_path, source):
    command("reshard", "--input", corpus / "v1/train.jsonl", "--output-dir", corpus / "lines")
    command("reshard", "--input", corpus / "m.jsonl", "--output-dir", corpus / "more-lines")
    command("export", corpus / "v1", "--to=archive", "--output-dir", corpus / "texts")
    summary = build(corpus / source, tmp_path / "v2")
    assert records(tmp_path / "v2") == records(corpus / "v1")
    assert any("recordcache made them" in warning for warning in summary.warnings)


def test_a_copy_on_its_own_is_the_corpus(corpus, tmp_path):
    command("reshard", "--input", corpus / "m.jsonl", "--output-dir", corpus / "lines")
    summary = build(corpus / "lines", tmp_path / "v2")
    assert summary.splits["train"].counters["scanned"] == 60


def test_reshard_does_not_read_its_earlier_shards(corpus):
    for prefix in "ab":
        command("reshard", "--input", corpus / "*.jsonl*", "--output-dir", corpus, "--prefix", prefix)
    [first] = corpus.glob("a-*")
    [second] = corpus.glob("b-*")
    assert first.read_bytes() == second.read_bytes()


def test_an_export_never_replaces_a_joined_table(corpus, tmp_path, capsys):
    table = write_jsonl(tmp_path / "train_manifest.json", [{"id": "u1", "score": 1}])
    before = table.read_bytes()
    build(corpus, tmp_path / "cache", join=[table], keep_columns=["score"])
    assert main(["export", str(tmp_path / "cache"), "--to=nemo", "--output-dir", str(tmp_path), "--overwrite"])
    assert "train_manifest.json" in capsys.readouterr().err
    assert table.read_bytes() == before


def test_a_manifest_saved_over_a_caches_records_is_the_users(corpus):
    before = write_jsonl(corpus / "v1/train.jsonl", rows(3)).read_bytes()
    with pytest.raises(UsageError, match=r"train\.jsonl"):
        build(corpus / "m.jsonl", corpus / "v1")
    assert (corpus / "v1/train.jsonl").read_bytes() == before
