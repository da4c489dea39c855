"""Encoding a corpus into shards, from the first check to the manifest."""

import logging
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

from cnfmce._base.errors import RowsChangedError
from cnfmce._base.files import StoragePath, map_requests
from cnfmce._base.outputs.names import Output
from cnfmce._base.outputs.ownership import Target, check_folder
from cnfmce._base.outputs.publishing import Publication
from cnfmce._base.outputs.receipts import Checksums
from cnfmce._base.settings import Settings
from cnfmce._chats.examples import ChatTokenizer
from cnfmce._corpus.plan import prepare_corpus
from cnfmce._engines import InMemory
from cnfmce._engines.protocol import Engine
from cnfmce._mce.encoder import EncodingRules, build_tables
from cnfmce._shards.encoding import ChatEncoding, TextEncoding
from cnfmce._shards.in_order import InOrder
from cnfmce._shards.layout import TRAIN, check_folders, check_source_names, needed_names
from cnfmce._shards.manifest import describe_shards
from cnfmce._shards.mixing import Mixer
from cnfmce._shards.options import ShardOptions
from cnfmce._shards.planning import ShardPlan
from cnfmce._shards.resuming import ShardFolder
from cnfmce._shards.shuffling import KeyedInput, Shuffled
from cnfmce._shards.writing import ShardWriter
from cnfmce._vocabulary.folder import check_outside_store
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_FURTHER_READINGS = 2  # of a DataFrame that came out otherwise after an executor was lost


def tokenize_corpus(
    engine: Engine,
    vocabulary: Vocabulary | ChatTokenizer,
    inputs: Any,
    settings: Settings,
    options: ShardOptions,
    output: StoragePath,
    overwrite: bool,
) -> dict[str, Any]:
    """Write the shards that are not finished yet, and then the manifest, which is returned."""
    check_outside_store(output)
    target = Target(output, Output.SHARDS, needed_names(options, []), overwrite)
    check_folder(target, None)
    if isinstance(vocabulary, ChatTokenizer):
        settings = settings.for_chats(vocabulary.renderer.document, options.allow_special)
    job = _Tokenizing(engine, vocabulary, settings, options, target)
    manifest = job.on_memory(inputs) if isinstance(inputs, InMemory) else job.on_files(inputs)
    for split in (name for name, counts in manifest["splits"].items() if not counts["documents"]):
        log.warning(f"no document went to the split {split}: change --validation or the weights")
    for source in manifest["sources"]:
        if not source["splits"][TRAIN]["documents"]:
            log.warning(f"the source {source['name']} gave no document for training")
    log.info(f"wrote {manifest['tokens']:,} tokens to {output}")
    return manifest


@dataclass(frozen=True)
class _Tokenizing:
    engine: Engine
    vocabulary: Vocabulary | ChatTokenizer
    settings: Settings
    options: ShardOptions
    target: Target

    def on_files(self, inputs: Any) -> dict[str, Any]:
        options, resources = self.options, self.settings.resources
        sources = self.settings.sources_with(inputs)
        if options.by_source:
            check_source_names([source.name for source in sources], options)
        found = prepare_corpus(sources, in_parts=False)
        plan = ShardPlan(
            found.sources, found.files, found.skipped, found.in_parts, options, resources.partitions
        )
        mixer = Mixer(plan.sources, options)
        target = self._checked_target(mixer, [file.path for files in plan.files for file in files])
        if not options.mix and not options.by_source and any(s.weight != 1 for s in sources):
            log.warning(
                "each document is written once: --mix repeats it as its source's weight says"
            )
        if not options.shuffle:
            return self._write(InOrder(self.engine, plan, mixer), target, found.manifest_entries())
        keyed = [
            KeyedInput(section.source, section.text_bytes, key)
            for section, key in zip(plan.sections, plan.keys, strict=True)
        ]
        corpus = self.engine.read_files(plan, cache=False)
        return self._write(
            Shuffled(corpus, keyed, mixer, resources), target, found.manifest_entries()
        )

    def on_memory(self, given: InMemory, readings: int = _FURTHER_READINGS) -> dict[str, Any]:
        """Write shards from a corpus without files.

        Nothing says that the corpus is the same as before, so this never resumes.
        """
        corpus = given.open(self.engine, self.settings, in_parts=False, ordered=True)
        mixer = Mixer(corpus.sources, self.options)
        keyed = [KeyedInput(0, corpus.text_bytes, uuid.uuid4().hex)]
        job = Shuffled(corpus, keyed, mixer, self.settings.resources)
        try:
            return self._write(job, self._checked_target(mixer, []), {"skipped_files": {}})
        except RowsChangedError:
            if not readings:
                raise
        log.warning("the DataFrame came out otherwise when it was computed again: starting afresh")
        return self.on_memory(given, readings - 1)

    def _checked_target(self, mixer: Mixer, inputs: Sequence[StoragePath]) -> Target:
        target = replace(self.target, names=needed_names(self.options, mixer.destinations))
        check_folders(target.folder, target.names, inputs)
        check_folder(target, None)
        return target

    def _write(
        self, job: InOrder | Shuffled, target: Target, of_files: dict[str, Any]
    ) -> dict[str, Any]:
        encoding = self._share_encoding()  # which may start Spark, and fail
        publication = Publication.begin(target, Checksums(partial(_map_files, self.engine)))
        folder, claim = ShardFolder(publication), publication.claim
        writer = ShardWriter(encoding, self.options, claim, publication.is_replacing)
        with claim.kept_for_resuming():
            tasks, source_stats = job.write(folder, writer)
        shards = [shard for done in tasks for shard in done.shards]
        manifest = describe_shards(job.mixer, shards, source_stats) | of_files
        folder.finish(tasks, manifest)
        return manifest

    def _share_encoding(self) -> TextEncoding | ChatEncoding:
        vocabulary = self.vocabulary
        if isinstance(vocabulary, ChatTokenizer):
            return ChatEncoding(self.engine.share(vocabulary))
        tables = build_tables(vocabulary.tokens, vocabulary.encodable, vocabulary.missing_bytes)
        rules = EncodingRules.of(vocabulary)
        return TextEncoding(self.engine.share_tables(tables), rules, self.options)


def _map_files(
    engine: Engine, read: Callable[[StoragePath], str], files: Sequence[StoragePath]
) -> list[str]:
    """Read the files on all cores, since shards may be too large for the driver to read alone."""
    size = ceil(len(files) / engine.cores)
    groups = [files[start : start + size] for start in range(0, len(files), size)]
    results = engine.map("checking the shards that are there", partial(map_requests, read), groups)
    return [result for group in results for result in group]
