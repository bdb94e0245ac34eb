"""The manual's links lead somewhere."""

import re

import pytest

from tests.docs.pages import PAGES, name_of, prose_of
from tests.support import ROOT


def relative_links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)) if "://" not in link]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_anchors_resolve(page):
    assert [link for link in relative_links(page) if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    assert set(map(name_of, PAGES)) - set(relative_links(ROOT / "README.md")) == {"README.md"}
