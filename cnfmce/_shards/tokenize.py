"""Encoding a corpus into shards, one for each task."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cnfmce._base.errors import InputError
from cnfmce._base.files import StoragePath, json_bytes
from cnfmce._base.settings import Settings, Source
from cnfmce._corpus.model import Split
from cnfmce._corpus.plan import Plan, prepare_corpus
from cnfmce._corpus.reading import read_splits
from cnfmce._corpus.statistics import ReadStatistics
from cnfmce._engines.spark.engine import engine_for_files
from cnfmce._engines.spark.jobs import collect, errors_for_the_driver
from cnfmce._mce.encoder import EncodingRules, MinCostEncoder, Tables, build_tables
from cnfmce._shards.formats import SHARD_PREFIX, ShardWriter, dtype_for
from cnfmce._vocabulary.folder import MANIFEST_FILE
from cnfmce._vocabulary.model import Vocabulary

log = logging.getLogger(__name__)

_SMALLEST_SHARD, _LARGEST_SHARD = 48 << 20, 1 << 30  # of text


def tokenize_corpus(
    vocabulary: Vocabulary,
    inputs: Any,
    settings: Settings,
    output: StoragePath,
    format: str,
    *,
    eos: str | None = None,
    overwrite: bool = False,
    spark: Any = None,
) -> dict[str, Any]:
    """Write the shards and then their manifest, which is returned."""
    writer = ShardWriter(output, format, dtype_for(format, len(vocabulary)), vocabulary.fingerprint)
    eos = vocabulary.end_of_text(eos)
    if eos is None:
        raise InputError(
            "the vocabulary has no end-of-text token: choose one with --eos-token, "
            "or add one with --special-token '<|endoftext|>=ID'"
        )
    plan = prepare_corpus(settings.sources_with(inputs), cut=False)
    _check_output(output, plan, overwrite)
    if any(source.weight > 1 for source in plan.sources):
        log.warning("weights apply to training only: each document is written once")
    tasks = plan.tasks(settings.resources.partitions or _shard_count(plan.text_bytes))
    tables = build_tables(vocabulary.tokens, vocabulary.encodable, vocabulary.missing_bytes)
    eos_id = vocabulary.special_tokens[eos]

    with engine_for_files(plan, settings.resources, spark) as engine:
        _clear(output, keep=set())
        shared = engine.share_tables(tables)
        rules = EncodingRules.of(vocabulary)
        work = partial(_write_shard, shared, rules, eos_id, plan.sources, writer)
        rdd = engine.context.parallelize(list(enumerate(tasks)), len(tasks)).map(work)
        try:
            results = collect(rdd, f"writing {format} shards")
            engine.settle([source_stats for _, source_stats in results])
        except InputError:
            _clear(output, keep=set())
            raise
        shards = [shard for shard, _ in results if shard]
        manifest = {
            "format": format,
            "dtype": writer.dtype,
            "fingerprint": vocabulary.fingerprint,
            "vocab_size": len(vocabulary),
            "eos_token": eos,
            "eos_id": eos_id,
            "documents": sum(shard["documents"] for shard in shards),
            "tokens": sum(shard["tokens"] for shard in shards),
            "shards": shards,
            "sources": [
                {"name": source.name, "paths": source.paths, **stats.to_json()}
                for source, stats in zip(plan.sources, engine.source_stats, strict=True)
            ],
            "skipped_files": plan.skipped,
        }
        _clear(output, keep={name for shard in shards for name in shard["files"]})
        (output / MANIFEST_FILE).write(json_bytes(manifest))
        log.info("wrote %s tokens to %s", f"{manifest['tokens']:,}", output)
    return manifest


def _shard_count(text_bytes: int) -> int:
    """It follows the corpus and not the cluster, so that the output is the same anywhere."""
    return -(-text_bytes // min(max(text_bytes // 512, _SMALLEST_SHARD), _LARGEST_SHARD)) or 1


def _is_shard(name: str) -> bool:
    """Drafts too, which a killed task leaves behind."""
    return bool(re.match(rf"\.?{SHARD_PREFIX}\d{{5,}}\.(parquet|bin|idx|ds)\b", name))


def _check_output(output: StoragePath, plan: Plan, overwrite: bool) -> None:
    names, folder = output.names_in_output(), output.real()
    if any(file.path.real().parent == folder for files in plan.files for file in files):
        raise InputError(f"{output} holds input files: write the shards to another folder")
    if MANIFEST_FILE in names and "shards" not in (output / MANIFEST_FILE).read_json():
        raise InputError(f"{output} holds another kind of {MANIFEST_FILE}: name another folder")
    if not overwrite and not all(_is_shard(name) or name.startswith(".") for name in names):
        raise InputError(f"{output} is not empty: name another folder, or use --overwrite")


def _clear(output: StoragePath, keep: set[str]) -> None:
    (output / MANIFEST_FILE).remove()
    for child in output.children():
        if _is_shard(child.path.name) and child.path.name not in keep:
            child.path.remove()


def _write_shard(
    tables: Callable[[], Tables],
    rules: EncodingRules,
    eos_id: int,
    sources: Sequence[Source],
    writer: ShardWriter,
    task: tuple[int, list[Split]],
) -> tuple[dict[str, Any] | None, list[ReadStatistics]]:
    encoding, source_stats = MinCostEncoder(tables(), rules), [ReadStatistics() for _ in sources]
    batches = read_splits(task[1], sources, source_stats, cut=False)
    encoded = (encoding.encode_documents(batch.documents, eos_id) for batch in batches)
    with errors_for_the_driver():
        shard = writer.write(task[0], ((ids.take_array(), cuts) for ids, cuts in encoded))
    return shard, source_stats
