"""Writing a folder that `AutoTokenizer.from_pretrained` loads with exactly our ids."""

import importlib.util
import json
import logging
import random
import tempfile
from importlib.resources import files
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import LocalPath, StoragePath, json_bytes
from cnfmce._tokenizer import Tokenizer
from cnfmce._vocabulary.file import dump_vocabulary
from cnfmce._vocabulary.folder import VOCABULARY_FILE
from cnfmce._vocabulary.foreign import BYTE_CHARACTERS, NEVER_SCORE, placeholder, portable_score
from cnfmce._vocabulary.model import Vocabulary

log = logging.getLogger(__name__)

_CLASS_FILE = "tokenization_cnfmce.py"
_OTHER_TOKENIZERS = (
    "tokenizer.json", _CLASS_FILE, "added_tokens.json", "special_tokens_map.json",
    "vocab.json", "merges.txt", "tokenizer.model",
)  # fmt: skip
_ADDED_TOKEN = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
_PROBE = "It was 1600 B.C.,  naïve 好 😀\r\n\tof them\0 aaaaa        "


def export_huggingface(
    vocabulary: Vocabulary, folder: StoragePath, eos: str | None, overwrite: bool
) -> None:
    present = folder.names_in_output()
    if present and not overwrite:
        raise InputError(f"{folder} is not empty: name another folder, or use --overwrite")
    contents = _files(vocabulary, vocabulary.end_of_text(eos))
    if importlib.util.find_spec("transformers"):
        # A model's config can make AutoTokenizer pick another class, so it is checked with it.
        beside = {name: (folder / name).read() for name in present & {"config.json"}}
        _check(vocabulary, contents | beside)
    else:
        log.warning("transformers is not installed, so the export has not been checked with it")
    folder.write_files(contents)
    for name in present & set(_OTHER_TOKENIZERS) - set(contents):
        (folder / name).remove()


def _files(vocabulary: Vocabulary, eos: str | None) -> dict[str, bytes]:
    special = vocabulary.special_tokens
    pad = next((name for name in ("<|pad|>", "<pad>") if name in special), eos)
    config: dict[str, Any] = {
        "added_tokens_decoder": {
            token: {"content": name, **_ADDED_TOKEN, "special": True}
            for name, token in special.items()
        },
        "eos_token": eos,
        "pad_token": pad,
        "extra_special_tokens": [name for name in special if name not in (eos, pad)],
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    contents = {VOCABULARY_FILE: dump_vocabulary(vocabulary)}
    if vocabulary.cost == "portable":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
        contents["tokenizer.json"] = json.dumps(tokenizer_json(vocabulary)).encode()
    else:
        config["tokenizer_class"] = "CnfmceTokenizer"
        config["auto_map"] = {"AutoTokenizer": ["tokenization_cnfmce.CnfmceTokenizer", None]}
        contents[_CLASS_FILE] = (files("cnfmce._export") / _CLASS_FILE).read_bytes()
    return contents | {"tokenizer_config.json": json_bytes(config)}


def tokenizer_json(vocabulary: Vocabulary) -> dict[str, Any]:
    """Written directly, because tokenizers 1.0 saves files that 0.23 cannot read."""
    rows = [(placeholder(token), NEVER_SCORE) for token in range(len(vocabulary))]
    tokens, taken = list(vocabulary.tokens), set()
    for token in vocabulary.encodable.tolist():
        name = "".join(map(BYTE_CHARACTERS.__getitem__, tokens[token]))
        if name not in taken:
            rows[token] = name, portable_score(token)
            taken.add(name)
    for name, token in vocabulary.special_tokens.items():
        if name in taken:
            raise InputError(
                f"a tokenizer.json cannot tell the special token {name!r} from an ordinary token "
                "that it writes the same way: rename the special token"
            )
        if not name.isascii() and set(name) <= set(BYTE_CHARACTERS):
            log.warning("Hugging Face will encode %r rightly, but decode it as other text", name)
        rows[token] = name, NEVER_SCORE
    flags = dict.fromkeys(["add_prefix_space", "trim_offsets", "use_regex"], False)
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": token, "content": name, **_ADDED_TOKEN, "special": True}
            for name, token in vocabulary.special_tokens.items()
        ],
        "normalizer": {"type": "ByteLevel"},
        "pre_tokenizer": None,
        "post_processor": None,
        "decoder": {"type": "ByteLevel", **flags},
        "model": {"type": "Unigram", "unk_id": None, "vocab": rows, "byte_fallback": False},
    }


def _check(vocabulary: Vocabulary, contents: dict[str, bytes]) -> None:
    from transformers import AutoTokenizer

    ours = Tokenizer(vocabulary)
    tokens = list(vocabulary.tokens)
    drawn = random.Random(0).choices(tokens, k=5000)
    texts = [_PROBE, b"".join(drawn).decode(errors="ignore")]
    texts += [f"a {name}{name} b" for name in list(vocabulary.special_tokens)[:300]]
    with tempfile.TemporaryDirectory(prefix="cnfmce-") as scratch:
        LocalPath(scratch).write_files(contents)
        theirs = AutoTokenizer.from_pretrained(scratch, trust_remote_code=_CLASS_FILE in contents)
    for text in texts:
        for split in (False, True):
            found = theirs(text, split_special_tokens=split)["input_ids"]
            if found != ours.encode(text, () if split else "all"):
                raise InputError(
                    f"transformers gives other ids for {text[:40]!r}, so nothing was written. If "
                    "the folder holds a model's config.json, export to a folder of its own"
                )
