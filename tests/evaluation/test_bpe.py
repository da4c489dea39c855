"""--against bpe."""

import json
import re
from contextlib import nullcontext

import pytest
from reference import BYTES
from support import prose, write_jsonl

import cnfmce
from cnfmce import Tokenizer
from cnfmce._base.strings import Strings
from cnfmce._evaluation.rivals.bpe import train_bpe
from cnfmce._evaluation.rivals.patterns import O200K, OPENAI
from cnfmce._tokenizer import vocabulary_of

HANZI = "".join(map(chr, range(0x4E00, 0x4E28)))


def like(size, **options):
    return Tokenizer.from_tokens([*BYTES, *(b"#%d" % n for n in range(size - 256))], **options)


def test_it_has_our_size_and_learns_from_the_given_text_alone(tmp_path):
    ours = like(259, special_tokens=["<a>", "<b>"])  # room for three merges
    training = write_jsonl(tmp_path / "train.jsonl", ["abcd"] * 5)
    heldout = write_jsonl(tmp_path / "heldout.jsonl", ["abcd", *["wxyz"] * 9])
    table = cnfmce.evaluate(ours, heldout, "bpe", bpe_text=training)
    assert table.tokenizer.tolist()[1:] == ["bpe", "bpe"]
    assert table.encoder.tolist() == ["mce", "tokenizers", "mce"]
    assert table.vocab_size.tolist() == [261] * 3
    assert table.tokens.tolist() == [40, 37, 37]
    assert table.round_trips.all()


@pytest.mark.parametrize("max_digits", [3, 1])
def test_it_keeps_three_digits_together_whatever_we_do(tmp_path, max_digits):
    text = write_jsonl(tmp_path / "a.jsonl", ["123456"] * 5)
    table = cnfmce.evaluate(like(260, max_digits=max_digits), text, ["bpe"], bpe_text=[text])
    assert table.tokens[1] == 5 * 2


def test_it_breaks_none_of_the_assumptions(cli, vocab, corpus, tmp_path):
    heldout = write_jsonl(tmp_path / "a.jsonl", prose(5, seed=9))
    done = cli("evaluate", vocab, heldout, "--against", "bpe", "--bpe-text", corpus, "--json")
    ours, bpe, _ = json.loads(done.out)
    assert ours["word_ends_in_token"] > 0.05
    for name in ("word_ends_in_token", "chat_prompts_unstable", "numbers_irregular"):
        assert bpe[name] == 0
    assert "warning" not in done.err


def test_it_is_never_silently_trained_on_what_is_measured(cli, vocab, corpus):
    command = ["evaluate", vocab, corpus / "1.jsonl"]
    assert "--bpe-text" in cli(*command, "--against", "bpe", status=2).err
    assert "--against bpe" in cli(*command, "--bpe-text", corpus, status=2).err
    assert "gone" in cli(*command, "--against", "bpe", "--bpe-text", corpus / "gone", status=2).err
    assert "also measured on" in cli(*command, "--against", "bpe", "--bpe-text", corpus).err


def test_too_few_words_for_its_size_are_reported(cli, vocab, corpus, tmp_path):
    little = write_jsonl(tmp_path / "a.jsonl", ["ab"])
    done = cli("evaluate", vocab, corpus / "1.jsonl", "--against", "bpe", "--bpe-text", little)
    assert "only 258 of 1,000 tokens" in done.err


@pytest.mark.parametrize("name", OPENAI)
def test_our_table_of_patterns_is_tiktokens(name, monkeypatch):
    from tiktoken_ext import openai_public

    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda _, expected_hash: expected_hash)
    theirs = getattr(openai_public, name)()
    assert OPENAI[name] == (theirs["mergeable_ranks"], theirs["pat_str"])


@pytest.mark.parametrize("named", [False, True])
def test_it_learns_from_a_mixture_by_its_weights(cli, tmp_path, named):
    write_jsonl(tmp_path / "a.jsonl", ["ab"] * 5)
    write_jsonl(tmp_path / "b.jsonl", ["xy"] * 2)
    write_jsonl(tmp_path / "c.jsonl", [f"pq {number}" for number in range(40)])
    tables = [("a", ""), ("b", "weight = 3"), ("c", "sample = 0.1")]
    mix = tmp_path / "mix.toml"
    mix.write_text("".join(f'[[sources]]\nname="{n}"\npaths="{n}.jsonl"\n{x}\n' for n, x in tables))
    ours = cnfmce.train(None, 259, False, config=mix, preset="model", output=tmp_path / "v")
    text = write_jsonl(tmp_path / "text.jsonl", ["xy"])
    table = cnfmce.evaluate(tmp_path / "v", text, "bpe", bpe_text=mix if named else None)
    assert table.tokens.tolist() == [len(ours.encode("xy")), 1, 1]
    assert "give it with --config" in cli("scan", mix, status=2).err


def learned(cli, vocab, tmp_path):
    """The tokens of the BPE that is trained on the vocabulary's own sources."""
    text, kept = write_jsonl(tmp_path / "text.jsonl", ["a"]), tmp_path / "bpe.json"
    cli("evaluate", vocab, text, "--against", "bpe", "--keep-bpe", kept)
    return {name for name in json.loads(kept.read_text())["model"]["vocab"] if len(name) > 1}


def test_it_weighs_each_group_as_the_manifest_says(cli, tmp_path):
    records = [{"text": "ab", "language": "en"}] * 8 + [{"text": "xy", "language": "ta"}] * 2
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "b.txt").write_text("pq")
    sources = [{"name": name[0], "paths": tmp_path / name} for name in ("a.jsonl", "b.txt")]
    cnfmce.train(None, 259, False, sources=sources, preset="model", output=tmp_path / "v")
    file = tmp_path / "v/manifest.json"
    manifest = json.loads(file.read_text())
    manifest["settings"]["by"] = "language"
    for weights, token in [((1, 1, 1), "ab"), ((0.5, 2.5, 1), "xy"), ((0.5, 2.5, 6.0), "pq")]:
        places = zip("aab", ["en", "ta", None], weights, strict=True)
        mixture = [{"source": name, "group": group, "weight": w} for name, group, w in places]
        file.write_text(json.dumps(manifest | {"mixture": mixture}))
        assert learned(cli, tmp_path / "v", tmp_path) == {token}


@pytest.mark.parametrize("keep_secrets", [False, True])
def test_it_learns_from_the_same_cut_text(cli, tmp_path, keep_secrets):
    text = write_jsonl(tmp_path / "a.jsonl", ["to zelda@example.org <|endoftext|>"] * 3)
    options = {"preset": "model", "keep_secrets": keep_secrets, "output": tmp_path / "v"}
    cnfmce.train(text, 1000, False, include_characters=HANZI, **options)  # room for its merges
    tokens = learned(cli, tmp_path / "v", tmp_path)
    assert ("to" in tokens, "Ġzelda" in tokens) == (True, keep_secrets)
    assert "endoftext" not in tokens


def test_it_encodes_as_its_trainer_does_and_shows_its_merges(caplog):
    import rustbpe
    import tokenizers

    texts, ours = prose(30), vocabulary_of(like(700))
    with caplog.at_level("DEBUG", "cnfmce"):
        file = train_bpe(ours, [Strings.of([text.encode() for text in texts])])
    steps = [record.progress for record in caplog.records if hasattr(record, "progress")]
    assert ("training a BPE of 700 tokens", 444, 444) in steps
    trainer, bpe = rustbpe.Tokenizer(), tokenizers.Tokenizer.from_str(file.decode())
    trainer.train_from_iterator(iter(texts), 700, pattern=O200K)
    for text in prose(5, seed=9):
        assert bpe.encode(text).ids == trainer.encode(text)


def test_ctrl_c_while_it_merges_is_no_crash(monkeypatch):
    def interrupt(done, total):
        if done == total == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(
        "cnfmce._evaluation.rivals.bpe.showing_progress", lambda _: nullcontext(interrupt)
    )
    with pytest.raises(KeyboardInterrupt):
        train_bpe(vocabulary_of(like(257)), [Strings.of([b"ab"])])


def test_it_learns_from_a_million_spaces():
    file = train_bpe(vocabulary_of(like(257)), [Strings.of([b" " * 1_000_000 + b"a"])])
    assert json.loads(file)["model"]["vocab"]["ĠĠ"] == 256


def test_it_is_kept_for_the_same_text_and_size_alone(cli, vocab, corpus, tmp_path):
    text, kept = write_jsonl(tmp_path / "a.jsonl", prose(9)), tmp_path / "bpe.json"
    command = ["evaluate", vocab, corpus, "--against", "bpe", "--bpe-text", text, "--keep-bpe"]
    first, second = cli(*command, kept), cli(*command, kept)
    assert ["training a BPE" in done.err for done in (first, second)] == [True, False]
    assert first.out == second.out
    write_jsonl(text, prose(10))
    assert "training a BPE" in cli(*command, kept).err
    assert "not written by cnfmce" in cli(*command, text, status=2).err


def test_the_verdict_comes_first_and_a_loss_is_a_warning(cli, tmp_path):
    Tokenizer.from_tokens([*BYTES, b"aaaa"]).save(tmp_path / "ours")
    Tokenizer.from_tokens([*BYTES, b"bb"]).save(tmp_path / "theirs")
    text = tmp_path / "a.jsonl"
    text.write_text('{"text": "aaaa", "kind": "x"}\n{"text": "bb", "kind": "y"}\n')
    options = ["--against", tmp_path / "theirs", "--by", "kind", "--html", tmp_path / "r.html"]
    done = cli("evaluate", tmp_path / "ours", text, *options)
    lines = [
        f"{text}: 40.0% fewer tokens than theirs",
        f"{text}, y: 100.0% more tokens than theirs",
    ]
    assert done.out.splitlines()[:2] == lines
    assert re.findall("warning: (.*)", done.err) == lines[1:]
    assert f"Warning: {lines[1]}" in (tmp_path / "r.html").read_text()
