"""Run llama.cpp's own converter on a model, leaving out the tokenizer, which it does not know.

python examples/convert_without_vocabulary.py LLAMA_CPP_CHECKOUT MODEL --outfile weights.gguf

All that follows the checkout goes to convert_hf_to_gguf.py.
"""

import sys
from typing import Any

sys.path.insert(0, sys.argv.pop(1))

import convert_hf_to_gguf as converter

find_model_class = converter.get_model_class


def class_without_vocabulary(*arguments: Any, **options: Any) -> Any:
    model_class = find_model_class(*arguments, **options)
    model_class.set_vocab = lambda model: model.gguf_writer.add_tokenizer_model("none")
    return model_class


converter.get_model_class = class_without_vocabulary
converter.main()
