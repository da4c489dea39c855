"""The manual's examples run, and its links lead somewhere."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from manual import run_examples
from support import ROOT, prose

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
        "docs/reference/paper.md",
        "docs/reference/python.md",
        "docs/reference/shards.md",
        "docs/reference/tokenizer.md",
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples(page, tmp_path) > 0


def test_the_guide_for_many_languages_runs(tmp_path, monkeypatch):
    def write(name, seed, count):
        texts = {"en": prose(count, seed), "ru": prose(count, seed, letters="бвгджзклмнпр")}
        rows = [{"text": text, "language": key} for key, its in texts.items() for text in its]
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / name)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus").mkdir()
    for seed, name in enumerate(["corpus/a.parquet", "tuning.parquet", "test.parquet"]):
        write(name, seed, 5 if seed else 100)
    assert run_examples("docs/guides/multilingual.md", tmp_path) == 3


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
