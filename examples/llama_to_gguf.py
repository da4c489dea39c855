"""Write the weights of the tiny Llama of train_on_shards.py as a GGUF file without a vocabulary.

python examples/llama_to_gguf.py MODEL OUTPUT.gguf

It needs no checkout of llama.cpp. For any other model, use convert_without_vocabulary.py.
"""

import sys
from pathlib import Path

import gguf
import torch
from transformers import LlamaForCausalLM


def interleave_halves(weight: torch.Tensor, heads: int) -> torch.Tensor:
    """transformers rotates row i of a head with row i + half, and llama.cpp with row i + 1."""
    first, second = weight.unflatten(0, (heads, -1)).chunk(2, dim=1)
    return torch.stack([first, second], dim=2).flatten(0, 2)


def main(folder: str, output: str) -> None:
    model = LlamaForCausalLM.from_pretrained(folder)
    config = model.config
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_model("none")
    own = Path(folder, "tokenizer.json").read_text()  # so that `cnfmce export` can check its ids
    writer.add_string("tokenizer.huggingface.json", own)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.state_dict().items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = interleave_halves(weight, config.num_attention_heads)
        writer.add_tensor(names.get_name(name, [".weight"]), weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
