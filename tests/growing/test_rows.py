"""The rows that a model gets for a grown tokenizer."""

import pytest
from docstrings import run_docstring
from small_bpes import calls, save_family, write_chats

import cnfmce
from cnfmce import InputError
from cnfmce.integrations.transformers import resize_for_extension

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    old, data = save_family("qwen", folder / "old"), write_chats(folder / "a.jsonl", calls(300))
    return folder / "new", cnfmce.grow(old, data, folder / "new", spark=False)["new_tokens"]


def model_with(rows, is_tied):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    return LlamaForCausalLM(
        LlamaConfig(vocab_size=rows, num_attention_heads=1, tie_word_embeddings=is_tied, **sizes)
    )


@pytest.mark.parametrize("spare_rows", [0, 3, 100])
@pytest.mark.parametrize("is_tied", [True, False])
def test_a_new_row_starts_from_its_first_and_last_tokens(grown, is_tied, spare_rows):
    folder, tokens = grown
    old_size = tokens[0]["id"]
    model = model_with(old_size + spare_rows, is_tied)
    inputs, outputs = (
        layer.weight.detach().clone()[:old_size]
        for layer in (model.model.embed_tokens, model.lm_head)
    )
    assert resize_for_extension(model, new=folder) == [token["id"] for token in tokens]
    new_inputs, new_outputs = model.model.embed_tokens.weight, model.lm_head.weight
    assert len(new_inputs) == model.config.vocab_size == old_size + max(spare_rows, len(tokens))
    assert (new_inputs is new_outputs) == is_tied
    assert torch.equal(new_inputs[:old_size], inputs)
    assert torch.equal(new_outputs[:old_size], outputs)
    for token in tokens:
        first, *_, last = token["old_ids"]
        assert torch.allclose(new_inputs[token["id"]], inputs[[first, last]].mean(0))
        assert is_tied or torch.equal(new_outputs[token["id"]], outputs[first])


def test_an_added_token_without_a_row_gets_one(grown):
    folder, tokens = grown
    model = model_with(tokens[0]["id"] - 1, True)
    mean = model.lm_head.weight.detach().mean(0)
    resize_for_extension(model, new=folder)
    assert torch.allclose(model.lm_head.weight[tokens[0]["id"] - 1], mean)


def test_gemma_4_gets_its_rows_for_each_layer(grown):
    from tiny_models import tiny_gemma_4

    folder, tokens = grown
    model = tiny_gemma_4(tokens[0]["id"])
    old = model.model.embed_tokens_per_layer.weight.detach().clone()
    ids = resize_for_extension(model, new=folder)
    first, *_, last = tokens[-1]["old_ids"]
    row = model.model.embed_tokens_per_layer.weight[ids[-1]]
    assert torch.allclose(row, old[[first, last]].mean(0))
    assert model(torch.tensor([ids])).logits.shape[-1] == ids[-1] + 1


def test_another_tokenizers_model_is_refused(grown):
    with pytest.raises(InputError, match="not this tokenizer's"):
        resize_for_extension(model_with(100, True), new=grown[0])


def test_the_docstrings_example_runs(grown, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grown").symlink_to(grown[0])
    model_with(grown[1][0]["id"], True).save_pretrained("model")
    run_docstring(resize_for_extension)
