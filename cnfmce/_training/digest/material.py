"""Handing the digest to the engine, as a corpus for the later stages."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from cnfmce._base.limits import usable_cores
from cnfmce._base.strings import Integers
from cnfmce._corpus.datatypes import Batch
from cnfmce._engines.protocol import Corpus
from cnfmce._training.digest.digest import Digest
from cnfmce._training.digest.levels import Entries, bag_of
from cnfmce._training.digest.sample import as_documents, words_in
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.text import Digested, Material, Origin, Role, TextReader, Treatment

_BATCH_BYTES, _SMALLEST_TASK_BYTES = 1 << 19, 1 << 21
# Phrases that get chosen are common, so a part of a large sample is enough to find them.
_COUNTED_ONE_IN, _FEWEST_TO_THIN = 4, 8 << 20  # bytes
_MOST_TASKS = 64  # each one sends tables of the raw vocabulary's size


def material_of(
    corpus: Corpus, digest: Digest, spec: VocabularySpec, treatments: Mapping[Origin, Treatment]
) -> Material:
    if not spec.reads_once:
        return Material(
            TextReader(spec.markers, treatments), corpus, {Role.TEXT: corpus.text_bytes}
        )
    reader = TextReader(replace(spec.markers, keep_secrets=True), treatments)  # none is left
    batches = [batch for origin in digest.censuses for batch in _batches(digest, origin, spec)]
    text_bytes = sum(len(batch.data) for batch in batches)
    count = min(corpus.engine.cores, _MOST_TASKS, ceil(text_bytes / _SMALLEST_TASK_BYTES) or 1)
    tasks: list[list[Batch]] = [[] for _ in range(count)]
    loads = defaultdict[Role, Integers](lambda: np.zeros(count, np.int64))
    for batch in sorted(batches, key=lambda batch: -len(batch.data)):
        task = loads[batch.role].argmin()
        tasks[task].append(Batch(batch))
        loads[batch.role][task] += len(batch.data)
    sizes = Counter({Role.COUNTED_WORDS: 0})
    for roles, load in loads.items():
        sizes.update(dict.fromkeys(roles, int(load.sum())))
    return Material(reader, corpus.engine.hold(tasks, text_bytes), sizes)


def _batches(digest: Digest, origin: Origin, spec: VocabularySpec) -> Iterator[Digested]:
    step = digest.steps.get((origin, "sample"), 1)
    if words := digest.entries.get((origin, "words")):
        is_measured = Role.WORDS if step > 1 else Role(0)
        yield from _in_batches(origin, Role.COUNTED_WORDS | is_measured, words)
    if not (sample := digest.entries.get((origin, "sample"))):
        return
    role = Role.SAMPLE if step > 1 else Role.TEXT
    if len(sample.keys.data) > _FEWEST_TO_THIN:
        thinned = step * _COUNTED_ONE_IN
        yield from as_documents(origin, Role.COUNTED_TEXT, sample, step, thinned, _BATCH_BYTES)
    else:
        role |= Role.COUNTED_TEXT
    yield from (text := list(as_documents(origin, role, sample, step, step, _BATCH_BYTES)))
    if step > 1:
        with ThreadPoolExecutor(cores := usable_cores()) as pool:
            shares = [text[number::cores] for number in range(cores)]
            bags = pool.map(partial(words_in, spec), shares)
            yield from _in_batches(origin, Role.WORDS_OF_SAMPLE, *Entries.of(bag_of(bags)))


def _in_batches(origin: Origin, role: Role, words: Entries) -> Iterator[Digested]:
    for first, keys in words.keys.runs(_BATCH_BYTES):
        groups, factors = np.arange(len(keys) + 1), words.factors[first : first + len(keys)]
        yield Digested(keys.data, keys.offsets, origin, role, groups, factors, None)
