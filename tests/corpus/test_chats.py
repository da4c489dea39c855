"""Reading records as whole chats, for `grow` and `tokenize --chat`."""

import json

import pytest
from saving import forms_of, json_lines

from cnfmce import InputError
from cnfmce._base.settings import make_settings
from cnfmce._corpus.plan import prepare_corpus

SYSTEM = {"role": "system", "content": "Be brief."}
ASKED = {"role": "user", "content": 'Say "hi"\nnow'}
SAID = {"role": "assistant", "content": "hi 你好"}
CALL = {"name": "greet", "arguments": {"whom": "Ada"}}
CALLED = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"type": "function", "function": CALL}],
}
CONTEXT = SAID | {"weight": 0}
THOUGHT = dict.fromkeys(["reasoning_content", "thinking", "reasoning"], "Hm.")
METADATA = {"id": 3, "category": "Small talk", "score": 0.5, "fold": "a", "meta": {"by": "A. B."}}
PROMPT, REPLY = ASKED["content"], SAID["content"]


def chats_in(file, **reading):
    def as_json(chat, allow_special):
        return json.dumps(chat._asdict()).encode()

    sources = make_settings(**reading).for_chats(as_json).sources_with(file)
    batches = prepare_corpus(sources, in_parts=False).batches()
    return [json.loads(document) for batch in batches for document in batch.documents]


@pytest.fixture
def chat_of(tmp_path):
    def read(record, **reading):
        (tmp_path / "a.jsonl").write_text(json.dumps(record))
        (chat,) = chats_in(tmp_path / "a.jsonl", **reading)
        return chat

    return read


def share_gpt(*turns):
    return [{"from": speaker, "value": text} for speaker, text in turns]


@pytest.mark.parametrize(
    ("record", "messages"),
    [
        ({"id": "a", "messages": [SYSTEM, ASKED, SAID]}, [SYSTEM, ASKED, SAID]),
        ({"prompt": PROMPT, "messages": [ASKED, SAID]}, [ASKED, SAID]),
        ({"messages": [ASKED, SAID], "answer": REPLY, **METADATA}, [ASKED, SAID]),
        ({"system": "Be brief.", "messages": [SYSTEM, ASKED, SAID]}, [SYSTEM, ASKED, SAID]),
        ({"system": [{"text": "Be brief."}], "messages": [ASKED, SAID]}, [SYSTEM, ASKED, SAID]),
        (
            {
                "system_instruction": {"parts": [{"text": "Be brief."}]},
                "contents": [
                    {"role": "user", "parts": [{"text": PROMPT}]},
                    {"role": "model", "parts": [{"text": REPLY}]},
                ],
            },
            [SYSTEM, ASKED, SAID],
        ),
        (
            {
                "instruction": PROMPT,
                "output": REPLY,
                "text": f"## Task\n{PROMPT}\n## Reply\n{REPLY}",
            },
            [ASKED, SAID],
        ),
        (
            {"messages": [ASKED, {"role": "assistant", "reasoning": "Hm.", "tool_calls": [CALL]}]},
            [ASKED, CALLED | THOUGHT],
        ),
        (
            {"system_prompt": "Be brief.", "question": PROMPT, "response": REPLY},
            [SYSTEM, ASKED, SAID],
        ),
        (
            {"system": "Be brief.", "conversations": share_gpt(("human", PROMPT), ("gpt", REPLY))},
            [SYSTEM, ASKED, SAID],
        ),
        ({"messages": {"role": ["user", "assistant"], "content": [PROMPT, REPLY]}}, [ASKED, SAID]),
        ({"completion": REPLY, "prompt": PROMPT, "meta": {"from": "web"}}, [ASKED, SAID]),
        ({"Question": PROMPT, "Answer": REPLY}, [ASKED, SAID]),
        ({"instruction": PROMPT, "input": "", "output": REPLY}, [ASKED, SAID]),
        (
            {"instruction": "Greet.", "input": "Ada", "output": REPLY},
            [{"role": "user", "content": "Greet.\n\nAda"}, SAID],
        ),
        (
            {"history": [[PROMPT, REPLY]], "instruction": PROMPT, "output": REPLY},
            [ASKED, CONTEXT, ASKED, SAID],
        ),
        ({"prompt": [ASKED, SAID, ASKED], "completion": [SAID]}, [ASKED, CONTEXT, ASKED, SAID]),
        (
            {
                "messages": [
                    t | {"content": [{"type": "text", "text": t["content"]}]} for t in (ASKED, SAID)
                ]
            },
            [ASKED, SAID],
        ),
        ({"messages": [ASKED, CALLED | {"content": None}]}, [ASKED, CALLED]),
        (
            {"conversations": share_gpt(("human", PROMPT), ("function_call", json.dumps(CALL)))},
            [ASKED, CALLED],
        ),
    ],
)
def test_each_form_of_a_chat_gives_the_same_messages_in_each_format(tmp_path, record, messages):
    for name, data in forms_of([record] * 2).items():
        (tmp_path / name).write_bytes(data)
        assert [chat["messages"] for chat in chats_in(tmp_path / name)] == [messages] * 2, name


def test_tools_and_arguments_are_parsed_and_keep_their_nulls(tmp_path):
    tools = [{"name": "greet", "parameters": {"default": None}}]
    call = {"id": "7", "function": {"name": "greet", "arguments": '{"whom": null}'}}
    record = {"messages": [ASKED, {"role": "assistant", "tool_calls": [call]}]}
    file = tmp_path / "a.jsonl"
    file.write_text(
        "\n".join(json.dumps(record | {"tools": t}) for t in (tools, json.dumps(tools)))
    )
    for chat in chats_in(file):
        assert chat["options"]["tools"] == [{"type": "function", "function": tools[0]}]
        assert chat["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"whom": None}


def test_template_options_are_kept_and_a_rejected_reply_stops_the_job(tmp_path):
    record = {"prompt": PROMPT, "completion": REPLY}
    for name, data in forms_of([record | {"chat_template_kwargs": {"think": False}}]).items():
        (tmp_path / name).write_bytes(data)
        assert chats_in(tmp_path / name)[0]["options"] == {"think": False, "tools": None}
    for name, data in forms_of([record | {"label": label} for label in (True, False)]).items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match="label is false"):
            chats_in(tmp_path / name)


def test_named_fields_are_the_prompt_and_then_the_reply(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"b": REPLY, "a": PROMPT, "c": "no"}))
    assert chats_in(tmp_path, text_column=["a", "b"])[0]["messages"] == [ASKED, SAID]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "Just prose.", "plain text"),
        ("a.csv", "mr", "holds no chats"),
        ("a.jsonl", {"text": "Just prose."}, "holds no chats"),
        (
            "a.jsonl",
            {"messages": [ASKED, {"role": "Bob", "content": "hi"}]},
            r"unknown speaker \('bob'",
        ),
        (
            "a.jsonl",
            {"messages": [ASKED | {"content": [{"type": "image", "image": "a.png"}]}, SAID]},
            r"not text \(image",
        ),
    ],
)
def test_what_is_no_chat_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(json.dumps(content))
    with pytest.raises(InputError, match=cause):
        chats_in(tmp_path / name)


SCHEMA = {"type": "object", "properties": {"whom": {"type": "string"}}}
GREET = {"name": "greet", "description": "Say hi"}
ARGUMENTS = CALL["arguments"]


def turns(*pairs, words="content"):
    return [{"role": role, words: parts} for role, parts in pairs]


@pytest.mark.parametrize(
    "record",
    [
        {  # Anthropic
            "tools": [GREET | {"input_schema": SCHEMA}],
            "messages": turns(
                ("user", PROMPT),
                (
                    "assistant",
                    [
                        {"type": "thinking", "thinking": "Hm.", "signature": "QQ=="},
                        {"type": "tool_use", "id": "7", "name": "greet", "input": ARGUMENTS},
                    ],
                ),
                ("user", [{"type": "tool_result", "tool_use_id": "7", "content": '{"ok": 1}'}]),
                ("assistant", REPLY),
            ),
        },
        {  # Gemini
            "tools": [{"functionDeclarations": [GREET | {"parameters": SCHEMA}]}],
            "contents": turns(
                ("user", [{"text": PROMPT}]),
                (
                    "model",
                    [
                        {"text": "Hm.", "thought": True},
                        {"functionCall": {"id": "7", "name": "greet", "args": ARGUMENTS}},
                    ],
                ),
                ("user", [{"functionResponse": {"id": "7", "response": {"ok": 1}}}]),
                ("model", [{"text": REPLY}]),
                words="parts",
            ),
        },
        {  # Bedrock
            "schemaVersion": "bedrock-conversation-2024",
            "toolConfig": {"tools": [{"toolSpec": GREET | {"inputSchema": {"json": SCHEMA}}}]},
            "messages": turns(
                ("user", [{"text": PROMPT}]),
                (
                    "assistant",
                    [
                        {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
                        {"toolUse": {"toolUseId": "7", "name": "greet", "input": ARGUMENTS}},
                    ],
                ),
                ("user", [{"toolResult": {"toolUseId": "7", "content": [{"json": {"ok": 1}}]}}]),
                ("assistant", [{"text": REPLY}]),
            ),
        },
        {  # OpenAI's Responses
            "tools": [{"type": "function", **GREET, "parameters": SCHEMA}],
            "messages": [
                ASKED,
                {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
                {"type": "function_call", "call_id": "7", **CALL},
                {"type": "function_call_output", "call_id": "7", "output": '{"ok": 1}'},
                SAID | {"content": [{"type": "output_text", "text": REPLY, "annotations": []}]},
            ],
        },
        {  # LLaMA-Factory
            "tools": json.dumps([GREET | {"parameters": SCHEMA}]),
            "messages": [
                ASKED,
                {
                    "role": "assistant",
                    "content": [
                        {"type": "reasoning", "value": "Hm."},
                        {"type": "tool_call", "value": json.dumps(CALL | {"id": "7"})},
                    ],
                },
                {"role": "tool", "tool_call_id": "7", "content": {"ok": 1}},
                SAID | {"loss_weight": 1.0},
            ],
        },
    ],
)
def test_each_makers_tools_calls_and_thoughts_come_out_alike(chat_of, record):
    chat = chat_of(record)
    called = CALLED | THOUGHT | {"tool_calls": [{"id": "7"} | CALLED["tool_calls"][0]]}
    result = {"role": "tool", "tool_call_id": "7", "content": '{"ok": 1}'}
    assert chat["messages"] == [ASKED, called, result, SAID]
    function = GREET | {"parameters": SCHEMA}
    assert chat["options"]["tools"] == [{"type": "function", "function": function}]


@pytest.mark.parametrize(
    "flag",
    [{"weight": 0}, {"train": False}, {"loss": "false"}, {"loss_weight": 0.0}, {"masked": True}],
)
def test_a_flag_masks_a_reply_or_its_parts_in_each_format(tmp_path, flag):
    def in_parts(turn, **fields):
        return turn | {"content": [{"type": "text", "text": turn["content"], **fields}]}

    asked, said = in_parts(ASKED), in_parts(SAID)
    for masked in (said | flag, in_parts(SAID, **flag)):
        records = [{"messages": [asked, said]}, {"messages": [asked, masked, asked, said]}]
        for name, data in forms_of(records).items():
            (tmp_path / name).write_bytes(data)
            assert chats_in(tmp_path / name)[1]["messages"] == [ASKED, CONTEXT, ASKED, SAID], name


@pytest.mark.parametrize(
    ("late", "named"),
    [
        ({"background": "Ada is a child."}, "'background'"),
        ({"answer": "gold"}, "'answer'"),
        ({"images": "a.png"}, "'images'"),
        ({"weight": 0}, "weight is 0"),
    ],
)
def test_a_field_that_first_comes_late_is_never_dropped(tmp_path, late, named):
    pair = {"prompt": PROMPT, "completion": REPLY}
    files = forms_of([pair | dict.fromkeys(late)] * 300 + [pair | late])
    files["a.jsonl"] = json_lines([pair] * 300 + [pair | late])
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match=rf"(?s)1 of 301 .*{name}, .*\w+ (301|602): .*{named}"):
            chats_in(tmp_path / name)
        assert len(chats_in(tmp_path / name, max_bad_records=1)) == 300


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"role": "assistant", "refusal": "I would not."}, "'refusal' is not read"),
        (ASKED | {"tool_calls": [CALL]}, "call, in a turn of the user"),
        (SAID | {"weight": 0.5}, "'weight' is 0.5"),
        (SAID | {"train_detail": [{"begin_offset": 0, "train": False}]}, "'train_detail'"),
        (SAID | {"content": [{"text": "a", "aside": "b c"}]}, "not read \\('aside'"),
        (SAID | {"content": [{"said": "a"}]}, "a part has said"),
        (SAID | {"content": [{"text": "a"}, {"inlineData": {"data": "QQ=="}}]}, "inlineData"),
        (CALLED | {"tool_calls": [CALL | {"arguments": '{"whom": '}]}, "not a JSON object"),
        (CALLED | {"tool_calls": [CALL | {"arguments": "[1]"}]}, "not a JSON object"),
        (CALLED | {"tool_calls": [{"name": "f", "inputs": {"n": 1}}]}, "'inputs'"),
        (CALLED | {"tool_calls": [{"arguments": {}}]}, "with a name"),
    ],
)
def test_a_reply_that_cannot_be_read_whole_is_a_bad_record(chat_of, reply, cause):
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        chat_of({"messages": [ASKED, reply]})


def test_named_fields_leave_out_other_texts_but_not_the_system_prompt_or_the_tools(chat_of, caplog):
    record = {
        "system": "Be brief.",
        "tools": [GREET],
        "talk": [ASKED, SAID],
        "verdict": "A fine one",
    }
    for wrapped, name in [(record, "talk"), ({"body": record}, "body.talk")]:
        chat = chat_of(wrapped, text_column=name)
        assert chat["messages"] == [SYSTEM, ASKED, SAID]
        assert chat["options"]["tools"][0]["function"] == GREET
    assert caplog.text.count("may hold text: verdict (") == 2


def test_a_cell_that_is_not_utf8_is_a_bad_record(tmp_path):
    (tmp_path / "a.csv").write_bytes(
        b"system,prompt,completion\n" + b"s,a,b\n" * 40 + b"\xe9,a,b\n"
    )
    with pytest.raises(InputError, match="line 42: invalid UTF-8"):
        chats_in(tmp_path)


@pytest.mark.parametrize("turns", [7, "hello", [{"said": "hello"}]])
def test_what_stands_in_the_place_of_turns_is_bad_and_not_empty(tmp_path, turns):
    (tmp_path / "a.jsonl").write_bytes(json_lines({"messages": t} for t in ([ASKED, SAID], turns)))
    with pytest.raises(InputError, match="line 2: "):
        chats_in(tmp_path)


def test_several_answers_are_never_joined_into_one(chat_of):
    with pytest.raises(InputError, match="unknown speaker"):
        chat_of({"question": PROMPT, "answer": ["Yes", "Aye"]})


def test_an_option_in_a_column_reaches_the_template(tmp_path):
    (tmp_path / "a.csv").write_text("prompt,completion,enable_thinking\na,b,False\na,b,\n")
    assert [chat["options"].get("enable_thinking") for chat in chats_in(tmp_path)] == [False, None]


def test_a_bad_chat_far_into_a_large_file_is_named_by_its_line(tmp_path):
    good = {"prompt": "a" * 1000, "completion": REPLY}
    (tmp_path / "a.jsonl").write_bytes(json_lines([good] * 4000 + [{"prompt": PROMPT}, good]))
    with pytest.raises(InputError, match=r"a.jsonl, line 4001: "):
        chats_in(tmp_path, max_bad_records=0)
