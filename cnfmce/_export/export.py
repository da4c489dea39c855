"""The export job: a vocabulary in another tool's format."""

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._export.chat_template import check_chat_template
from cnfmce._export.gguf_files import export_gguf
from cnfmce._export.huggingface import export_huggingface
from cnfmce._export.options import ExportOptions
from cnfmce._tokenizer import Tokenizer

__all__ = ["ExportOptions", "export"]


def export(
    tokenizer: Tokenizer,
    folder: StoragePath,
    format: str,
    options: ExportOptions,
    *,
    model: StoragePath | None,
    overwrite: bool,
) -> None:
    if format not in ("huggingface", "gguf"):
        raise InputError(f"--format must be huggingface or gguf, not {format!r}")
    if model is not None and format != "gguf":
        raise InputError("--model only has a meaning with --format gguf")
    if folder.names_in_output() and not overwrite:
        raise InputError(f"{folder} is not empty: name another folder, or use --overwrite")
    if options.chat_template is not None:
        check_chat_template(tokenizer, options)
    if format == "gguf":
        export_gguf(tokenizer._vocabulary, folder, options, model)
    else:
        export_huggingface(tokenizer, folder, options)
