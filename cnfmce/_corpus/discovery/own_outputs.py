"""Telling what cnfmce itself wrote into a corpus folder from the user's documents."""

import re
from collections.abc import Collection

from cnfmce._vocabulary.folder import (
    BACKEND_FILE,
    LISTING_FILE,
    MANIFEST_FILE,
    POINTER_FILE,
    USAGE_FILE,
    VOCABULARY_FILE,
)

OWN_OUTPUT = "written by cnfmce"
_BESIDE_A_VOCABULARY = {  # in its folder, or in an export
    VOCABULARY_FILE, LISTING_FILE, MANIFEST_FILE, "tokenizer.json", "tokenizer_config.json",
    "tokenization_cnfmce.py", "special_tokens_map.json", "chat_template.jinja",
    BACKEND_FILE, "added_tokens.json", USAGE_FILE,
}  # fmt: skip
_STORE_FILES = {POINTER_FILE, "last-run.json", "lease.json"}
_STORE_FOLDERS = {"versions", "refused", "runs"}
_SHARD = re.compile(r"tokens-\d{5,}\.(parquet|bin|idx|ds|ds\.index|ds\.metadata)")
_OWN_START = re.compile(
    rb"cnfmce-vocabulary \d"
    rb"|id\ttoken\tkind[\t\w]*\n0\t\["  # the listing, which is all that a broken upload leaves
    rb"|PK\x03\x04.{26}cnfmce/"  # a bundle
    rb'|<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'  # a report
    rb'<meta http-equiv="Content-Security-Policy" '
    rb"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
    re.DOTALL,
)


def own_names(names: Collection[str]) -> set[str]:
    """Of what a folder holds, the names that are ours. Documents may lie among them."""
    own = {"vocabulary.gguf"}
    if VOCABULARY_FILE in names:
        own |= _BESIDE_A_VOCABULARY
    if _STORE_FILES.intersection(names) and _STORE_FOLDERS.intersection(names):
        own |= _STORE_FILES | _STORE_FOLDERS
    if shards := set(filter(is_own_shard, names)):
        # A table of text may have such a name too, so its columns decide.
        own |= {MANIFEST_FILE, *(name for name in shards if not name.endswith(".parquet"))}
    return own.intersection(names)


def is_own_shard(name: str) -> bool:
    return bool(_SHARD.fullmatch(name))


def starts_as_own_output(head: bytes) -> bool:
    return bool(_OWN_START.match(head))
