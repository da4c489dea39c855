"""The columns of an evaluation's tables."""

from typing import NamedTuple


class Column(NamedTuple):
    heading: str
    figure: str
    style: str = ""
    meaning: str = ""


NAMES = (
    Column("tokenizer", "tokenizer"),
    Column(
        "encoder",
        "encoder",
        "",
        "mce is min-cost encoding. A rival also runs under its own library.",
    ),
)
COMPRESSION = (
    Column(
        "bytes / token", "bytes_per_token", ".3f", "Bytes of UTF-8 in a token. More is cheaper."
    ),
    Column("chars / token", "chars_per_token", ".3f", "Characters in a token."),
    Column("tokens / 1k chars", "tokens_per_1000_chars", ".1f", "Tokens for 1,000 characters."),
    Column(
        "our gain",
        "gain",
        "+.1%",
        "How much more text the first tokenizer fits in a token than this row.",
    ),
    Column(
        "vocab used",
        "vocab_used",
        ".1%",
        "The ids that occur in this text. It grows with the text.",
    ),
    Column("single byte", "single_byte_share", ".1%", "The text's tokens that are one byte long."),
    Column(
        "phrases", "phrase_share", ".1%", "The text's tokens that a BPE's split pattern would cut."
    ),
    Column("Rényi", "renyi_efficiency", ".3f", "How evenly the ids are used. 1 is perfectly even."),
    Column("agrees", "byte_agreement", ".1%", "The bytes that a rival's two encoders cut alike."),
    Column("round trip", "round_trips", "", "Whether decoding gave back every document exactly."),
)
RISKS = (
    Column(
        "byte fallback",
        "byte_fallback_share",
        ".1%",
        "The text's tokens that are a fragment of a character.",
    ),
    Column(
        "torn / 1k words",
        "torn_words",
        ".1f",
        "Words that are cut inside while one of their ends lies inside a token, as in “ ca|t.”.",
    ),
    Column(
        "indent tokens",
        "indent_tokens",
        ",",
        "The different tokens that start a line with an indent of 8 spaces. 1 is the fewest.",
    ),
    Column(
        "operators alone",
        "operators_alone",
        ".1%",
        "Signs such as = and + whose token holds no letter or digit. Here higher is better.",
    ),
    Column(
        "word ends in a token",
        "word_ends_in_token",
        ".1%",
        "Word ends at which a prompt's ids change when the text goes on.",
    ),
    Column(
        "continuation wrong",
        "continuations_wrong",
        ".1%",
        "The same, when only the next word follows, as in a test harness.",
    ),
    Column(
        "continuation empty",
        "continuations_empty",
        ".1%",
        "Next words that add no id, so that a harness scores them as certain.",
    ),
    Column(
        "choices unstable",
        "choices_unstable",
        ".0%",
        "The choices A to D that change the ids of “Answer:”.",
    ),
    Column(
        "chat prompt unstable",
        "chat_prompts_unstable",
        ".1%",
        "Replies that change the ids of the line “assistant” before them.",
    ),
    Column(
        "numbers irregular",
        "numbers_irregular",
        ".1%",
        "Numbers that are cut otherwise than when they stand alone.",
    ),
)
