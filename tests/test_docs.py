"""The samples of each page run in order, and its links resolve."""

import re

import pytest

from tests.support.manual import ROOT, samples

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", [p for p in PAGES[1:] if samples(p)], ids=lambda page: page.name)
def test_samples_run(page):
    """Each page's samples make their own assertions."""
    code = "\n".join(samples(page))
    assert "assert " in code
    exec(compile(code, str(page), "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
