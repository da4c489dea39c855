"""The manual's examples run, and its links lead somewhere."""

import re

import pytest
from manual import run_examples
from support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/guides/first-vocabulary.md",
        "docs/guides/choosing-settings.md",
        "docs/guides/cluster.md",
        "docs/guides/rebuilds.md",
        "docs/reference/llama-cpp.md",
        "docs/reference/python.md",
        "docs/reference/shards.md",
        "docs/reference/tokenizer.md",
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples(page, tmp_path) > 0


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_pages_that_the_code_names_exist():
    sources = [*ROOT.glob("cnfmce/**/*.py"), *ROOT.glob("conf/*.*")]
    named = {name for file in sources for name in re.findall(r"docs/\S+\.md", file.read_text())}
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]
