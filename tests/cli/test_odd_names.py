"""Names that are long, or not UTF-8, work or give a one-line error."""

import os
import shutil
import subprocess
import sys

import pytest

from recordcache.cli import main
from tests.support import build, mixed_corpus, rows, run, sound, tar_bytes, write_tsv

NAMES = {"not UTF-8": os.fsdecode(b"bad\xff"), "longest": "ж" * 122, "too long": "n" * 300}
BUILD = "build --dataset-source=embedded.parquet --record-cache-dir=out"
COMMANDS = [
    "build --dataset-source={} --record-cache-dir=out",
    "build --dataset-source=embedded.parquet --record-cache-dir={}",
    *(f"{BUILD} --{flag}={{}}" for flag in ("work-dir", "no-speaker", "tokenizer-model", "runner-config")),
    *(f"{BUILD} --{flag}={{}}" for flag in ("column=speaker", "audio-path-prefix=/")),
    "build --dataset-source=m.tsv --record-cache-dir=out --audio-root={}",
    *(
        f"export cache --to={to} --output-dir={{}}"
        for to in ("webdataset", "parquet", "nemo", "kaldi", "lhotse", "archive")
    ),
    "reshard --input=m.tsv --output-dir=out --prefix={}",
    "reshard --input=m.tsv --output-dir={}",
    "reshard --input={} --output-dir=out",
    "report cache --output={}.html",
    "inspect cache --rejected={}",
    "clean cache --work-dir={}",
]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    build(mixed_corpus(folder), folder / "cache")
    write_tsv(folder / "m.tsv", rows(40))
    return folder


@pytest.fixture
def check(template, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(template, tmp_path / "here"))

    def ends_well(*args):
        status = main([*args])
        message = capsys.readouterr().err
        assert status == 0 or (message.startswith("error: ") and message.count("\n") == 1), (args, message)
        return status

    return ends_well


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_in_each_argument(check, name):
    for text in COMMANDS:
        check(*text.format(NAMES[name]).split())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["not UTF-8", "longest"])
def test_as_the_name_of_a_cache_or_an_input(check, name):
    name = NAMES[name]
    os.rename("cache", name)
    for args in (["verify", "--audio"], ["inspect"], ["report"], ["clean"], ["export", "--to=nemo", "--output-dir=a"]):
        assert check(*args, name) == 0
    assert check("reshard", f"--input={name}/train.jsonl", "--output-dir=b") == 0
    assert check("index", f"{name}/train.jsonl") == 0
    for folder, file, content in (("tars", ".tar", tar_bytes({"1.txt": b"a"})), ("clips", ".flac", sound(0.1))):
        for path in (f"{folder}/{name}{file}", f"{folder}{name}/a{file}"):
            os.mkdir(os.path.dirname(path))
            with open(path, "wb") as written:
                written.write(content)
            check("index", os.path.dirname(path))
            check("build", f"--dataset-source={os.path.dirname(path)}", "--record-cache-dir=out")


def test_a_bad_log_level_is_one_line():
    result = run("inspect", "nowhere", env={**os.environ, "RECORDCACHE_LOG": "loud"})
    assert result.returncode == 2
    assert result.stderr.startswith("error: RECORDCACHE_LOG is 'loud'")
    assert result.stderr.count("\n") == 1


def test_the_report_is_there_after_a_plain_import():
    subprocess.run([sys.executable, "-c", "import recordcache; recordcache.report.report_figures"], check=True)
