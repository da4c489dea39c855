"""Random chats through every template that TRL ships, judged by transformers alone.

Each text of a chat has a word of its own, so the judge can tell whose text it finds.
"""

import json
import os
import random
import re
from importlib.util import find_spec
from itertools import count, groupby, pairwise, takewhile
from pathlib import Path

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from cnfmce._base.files import LocalPath
from cnfmce._base.settings import make_settings
from cnfmce._chats.loading import model_chat_tokenizer
from cnfmce._corpus.datatypes import CorpusFile
from cnfmce._corpus.readers.chats import chat_document
from cnfmce._corpus.readers.turns import BadRecordError
from cnfmce._corpus.statistics import ReadStatistics

if not (TRL := find_spec("trl")):  # importing it would take seconds
    pytest.skip("TRL is not installed", allow_module_level=True)

FOLDER = Path(TRL.origin).parent / "chat_templates"
TEMPLATES = {file.stem: file.read_text() for file in sorted(FOLDER.glob("*.jinja"))}
CHATS = int(os.environ.get("CNFMCE_CHATS", 4))  # for each template
WORD = re.compile(r"zq\d+z")
BOS, EOS = "<|bos|>", "<|eos|>"


@pytest.fixture(scope="module")
def theirs():
    """A token for each byte, and for each marker of any template."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: id for id, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    markers = set(re.findall(r"<[|｜/]?[\w▁]+[|｜]?>|\[/?[A-Z_]+\]", "".join(TEMPLATES.values())))
    backend.add_tokens(
        [AddedToken(m, special=bool(re.search("[|｜]", m))) for m in sorted(markers)]
    )
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token=BOS, eos_token=EOS)


def draw(rng, rounds=None, calling=None, is_plain=False):
    numbers = count()

    def word():
        return f"zq{next(numbers)}z"

    def text():
        return rng.choice(["{}", "Say {}.", ' "{}"\n\né雨 ', "a\\b {}\tc"]).format(word())

    def sometimes(share):
        return not is_plain and rng.random() < share

    def reply(**fields):
        fields |= {"reasoning_content": text()} if sometimes(thinking) else {}
        return {"role": "assistant", **fields} | ({"weight": 0} if sometimes(0.15) else {})

    thinking = rng.choice([0, 0, 0.5, 1])
    calling = rng.choice([0, 0.6]) if calling is None else calling
    names = [word(), word()]
    messages = [{"role": rng.choice(["system"] * 3 + ["developer"]), "content": text()}]
    messages = messages if sometimes(0.4) else []
    for _ in range(rounds or rng.choice([1, 1, 2, 2, 3])):
        messages.append({"role": "user", "content": text()})
        if sometimes(0.05):
            messages.append(reply(content=text()))
        for _ in range((rng.random() < calling) * (1 + sometimes(0.3))):
            calls = [
                {"id": f"id{next(numbers):07}", "type": "function"}
                | {"function": {"name": rng.choice(names), "arguments": {"a": text(), "n": 7}}}
                for _ in range(1 + sometimes(0.3))
            ]
            messages.append(reply(content=text() if sometimes(0.2) else "", tool_calls=calls))
            messages += [
                {"role": "tool", "content": text(), "tool_call_id": call["id"]}
                | {"name": call["function"]["name"]}
                for call in calls
            ]
        messages.append(reply(content=text()))
    messages[-1].pop("weight", None)
    schema = {"type": "object", "properties": {"a": {"type": "string", "description": word()}}}
    functions = [{"name": name, "description": word(), "parameters": schema} for name in names]
    tools = [{"type": "function", "function": function} for function in functions]
    options = {"enable_thinking": rng.random() < 0.5} if sometimes(0.5) else {}
    return {"messages": messages, "chat_template_kwargs": options} | {
        "tools": tools if calling else None
    }


def tokenized(ours, record):
    reading = make_settings().for_chats(ours.renderer.document).reading
    file = CorpusFile(LocalPath("a.jsonl"), 0, "", reading, "jsonl")
    return list(
        ours.examples([chat_document(json.loads(json.dumps(record)), file, ReadStatistics())])
    )


def words_in(value):
    return WORD.findall(json.dumps(value))


class Judge:
    def __init__(self, theirs, template, record):
        self.theirs, self.template, self.record = theirs, template, record
        self.messages = record["messages"]
        turns = enumerate(self.messages)
        self.replies = [n for n, m in turns if m["role"] == "assistant" and m.get("weight") != 0]

    def render(self, messages, **options):
        options = {"tokenize": False} | options | self.record["chat_template_kwargs"]
        return self.theirs.apply_chat_template(
            messages, self.record["tools"], chat_template=self.template, **options
        )

    def prompt(self, number):
        return self.render(self.messages[:number], add_generation_prompt=True)

    def whole(self, number):
        return self.render(self.messages[: number + 1])

    def lost(self, number, prompt, reply):
        earlier = [m | {"reasoning_content": ""} for m in self.messages[:number]]
        lost = {word for word in words_in([earlier, self.record["tools"]]) if word not in prompt}
        return lost | {word for word in words_in(self.messages[number]) if word not in reply}

    def labelled(self, examples):
        """Give each reply's labels. They must follow the very ids that a server gives."""
        prompts = [
            self.theirs.encode(self.prompt(n), add_special_tokens=False) for n in self.replies
        ]
        for _, ids, labels in examples:
            assert all(label in (-100, id) for id, label in zip(ids, labels, strict=True))
            starts = []
            while prompts and ids[: len(prompts[0])] == prompts[0] and len(prompts[0]) < len(ids):
                starts.append(len(prompts.pop(0)))
            assert set(labels[: starts[0]]) == {-100}
            for start, stop in pairwise([*starts, len(ids)]):
                reply = list(takewhile((-100).__ne__, labels[start:stop]))
                assert set(labels[start + len(reply) : stop]) <= {-100}
                yield reply

    def check(self, examples):
        for number, labelled in zip(self.replies, self.labelled(examples), strict=True):
            prompt, reply = self.prompt(number), self.theirs.decode(labelled)
            assert not self.lost(number, prompt, reply)
            own = self.messages[number]
            names = {call["function"]["name"] for call in own.get("tool_calls", ())}
            found, wanted = ([w for w in words_in(x) if w not in names] for x in (reply, own))
            assert sorted(found) == sorted(wanted)
            assert labelled[-1] in self.theirs.added_tokens_decoder
            self.check_edges(number, prompt, reply, self.theirs.decode(labelled[-1:]))
            if re.search(r"{%-?\s*generation", self.template) and not self.follows_a_reply(number):
                self.check_mask(number, prompt, reply)

    def check_edges(self, number, prompt, reply, end):
        whole = self.whole(number)
        if reply not in whole:  # then the turn stays open, and the next one's first token ends it
            following = self.messages[number + 1 :][:1] or [{"role": "user", "content": "More"}]
            longer = self.render(self.messages[: number + 1] + following)
            last_word = reply[reply.rindex(words_in(reply)[-1]) :]
            assert last_word in longer
            assert whole.endswith(reply.removesuffix(end))
            assert self.render(draw(random.Random(0), 1, 0, True)["messages"]).rstrip()[-1] != ">"
            whole += end
        start, _, rest = whole.rpartition(reply)
        assert rest.strip() in ("", EOS) or prompt.endswith(rest)
        assert not reply.endswith(EOS) or not reply.removesuffix(EOS).rstrip().endswith("|>")
        served = re.sub(r"<\|channel>thought\n<channel\|>$", "", prompt)
        assert start == prompt or start[-6:] == served[-6:] or self.follows_a_reply(number)

    def check_mask(self, number, prompt, reply):
        """The two may differ only where a mask strays from what a served model writes.

        That is in white space at an edge, in the prompt's end, in Phi's second end token, and in
        a header that Gemma's prompt lacks after a result.
        """
        options = {"tokenize": True, "return_dict": True, "return_assistant_tokens_mask": True}
        found = self.render(self.messages[: number + 1], **options)
        pairs = zip(found["input_ids"], found["assistant_masks"], strict=True)
        *_, last = (list(run) for is_masked, run in groupby(pairs, lambda p: p[1]) if is_masked)
        masked = self.theirs.decode([id for id, _ in last]).strip()
        masked = re.sub(rf"(?<=<\|end\|>)\s*{re.escape(EOS)}$", "", masked)
        lead, same, rest = masked.rpartition(reply.removeprefix("<|turn>model").strip())
        assert same
        assert not rest
        assert prompt.rstrip().endswith(lead.rstrip())

    def follows_a_reply(self, number):
        return self.messages[number - 1]["role"] == "assistant"

    def check_refusal(self, reason):
        try:
            pairs = [(n, self.prompt(n), self.whole(n)) for n in self.replies]
        except Exception:
            return  # the template cannot write this chat at all
        if "leaves text out" in reason:
            assert any(self.lost(n, p, w.removeprefix(p)) for n, p, w in pairs), reason
        else:
            assert "in another way than its generation prompt" in reason
            assert any(not whole.startswith(prompt) for _, prompt, whole in pairs), reason


def judged(theirs, ours, template, record):
    """Give the examples, or the reason for a refusal. A cure that it names must work."""
    try:
        examples = tokenized(ours, record)
    except BadRecordError as error:
        Judge(theirs, template, record).check_refusal(error.reason)
        if option := re.search(r'"chat_template_kwargs": ({.*})', error.reason):
            cured = record["chat_template_kwargs"] | json.loads(option[1])
            cured = record | {"chat_template_kwargs": cured}
            Judge(theirs, template, cured).check(tokenized(ours, cured))
        return error.reason
    Judge(theirs, template, record).check(examples)
    return examples


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_chat_is_right_or_is_refused_for_a_true_reason(theirs, name):
    ours, rng = model_chat_tokenizer(theirs, TEMPLATES[name]), random.Random(name)
    for _ in range(CHATS):
        judged(theirs, ours, TEMPLATES[name], draw(rng))


WITH_CALLS = (
    "qwen2_5 qwen3 qwen3_instruct_2507 qwen3_thinking_2507 qwen3_coder qwen3_5_think "
    "qwen3_5_nothink llama3_1 llama3_2 gemma4 gemma4_v2 gemma4_v7 gemma4_v10 mistral_7b_v0_3 "
    "mistral_nemo mistral_medium_3_5 glm4moe glm4_7 glm5_1 gptoss nemotron_3_nano"
)
WITHOUT_CALLS = "llama3 gemma3 mistral phi3 phi4 phi4_mini"
THINKING_FIRST = ("glm4_7", "nemotron_3_nano")  # their prompts open a thought, unless told not to


@pytest.mark.parametrize("name", f"{WITH_CALLS} {WITHOUT_CALLS}".split())
def test_ordinary_chats_are_accepted(theirs, name):
    ours, rng = model_chat_tokenizer(theirs, TEMPLATES[name]), random.Random(name)
    system = {"role": "system", "content": "Be zq999z."}
    for calling, rounds in [(0, 2), (0, 8), (1, 1)]:
        record = draw(rng, rounds, calling, is_plain=True)
        record["messages"][:0] = [system] * (rounds == 2)
        if name in THINKING_FIRST:
            assert '{"enable_thinking": false}' in judged(theirs, ours, TEMPLATES[name], record)
            record["chat_template_kwargs"] = {"enable_thinking": False}
        found = judged(theirs, ours, TEMPLATES[name], record)
        assert isinstance(found, str) == bool(calling and name in WITHOUT_CALLS.split()), found
