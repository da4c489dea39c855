"""The kinds of output, and the names of their files."""

import re
from enum import StrEnum


class Output(StrEnum):
    VOCABULARY = "vocabulary"
    EXPORT = "export"
    GGUF = "GGUF file"
    SHARDS = "shards"
    CHECKPOINTS = "checkpoints"
    STORE = "store"
    REPORT = "report"
    BPE = "BPE"
    BUNDLE = "bundle"


VOCABULARY_FILE = "vocabulary.cnfmce"
LISTING_FILE = "tokens.tsv"
MANIFEST_FILE = "manifest.json"  # of a vocabulary, or of shards
USAGE_FILE = "usage.parquet"

TOKENIZER_FILE = "tokenizer.json"
CONFIG_FILE = "tokenizer_config.json"
CLASS_FILE = "tokenization_cnfmce.py"
TEMPLATE_FILE = "chat_template.jinja"  # transformers prefers it to the config's template
TEMPLATES_FOLDER = "additional_chat_templates"
# What `save_pretrained` keeps of a `boundary` tokenizer. Under the name tokenizer.json, stock tools
# would load it and silently give other ids.
BACKEND_FILE = "backend.cnfmce.json"

POINTER_FILE = "current.json"
LEASE_FILE = "lease.json"
LAST_RUN_FILE = "last-run.json"
VERSIONS_FOLDER = "versions"
RUN_FILE = re.compile(r"\d{8}T\d{6}\.\d{6}Z\.json")

SHARD_FILE = re.compile(
    r"([^./][^/]*/)*\.?tokens-\d{5,}\.(parquet|bin|idx|ds(\.index|\.metadata)?|done)"
)
ROUNDS_FOLDER = ".rounds"

MARKER_FILE = ".unfinished"
STAGED, REPLACED = ".cnfmce-new", ".cnfmce-old"  # suffixes of a file while it is being published
_DRAFT = re.compile(r"(.+/)?\.([^/]+?)(\.cnfmce-(new|old)|\.[0-9a-f]{8}\.draft)")


def hidden(name: str, suffix: str) -> str:
    folder, slash, file = name.rpartition("/")
    return f"{folder}{slash}.{file}{suffix}"


def is_hidden(name: str) -> bool:
    return name.rpartition("/")[2].startswith(".")


def final_name(name: str) -> str:
    """The name of the file that this is a draft of, or else its own."""
    while found := _DRAFT.fullmatch(name):
        name = (found[1] or "") + found[2]
    return name
