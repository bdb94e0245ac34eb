"""Runner configurations and the checks before a job is submitted. tests/runners has the real engines."""

import socket
import sys
import threading
import zipfile

import pytest

from recordcache import InputError, RecordCacheError, UsageError, storage
from recordcache.pipelines.launch import _plain
from recordcache.pipelines.runners import Runner, choose_runner
from recordcache.pipelines.shipping import write_wheel
from tests.support import ROOT, build, options, records, rows, write_parquet, write_tsv

DATAFLOW = ["--project=p", "--region=r", "--temp_location=gs://b/t"]


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("runner_configs/*.toml")))
def test_shipped_configurations_have_only_options_that_beam_knows(name):
    assert choose_runner(options("unused", runner_config=name)).name == name.replace("processes", "direct")


def test_flags_override_the_file(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'runner = "FlinkRunner"\nparallelism = 2\nstreaming = false\n[job_server]\nx = true'
    )
    runner = choose_runner(options("unused", runner_config=tmp_path / "mine.toml", beam_args=["--parallelism", "9"]))
    assert (runner.name, runner.settings["parallelism"], runner.settings["streaming"]) == ("flink", 9, False)
    assert "--x" in runner.args
    assert choose_runner(options("unused", runner_config="flink", beam_args=["--runner=DirectRunner"])).is_local


@pytest.mark.parametrize(
    ("text", "cause"),
    [("paralelism = 2", "did you mean --parallelism"), ("= 1", "not valid TOML"), (None, "dataflow, direct")],
)
def test_a_wrong_configuration_is_refused(tmp_path, text, cause):
    if text:
        (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        choose_runner(options("unused", runner_config=tmp_path / "mine.toml"))


@pytest.mark.parametrize(
    ("config", "flags", "cause"),
    [
        ("dataflow", DATAFLOW[1:], "needs --project"),
        ("dataflow", DATAFLOW[::2], "needs --region"),
        ("dataflow", [*DATAFLOW, "--temp_location=/tmp"], "gs://BUCKET/FOLDER"),
        ("dataflow", DATAFLOW, r"m\.tsv is a local path"),
        ("dataflow", [*DATAFLOW, "--dry_run=true"], "would run no job"),
        ("flink", ["--flink_master=127.0.0.1:{port}"], "the Flink master at 127.0.0.1:.* cannot be reached"),
        ("direct", ["--runner=PortableRunner", "--job_endpoint=127.0.0.1:{port}"], "cannot be reached"),
        ("direct", ["--s3_secret_access_key=x"], "through the environment"),
    ],
)
def test_mistakes_are_caught_before_anything_is_written(tmp_path, config, flags, cause):
    with socket.socket() as closed, pytest.raises(UsageError, match=cause):
        closed.bind(("127.0.0.1", 0))
        flags = [flag.format(port=closed.getsockname()[1]) for flag in flags]
        build(write_tsv(tmp_path / "m.tsv", rows(1)), tmp_path / "cache", runner_config=config, beam_args=flags)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("url", "module", "extra"), [("s3://b/m", "boto3", "aws"), ("gs://b/m", "google.cloud.storage", "gcp")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, url, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=rf"needs the \[{extra}\] extra"):
        build(url, tmp_path)


def test_the_wheel_for_workers_has_all_code_and_pins_what_decides_the_bytes(tmp_path):
    with zipfile.ZipFile(write_wheel(tmp_path)) as wheel:
        names, metadata = set(wheel.namelist()), wheel.read("recordcache-0.1.0.dist-info/METADATA").decode()
    assert {
        "recordcache/transforms/read.py",
        "recordcache/rules/text.py",
        "recordcache/runner_configs/flink.toml",
    } <= names
    assert "Requires-Dist: pyarrow==" in metadata
    assert "Requires-Dist: regex==" in metadata


def test_an_error_from_another_process_loses_its_traceback():
    text = "Traceback (most recent call last):\n  File x\n{}: it broke [while running 'Read']\n\tat org.apache.beam"
    own, other = (
        _plain(RuntimeError(text.format(kind)), Runner("flink"))
        for kind in ("recordcache.errors.InputError", "OSError")
    )
    assert (type(own), str(own)) == (InputError, "it broke")
    assert type(other) is RecordCacheError
    assert str(other).startswith("the flink job failed: OSError: it broke. ")


def test_the_launcher_opens_no_manifest(tmp_path, monkeypatch):
    for number in range(20):
        write_parquet(tmp_path / f"corpus/{number}.parquet", rows(1, first=number))
    openers, opened = set(), storage.LOCAL.open

    def recording(path):
        if path.endswith(".parquet"):
            openers.add(threading.current_thread())
        return opened(path)

    monkeypatch.setattr(storage.LOCAL, "open", recording)
    build(tmp_path / "corpus", tmp_path / "cache")
    assert openers
    assert threading.current_thread() not in openers


def test_audio_paths_move_without_changing_any_split(tmp_path):
    table = [
        {"path": f"s3://b/{folder}/{n}", "text": "a", "duration": 1} for n in range(40) for folder in ("x=1", "x=10")
    ]
    manifest = write_tsv(tmp_path / "m.tsv", table)
    assert "record(s) name their audio by a URL" in build(manifest, tmp_path / "plain").warnings[0]
    build(manifest, tmp_path / "moved", audio_path_prefixes=["s3://b/x=1=/mnt/é/", "s3://b/x=1/=/never"])
    for split in ("train", "validation"):
        paths = [
            record["audio_path"].replace("s3://b/x=1/", "/mnt/é/") for record in records(tmp_path / "plain", split)
        ]
        assert [(each["audio_path"], each["utterance_id"]) for each in records(tmp_path / "moved", split)] == list(
            zip(paths, paths, strict=True)
        )
