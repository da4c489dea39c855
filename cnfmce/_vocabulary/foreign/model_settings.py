"""What a model's tokenizer has besides its tokens, which an extension and an export carry on."""

from typing import Any

from cnfmce._base.files import StoragePath
from cnfmce._base.outputs.names import TEMPLATE_FILE, TEMPLATES_FOLDER
from cnfmce._vocabulary.foreign.model_folder import read_config, text_of
from cnfmce._vocabulary.foreign.notices import refusing_damage

ROLES = (
    "eos_token", "bos_token", "pad_token",
    "end_of_turn_token", "fim_prefix_token", "fim_suffix_token", "fim_middle_token",
)  # fmt: skip
KEPT_ROLES = (*ROLES, "unk_token")  # no text needs the last, so it has no flag
DEFAULT_TEMPLATE = "default"
_NO_LIMIT = 10**12  # transformers writes 10**30 for it


def read_model_settings(folder: StoragePath) -> dict[str, Any]:
    """Tokens by their role, `model_max_length`, and `chat_template` as templates by name."""
    config = read_config(folder)
    with refusing_damage("a tokenizer's configuration"):
        found: dict[str, Any] = {
            role: text_of(config[role]) for role in KEPT_ROLES if config.get(role)
        }
        if 0 < (config.get("model_max_length") or 0) < _NO_LIMIT:
            found["model_max_length"] = int(config["model_max_length"])
        files = {
            c.path.name.removesuffix(".jinja"): c.path
            for c in (folder / TEMPLATES_FOLDER).children()
        }
        if (folder / TEMPLATE_FILE).exists():
            files[DEFAULT_TEMPLATE] = folder / TEMPLATE_FILE
        templates = {name: read_text(file) for name, file in files.items()}
        if templates := templates or templates_by_name(config.get("chat_template") or {}):
            found["chat_template"] = templates
    return found


def templates_by_name(given: Any) -> dict[str, str]:
    """From one template, a list of names with templates, or a table of them."""
    if isinstance(given, str):
        return {DEFAULT_TEMPLATE: given}
    return {t["name"]: t["template"] for t in given} if isinstance(given, list) else dict(given)


def read_text(file: StoragePath) -> str:
    return file.read().decode("utf-8-sig").replace("\r\n", "\n")
