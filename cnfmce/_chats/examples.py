"""Training examples, in which only the replies have labels."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from cnfmce._base.batching import batched
from cnfmce._chats.encoders import TextEncoder
from cnfmce._chats.rendering import Exchange, Renderer, exchanges_in
from cnfmce._chats.runs import Run, RunEncoder, spelled_lists

NO_LABEL = -100  # PyTorch's loss skips it
_CHARACTERS = 1 << 20  # that are encoded at a time


class Example(NamedTuple):
    chat: int  # its place among the chats that were given
    input_ids: list[int]
    labels: list[int]


@dataclass(frozen=True)
class ChatTokenizer:
    renderer: Renderer
    encoder: TextEncoder
    runs: Mapping[int, Run]  # by id, if the tokenizer was grown
    size: int
    fingerprint: str

    def exchanges(self, chats: Iterable[bytes]) -> Iterator[tuple[list[int], list[Exchange]]]:
        """Give some exchanges at a time, with the places of their chats, which are rendered."""
        numbered = ((at, one) for at, chat in enumerate(chats) for one in exchanges_in(chat))
        for some in batched(numbered, lambda pair: pair[1].stop - pair[1].known, _CHARACTERS):
            yield [number for number, _ in some], [exchange for _, exchange in some]

    def examples(self, chats: Iterable[bytes]) -> Iterator[Example]:
        """A reply joins the example before it only if its prompt starts with those very ids.

        So a chat is one example, unless a server would give an earlier reply other ids than the
        model wrote: because the reply has grown tokens, or the template drops its reasoning.
        """
        last, is_as_served = None, False
        for numbers, exchanges in self.exchanges(chats):
            news = self.encoder.encode_spans([(e.text, e.known, e.start) for e in exchanges])
            replies = self.encoder.encode_spans([(e.text, e.start, e.stop) for e in exchanges])
            written = self._with_runs([reply.ids for reply in replies])
            for at, (exchange, (prompt, is_clean)) in enumerate(zip(exchanges, news, strict=True)):
                if not (last and exchange.known and is_as_served and is_clean):
                    if last:
                        yield last
                    last = Example(numbers[at], [], [])
                    prompt = self.encoder.encode([exchange.prompt])[0] if exchange.known else prompt
                last.input_ids.extend(prompt + written[at])
                last.labels.extend([NO_LABEL] * len(prompt) + written[at])
                is_as_served = replies[at] == (written[at], True)
        if last:
            yield last

    def _with_runs(self, replies: list[list[int]]) -> list[list[int]]:
        if not self.runs:
            return replies
        ids, offsets = self._run_encoder.encode(spelled_lists(replies))
        ids[ids >= self.size] += min(self.runs) - self.size  # the encoder numbers its runs last
        return [ids[start:stop].tolist() for start, stop in pairwise(offsets)]

    @cached_property
    def _run_encoder(self) -> RunEncoder:
        return RunEncoder(self.size, list(self.runs.values()))
