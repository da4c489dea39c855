"""A tiny Llama with random weights, beside an export."""

import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

SPARE_ROWS = 140


def save_tiny_model(ours, folder, **export_options):
    """Its weights are large, so that what it generates depends on the prompt."""
    ours.export(folder, **export_options)
    config = LlamaConfig(
        vocab_size=len(ours) + SPARE_ROWS,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=96,
        initializer_range=0.2,
        bos_token_id=None,
        eos_token_id=ours.special_tokens["<|endoftext|>"],
    )
    torch.manual_seed(0)
    model = LlamaForCausalLM(config).eval()
    with torch.no_grad():  # as after training: it writes no spare id, and no lone byte
        model.lm_head.weight[len(ours) :] = 0
        model.lm_head.weight[:256] = 0
    model.save_pretrained(folder)
    return model, AutoTokenizer.from_pretrained(folder, trust_remote_code=True)


def greedy_ids(model, ids, count):
    generated = model.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)
    return generated[0, len(ids) :].tolist()


def healed_greedy_bytes(model, ours, prompt, count):
    """What follows the prompt, by the loop in the manual."""
    ids, pending = ours.encode_prompt(prompt, "all")
    ids, after = ids or [ours.special_tokens["<|endoftext|>"]], b""
    while pending:
        logits = model(torch.tensor([ids])).logits[0, -1].tolist()
        ids.append(max(ours.continuations(pending), key=logits.__getitem__))
        piece = ours.token_bytes(ids[-1])
        pending, after = pending[len(piece) :], piece[len(pending) :]
    special, generated = ours.special_tokens.values(), greedy_ids(model, ids, count)
    return after + ours.decode_bytes(id for id in generated if id not in special)


def tiny_gemma_4(rows):
    from transformers import Gemma4ForCausalLM, Gemma4TextConfig

    config = Gemma4TextConfig(
        **dict.fromkeys(["vocab_size", "vocab_size_per_layer_input"], rows),
        **dict.fromkeys(["hidden_size", "intermediate_size", "head_dim", "global_head_dim"], 16),
        **dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 2),
        hidden_size_per_layer_input=4,
    )
    return Gemma4ForCausalLM(config)
