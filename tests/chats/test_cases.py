"""Small chats and templates that are easy to label wrongly. Labels are shown in [[ ]]."""

import json
import re
from itertools import groupby

import pyarrow.parquet as pq
import pytest
from saving import CASES
from small_bpes import chat, write_chats
from support import ROOT
from tokenizers import Tokenizer

import cnfmce
from cnfmce import InputError
from cnfmce._chats.encoders import ModelEncoder
from cnfmce._chats.templates import Template

CHATML = CASES / "arguments-not-an-object/model"  # it writes calls, and no tools or reasoning
OPEN_TURNS = CASES / "call-ends-with-user-token/model"
TIDE = '<call>{"name": "tide", "arguments": {"port": "%s"}}</call>'
CALL = {"function": {"name": "tide", "arguments": {"port": "Brest"}}}


def turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def reply(text):
    return f"<|im_start|>assistant\n[[{text}<|im_end|>]]"


@pytest.fixture
def shown(tmp_path):
    def tokenize(model, data, **options):
        data = write_chats(tmp_path / "a.jsonl", data) if isinstance(data, list) else data
        out, decoder = tmp_path / "out", Tokenizer.from_file(str(model / "tokenizer.json"))
        cnfmce.tokenize(model, data, out, chat=True, spark=False, overwrite=True, **options)
        return [
            "".join(
                ("[[%s]]" if is_label else "%s") % decoder.decode([id for id, _ in run], False)
                for is_label, run in groupby(pairs, lambda pair: pair[1] != -100)
            )
            for row in pq.read_table(out).to_pylist()
            for pairs in [zip(row["input_ids"], row["labels"], strict=True)]
        ]

    return tokenize


FERRY = (
    turn("system", "Answer as a ferry captain.")
    + turn("user", "When do we leave?")
    + reply("At noon, all aboard.")
)
DEFINITION = (
    '{"type": "function", "function": {"name": "tide", "description": "High water at a port", '
    '"parameters": {"type": "object", "properties": {"port": {"type": "string"}}}}}\n'
)
RIGHT = {
    "arguments-not-an-object": [
        turn("user", "High water in Brest?") + reply(TIDE % "Brest"),
        turn("user", "And in Cork?") + reply(TIDE % "Cork"),
    ],
    "call-ends-with-user-token": [
        f"<|user|>When is high water in Brest?<|assistant|>[[{TIDE % 'Brest'}<|observation|>]]"
        "06:40<|assistant|>[[At 06:40.<|user|>]]"
    ],
    "gemini-system-instruction-lost": [FERRY],
    "late-fields-dropped": [turn("user", "a") + reply("b")] * 200
    + [
        turn("system", "Be brief.")
        + turn("user", "Translate into German.\n\nThe door is open.")
        + reply("Die Tuer ist offen.")
    ],
    "masked-reply-is-trained": [
        turn("user", asked) + turn("assistant", wrong) + turn("user", again) + reply(right)
        for asked, wrong, again, right in [
            ("What is 7 times 8?", "It is 54.", "Check again.", "It is 56."),
            ("Which planet is third?", "Mars.", "Are you sure?", "The Earth."),
        ]
    ],
    "prefilled-prompt-refused": [
        "<|turn>user\nName a river.<turn|>\n<|turn>assistant\n<|channel>thought\n<channel|>"
        "[[The Loire.<turn|>]]"
    ],
    "text-parts-refused": [turn("user", "Name a river.") + reply("The Loire.")],
    "tools-not-in-servers-form": [
        turn("system", DEFINITION) + turn("user", "High water in Brest?") + reply(TIDE % "Brest")
    ],
}


@pytest.mark.parametrize("case", RIGHT)
def test_a_case_gives_its_right_examples(shown, case):
    assert shown(CASES / case / "model", CASES / case / "chats.jsonl") == RIGHT[case]


def test_naming_the_turns_keeps_geminis_system_prompt(shown):
    case = CASES / "gemini-system-instruction-lost"
    assert shown(case / "model", case / "chats.jsonl", text_column="contents") == [FERRY]


def test_what_a_template_leaves_out_is_named_with_its_line(shown):
    case = CASES / "template-drops-text"
    with pytest.raises(InputError, match="3 of 3 records are bad") as refusal:
        shown(case / "model", case / "chats.jsonl")
    assert re.findall(r"chats.jsonl, line (\d): .*?out \((.*?)\): (\w+)", str(refusal.value)) == [
        ("1", "the text of turn 1, by the developer", "rename"),
        ("2", "the tools", "change"),
        ("3", "the reasoning of turn 2, by the assistant", "change"),
    ]
    with pytest.raises(InputError, match=r"is empty: .*line 1: the template leaves"):
        shown(case / "model", case / "chats.jsonl", max_bad_records=3)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_bad_chat_counts_against_the_limit(shown, tmp_path, shuffle):
    odd = chat("Go", "On")
    odd["messages"][1]["reasoning"] = "Hm."
    chats = [*(chat(str(number), "ok") for number in range(1600)), odd]
    assert len(shown(CHATML, chats, shuffle=shuffle, max_bad_records=1)) == 1600
    (source,) = json.loads((tmp_path / "out/_manifest.json").read_text())["sources"]
    assert source["bad"] == {"the template leaves text out": 1}
    with pytest.raises(InputError, match=r"a.jsonl, line 1601: the template leaves"):
        shown(CHATML, chats, shuffle=shuffle, max_bad_records=0)


@pytest.mark.parametrize(
    ("change", "turns", "lost"),
    [
        # Each of these texts is elsewhere in the chat too.
        (
            ("m.tool_calls or []", "(m.tool_calls or [])[:1]"),
            [{"tool_calls": [CALL] * 2}],
            "call 2",
        ),
        (("m.content", "m.content if m.role != 'user'"), [{"content": "a"}], "text of turn 1"),
        (("", ""), [{"content": "No.", "reasoning": "No."}], "reasoning of turn 2"),
        # These depend on what the text holds.
        (("m.content", "m.content[:30]"), [{"content": "So " * 20}], "text of turn 2"),
        (("m.content", "m.content.split('</think>')[-1]"), [{"content": "Hm</think>No"}], "text"),
        (("", ""), [{"content": "No.", "plan": "Say no."}], "field 'plan'"),
    ],
)
def test_no_text_is_lost_unseen(shown, change, turns, lost):
    template = (CHATML / "chat_template.jinja").read_text().replace(*change)
    messages = chat("a")["messages"] + [{"role": "assistant"} | fields for fields in turns]
    with pytest.raises(InputError, match=rf"leaves text out \(the {lost}"):
        shown(CHATML, [{"messages": messages}], chat_template=template)


def test_an_earlier_thought_may_be_dropped(shown):
    content = "m.content if loop.last else m.content.split('</think>')[-1]"
    template = (CHATML / "chat_template.jinja").read_text().replace("m.content", content)
    assert shown(CHATML, [chat("a", "<think>Hm</think>b", "c", "d")], chat_template=template) == [
        turn("user", "a") + reply("<think>Hm</think>b"),
        turn("user", "a") + turn("assistant", "b") + turn("user", "c") + reply("d"),
    ]


@pytest.mark.parametrize(
    ("weights", "labelled"),
    [
        ([0, 1, 1], "One\n[[Two\nThree<|im_end|>]]"),
        ([1, 0, 1], "[[One\n]]Two\n[[Three<|im_end|>]]"),
        ([1, 0, 0], "[[One\n]]Two\nThree[[<|im_end|>]]"),
    ],
)
def test_a_masked_part_has_no_labels(shown, weights, labelled):
    parts = [
        {"text": t, "weight": w} for t, w in zip(["One", "Two", "Three"], weights, strict=True)
    ]
    assert shown(CHATML, [chat("a", parts, "b", "c")]) == [
        f"{turn('user', 'a')}<|im_start|>assistant\n{labelled}\n{turn('user', 'b')}{reply('c')}"
    ]


def test_an_end_marker_that_is_no_token_is_never_taught(shown):
    with pytest.raises(InputError, match=r"does not end a reply in a token .*<\|im_end\|>"):
        shown(OPEN_TURNS, [chat("a", "b")], chat_template=ROOT / "examples/chatml_with_tools.jinja")
    with pytest.raises(InputError, match=r"does not end a reply in a token .*<\|user\|>"):
        shown(CHATML, [chat("a", "b")], chat_template=OPEN_TURNS)


def test_a_turn_that_stays_open_over_calls_and_results_labels_each_reply_alone(shown):
    template = (
        "{% for m in messages %}{% if m.role == 'user' %}"
        "{{ '<|endoftext|>' if not loop.first }}<|user|>{{ m.content }}"
        "{% elif m.role == 'tool' %}[{{ m.content }}]{% else %}"
        "{{ '<|assistant|>' if loop.previtem.role == 'user' }}{{ m.content }}"
        "{% for c in m.tool_calls %}<call>{{ c.function | tojson }}</call><|observation|>"
        "{% endfor %}{% endif %}{% endfor %}{{ '<|assistant|>' if add_generation_prompt }}"
    )
    called = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "6"}]
    messages = [*chat("a")["messages"], *called, *called, {"role": "assistant", "content": "b"}]
    call = TIDE % "Brest" + "<|observation|>"
    assert shown(OPEN_TURNS, [{"messages": messages}], chat_template=template) == [
        f"<|user|>a<|assistant|>[[{call}]][6]<|assistant|>[[{call}]]",
        f"<|user|>a<|assistant|>{call}[6]{call}[6]<|assistant|>[[b<|endoftext|>]]",
    ]


@pytest.mark.parametrize("ids", [[None, None], ["call_1", "call_2"]])
def test_calls_get_the_ids_that_a_template_needs(shown, ids):
    template = (
        "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}"
        "{{ raise_exception('bad id') if c.id | length != 9 }}{{ c.function }}={{ c.id }}"
        "{% endfor %}{{ '=' ~ m.tool_call_id if m.role == 'tool' }}<|im_end|>{% endfor %}"
    )
    calls = [{"id": id, "name": name} for id, name in zip(ids, "fg", strict=True)]
    results = [{"role": "tool", "content": "4", "name": name} for name in "gf"]
    asked, said = chat("a", "b")["messages"]
    messages = [asked, {"role": "assistant", "tool_calls": calls}, *results, said]
    (example,) = shown(CHATML, [{"messages": messages}], chat_template=template)
    first, second, *answered = re.findall(r"=(\w{9})", example)
    assert answered == [second, first] != [first, second]


@pytest.mark.parametrize("model", [CHATML, OPEN_TURNS])
def test_the_work_on_a_chat_follows_its_length(shown, monkeypatch, model):
    rendered, encoded = [], []
    render, encode = Template.render, ModelEncoder.encode

    def counting_render(self, messages, *others, **options):
        rendered.extend(messages)
        return render(self, messages, *others, **options)

    def counting_encode(self, texts):
        encoded.extend(texts)
        return encode(self, texts)

    monkeypatch.setattr(Template, "render", counting_render)
    monkeypatch.setattr(ModelEncoder, "encode", counting_encode)
    (example,) = shown(model, [chat(*map(str, range(400)))])
    assert re.findall(r"\[\[(\d+)", example) == list(map(str, range(1, 400, 2)))
    assert len(rendered) < 10 * 400
    assert len("".join(encoded)) < 3 * len(example)


def test_a_long_chat_has_the_servers_prompts_where_a_turn_depends_on_its_place(shown):
    template = (CHATML / "chat_template.jinja").read_text()
    template = template.replace("{{ m.content }}", "{{ '!' if loop.index == 9 }}{{ m.content }}")
    (example,) = shown(CHATML, [chat(*map(str, range(20)))], chat_template=template)
    assert re.findall(r"!\d+", example) == ["!8"]
