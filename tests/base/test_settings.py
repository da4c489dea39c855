"""Settings from a file, from keywords and from flags."""

from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import cnfmce
from cnfmce import InputError
from cnfmce._base.settings import Policy, Reading, Recipe, Resources, make_settings
from cnfmce._base.settings.declaring import declared


def test_keywords_override_the_file_which_overrides_the_defaults(tmp_path):
    file = tmp_path / "a.toml"
    file.write_text("\ufeffreserved = 5\nmax_digits = 1\nextend = 'old'")
    (tmp_path / "old").mkdir()
    recipe = make_settings(file, reserved=7, max_digits=None).recipe
    assert (recipe.reserved, recipe.max_digits, recipe.filter) == (7, 1, "savings")
    assert recipe.extend == str(tmp_path / "old")


def test_a_source_has_its_own_reading_unless_a_flag_overrides_it(tmp_path):
    file = tmp_path / "a.toml"
    file.write_text(
        "documents = 'line'\nencoding = 'gbk'\n"
        "[[sources]]\nname = 'a'\npaths = 'a'\ndocuments = 'paragraph'\nmax_bad_records = 1"
    )
    (source,) = make_settings(file, max_bad_records="2%").sources
    assert source.paths == (str(tmp_path / "a"),)
    assert source.reading == Reading(encoding="gbk", documents="paragraph", max_bad_records=0.02)


def test_values_as_programs_hold_them():
    settings = make_settings(
        preset="paper",
        vocab_size=np.int64(300),
        extend=Path("/a"),
        ban="x",
        buckets=[9, 4],
        max_bad_records="3",
    )
    assert settings.recipe == Recipe(vocab_size=300, preset=("paper",), extend="/a", ban=("x",))
    assert settings.resources.buckets == (4, 9)
    assert type(settings.reading.max_bad_records) is int


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("vocab_size", "300", "a whole number from 256 to 4,194,304"),
        ("vocab_size", 300.5, "a whole number"),
        ("reserved", True, "a whole number"),
        ("max_digits", True, "3 or 1"),
        ("cross_lines", "no", "true or false"),
        ("force", ["a", ""], "non-empty strings"),
        ("special_tokens", ["a", "a"], "different from each other"),
        ("special_tokens", {"a": -1}, "names, or a table"),
        ("buckets", [1], "a list of byte lengths"),
        ("tolerance", 5, "a share from 0 to 1"),
        ("tolerance", "nan", "a share from 0 to 1"),
        ("sources", "web", ".*tables"),
    ],
)
def test_a_bad_value_is_named_with_what_was_expected(name, value, expected):
    with pytest.raises(InputError, match=f"{name} must be {expected}"):
        make_settings(**{name: value})


@pytest.mark.parametrize("file", sorted(ROOT.glob("conf/*.toml")), ids=lambda file: file.name)
def test_the_shipped_settings_load(file):
    assert make_settings(file).recipe.vocab_size >= 32_768


def test_the_reference_lists_every_setting():
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    names = declared(Recipe, Reading, Resources, Policy)
    flags = {name: "--" + name.replace("_", "-") for name in names}
    assert not [name for name in names if f"`{name}`" not in manual and flags[name] not in manual]


def test_a_keyword_that_does_not_apply_to_a_function_is_an_error(tok, corpus, tmp_path):
    for message, call in {
        "ban does not apply to tokenize": lambda: cnfmce.tokenize(tok, corpus, tmp_path, ban="a"),
        "encoding does not": lambda: cnfmce.train_from_iterator(["a"], encoding="cp1252"),
        "tolerance does not": lambda: cnfmce.train(corpus, tolerance=0.5),
        "reserved does not apply to export": lambda: tok.export(tmp_path, reserved=1),
        "unknown setting 'shuffle'": lambda: tok.export(tmp_path, shuffle=True),
        "unknown setting 'model'": lambda: cnfmce.tokenize(tok, corpus, tmp_path, model="a"),
        "encoding does not apply to refilter": lambda: cnfmce.refilter(tok, encoding="cp1252"),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    assert not list(tmp_path.iterdir())


def test_too_many_reserved_tokens_are_refused_before_they_are_made(monkeypatch):
    monkeypatch.setattr("cnfmce._training.base_vocabulary._reserved", None)
    with pytest.raises(InputError, match="4,000,000 reserved"):
        cnfmce.train_from_iterator(["a"], reserved=4_000_000)
