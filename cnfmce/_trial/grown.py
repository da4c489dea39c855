"""The trial of a grown tokenizer: the same fine-tuning with and without its new tokens."""

import heapq
import logging
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cnfmce._base.errors import InputError, require
from cnfmce._base.files import as_path
from cnfmce._base.outputs.names import CONFIG_FILE
from cnfmce._base.settings import Settings, Source
from cnfmce._base.settings.writing import GrownTrial
from cnfmce._chats.examples import ChatTokenizer, Example
from cnfmce._chats.loading import load_in_transformers, model_chat_tokenizer, read_model_files
from cnfmce._chats.rendering import Exchange, exchanges_in, key_in
from cnfmce._chats.runs import RUNS_KEY
from cnfmce._corpus.plan import prepare_corpus
from cnfmce._growing.grow import ORIGIN_FILE
from cnfmce._growing.sampling import hash_of_chat, is_held_back
from cnfmce._tokenizer import Tokenizer
from cnfmce._trial.results import CONFIDENCE, duration

if TYPE_CHECKING:
    from cnfmce._trial.answering import FineTuning, Outcome, Question

log = logging.getLogger(__name__)

OWN, GROWN = "its own", "grown"
_CHATS_READ = 20_000  # or twice those that a model trains on
_MOST_QUESTIONS = 1000
_STEPS_TIMED = 3
_MIGHT_DIFFER = 4  # questions. Then none right in 40 gives about the exact binomial interval
_TOO_FEW_EXACT = 0.1


class Chat(NamedTuple):
    record: bytes  # rendered
    asked: Exchange  # one of its replies, so that the questions are independent


@dataclass(frozen=True)
class Chats:
    tokenizer: ChatTokenizer  # the grown one
    training: list[bytes]
    questions: "list[Question]"

    @classmethod
    def read(
        cls, grown: str, inputs: Any, heldout: Sequence[str], settings: Settings, examples: int
    ) -> "Chats":
        """Without `heldout`, the questions are from the chats that `grow` held back."""
        from cnfmce._trial.answering import Question

        tokenizer = model_chat_tokenizer(load_in_transformers(read_model_files(grown), grown), None)
        settings = settings.for_chats(tokenizer.renderer.document)
        chats = _read(settings.sources_with(inputs), max(_CHATS_READ, 2 * examples))
        unseen = settings.heldout_with(heldout)
        held = [(key, chat) for key, chat in chats if is_held_back(key)]
        asked = dict(_read(unseen, _MOST_QUESTIONS) if unseen else held)
        training = [chat.record for key, chat in chats if key not in asked]
        if len(asked) < 2 or not training:
            raise InputError(
                f"a trial needs more different chats: {len(asked):,} are held out, and "
                f"{len(training):,} others are left to train on"
            )
        exchanges = [chat.asked for chat in asked.values()][:_MOST_QUESTIONS]
        prompts = tokenizer.encoder.encode([exchange.prompt for exchange in exchanges])
        questions = map(Question, prompts, tokenizer.encoder.encode_replies(exchanges))
        return cls(tokenizer, training, list(questions))

    def examples(self, arm: str, count: int, seed: int) -> list[Example]:
        """A seed picks the same chats for both arms."""
        chats = random.Random(seed).sample(self.training, min(count, len(self.training)))
        tokenizer = self.tokenizer if arm == GROWN else replace(self.tokenizer, runs={})
        return list(tokenizer.examples(chats))


def is_grown(vocab: Any) -> bool:
    if isinstance(vocab, Tokenizer):
        return False
    config = as_path(vocab) / CONFIG_FILE
    return config.exists() and f'"{RUNS_KEY}"'.encode() in config.read()


def run_grown_trial(
    grown: str, inputs: Any, heldout: Sequence[str], settings: Settings, options: GrownTrial
) -> list[dict[str, Any]]:
    """Return a row for the model's own tokenizer, and one for the grown one."""
    origin = as_path(grown) / ORIGIN_FILE
    if not options.model and not origin.exists():
        raise InputError(f"{grown} does not say which model it was grown from: give --model")
    model = options.model or origin.read().decode().removesuffix("\n")
    for library in ("trl", "peft", "scipy"):
        require(library, "grow", "the trial of a grown tokenizer")
    from cnfmce._trial.answering import FineTuning

    chats = Chats.read(grown, inputs, heldout, settings, options.examples)
    tuning = FineTuning(model, options.learning_rate, options.lora)
    tokenizers = {OWN: model, GROWN: grown}
    seconds = options.seeds * _seconds_for_a_seed(tuning, chats, options.examples)
    log.info(
        f"{2 * options.seeds} fine-tunings of {model} on "
        f"{min(options.examples, len(chats.training)):,} chats, each with "
        f"{len(chats.questions):,} questions, will take about {duration(seconds)}"
    )
    outcomes: dict[str, list[Outcome]] = {OWN: [], GROWN: []}
    for seed in range(options.seeds):
        for arm, tokenizer in tokenizers.items():
            examples = chats.examples(arm, options.examples, seed)
            outcomes[arm].append(found := tuning.run(tokenizer, examples, chats.questions, seed))
            log.info(f"{arm}, seed {seed}: {np.mean(found.is_exact):.1%} exact")
    rows = rows_of(outcomes)
    if rows[0]["exact"] < _TOO_FEW_EXACT:
        log.warning(
            "the model hardly ever answers exactly even with its own tokenizer, so this trial "
            "cannot show a loss: raise --examples or --learning-rate, or judge the answers yourself"
        )
    return rows


def _read(sources: Sequence[Source], most: int) -> list[tuple[bytes, Chat]]:
    """Read a fixed sample of the chats, each with the hash that `grow` knows it by."""
    batches = prepare_corpus(sources, in_parts=False).batches()
    records = (record for batch in batches for record in batch.documents)
    rng, chats = random.Random(0), []
    for record in heapq.nsmallest(most, records, key=key_in):
        if exchanges := list(exchanges_in(record)):
            chats.append((hash_of_chat(exchanges[-1]), Chat(record, rng.choice(exchanges))))
    return chats


def _seconds_for_a_seed(tuning: "FineTuning", chats: Chats, count: int) -> float:
    """Time a few steps and answers with the model's own tokenizer, and scale them by the tokens."""
    from cnfmce._trial.answering import BATCH, batches_of

    own, grown = (chats.examples(arm, count, 0) for arm in (OWN, GROWN))
    timed = own[: _STEPS_TIMED * BATCH]
    batches = batches_of(chats.questions)
    asked = [chats.questions[number] for number in batches[len(batches) // 2]]
    found = tuning.run(tuning.model, timed, asked, 0)
    sizes = [sum(len(example.labels) for example in some) for some in (timed, own, grown)]
    one_arm = found.answering_seconds * len(chats.questions) / len(asked)
    both_arms = sizes[1] + sizes[2]
    return found.training_seconds * both_arms / sizes[0] + one_arm * both_arms / sizes[1]


def rows_of(outcomes: "Mapping[str, Sequence[Outcome]]") -> list[dict[str, Any]]:
    exact = {arm: np.array([run.is_exact for run in runs], float) for arm, runs in outcomes.items()}
    changes = exact[GROWN] - exact[OWN]
    return [
        {
            "tokenizer": arm,
            "questions": changes.shape[1],
            "exact": float(exact[arm].mean()),
            "exact_interval": _interval(exact[arm], 0),
            "by_seed": exact[arm].mean(1).tolist(),
            "change": float(changes.mean()) if arm == GROWN else None,
            "change_interval": _interval(changes, -1) if arm == GROWN else None,
            **{
                name: float(np.mean([getattr(run, name) for run in runs]))
                for name in ("tokens", "training_seconds", "answering_seconds")
            },
        }
        for arm, runs in outcomes.items()
    ]


def _interval(scores: Any, lowest: float) -> list[float]:
    """From seeds by questions. It covers the luck of both, by Welch's rule.

    Even if all scores agree, a few more questions might not have.
    """
    from scipy.stats import t

    seeds, questions = scores.shape
    parts = [
        (max(scores.mean(0).var(ddof=1), _MIGHT_DIFFER / questions) / questions, questions - 1)
    ]
    parts += [(scores.mean(1).var(ddof=1) / seeds, seeds - 1)] if seeds > 1 else []
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / count for part, count in parts)
    ends = t.interval(CONFIDENCE, freedom, scores.mean(), variance**0.5)
    return [float(end) for end in np.clip(ends, lowest, 1)]


def table_of_answers(rows: Sequence[dict[str, Any]]) -> list[list[str]]:
    def cell(row: dict[str, Any], name: str, form: str) -> str:
        if row[name] is None:
            return ""
        share, low, high = (100 * value for value in (row[name], *row[f"{name}_interval"]))
        return f"{share:{form}} ({low:{form}} to {high:{form}})"

    headings = ["tokenizer", f"exact, % of {rows[0]['questions']:,}", "change, in points"]
    return [[*headings, "tokens in an answer", "training, s", "answering, s"]] + [
        [row["tokenizer"], cell(row, "exact", ".1f"), cell(row, "change", "+.1f")]
        + [f"{row[name]:.1f}" for name in ("tokens", "training_seconds", "answering_seconds")]
        for row in rows
    ]
