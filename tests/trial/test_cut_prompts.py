"""The cost of a cut prompt, with a model whose chances are known."""

import math

import numpy as np
import pytest
from reference import BYTES

from cnfmce import Tokenizer
from cnfmce._base.strings import Strings
from cnfmce._evaluation.rivals.contenders import Contender
from cnfmce._trial.cut_prompts import mean_extra_bits
from cnfmce._trial.prompts import CutPrompt, Passage, TokenIndex, choose_passages

TOKENS = [*BYTES, b" of", b" the", b" of the", b" off"]
INDEX = TokenIndex(Contender.of("ours", Tokenizer.from_tokens(TOKENS)))


def model_of(chances):
    """A model that ignores its context. Tokens that are not named have next to no chance."""
    row = np.log([chances.get(token, 1e-12) for token in TOKENS]).astype(np.float32)
    return lambda sequences: (np.tile(row, (len(ids), 1)) for ids in sequences)


def test_a_prompt_that_ends_inside_a_phrase():
    """The model writes the word ` of` with a chance of 0.1 + 0.3, and goes on with ` the` in 0.3.

    Given the id of ` of`, it has a chance of 0.2. Healing picks from ` of`, ` of the` and ` off`,
    and gets there by the phrase, 0.3 / 0.8, or by the two words, 0.1 / 0.8 * 0.2.
    """
    model = model_of({b" of": 0.1, b" the": 0.2, b" of the": 0.3, b" off": 0.4})
    prompts = [CutPrompt.of(INDEX, Passage(b" of", b" the")) for _ in range(100)]
    assert (prompts[0].usual, prompts[0].cut) == ([258], [256, 257])
    extra = mean_extra_bits(prompts, model)
    assert extra.cut == pytest.approx(math.log2(0.75 / 0.2))
    assert extra.healed == pytest.approx(math.log2(0.75 / 0.4), abs=0.02)


def test_a_prompt_that_no_token_can_cross_costs_nothing():
    model = model_of({b" of": 0.1, b" the": 0.2, b" of the": 0.3, b" off": 0.4})
    prompt = CutPrompt.of(INDEX, Passage(b" off the", b" of the"))
    assert mean_extra_bits([prompt], model) == pytest.approx((0, 0), abs=1e-6)


def test_healing_counts_the_other_spellings_of_the_pending_bytes():
    """Held to ` the`, this model writes it whole or letter by letter, and either will do."""
    model = model_of({b" the": 0.1, b" ": 0.3, b"t": 0.1, b"h": 0.1, b"e": 0.1, b".": 0.3})
    prompts = [CutPrompt.of(INDEX, Passage(b" the", b".")) for _ in range(100)]
    prompts = [CutPrompt(**vars(prompt) | {"settled": 0}) for prompt in prompts]
    assert mean_extra_bits(prompts, model).healed == pytest.approx(0, abs=0.15)


def test_prompts_end_at_word_ends():
    passages = choose_passages(Strings.of(["12, naïve; 好! ".encode() * 1000]))
    assert len(passages) > 30
    assert {passage.prompt.decode()[-2:] for passage in passages} == {"ve", " 好"}
