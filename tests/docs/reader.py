"""Follows a page of the manual, block by block, as its reader would."""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from recordcache import BuildOptions
from tests.support import COMMAND


class Reader:
    """Works in the current folder. Its commands run the recordcache in the folder `source`."""

    def __init__(self, source, scratch):
        self._environment = {**os.environ, "PYTHONPATH": str(source)}
        self._last_folder = scratch / "last-folder"
        self._python_names = {"__name__": "__main__"}

    def follow(self, block):
        if block.language == "diff":
            _patch(block)
        elif block.file:
            Path(block.file).write_text(block.code, "utf-8")
        elif block.language == "sh":
            _check_output(block, self._run_shell(block))
        elif block.language == "python":
            _check_output(block, self._run_python(block))
        if block.language == "toml":
            assert block.file, f"{block.place}: name the recipe's file in a comment on its first line"
            BuildOptions.from_recipe(block.file)

    def _run_shell(self, block):
        script = [
            "set -euo pipefail",
            f'python() {{ {shlex.quote(sys.executable)} "$@"; }}',
            f'recordcache() {{ {shlex.join(COMMAND)} "$@"; }}',
            block.code,
            f"pwd > {shlex.quote(str(self._last_folder))}",
        ]
        result = subprocess.run(
            ["bash", "-c", "\n".join(script)],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert result.returncode == 0, (
            f"{block.place} failed. If it cannot run in a test, put <!-- not run: REASON --> above it.\n{result.stdout}"
        )
        os.chdir(self._last_folder.read_text().removesuffix("\n"))
        return result.stdout

    def _run_python(self, block):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(block.code, block.place, "exec"), self._python_names)
        return output.getvalue()


def _patch(block):
    lines = block.code.splitlines(keepends=True)
    old = "".join(line[1:] for line in lines if not line.startswith("+"))
    new = "".join(line[1:] for line in lines if not line.startswith("-"))
    text = Path(block.file).read_text("utf-8")
    assert text.count(old) == 1, f"{block.place} does not fit {block.file}"
    Path(block.file).write_text(text.replace(old, new), "utf-8")


def _check_output(block, output):
    unread = iter(_plain_lines(output))
    for line in _plain_lines(block.output or ""):
        if line == "…":
            continue
        pattern = ".*".join(map(re.escape, line.split("…")))
        is_printed = any(re.fullmatch(pattern, printed) for printed in unread)
        assert is_printed, f"{block.place} does not print {line!r}, or not in that order. It prints:\n{output}"


def _plain_lines(text):
    return [" ".join(line.split()) for line in text.replace("\\\n", " ").splitlines() if line.strip()]
