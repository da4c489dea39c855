"""Writing GGUF files for llama.cpp: the vocabulary alone, or a converted model with it put in."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from cnfmce._base.errors import InputError, require
from cnfmce._base.files import LocalPath, StoragePath
from cnfmce._base.outputs.names import Output
from cnfmce._base.outputs.publishing import writing_folder
from cnfmce._export.gguf_roles import token_roles
from cnfmce._export.gguf_tokens import Token, gguf_tokens, unused_token
from cnfmce._export.options import ExportOptions
from cnfmce._vocabulary.foreign.huggingface import parse_tokenizer_json
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_VOCABULARY_FILE = "vocabulary.gguf"
_KEYS_NOT_COPIED = ("GGUF.", "general.architecture", "tokenizer.")
_EMBEDDINGS, _TOKENIZER_JSON = "token_embd.weight", "tokenizer.huggingface.json"


def export_gguf(
    vocabulary: Vocabulary,
    folder: StoragePath,
    options: ExportOptions,
    model: StoragePath | None,
    *,
    overwrite: bool,
) -> None:
    tokens = gguf_tokens(vocabulary)
    gguf = require("gguf", "gguf", "writing a GGUF file")
    spare = len(tokens) - len(vocabulary)
    reader: Any = None if model is None else _open_model(gguf, model)
    roles = token_roles(vocabulary, options, reader.fields if reader else {}, len(tokens) - 1)
    if model is None:
        file = folder / _VOCABULARY_FILE
        with _writing(gguf, file, "llama", gguf.GGUFEndian.LITTLE, overwrite) as writer:
            _add_vocabulary(gguf, writer, tokens, roles, options)
            _write(writer, [])
        needs = f"{len(tokens):,} embedding rows: {spare} spare ones after the last id"
        log.info("exported to %s. A model needs %s", file, needs)
        return
    _check_is_the_models(vocabulary, reader, model)
    rows = _embedding_rows(reader, model)
    if rows < len(tokens):
        raise InputError(
            f"{model} has {rows:,} embedding rows, and llama.cpp needs {spare} after the last id: "
            f"call model.resize_token_embeddings({len(tokens)}) and convert the model again"
        )
    tokens += [unused_token(token) for token in range(len(tokens), rows)]
    architecture = reader.fields["general.architecture"].contents()
    with _writing(gguf, folder / model.name, architecture, reader.endianess, overwrite) as writer:
        _copy_settings(gguf, reader, writer, keep_template=not options.templates)
        _add_vocabulary(gguf, writer, tokens, roles, options)
        _write(writer, reader.tensors)
    log.info("exported to %s", folder / model.name)


def _add_vocabulary(
    gguf: Any, writer: Any, tokens: list[Token], roles: dict[str, int], options: ExportOptions
) -> None:
    writer.add_tokenizer_model("plamo2")
    writer.add_token_list([token.text for token in tokens])
    writer.add_token_types([gguf.TokenType[token.type].value for token in tokens])
    writer.add_token_scores([token.score for token in tokens])
    writer.add_add_space_prefix(False)
    writer.add_remove_extra_whitespaces(False)
    writer.add_add_bos_token(False)
    writer.add_add_eos_token(False)
    for key, token in roles.items():
        writer.add_uint32(key, token)
    if options.templates:
        writer.add_chat_template(options.chat_template)


def _open_model(gguf: Any, model: StoragePath) -> Any:
    if not isinstance(model, LocalPath) or not os.path.isfile(model.location):
        raise InputError(f"--model must be a GGUF file on this machine, and {model} is not")
    try:
        return gguf.GGUFReader(model.location)
    except (ValueError, LookupError) as error:
        raise InputError(f"{model} is damaged, or is not a GGUF file ({error})") from None


def _check_is_the_models(vocabulary: Vocabulary, reader: Any, model: StoragePath) -> None:
    """Our scripts leave the model's tokenizer.json in the file. Special tokens may be renamed."""
    if _TOKENIZER_JSON in reader.fields:
        own = parse_tokenizer_json(reader.fields[_TOKENIZER_JSON].contents().encode())
        ids = own.encodable
        is_within = ids.max() < len(vocabulary)
        if not is_within or list(own.tokens.take(ids)) != list(vocabulary.tokens.take(ids)):
            raise InputError(
                f"{model} was trained with another vocabulary, so it would write nonsense with "
                "this one: export the model's own, or its folder"
            )


def _embedding_rows(reader: Any, model: StoragePath) -> int:
    for tensor in reader.tensors:
        if tensor.name == _EMBEDDINGS and "general.architecture" in reader.fields:
            return int(tensor.shape[1])
    raise InputError(
        f"{model} holds no {_EMBEDDINGS}: name a converted model, and if that is split into "
        "several files, first join them with `llama-gguf-split --merge`"
    )


def _copy_settings(gguf: Any, reader: Any, writer: Any, *, keep_template: bool) -> None:
    """Copy the model's keys, except its tokenizer's and those that the writer sets itself."""
    for name, field in reader.fields.items():
        is_kept_template = keep_template and name.startswith("tokenizer.chat_template")
        if name.startswith(_KEYS_NOT_COPIED) and not is_kept_template:
            continue
        item_type = field.types[-1] if field.types[0] == gguf.GGUFValueType.ARRAY else None
        writer.add_key_value(name, field.contents(), field.types[0], item_type)
    writer.data_alignment = int(reader.alignment)


def _write(writer: Any, tensors: list[Any]) -> None:
    """Write the file.

    The tensors are mapped from their file, so a model never has to fit in memory.
    """
    for tensor in tensors:
        data = tensor.data
        writer.add_tensor_info(tensor.name, data.shape, data.dtype, data.nbytes, tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in tensors:
        writer.write_tensor_data(tensor.data, tensor_endianess=writer.endianess)


@contextmanager
def _writing(
    gguf: Any, file: StoragePath, architecture: str, byte_order: Any, overwrite: bool
) -> Iterator[Any]:
    """Open a writer whose file appears whole.

    The library takes only a path, so it gets the draft's.
    """
    with (
        writing_folder(file.parent, Output.GGUF, [file.name], overwrite=overwrite) as output,
        output.claim.draft(file.name) as draft,
    ):
        path = f"/dev/fd/{draft.file.fileno()}"
        with closing(gguf.GGUFWriter(path, architecture, endianess=byte_order)) as writer:
            yield writer
        output.publish({file.name: draft})
