"""The direct runner with worker processes. It is here because its servers listen on every interface."""

import os
import signal

import pytest

from tests.runners.servers import require_isolation, wait_until
from tests.support import audio_rows, build, contents, rows, run, write_parquet, write_tsv
from tests.test_interruptions import long_build

PROCESSES = "--runner-config=processes"


@pytest.fixture(autouse=True)
def isolation():
    require_isolation()


def test_processes_write_what_threads_do(tmp_path):
    sources = [write_tsv(tmp_path / "a.tsv", rows(3000)), write_parquet(tmp_path / "b.parquet", audio_rows(60))]
    build(sources, tmp_path / "threads")
    flags = [*(f"--dataset-source={each}" for each in sources), f"--record-cache-dir={tmp_path}/processes"]
    result = run("build", *flags, PROCESSES, "--unit-bytes=20000", "--progress-interval=0")
    assert result.returncode == 0
    assert [line.partition(":")[0] for line in result.stderr.splitlines() if line] == ["warning"]
    assert contents(tmp_path / "processes") == contents(tmp_path / "threads")


def test_ctrl_c_leaves_no_worker(tmp_path):
    with long_build(tmp_path, PROCESSES) as (process, _):
        os.killpg(process.pid, signal.SIGINT)
        message = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in message) == (130, False)
    wait_until(lambda: is_empty(process.pid))
    assert contents(tmp_path / "cache") == {}


def is_empty(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return True
    return False
