"""The export job: a vocabulary in another tool's format."""

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._export.huggingface import export_huggingface
from cnfmce._vocabulary.model import Vocabulary


def export_vocabulary(
    vocabulary: Vocabulary, folder: StoragePath, format: str, eos: str | None, overwrite: bool
) -> None:
    if format != "huggingface":
        raise InputError(f"--format must be huggingface, not {format!r}")
    export_huggingface(vocabulary, folder, eos, overwrite)
