"""Run llama.cpp's own converter on a model, leaving out the tokenizer, which it does not know.

python examples/convert_without_vocabulary.py LLAMA_CPP_CHECKOUT MODEL --outfile weights.gguf

All that follows the checkout goes to convert_hf_to_gguf.py.
"""

import sys
from typing import Any

sys.path.insert(0, sys.argv.pop(1))

import convert_hf_to_gguf as converter

write = converter.ModelBase.write


def write_without_vocabulary(model: Any) -> None:
    model.set_vocab = lambda: model.gguf_writer.add_tokenizer_model("none")
    if (own := model.dir_model / "tokenizer.json").exists():  # `cnfmce export` checks its ids
        model.gguf_writer.add_string("tokenizer.huggingface.json", own.read_text())
    write(model)


converter.ModelBase.write = write_without_vocabulary
converter.main()
