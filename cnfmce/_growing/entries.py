"""The model's own files, with an entry for each new token.

No merge leads to these entries. So any stock tool encodes text as before, and can decode them.
"""

import json
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from cnfmce._base.errors import InputError, require
from cnfmce._base.outputs.names import CONFIG_FILE, TEMPLATE_FILE, TEMPLATES_FOLDER, TOKENIZER_FILE
from cnfmce._chats.encoders import backend_of
from cnfmce._chats.loading import SETTINGS_FILES, Files, is_among, load_in_transformers
from cnfmce._chats.runs import RUNS_KEY, Run, read_runs, stored_runs
from cnfmce._export.options import read_templates_from
from cnfmce._growing.replies import text_of
from cnfmce._vocabulary.foreign.huggingface import read_tokens, steps_of
from cnfmce._vocabulary.foreign.model_settings import DEFAULT_TEMPLATE
from cnfmce._vocabulary.foreign.names import byte_level_name

MODEL_CONFIG_FILE = "config.json"  # by which AutoTokenizer corrects a wrong `tokenizer_class`
_PIECES_FILE = "tokenizer.model"  # which llama.cpp's converter reads in place of tokenizer.json
TOKENIZER_FILES = (*SETTINGS_FILES, TOKENIZER_FILE, _PIECES_FILE)
_SURROUNDINGS = ("\n{}\n", "0{}0")
_CANNOT_BE_SERVED = {
    "gpt_oss": "vLLM and SGLang decode gpt-oss with the harmony library, which never reads "
    "tokenizer.json, so they would not know the new ids",
    **dict.fromkeys(
        ("gemma3n", "gemma3n_text"), "Gemma 3n takes any id after its own for a sound's"
    ),
}


class ModelFiles:
    def __init__(self, files: Files, where: object) -> None:
        self.loaded = load_in_transformers(files, where)
        self._files, self._where = files, where
        if read_runs(self.loaded.init_kwargs):
            raise InputError(
                f"{where} has been grown already: grow the tokenizer that it came from"
            )
        model_type = json.loads(files.get(MODEL_CONFIG_FILE, "{}")).get("model_type")
        if not model_type and "<|channel|>" in self._old_ids:
            model_type = "gpt_oss"
        if model_type in _CANNOT_BE_SERVED:
            raise InputError(f"{where} cannot be grown: {_CANNOT_BE_SERVED[model_type]}")
        # transformers may rebuild a tokenizer by its class, so other tools need the file itself.
        as_loaded = json.loads(self.loaded.backend_tokenizer.to_str())
        self._json = json.loads(files[TOKENIZER_FILE]) if TOKENIZER_FILE in files else as_loaded
        model = as_loaded["model"]
        if (
            model["type"] != "BPE"
            or model["continuing_subword_prefix"]
            or model["end_of_word_suffix"]
        ):
            kind = model["type"] if model["type"] != "BPE" else "word-marking BPE"
            raise InputError(
                f"{where} has a {kind} tokenizer, which cannot be grown: it would use the new "
                "tokens in prompts too. Only a BPE like GPT-2's, Qwen's or Llama's can be"
            )
        self._json["added_tokens"] = as_loaded["added_tokens"]
        self.vocabulary = read_tokens(as_loaded).build()
        steps = steps_of([as_loaded["pre_tokenizer"], as_loaded["decoder"]])
        self._is_byte_level = any(step["type"] == "ByteLevel" for step in steps)

    def addable(self, runs: Sequence[Run], segments: Collection[Run]) -> list[Run]:
        """Pick the runs of several whole characters that no tool would encode a text to.

        Some tools take an entry without any merge if it is a whole pre-token. Where text is not
        cut into words, only a whole segment is one, and `segments` are those that the chats have.
        """
        by_name: dict[str, Run] = {}
        for run in runs:
            text = text_of(self.vocabulary, run).decode(errors="replace")
            if len(text) > 1 and "\ufffd" not in text:
                by_name.setdefault(self._name_of(run), run)
        runs = [run for name, run in by_name.items() if not self._is_reached(name)]
        file, texts = self._grown_json(runs), []
        has_words = self._is_byte_level or file["model"].get("ignore_merges")
        for run in runs:
            forms = (*_SURROUNDINGS, "{}") if has_words or run in segments else _SURROUNDINGS
            texts += [form.format(text_of(self.vocabulary, run).decode()) for form in forms]
        file["model"]["ignore_merges"] = True
        encoded = backend_of(json.dumps(file)).encode_batch_fast(texts)
        met = {token for found in encoded for token in found.ids}
        return [run for token, run in enumerate(runs, len(self.vocabulary)) if token not in met]

    def grown(self, runs: Sequence[Run], chat_template: str | None) -> Files:
        kept = (*SETTINGS_FILES, MODEL_CONFIG_FILE)
        files = {name: data for name, data in self._files.items() if is_among(name, kept)}
        if _PIECES_FILE in self._files and not self._is_byte_level:
            files[_PIECES_FILE] = self._grown_pieces(runs)
        config = json.loads(files.get(CONFIG_FILE, "{}"))
        if not config.get("tokenizer_class"):  # as GPT-2 leaves it to the model's config.json
            name = type(self.loaded).__name__
            config["tokenizer_class"] = name.replace("TokenizersBackend", "PreTrainedTokenizerFast")
        if chat_template:
            files = {name: data for name, data in files.items() if not name.endswith(".jinja")}
            files |= _template_files(read_templates_from(chat_template))
            config.pop("chat_template", None)
        config[RUNS_KEY] = stored_runs(len(self.vocabulary), runs)
        files[CONFIG_FILE] = json.dumps(config, indent=2, ensure_ascii=False).encode() + b"\n"
        return files | {
            TOKENIZER_FILE: json.dumps(self._grown_json(runs), ensure_ascii=False).encode()
        }

    @cached_property
    def _old_ids(self) -> dict[str, int]:
        return dict(self.loaded.get_vocab())

    def _name_of(self, run: Run) -> str:
        """SentencePiece turns a text's spaces into marks, so a name with a space never matches."""
        text = text_of(self.vocabulary, run)
        return byte_level_name(text) if self._is_byte_level else text.decode()

    def _is_reached(self, name: str) -> bool:
        """SentencePiece and llama.cpp join any two pieces or characters that spell an entry."""
        if self._is_byte_level:
            return name in self._old_ids
        halves = ((name[:cut], name[cut:]) for cut in range(1, len(name)))
        return name in self._old_ids or any(
            all(half in self._old_ids or (len(half) == 1 and half != " ") for half in pair)
            for pair in halves
        )

    def _grown_pieces(self, runs: Sequence[Run]) -> bytes:
        """Added tokens that the file lacks get pieces first, since a piece's place is its id."""
        purpose = "growing a SentencePiece model"
        require("sentencepiece", "sentencepiece", purpose)
        decoding = require("google.protobuf.message", "sentencepiece", purpose)
        schema = require("sentencepiece.sentencepiece_model_pb2", "sentencepiece", purpose)
        try:
            model = schema.ModelProto.FromString(self._files[_PIECES_FILE])
        except decoding.DecodeError as error:
            raise InputError(f"the {_PIECES_FILE} of {self._where} is damaged ({error})") from None
        types, added = schema.ModelProto.SentencePiece, self.loaded.added_tokens_decoder
        for token in range(len(model.pieces), len(self.vocabulary)):
            is_special = token not in added or added[token].special
            model.pieces.add(
                piece=self.loaded.convert_ids_to_tokens(token),
                type=types.CONTROL if is_special else types.USER_DEFINED,
            )
        for run in runs:
            model.pieces.add(piece=self._name_of(run))
        return bytes(model.SerializeToString())

    def _grown_json(self, runs: Sequence[Run]) -> dict[str, Any]:
        """Added tokens get entries too. Those that have none would move behind the new ids."""
        added = {token["content"]: token["id"] for token in self._json["added_tokens"]}
        new = {self._name_of(run): token for token, run in enumerate(runs, len(self.vocabulary))}
        model: dict[str, Any] = self._json["model"]
        return {**self._json, "model": model | {"vocab": model["vocab"] | added | new}}


def _template_files(templates: dict[str, str]) -> Files:
    return {
        TEMPLATE_FILE
        if name == DEFAULT_TEMPLATE
        else f"{TEMPLATES_FOLDER}/{name}.jinja": t.encode()
        for name, t in templates.items()
    }
