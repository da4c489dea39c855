"""`--extend` takes a name on the Hub, and says what llama.cpp will make of the result."""

import pytest
from small_bpes import save_family

from cnfmce import Tokenizer
from cnfmce._base.settings import make_settings


@pytest.fixture
def extend(cli, corpus, tmp_path):
    def run(old, *flags, status=0):
        options = ["--vocab-size", 1010, "-o", tmp_path / "new", "--no-spark", "--overwrite"]
        return cli("train", corpus, "--extend", old, *options, *flags, status=status).err

    return run


def test_a_name_on_the_hub(extend, tmp_path, monkeypatch):
    cached = tmp_path / "hub/models--maker--model"
    old = save_family("qwen", cached / "snapshots" / ("0" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(old.name)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cached.parent))
    extend("maker/model")
    assert Tokenizer.load(tmp_path / "new").special_tokens == Tokenizer.load(old).special_tokens
    (tmp_path / "new.toml").write_text('extend = "maker/model"')
    assert make_settings(tmp_path / "new.toml").recipe.extend == "maker/model"
    (tmp_path / "maker/model").mkdir(parents=True)
    assert make_settings(tmp_path / "new.toml").recipe.extend == str(tmp_path / "maker/model")
    assert "could not be fetched from the Hub" in extend("maker/nothing", status=2)


def test_llama_cpps_refusal_comes_before_the_work(extend, vocab, tmp_path):
    said = extend(vocab, "--cost", "boundary")
    assert said.index("llama.cpp will not take") < said.index("round 1")
    assert "--cost portable" in said
    assert "llama.cpp" not in extend(vocab, "--cost", "portable")
    broken = Tokenizer.from_tokens([*(bytes([byte]) for byte in range(256)), b"\xe0\xb8"])
    broken.save(tmp_path / "broken")
    assert "part of a character" in extend(tmp_path / "broken")
