"""Handing the digest to the engine, as a corpus for the later stages."""

from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import ceil

import numpy as np

from cnfmce._base.limits import usable_cores
from cnfmce._corpus.datatypes import Batch
from cnfmce._engines.protocol import Corpus
from cnfmce._training.digest.digest import Digest
from cnfmce._training.digest.levels import Entries, bag_of
from cnfmce._training.digest.sample import as_documents, words_in
from cnfmce._training.spec import VocabularySpec
from cnfmce._training.text import Digested, Material, Origin, Role, TextReader, Treatment

_BATCH_BYTES = 1 << 19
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
    version = spec.base.unicode_version
    batches = [batch for origin in digest.censuses for batch in _batches(digest, origin, version)]
    sizes = Counter[Role]()
    count = ceil(sum(len(batch.data) for batch in batches) / (4 * _BATCH_BYTES))
    tasks: list[list[Batch]] = [
        [] for _ in range(min(corpus.engine.cores, _MOST_TASKS, count or 1))
    ]
    loads = np.zeros((len(Role), len(tasks)), np.int64)
    for batch in sorted(batches, key=lambda batch: (batch.role, -len(batch.data))):
        task = loads[batch.role].argmin()
        tasks[task].append(Batch(batch))
        loads[batch.role, task] += len(batch.data)
        sizes[batch.role] += len(batch.data)
    reader = TextReader(replace(spec.markers, keep_secrets=True), treatments)  # none is left
    return Material(reader, corpus.engine.hold(tasks, sizes.total()), sizes, is_digest=True)


def _batches(digest: Digest, origin: Origin, unicode_version: str) -> Iterator[Digested]:
    if words := digest.entries.get((origin, "words")):
        yield from _in_batches(origin, Role.WORDS, words)
    if sample := digest.entries.get((origin, "sample")):
        step = digest.steps[origin, "sample"]
        counted_step = step * (_COUNTED_ONE_IN if len(sample.keys.data) > _FEWEST_TO_THIN else 1)
        yield from as_documents(origin, Role.COUNTED_TEXT, sample, step, counted_step, _BATCH_BYTES)
        yield from (text := list(as_documents(origin, Role.TEXT, sample, step, step, _BATCH_BYTES)))
        with ThreadPoolExecutor(cores := usable_cores()) as pool:
            shares = [text[number::cores] for number in range(cores)]
            bags = pool.map(partial(words_in, unicode_version=unicode_version), shares)
            yield from _in_batches(origin, Role.WORDS_OF_TEXT, *Entries.of(bag_of(bags)))


def _in_batches(origin: Origin, role: Role, words: Entries) -> Iterator[Digested]:
    keys = words.keys
    cuts = np.searchsorted(keys.offsets, np.arange(0, len(keys.data), _BATCH_BYTES))
    for first, stop in pairwise(np.unique([*cuts, len(keys)])):
        offsets, factors = keys.offsets[first : stop + 1], words.factors[first:stop]
        data, groups = keys.data[offsets[0] : offsets[-1]], np.arange(len(offsets))
        yield Digested(data, offsets - offsets[0], origin, role, groups, factors, None)
