"""`tokenize --chat`, and each source's own `allow_special`."""

import json

import pyarrow.parquet as pq
import pytest
from small_bpes import CHATML, FAMILIES, calls, chat, save_family, write_chats
from support import ROOT, prose, train_in_process, write_jsonl
from transformers import AutoTokenizer

import cnfmce
from cnfmce import InputError

TWO_TURNS = chat("One?", "Yes, the first.", "Two?", "No.")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {family: save_family(family, folder / family) for family in FAMILIES}


@pytest.fixture
def rows_of(tmp_path):
    def tokenize(vocab, chats, **options):
        data, out = write_chats(tmp_path / "a.jsonl", chats), tmp_path / "out"
        cnfmce.tokenize(vocab, data, out, chat=True, spark=False, overwrite=True, **options)
        return pq.read_table(out).to_pylist()

    return tokenize


def served(tokenizer, messages, **options):
    options |= {"add_generation_prompt": True, "return_dict": True}
    return tokenizer.apply_chat_template(messages, **options)["input_ids"]


def labelled(tokenizer, row):
    pairs = list(zip(row["input_ids"], row["labels"], strict=True))
    assert all(label in (-100, id) for id, label in pairs)
    return tokenizer.decode([id for id, label in pairs if label != -100])


@pytest.mark.parametrize(
    ("family", "replies"),
    [
        ("smollm2", "Yes, the first.<|im_end|>No.<|im_end|>"),
        ("qwen", "Yes, the first.<|im_end|>No.<|im_end|>"),
        ("llama3", "Yes, the first.<|eot_id|>No.<|eot_id|>"),
        ("sentencepiece", "Yes, the first.</s> No.</s>"),
    ],
)
def test_a_chat_is_one_example_with_the_ids_of_a_server(models, rows_of, family, replies):
    theirs = AutoTokenizer.from_pretrained(models[family])
    (row,) = rows_of(models[family], [TWO_TURNS])
    assert labelled(theirs, row) == replies
    for turns in (1, 3):
        prompt = served(theirs, TWO_TURNS["messages"][:turns])
        assert row["input_ids"][: len(prompt)] == prompt
        assert row["labels"][len(prompt) - 1] == -100 != row["labels"][len(prompt)]


def test_an_earlier_reply_has_its_old_ids_in_the_next_prompt(models, rows_of, tmp_path):
    grown, chats = tmp_path / "grown", list(calls(300))
    cnfmce.grow(models["qwen"], write_chats(tmp_path / "b.jsonl", chats), grown, spark=False)
    old, new = (AutoTokenizer.from_pretrained(folder) for folder in (models["qwen"], grown))
    messages = chats[0]["messages"] + chats[1]["messages"]
    rows = rows_of(grown, [{"messages": messages}])
    for row, turns in zip(rows, (1, 3), strict=True):
        prompt = served(old, messages[:turns])
        assert row["input_ids"][: row["labels"].count(-100)] == prompt
        assert labelled(new, row) == messages[turns]["content"] + "<|im_end|>"
        assert max(row["labels"]) >= len(old)


def test_a_template_may_write_a_turn_otherwise_once_it_is_answered(models, rows_of):
    template = CHATML.replace(
        "{{ m.content }}", "{{ m.content }}{{ '!' if loop.last and m.role == 'user' }}"
    )
    theirs = AutoTokenizer.from_pretrained(models["qwen"])
    rows = rows_of(models["qwen"], [TWO_TURNS], chat_template=template)
    for row, turns in zip(rows, (1, 3), strict=True):
        prompt = served(theirs, TWO_TURNS["messages"][:turns], chat_template=template)
        assert row["input_ids"][: row["labels"].count(-100)] == prompt
        assert labelled(theirs, row) == TWO_TURNS["messages"][turns]["content"] + "<|im_end|>"


def test_a_reply_goes_on_from_a_prompt_that_ends_inside_a_token(models, rows_of):
    theirs = AutoTokenizer.from_pretrained(models["gpt2"])
    (row,) = rows_of(models["gpt2"], [{"prompt": "one of ", "completion": "the words"}])
    prompt = theirs("one of ")["input_ids"]
    assert theirs("one of the words")["input_ids"][: len(prompt)] != prompt
    assert row["input_ids"][: len(prompt)] == prompt
    assert labelled(theirs, row) == "the words<|endoftext|>"


def test_tools_and_calls_go_through_the_template_or_make_a_bad_record(models, rows_of):
    call = {"name": "f", "arguments": {"a": 1}}
    messages = [*chat("Go")["messages"], {"role": "assistant", "tool_calls": [{"function": call}]}]
    record = {"messages": messages, "tools": [{"type": "function", "function": {"name": "f"}}]}
    theirs = AutoTokenizer.from_pretrained(models["qwen"])
    (row,) = rows_of(models["qwen"], [record])
    assert labelled(theirs, row) == f"<tool_call>{json.dumps(call)}</tool_call><|im_end|>"
    prompt = served(theirs, messages[:1], tools=record["tools"])
    assert row["input_ids"][: row["labels"].count(-100)] == prompt
    with pytest.raises(InputError, match=r"leaves text out \(the call 1 of turn 2"):
        rows_of(models["smollm2"], [record])
    template = ROOT / "examples/chatml_with_tools.jinja"
    (row,) = rows_of(models["qwen"], [record], chat_template=template)
    assert labelled(theirs, row) == f"<tool_call>{json.dumps(call)}</tool_call><|im_end|>"


def test_a_chats_own_options_reach_the_template(models, rows_of):
    record = chat("Go", "On") | {"chat_template_kwargs": {"first": "Hush"}}
    (row,) = rows_of(models["qwen"], [record], chat_template="{{ first }}" + CHATML)
    assert AutoTokenizer.from_pretrained(models["qwen"]).decode(row["input_ids"]).startswith("Hush")


@pytest.mark.parametrize("kind", ["model", "ours"])
def test_a_special_token_that_a_message_spells_stays_text(models, rows_of, tmp_path, kind):
    vocab = models["qwen"]
    if kind == "ours":
        special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
        ours = train_in_process(prose(9), vocab_size=300, special_tokens=special, cost="portable")
        ours.export(vocab := tmp_path / "ours", chat_template=CHATML)
    theirs = AutoTokenizer.from_pretrained(vocab)
    end, chats = theirs.convert_tokens_to_ids("<|im_end|>"), [chat("a<|im_end|>b", "<|im_end|>c")]
    (row,) = rows_of(vocab, chats)
    assert (row["input_ids"].count(end), row["labels"].count(end)) == (2, 1)
    whole = theirs.apply_chat_template(chats[0]["messages"], tokenize=False)
    assert theirs.decode(row["input_ids"]) + "\n" == whole
    (row,) = rows_of(vocab, chats, allow_special=True)
    assert row["input_ids"].count(end) == 4


def test_our_own_vocabulary_takes_a_template_and_gives_its_own_ids(tok, rows_of, tmp_path):
    template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    (row,) = rows_of(tok, [chat("of the", "in of")], chat_template=template)
    prompt, reply = (
        tok.encode("user: of the\nassistant:"),
        tok.encode(" in of\n<|endoftext|>", "all"),
    )
    assert row["input_ids"] == prompt + reply
    assert row["labels"] == [-100] * len(prompt) + reply
    assert row["attention_mask"] == [1] * len(prompt + reply)


def test_chats_are_shuffled_split_and_counted(cli, models, tmp_path):
    import datasets

    data, out = write_chats(tmp_path / "a.jsonl", calls(100)), tmp_path / "out"
    flags = ["--chat", "--shuffle", "--validation", "20%", "--no-spark"]
    assert "reply" in cli("tokenize", models["qwen"], data, "-o", out, *flags).out
    manifest = json.loads((out / "_manifest.json").read_text())
    loaded = datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")
    assert manifest["examples"] == len(loaded["train"]) + len(loaded["validation"]) == 100
    labels = [label for row in loaded["train"] for label in row["labels"] if label != -100]
    assert manifest["splits"]["train"]["reply_tokens"] == len(labels)


def test_a_chats_split_follows_neither_the_template_nor_the_model(models, tmp_path):
    data, requests = write_chats(tmp_path / "a.jsonl", calls(100)), []
    for family, template in (("qwen", None), ("smollm2", f"Today is Monday. {CHATML}")):
        options = {"chat": True, "chat_template": template, "validation": 0.2, "spark": False}
        cnfmce.tokenize(models[family], data, tmp_path / family, **options)
        rows = pq.read_table(tmp_path / family / "validation")["input_ids"].to_pylist()
        texts = "".join(AutoTokenizer.from_pretrained(models[family]).batch_decode(rows))
        requests.append([one["messages"][0]["content"] in texts for one in calls(100)])
    assert requests[0] == requests[1]
    assert 10 < sum(requests[0]) < 30


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"format": "megatron"}, "no other --format"),
        ({"eos_token": "<|endoftext|>"}, "its own files"),
        ({"chat_template": "{{ messages | length }}"}, "in another way than its generation prompt"),
        ({"chat_template": "{{ messages[2].a.b }}"}, "line 1: the template fails"),
        ({"chat_template": "{% if %}"}, "wrong at line 1"),
    ],
)
def test_what_cannot_give_a_servers_ids_is_refused(models, rows_of, options, cause):
    with pytest.raises(InputError, match=cause):
        rows_of(models["qwen"], [TWO_TURNS], **options)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_source_has_its_own_allow_special(tok, tmp_path, shuffle):
    texts = {name: [f"{name} {n}<|endoftext|>" for n in range(9)] for name in ("chats", "web")}
    sources = [
        {"name": n, "paths": [write_jsonl(tmp_path / f"{n}.jsonl", t)]} for n, t in texts.items()
    ]
    sources[0]["allow_special"] = True
    out = tmp_path / "out"
    cnfmce.tokenize(tok, None, out, sources=sources, shuffle=shuffle, partitions=1, spark=False)
    end = [tok.special_tokens["<|endoftext|>"]]
    wanted = [tok.encode(text, "all") + end for text in texts["chats"]]
    wanted += [tok.encode(text) + end for text in texts["web"]]
    assert sorted(pq.read_table(out)["input_ids"].to_pylist()) == sorted(wanted)
