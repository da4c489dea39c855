"""Encoding a corpus into shards, one for each task."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from math import ceil
from typing import Any

import numpy as np

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath
from cnfmce._base.outputs.claims import check_folder
from cnfmce._base.outputs.names import Output
from cnfmce._base.settings import Settings, Source
from cnfmce._base.strings import Integers
from cnfmce._base.version import __version__
from cnfmce._corpus.model import Split
from cnfmce._corpus.plan import Plan, prepare_corpus
from cnfmce._corpus.reading import read_splits
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.protocol import Engine, report_statistics, total_statistics
from cnfmce._engines.stopping import until_stopped
from cnfmce._mce.encoder import EncodingRules, MinCostEncoder, Tables, build_tables
from cnfmce._shards.formats import FORMATS, Encoded, ShardLayout, shard_stem
from cnfmce._shards.options import ShardOptions
from cnfmce._shards.resuming import Shard, ShardFolder, file_names
from cnfmce._vocabulary.folder import check_outside_store
from cnfmce._vocabulary.model import Vocabulary

log = logging.getLogger(__name__)

_SMALLEST_SHARD, _LARGEST_SHARD = 48 << 20, 1 << 30  # bytes of text
_USUAL_SHARD_COUNT = 512


def tokenize_corpus(
    engine: Engine,
    vocabulary: Vocabulary,
    inputs: Any,
    settings: Settings,
    options: ShardOptions,
    output: StoragePath,
    overwrite: bool,
) -> dict[str, Any]:
    """Write the shards that are not finished yet, and then the manifest, which is returned."""
    plan = prepare_corpus(settings.sources_with(inputs), cut=False)
    tasks = plan.tasks(settings.resources.partitions or _shard_count(plan.text_bytes))
    names = file_names(options.format, len(tasks))
    _check_apart(plan, output)
    check_outside_store(output)
    check_folder(output, Output.SHARDS, names, overwrite=overwrite)
    if any(source.weight > 1 for source in plan.sources):
        log.warning("weights apply to training only: each document is written once")

    tables = build_tables(vocabulary.tokens, vocabulary.encodable, vocabulary.missing_bytes)
    rules = EncodingRules.of(vocabulary)
    shared_tables = engine.share_tables(tables)  # which may start Spark, and fail
    folder = ShardFolder.take(output, names, overwrite=overwrite)
    write = _ShardWriter(shared_tables, rules, options, plan.sources, folder)
    finished = folder.resume([write.key_of(splits) for splits in tasks])
    rest = {number: splits for number, splits in enumerate(tasks) if number not in finished}
    written = engine.map(f"writing {options.format} shards", write, list(rest.items()))
    finished |= zip(rest, written, strict=True)
    shards = [finished[number] for number in range(len(tasks))]
    source_stats = total_statistics(plan.sources, (shard.source_stats for shard in shards))
    report_statistics(plan.sources, source_stats)
    manifest = _manifest(plan, options, shards, source_stats)
    folder.finish(shards, manifest)
    log.info(f"wrote {manifest['tokens']:,} tokens to {output}")
    return manifest


@dataclass(frozen=True)
class _ShardWriter:
    """Each file appears whole, and every attempt at a task writes the same bytes."""

    tables: Callable[[], Tables]
    rules: EncodingRules
    options: ShardOptions
    sources: Sequence[Source]
    folder: ShardFolder

    def __call__(self, task: tuple[int, list[Split]]) -> Shard:
        number, splits = task
        encoder = MinCostEncoder(self.tables(), self.rules)
        source_stats = [ReadStatistics() for _ in self.sources]
        batches = until_stopped(read_splits(splits, self.sources, source_stats, cut=False))
        encoded = (self.options.encode(encoder, batch.documents) for batch in batches)
        sizes, lengths = self._write_files(shard_stem(number), encoded)
        shard = Shard(sizes, len(lengths), int(lengths.sum()), source_stats)
        self.folder.record(number, self.key_of(splits), shard)
        return shard

    def key_of(self, splits: list[Split]) -> str:
        """It changes with all that decides one shard, and not with the inputs of the others."""
        parts = (__version__, splits, [source.sample for source in self.sources], self.options)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def _write_files(self, stem: str, encoded: Encoded) -> tuple[dict[str, int], Integers]:
        """The sizes of the files, and the number of ids in each document."""
        batches, options = iter(encoded), self.options
        if (first := next(batches, None)) is None:
            return {}, np.zeros(0, np.int64)
        layout = ShardLayout(options.format, options.dtype, options.tokenizer_name)
        name = stem + FORMATS[options.format][0]
        with self.folder.claim.create(self.folder.place_of(name)) as file:
            lengths = layout.write_ids(file, chain([first], batches))
            sizes = {name: file.seek(0, os.SEEK_END)}
        for extension, data in layout.indexes(lengths).items():
            self.folder.claim.write(self.folder.place_of(stem + extension), data)
            sizes[stem + extension] = len(data)
        return sizes, lengths


def _shard_count(text_bytes: int) -> int:
    """It follows the corpus and not the cluster, so that the output is the same anywhere."""
    shard_bytes = min(max(text_bytes // _USUAL_SHARD_COUNT, _SMALLEST_SHARD), _LARGEST_SHARD)
    return max(1, ceil(text_bytes / shard_bytes))


def _check_apart(plan: Plan, output: StoragePath) -> None:
    folder = output.real()
    if any(file.path.real().parent == folder for files in plan.files for file in files):
        raise InputError(f"{output} holds input files: write the shards to another folder")


def _manifest(
    plan: Plan, options: ShardOptions, shards: list[Shard], source_stats: list[ReadStatistics]
) -> dict[str, Any]:
    return asdict(options) | {
        "documents": sum(shard.documents for shard in shards),
        "tokens": sum(shard.tokens for shard in shards),
        "shards": [
            {"files": list(shard.sizes), "documents": shard.documents, "tokens": shard.tokens}
            for shard in shards
            if shard.sizes
        ],
        "sources": [
            {"name": source.name, "paths": list(source.paths), **stats.to_json()}
            for source, stats in zip(plan.sources, source_stats, strict=True)
        ],
        "skipped_files": plan.skipped,
    }
