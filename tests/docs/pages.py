"""The manual's pages, and the code blocks in them. CONTRIBUTING.md gives the conventions."""

import re
import textwrap
from dataclasses import dataclass

from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

_BLOCK = re.compile(
    r"(?:^ *<!-- not run: (?P<excuse>\S[^\n]*) -->\n)?^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
_FILE_LINE = re.compile(r"# ([\w./-]+\.\w+)\n")


@dataclass
class Block:
    place: str
    language: str
    code: str
    excuse: str | None  # why it is not run
    file: str | None  # the file that its first line names
    output: str | None = None  # the `text` block directly after it


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks_of(page):
    text = page.read_text("utf-8")
    blocks = []
    previous_end = 0
    for match in _BLOCK.finditer(text):
        code = textwrap.dedent(match["code"])
        follows_block = blocks and not text[previous_end : match.start()].strip()
        previous_end = match.end()
        if match["language"] == "text" and follows_block:
            blocks[-1].output = code
            continue
        line = text.count("\n", 0, match.start("code"))
        named = _FILE_LINE.match(code)
        blocks.append(
            Block(
                place=f"{name_of(page)}:{line}",
                language=match["language"],
                code=code[named.end() :] if named else code,
                excuse=match["excuse"],
                file=named[1] if named else None,
            )
        )
    return blocks


def prose_of(page):
    return _BLOCK.sub("", page.read_text("utf-8"))
