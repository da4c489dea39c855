"""The BPE that `--against bpe` trains, so that a comparison is like with like."""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cnfmce._base.errors import require
from cnfmce._base.files import StoragePath
from cnfmce._base.hashing import key_of
from cnfmce._base.outputs.names import Output
from cnfmce._base.outputs.publishing import writing_file
from cnfmce._base.strings import Strings
from cnfmce._corpus.copies import copies_of, in_rounds
from cnfmce._corpus.datatypes import Batch
from cnfmce._corpus.groups import Group
from cnfmce._corpus.plan import Plan
from cnfmce._engines.progress import showing_progress
from cnfmce._evaluation.rivals.patterns import O200K
from cnfmce._training.markers import Markers
from cnfmce._vocabulary.foreign.names import byte_level_name
from cnfmce._vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

BPE = "bpe"
_BYTES = 256
_TEXTS_IN_MEMORY = 1024
_LONGEST_TEXT = 200_000  # characters. A million spaces overflow the stack of rustbpe's pattern.
_MERGES_DONE = re.compile(r"\((\d+)/(\d+) merges\)")  # in rustbpe's log


@dataclass(frozen=True)
class BpeOnMixture:
    """This is a BPE that learns from a corpus as a training does.

    It has the same samples and weights, and its text is cut at the same markers and secrets.
    """

    plan: Plan
    weights: Mapping[tuple[str, str | None], float]  # by source and group, if not the source's own
    keep_secrets: bool
    kept_in: StoragePath | None

    def __call__(self, like: Vocabulary) -> bytes:
        markers = Markers.of(like, keep_secrets=self.keep_secrets)
        sizes = len(like), len(like.encodable)
        key = key_of(self.plan.identity, self.weights, markers, sizes, O200K)
        file = self.kept_in
        if file and file.exists() and key.encode() in (data := file.read()):
            log.info(f"using the BPE in {file}")
            return data
        data = train_bpe(like, markers.without(self._batches()), key)
        if file:
            with writing_file(file, Output.BPE) as stream:
                stream.write(data)
        return data

    def _batches(self) -> Iterator[Batch]:
        """Yield each document as often as its weight says, since the trainer takes no weights."""
        sources = self.plan.sources
        weights = [*self.weights.values()] or [source.weight for source in sources]
        are_whole = all(weight == int(weight) for weight in weights)
        unit = math.gcd(*map(int, weights)) if are_whole else min(max(weights), 1)
        with showing_progress("the BPE is reading") as show:
            for batch in self.plan.batches():
                show(batch.section, len(self.plan.sections))
                source, documents = sources[batch.source], batch.documents
                group = documents.name if isinstance(documents, Group) else None
                weight = self.weights.get((source.name, group), source.weight)
                for chosen in in_rounds(copies_of(batch, weight / unit, seed=0)):
                    texts = Strings(documents.data, documents.offsets)  # a Group has no `take`
                    yield batch._replace(documents=texts.take(chosen))


def train_bpe(like: Vocabulary, batches: Iterable[Strings], key: str = "") -> bytes:
    """Train a byte-level BPE with o200k's split pattern, and return its tokenizer.json.

    It has the size of `like`, and as many ids that text never gets.
    `key` goes into a comment in the pattern, which is the one place that the format has for it.
    """
    trainer = require("rustbpe", "rivals", "--against bpe").Tokenizer()
    library = require("tokenizers", "rivals", "--against bpe")
    size = max(len(like.encodable), _BYTES)
    with _showing_merges(f"training a BPE of {len(like):,} tokens"):
        trainer.train_from_iterator(_texts(batches), size, _TEXTS_IN_MEMORY, O200K)
    ids = {byte_level_name(bytes(token)): id for token, id in trainer.get_mergeable_ranks()}
    bpe = _as_tokenizer(library, ids, f"(?#cnfmce {key}){O200K}")
    bpe.add_special_tokens([f"<|special_{id}|>" for id in range(len(like) - size)])
    if bpe.get_vocab_size() < len(like):
        log.warning(
            f"the BPE has only {bpe.get_vocab_size():,} of {len(like):,} tokens, since its text "
            "has too few different words: give it the text that the vocabulary was trained on"
        )
    return str(bpe.to_str()).encode()


def _texts(batches: Iterable[Strings]) -> Iterator[str]:
    for text in (document.decode() for batch in batches for document in batch):
        yield from (text[at : at + _LONGEST_TEXT] for at in range(0, len(text), _LONGEST_TEXT))
    log.info("the BPE has read its text, and is merging pairs")


def _as_tokenizer(library: Any, ids: dict[str, int], pattern: str) -> Any:
    """rustbpe gives only the tokens, in order. As in tiktoken, any two that spell one merge."""
    halves = ((name[:at], name[at:]) for name in ids for at in range(1, len(name)))
    merges = [(left, right) for left, right in halves if left in ids and right in ids]
    bpe, stages = library.Tokenizer(library.models.BPE(ids, merges)), library.pre_tokenizers
    bpe.pre_tokenizer = stages.Sequence(
        [
            stages.Split(library.Regex(pattern), "isolated"),
            stages.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    bpe.decoder = library.decoders.ByteLevel()
    return bpe


@contextmanager
def _showing_merges(title: str) -> Iterator[None]:
    """Turn rustbpe's log into progress."""

    def pass_on(record: logging.LogRecord) -> bool:
        merges = _MERGES_DONE.search(record.getMessage())
        show(*map(int, merges.groups() if merges else (0, 0)))
        return False

    theirs = logging.getLogger("rustbpe")
    theirs.setLevel(logging.INFO)
    theirs.addFilter(pass_on)
    try:
        with showing_progress(title) as show:
            yield
    except SystemError as error:  # rustbpe wraps a Ctrl-C that arrives while it logs
        raise error.__cause__ or error from None
    finally:
        theirs.removeFilter(pass_on)
