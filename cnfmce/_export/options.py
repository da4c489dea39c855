"""What an export says besides the tokens: their roles, and the chat template."""

import json
from dataclasses import dataclass

from cnfmce._base.errors import InputError
from cnfmce._base.files import PathLike, as_path
from cnfmce._vocabulary.model import Vocabulary

_USUAL_PAD_TOKENS = ("<|pad|>", "<pad>")


@dataclass(frozen=True)
class ExportOptions:
    eos_token: str | None = None
    bos_token: str | None = None
    pad_token: str | None = None
    chat_template: str | None = None

    @classmethod
    def checked(
        cls,
        vocabulary: Vocabulary,
        eos_token: str | None,
        bos_token: str | None,
        pad_token: str | None,
        chat_template: PathLike | None,
    ) -> "ExportOptions":
        """Check the user's choices, and fill in the usual ones."""
        for name in (bos_token, pad_token):
            if name is not None:
                vocabulary.special_id(name)
        eos_token = vocabulary.end_of_text(eos_token)
        usual_pad = (name for name in _USUAL_PAD_TOKENS if name in vocabulary.special_tokens)
        template = None if chat_template is None else _read_template(chat_template)
        return cls(eos_token, bos_token, pad_token or next(usual_pad, eos_token), template)


def _is_jinja(text: object) -> bool:
    return isinstance(text, str) and ("{{" in text or "{%" in text)


def _read_template(given: PathLike) -> str:
    """The template itself, a file that holds it, or a model's JSON file that holds it."""
    if _is_jinja(given):
        return str(given)
    file = as_path(given)
    if not file.exists():
        raise InputError(f"there is no chat template at {file}: the path does not exist")
    try:
        template = file.read().decode("utf-8-sig").replace("\r\n", "\n")
        if file.name.lower().endswith(".json"):
            template = json.loads(template)["chat_template"]
    except (ValueError, LookupError, TypeError):
        template = ""
    if not _is_jinja(template):
        raise InputError(
            f"{file} is not a chat template: name a UTF-8 Jinja file, or a JSON file whose "
            "`chat_template` is one template"
        )
    return template
