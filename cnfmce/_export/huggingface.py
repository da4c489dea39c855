"""Writing a folder that `AutoTokenizer.from_pretrained` loads with exactly our ids."""

import importlib.util
import json
import logging
import random
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath, json_bytes
from cnfmce._base.outputs.names import (
    BACKEND_FILE,
    CLASS_FILE,
    CONFIG_FILE,
    LISTING_FILE,
    TEMPLATE_FILE,
    TEMPLATES_FOLDER,
    TOKENIZER_FILE,
    VOCABULARY_FILE,
    Output,
)
from cnfmce._base.outputs.ownership import kind_of
from cnfmce._base.outputs.publishing import writing_folder
from cnfmce._export.options import ExportOptions
from cnfmce._export.tokenizer_json import stock_json
from cnfmce._tokenizer import Tokenizer
from cnfmce._vocabulary.file import dump_vocabulary
from cnfmce._vocabulary.folder import vocabulary_in
from cnfmce._vocabulary.model import Vocabulary, is_reserved

log = logging.getLogger(__name__)

CLASS_CONFIG = {
    "tokenizer_class": "CnfmceTokenizer",
    "auto_map": {"AutoTokenizer": ["tokenization_cnfmce.CnfmceTokenizer", None]},
}
_OTHER_TOKENIZERS = (  # some tool would load these in place of ours, or add them to it
    TOKENIZER_FILE, CLASS_FILE, BACKEND_FILE, "added_tokens.json", "special_tokens_map.json",
    "vocab.json", "merges.txt", "tokenizer.model",
)  # fmt: skip
_PROBE = "It was 1600 B.C.,  naïve 好 😀\r\n\tof them\0 aaaaa        "
_DRAWN_TOKENS, _NAMED_TOKENS = 5000, 300  # how many of each the check tries


def export_huggingface(
    vocabulary: Vocabulary, folder: StoragePath, options: ExportOptions, *, overwrite: bool
) -> None:
    contents = _files(vocabulary, options)
    names = [
        *_OTHER_TOKENIZERS,
        *([TEMPLATE_FILE, TEMPLATES_FOLDER] if options.templates else []),
        *contents,
    ]
    with writing_folder(folder, Output.EXPORT, names, overwrite=overwrite) as claim:
        trained = vocabulary_in(folder) if kind_of(folder / LISTING_FILE) else None
        if trained and trained.fingerprint != vocabulary.fingerprint:
            raise InputError(f"{folder} holds another trained vocabulary: export to another folder")
        if importlib.util.find_spec("transformers"):
            # A model's config can make AutoTokenizer pick another class, so it is checked with it.
            beside = {name: (folder / name).read() for name in folder.names() & {"config.json"}}
            _check(vocabulary, contents | beside)
            if vocabulary.cost == "portable" and not beside:
                _warn_of_overriding_models()
        else:
            log.warning("transformers is not installed, so the export has not been checked with it")
        claim.write_files(contents)
    if options.pad_token and "pad_token" not in options.roles:
        free = [id for name, id in vocabulary.special_tokens.items() if is_reserved(name.encode())]
        pad_id = min(free, default=len(vocabulary))
        log.warning(
            f"the end token also pads, so a collator that masks padding never trains a model to "
            f"stop: give --pad-token, or --special-token '<|pad|>={pad_id}'"
            + ("" if free else ", which adds an id")
        )
    needs = "cnfmce and trust_remote_code=True" if CLASS_FILE in contents else "transformers alone"
    log.info("exported to %s, which loads with %s", folder, needs)


def _warn_of_overriding_models() -> None:
    from transformers.models.auto import tokenization_auto as auto

    listed = getattr(auto, "MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS", ())  # since version 5
    stock = (None, "TokenizersBackend", "PythonBackend", "MistralCommonBackend")
    if kinds := sorted(
        kind for kind in listed if auto.TOKENIZER_MAPPING_NAMES.get(kind) not in stock
    ):
        log.warning(
            "keep this export in a folder of its own if the model is of one of these types, beside "
            f"whose config.json transformers silently gives other ids: {', '.join(kinds)}"
        )


def class_source() -> bytes:
    """It is kept as text, since it imports `cnfmce.integrations`, which no code here may."""
    return (files("cnfmce._export") / f"{CLASS_FILE}.txt").read_bytes()


def _files(vocabulary: Vocabulary, options: ExportOptions) -> dict[str, bytes]:
    roles = options.roles | ({"pad_token": options.pad_token} if options.pad_token else {})
    with_attributes = [
        roles.get(role) for role in ("eos_token", "bos_token", "pad_token", "unk_token")
    ]
    config: dict[str, Any] = {
        **roles,
        **({"chat_template": options.chat_template} if options.templates else {}),
        **({"model_max_length": options.model_max_length} if options.model_max_length else {}),
        # Not `extra_special_tokens`, which transformers 4 cannot read as a list.
        "additional_special_tokens": [
            name for name in vocabulary.special_tokens if name not in with_attributes
        ],
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    contents = {VOCABULARY_FILE: dump_vocabulary(vocabulary)}
    if vocabulary.cost == "portable":
        file = stock_json(vocabulary)
        contents[TOKENIZER_FILE] = json.dumps(file).encode()
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
        config["added_tokens_decoder"] = {entry.pop("id"): entry for entry in file["added_tokens"]}
    else:
        contents[CLASS_FILE] = class_source()
        config |= CLASS_CONFIG
    return contents | {CONFIG_FILE: json_bytes(config)}


def _check(vocabulary: Vocabulary, contents: dict[str, bytes]) -> None:
    from transformers import AutoTokenizer

    ours = Tokenizer(vocabulary)
    drawn = random.Random(0).choices(list(vocabulary.tokens), k=_DRAWN_TOKENS)
    probe = _PROBE.encode().translate(None, vocabulary.missing_bytes)
    texts = [data.decode(errors="ignore") for data in (probe, b"".join(drawn))]
    for names in (ours.special_tokens, ours.atomic_tokens):
        texts += [f"a {name}{name} b" for name in list(names)[:_NAMED_TOKENS]]
    with tempfile.TemporaryDirectory(prefix="cnfmce-") as scratch:
        for name, data in contents.items():
            Path(scratch, name).write_bytes(data)
        theirs = AutoTokenizer.from_pretrained(scratch, trust_remote_code=CLASS_FILE in contents)
    for text in texts:
        for split in (False, True):
            found = theirs(text, split_special_tokens=split, verbose=False)["input_ids"]
            if found != ours.encode(text, () if split else "all"):
                raise InputError(
                    f"transformers gives other ids for {text[:40]!r}, so nothing was written. If "
                    "the folder holds a model's config.json, export to a folder of its own"
                )
