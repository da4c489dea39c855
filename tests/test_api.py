"""The public functions, as a notebook uses them."""

import inspect
import json

import datasets
import pyarrow as pa
import pytest
from support import prose

import cnfmce
from cnfmce import InputError
from cnfmce._base.settings import Reading, Source
from cnfmce._base.settings.declaring import declared
from cnfmce._base.settings.keywords import FilterKeywords, ReadingKeywords, RebuildKeywords
from cnfmce._base.settings.loading import SETTINGS
from cnfmce._base.settings.training import CHANGEABLE
from cnfmce._base.settings.writing import Exporting, Sharding
from cnfmce._corpus.datatypes import BATCH_BYTES
from cnfmce._corpus.in_memory import batches_of_texts
from cnfmce._corpus.statistics import ReadStatistics

DOCUMENTS = [text for number in range(3) for text in prose(60, seed=number)]


def test_the_keywords_are_the_settings():
    assert {*RebuildKeywords.__annotations__, "spark"} == {*SETTINGS, "sources"}
    assert ReadingKeywords.__annotations__.keys() == declared(Reading).keys()
    assert {*FilterKeywords.__annotations__, "vocab_size"} == set(CHANGEABLE)
    for function, group in ((cnfmce.tokenize, Sharding), (cnfmce.Tokenizer.export, Exporting)):
        names = inspect.signature(function).parameters.keys()
        assert names & declared(Sharding, Exporting).keys() == declared(group).keys()
    assert {"preset", "text_column"} < inspect.signature(cnfmce.train).parameters.keys()


def test_a_dataset_is_read_as_its_files_would_be(tok):
    rows = [{"messages": [{"role": "user", "content": text}]} for text in ["left out", *DOCUMENTS]]
    table = datasets.Dataset.from_list(rows).select(range(1, len(rows)))
    for form in (table, table.to_iterable_dataset(), table.with_format("numpy")):
        assert cnfmce.train(form, 1000, preset="paper").fingerprint == tok.fingerprint
    with pytest.raises(InputError, match=r"dataset\['train'\]"):
        cnfmce.train(datasets.DatasetDict(train=table), 1000)
    with pytest.raises(InputError, match="transform"):
        cnfmce.train(table.with_transform(dict), 1000)


def test_a_stream_with_nulls_is_read_as_its_file_would_be(tok):
    texts = [None] * 20 + DOCUMENTS
    rows = [{"url": None if at % 7 else "a", "text": text} for at, text in enumerate(texts)]
    stream = datasets.IterableDataset.from_generator(lambda: iter(rows))
    assert cnfmce.train(stream, 1000, preset="paper").fingerprint == tok.fingerprint
    for form in (stream, datasets.Dataset.from_list(rows)):
        moved = form.map(lambda row: {"text": "a", "body": row["text"]})
        with pytest.raises(InputError, match="not read: 'body'"):
            cnfmce.evaluate(tok, moved)


def test_a_dataset_of_long_documents_is_not_copied_whole():
    table = datasets.Dataset.from_dict({"text": ["a" * BATCH_BYTES] * 12}).shuffle(seed=0)
    before, held = pa.total_allocated_bytes(), []
    for _ in batches_of_texts(table, Source(), ReadStatistics(), in_parts=False):
        held.append(pa.total_allocated_bytes() - before)
    assert len(held) == 12
    assert max(held) < 4 * BATCH_BYTES


def test_the_limit_on_a_document_holds_for_texts(tok, monkeypatch):
    monkeypatch.setattr("cnfmce._corpus.reading.MAX_DOCUMENT_BYTES", 100)
    with pytest.raises(InputError, match="the iterator holds a document of more than"):
        cnfmce.evaluate(tok, texts=["a" * 101])


def test_evaluate_takes_text_in_memory(tok, corpus, tmp_path):
    expected = cnfmce.evaluate(tok, corpus).drop(columns="input")
    table = datasets.Dataset.from_dict({"text": DOCUMENTS, "odd": [False, True] * 90})
    for given in ({"texts": DOCUMENTS, "html": tmp_path / "r.html"}, {"inputs": table}):
        assert cnfmce.evaluate(tok, **given).drop(columns="input").equals(expected)
    assert cnfmce.evaluate(tok, table, by="odd").documents.tolist() == [90, 90]
    assert "iterator: 180 documents" in (tmp_path / "r.html").read_text()
    with pytest.raises(InputError, match="give texts with texts="):
        cnfmce.evaluate(tok, DOCUMENTS)


def test_scan_inspect_and_refilter_give_what_their_commands_do(cli, corpus, tmp_path):
    trained = cnfmce.train(corpus, 600, False, keep_usage=True, output=tmp_path / "v")
    assert cnfmce.scan(corpus) == json.loads(cli("scan", corpus, "--json").out)
    assert cnfmce.inspect(tmp_path / "v") == json.loads(
        cli("inspect", tmp_path / "v", "--json").out
    )
    printed = cli(
        "refilter", tmp_path / "v", "-o", tmp_path / "w", "--vocab-size", 400, "--ban", "o"
    )
    for source in (trained, tmp_path / "v", cnfmce.Tokenizer.load(tmp_path / "v")):
        assert cnfmce.refilter(source, vocab_size=400, ban="o").fingerprint in printed.out


def test_a_function_of_files_refuses_records_by_their_type():
    with pytest.raises(cnfmce.InputError, match="only paths can be given here, not this list"):
        cnfmce.scan([{"text": "a"}])
