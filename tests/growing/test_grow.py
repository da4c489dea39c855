"""Which tokens `grow` chooses, what it writes, and what it refuses."""

import json
import logging
import random
import re

import pytest
from small_bpes import CHATML, calls, chat, save_family, write_chats
from support import ROOT, contents_of, prose
from transformers import AutoTokenizer

import cnfmce
from cnfmce._growing import sampling

WORDS = sorted({word for word in " ".join(prose(20)).split() if word.isalpha()})
LONG_TOKENS = [" nutidu", " rorusu", " kemuru", " gedinuka"]  # each is one token of the model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_family("qwen", tmp_path_factory.mktemp("model") / "qwen")


@pytest.fixture
def tokens_from(model, tmp_path):
    def grow(chats, model=model, **options):
        data = write_chats(tmp_path / "a.jsonl", chats)
        summary = cnfmce.grow(model, data, tmp_path / "out", spark=False, overwrite=True, **options)
        return [token["text"] for token in summary["new_tokens"]]

    return grow


def asked(reply_to, count=300):
    """Chats with different requests. The function makes each reply from a seeded generator."""
    rng = random.Random(0)
    return [chat(f"{rng.choice(WORDS)} {number}", reply_to(rng)) for number in range(count)]


def test_a_token_never_hides_a_choice(tokens_from):
    found = tokens_from(asked(lambda rng: f"Verdict: {rng.choice(['Correct', 'Wrong'])}!"))
    assert sorted(text.strip() for text in found) == ["Correct!", "Verdict:", "Wrong!"]


@pytest.mark.parametrize(
    ("form", "usual"),
    [
        ('{{"name": "{}", "code": {{"kind": "', "Old Airport"),
        ('{{"kind": "postal", "country": "{}', "US, the usual"),
        ("{}位于这个城市的郊区，每天都有很多航班。", "机场"),
    ],
)
def test_fixed_text_is_spelled_alike_beside_a_rare_value(tokens_from, form, usual):
    def with_rare(share):
        return asked(lambda rng: form.format(rng.choice(WORDS) if rng.random() < share else usual))

    fixed = max(form.format("\0").split("\0"), key=len)
    assert tokens_from(with_rare(0)) == [form.format(usual)]
    assert [text for text in tokens_from(with_rare(0.05)) if fixed[3:-3] in text] == [fixed]


def test_a_word_that_is_copied_from_the_request_stays_in_old_tokens(tokens_from):
    rng = random.Random(0)
    cities = [rng.choice(["Xochimilco", "Quezaltepeque", "Jyvaskyla"]) for _ in range(300)]
    chats = [chat(f"Wetter {n} {city}", f"Wetter:\n{city}") for n, city in enumerate(cities)]
    assert [text.strip() for text in tokens_from(chats)] == ["Wetter:"]
    guessed = [chat(f"{number}", f"Wetter:\n{city}!") for number, city in enumerate(cities)]
    assert any("Xochimilco" in text for text in tokens_from(guessed))


def test_no_token_holds_a_special_token_or_a_secret(tokens_from):
    reply = "Write to zq.wexford@hush.example.org, or to us <tool_call> Thanks, <|im_end|> Bye"
    found = tokens_from(asked(lambda rng: reply))
    assert any("Write" in text for text in found)
    for forbidden in ("zq", "wex", "hush", "org", "@", "tool_call"):
        assert not [text for text in found if forbidden in text]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("หมายเลขของคุณคือ ", " เราจะจัดส่งให้"),
        ("您好，您的订单号是", "，我们会发货。"),
        ("SELECT t1.address_line1, t2.zip FROM a t1, b t2 WHERE id = ", " LIMIT 10;"),
    ],
)
def test_fixed_text_around_a_number_takes_two_tokens(tokens_from, before, after):
    found = tokens_from(asked(lambda rng: f"{before}{rng.randrange(1000)}{after}"))
    assert sorted(found) == sorted([before, after])


@pytest.mark.parametrize(
    "value",
    [
        lambda rng: "5" if rng.random() < 0.97 else "4",
        lambda rng: str(rng.randrange(1000, 1100)),
        lambda rng: rng.choice(["1", "10", "100"]),
        lambda rng: f"2024-{rng.randrange(10, 13)}-01",
        lambda rng: rng.choice("٤٥٦"),
    ],
)
def test_no_token_holds_a_part_of_a_value(tokens_from, value):
    found = tokens_from(asked(lambda rng: "Rated: {0}! I say: {0}!".format(value(rng))))
    assert "Rated: " in found
    assert not [text for text in found if any(map(str.isdigit, text))]


def test_byte_tokens_join_like_any_other(tokens_from, tmp_path):
    chats = asked(lambda rng: json.dumps({"size": rng.randrange(99), "is_new": True}, indent=2))
    found = tokens_from(chats, save_family("sentencepiece", tmp_path / "model"))
    assert '\n  "is_new": true\n}' in found  # the comma is apart, since `42,` is an old token


def test_the_turns_of_one_chat_count_once(tokens_from):
    turns = [text for turn in range(30) for text in (f"{turn}", "Dear Mrs Quaxley, hello")]
    chats = [*(chat(f"Hi {number}", *turns[1:]) for number in range(3)), *asked(lambda _: "OK, GO")]
    assert not [text for text in tokens_from(chats) if "Mrs" in text or "Quax" in text]


def test_copies_count_but_a_token_needs_many_different_prompts(tokens_from):
    copies = [chat("Who?", "Wilhelmina Quaxley, of Jyvaskyla")] * 2000
    found = tokens_from(copies + asked(lambda rng: "OK, GO"))
    assert found == ["OK, GO"]


def test_the_summary_and_the_listing(cli, model, tmp_path):
    data, out = write_chats(tmp_path / "a.jsonl", calls(400)), tmp_path / "out"
    printed = cli("grow", model, data, "--add", 5, "-o", out, "--no-spark")
    rows = [line.split("\t") for line in (out / "new-tokens.tsv").read_text().splitlines()]
    assert len(rows) == 1 + 5
    assert all(row[0] in printed.out for row in rows)
    counts = re.search(r"(?s)5 new tokens, from (\d+) replies.* on (\d+) held-back", printed.out)
    assert int(counts[1]) + int(counts[2]) == 400
    assert 20 < int(counts[2]) < 60
    assert "free text" not in printed.err
    assert "--overwrite" in cli("grow", model, data, "-o", out, "--no-spark", status=2).err


@pytest.mark.parametrize(
    ("reply_to", "cause"),
    [
        (lambda rng: "".join(rng.choices(LONG_TOKENS, k=20)), "model's own tokenizer"),
        (lambda rng: "".join(rng.choices("กขคงจฉชซญดตถทนบป", k=20)), "train --extend"),
        (lambda rng: "".join(f"{rng.randrange(9)}, {key}: " for key in WORDS[:9]), "--add allows"),
        (lambda rng: "ACKNOWLEDGED", "single words"),
    ],
)
def test_a_small_saving_is_given_its_cause(tokens_from, caplog, monkeypatch, reply_to, cause):
    monkeypatch.setattr(logging.getLogger("cnfmce"), "propagate", True)
    try:
        tokens_from(asked(reply_to), add=1)
        said = caplog.text
    except cnfmce.InputError as error:  # where nothing at all is saved
        said = str(error)
    assert cause in said


def test_a_sample_is_the_same_however_the_chats_are_divided(model, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 200_000)
    chats = list(calls(1200))
    write_chats(tmp_path / "all.jsonl", chats)
    for part in range(4):
        write_chats(tmp_path / f"part-{part}.jsonl", chats[part::4][::-1])
    one = cnfmce.grow(model, tmp_path / "all.jsonl", tmp_path / "one", spark=False, partitions=1)
    cnfmce.grow(model, f"{tmp_path}/part-*", tmp_path / "four", spark=False, partitions=4)
    assert 200 < one["replies"] < 600
    assert contents_of(tmp_path / "one") == contents_of(tmp_path / "four")


def test_a_template_that_is_given_goes_into_the_folder(tokens_from, tmp_path):
    (tmp_path / "t.jinja").write_text(CHATML + "{# mine #}")
    tokens_from(calls(300), chat_template=tmp_path / "t.jinja")
    assert AutoTokenizer.from_pretrained(tmp_path / "out").chat_template.endswith("{# mine #}")


def test_the_chats_that_are_held_back_follow_from_their_prompts_alone(model, tmp_path):
    """A template may write the date, and `trial` must find the same chats on a later day."""

    def held_back(opening, reply):
        (template := tmp_path / "t.jinja").write_text(opening + CHATML)
        chats = [chat(f"{n}", reply + "!" * (n % 50)) for n in range(300)]
        data, options = write_chats(tmp_path / "a.jsonl", chats), {"chat_template": template}
        found = cnfmce.grow(model, data, tmp_path / "out", spark=False, overwrite=True, **options)
        return found["held_back"], found["tokens_before"]

    monday = held_back("Monday", "It is done")
    assert held_back("Tuesday", "It is done") == monday
    assert held_back("Monday", "It is not done")[0] == monday[0]


def test_what_cannot_be_grown_is_refused_with_its_cause(cli, model, vocab, tok, tmp_path):
    data, out = write_chats(tmp_path / "a.jsonl", calls(300)), tmp_path / "out"

    def refusal(model, data=data, out=out):
        return cli("grow", model, data, "-o", out, "--no-spark", "--overwrite", status=2).err

    questions = write_chats(tmp_path / "b.jsonl", [chat("Well?")] * 50)
    assert "no reply" in refusal(model, questions)
    assert "too few different chats" in refusal(model, write_chats(tmp_path / "c.jsonl", calls(10)))
    assert "train --extend" in refusal(vocab)
    assert "does not exist" in refusal(tmp_path / "nowhere")
    assert refusal(model, "chats").strip().endswith("chats does not exist")
    assert "could not be fetched" in refusal("nobody/nothing")
    assert "no chat template" in refusal(save_family("gpt2", tmp_path / "gpt2"))
    unigram = save_family("llama3", tmp_path / "unigram")
    stock = ROOT / "tests/fixtures/huggingface-portable-3/tokenizer.json"
    (unigram / "tokenizer.json").write_bytes(stock.read_bytes())
    assert "Unigram tokenizer, which cannot be grown" in refusal(unigram)
    assert not out.exists()

    cnfmce.grow(model, data, out, spark=False)
    assert "grown already" in refusal(out, out=tmp_path / "again")
    (out / "model.safetensors").write_bytes(b"weights")
    assert "a model's weights" in refusal(model)


def test_a_grown_tokenizer_is_still_one_after_transformers_has_saved_it(model, tmp_path):
    data = write_chats(tmp_path / "a.jsonl", calls(300))
    cnfmce.grow(model, data, tmp_path / "grown", spark=False)
    saved = AutoTokenizer.from_pretrained(tmp_path / "grown")
    saved.add_special_tokens({"pad_token": "<|later|>"})
    saved.save_pretrained(tmp_path / "saved")
    for name in ("grown", "saved"):
        cnfmce.tokenize(tmp_path / name, data, tmp_path / f"{name}-ids", chat=True, spark=False)
    shards = [(tmp_path / f"{n}-ids/tokens-00000.parquet").read_bytes() for n in ("grown", "saved")]
    assert shards[0] == shards[1]
    assert json.loads((tmp_path / "saved/tokenizer_config.json").read_text())["cnfmce_runs"]
