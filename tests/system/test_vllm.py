"""vLLM's own tokenizer loading and detokeniser, and the grammar engines that it serves with."""

import pickle

import pytest
from support import prose, tokens_of

from cnfmce import Tokenizer

pytest.importorskip("vllm")

import llguidance.hf
import xgrammar
from tiny_models import save_tiny_model
from vllm.sampling_params import SamplingParams
from vllm.tokenizers import get_tokenizer
from vllm.tokenizers.hf import maybe_make_thread_pool
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.detokenizer import FastIncrementalDetokenizer, IncrementalDetokenizer

TEXT = f" of them{prose(1, seed=5)[0]}<think> 好😀 mañana<|endoftext|>\n"


@pytest.fixture(scope="module", params=["portable", "boundary"])
def served(request, tok, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    tokens = [*tokens_of(tok), b" them"]
    ours = Tokenizer.from_tokens(
        tokens, request.param, 3, ["<|endoftext|>"], atomic_tokens=["<think>", "ñ"]
    )
    save_tiny_model(ours, folder)
    return ours, get_tokenizer(folder, trust_remote_code=request.param == "boundary")


def test_every_copy_that_it_makes_gives_our_ids(served):
    ours, theirs = served
    for copy in (theirs, pickle.loads(pickle.dumps(theirs)), maybe_make_thread_pool(theirs, 2)):
        assert copy.encode(TEXT) == ours.encode(TEXT, "all")


def test_the_fast_detokeniser_streams_the_text(served):
    ours, theirs = served
    sampling = SamplingParams(skip_special_tokens=False)
    request = EngineCoreRequest("0", ours.encode("A"), None, sampling, None, 0.0, None, None, None)
    stream = IncrementalDetokenizer.from_new_request(theirs, request)
    assert isinstance(stream, FastIncrementalDetokenizer)
    parts = []
    for token in ours.encode(TEXT, "all"):
        stream.update([token], stop_terminated=False)
        parts.append(stream.get_next_output_text(finished=False, delta=True))
    assert "".join(parts) == TEXT


def test_the_grammar_engines_read_the_tokens_bytes(served):
    ours, theirs = served
    ids = ours.encode(prose(1)[0])
    expected = ours.decode_bytes(ids)
    assert llguidance.hf.from_tokenizer(theirs).decode_bytes(ids) == expected
    pieces = xgrammar.TokenizerInfo.from_huggingface(theirs).decoded_vocab
    assert b"".join(pieces[token] for token in ids) == expected
