"""Nothing private becomes a token: secrets, copied sentences, and what a ban names."""

import json
import random
import string

import pyarrow.parquet as pq
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from support import contents_of, prose, tokens_of, train_in_process, write_jsonl

import cnfmce
from cnfmce import InputError, Tokenizer
from cnfmce._base.strings import Strings
from cnfmce._kernels import SECRET_KINDS, SecretFinder
from cnfmce._mce.units import units_for

EMAIL, KEY, PASSWORD, PHONE = SECRET_KINDS
SECRETS = [  # with the text around each
    (EMAIL, "Write to <", "Zeb.Quartz+x@mail.wyvex-corp.co.uk", ">."),
    (EMAIL, "请写信给", "иван.щукин@wyvex.ru", "好吗"),
    (EMAIL, "Пишите: ", "щукин@почта.рф", ", "),
    (KEY, "use ", "sk-live-qzxvwjhcyuqzxvwjhcyu", " here"),
    (KEY, "id ", "AKIAQZXVWJHCYUQZXVWJ", ","),
    (KEY, "sum ", "3f9c1e7b5a2d4c8e9f01a7b3c5d7e9f1", "."),
    (KEY, "(", "7c9e6679-7425-40de-944b-e07fc1f90ae7", ")"),
    (KEY, "Bearer ", "wJyXqZtHvQcYxWzJhVuC/qYzX", "\n"),
    (KEY, '"API_KEY": "', "whyjumpyvexquiz", '"'),
    (PASSWORD, "postgres://", "wyvex:Hunter!Jazz@Quiz", "@localhost/db"),
    (PASSWORD, "/login?password=", "Hunter!JazzQuiz", " "),
    (PASSWORD, "password \t=  '", "Jäzz(Qüiz;7", "'"),
    (PASSWORD, '"pwd" => "', "Vex!JazzQuiz", '",'),
    (PASSWORD, "passwd := ", "Quiz!JazzVex", "\n"),
    (PHONE, "call ", "415-555-0172 628-555-0148", "."),
    (PHONE, "call ", "+33 6 72 38 59 78", " now"),
    (PHONE, "call ", "(415) 555-0139", "."),
]
SENTENCE = "Please ask Zebulon Quexworthy about the walnuts."
SETTINGS = [{}, {"preset": "model"}, {"filter": "usage"}]
SCRAPS = ["a", "Q", "7", "42", "415", "x9", "Zq", "QZx", "é", "好", "sk-", "key", "PWD", "abcdefgh"]
SCRAPS += ["://", "a@b.co", "aB3dE5gH", "555-0139", *"@.:=>/-_+() \t\n\"'"]


def find(*documents):
    flat = Strings.of([document.encode() for document in documents])
    return SecretFinder(units_for("18.0.0", 1)).find(flat.data, flat.offsets).tolist()


def longest_piece(secret, tok):
    """The most bytes of the secret that one token holds."""
    tokens, data = b"\xff".join(tokens_of(tok)), secret.encode()
    spans = ((start, stop) for stop in range(len(data) + 1) for start in range(stop))
    return max(stop - start for start, stop in spans if data[start:stop] in tokens)


def planted(documents, text, count, between=" "):
    """With the text at a random space in each of the first documents."""
    rng, documents = random.Random(0), list(documents)
    for number in range(count):
        words = documents[number % len(documents)].split(" ")
        at = rng.randrange(1, len(words))
        halves = " ".join(words[:at]), text.replace(" ", "\0"), " ".join(words[at:])
        documents[number % len(documents)] = between.join(halves)
    return [document.replace("\0", " ") for document in documents]


@pytest.mark.parametrize(("kind", "before", "secret", "after"), SECRETS)
def test_each_kind_of_secret_is_found_whole(kind, before, secret, after):
    start = len(before.encode())
    expected = [start, start + len(secret.encode()), SECRET_KINDS.index(kind)]
    assert find(before + secret + after) == [expected]


def test_ordinary_text_and_code_hold_none():
    text = "In 1990-1995, @user paid 1,250.50 for lodash@4.17.21: see https://example.org:8080/a/b."
    code = "rows.sort(key=lambda row: getElementsByTagName(row), reverse=some_long_name_in_code)"
    assert find(text, code, "ACGT" * 50, "zeb", "@wyvex.com") == []


def test_random_keys_are_found():
    rng = random.Random(0)
    for characters in (string.ascii_letters + string.digits, "0123456789abcdef"):
        keys = ["".join(rng.choices(characters, k=32)) for _ in range(1000)]
        assert len(find(*keys)) == 1000


@given(st.lists(st.lists(st.sampled_from(SCRAPS), max_size=14).map("".join), max_size=3))
def test_the_finder_equals_the_reference(documents):
    expected, start = [], 0
    for document in map(str.encode, documents):
        expected += sorted(start + at for at in reference.secret_bytes(document))
        start += len(document)
    assert [at for start, stop, _ in find(*documents) for at in range(start, stop)] == expected


@pytest.mark.parametrize("text", ["@", "a@", "key=", "1 ", "://", "sk-", "aB", "é@é.", "://a:"])
def test_a_million_repeats_are_read_once(text):
    assert len(find(text * 10**6)) <= 1


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("spread", [120, 1], ids=["in 30 documents", "30 times in one"])
def test_no_token_holds_a_long_piece_of_a_secret(settings, spread):
    documents = prose(120, length=60)
    for _, before, secret, after in SECRETS:
        documents[:spread] = planted(documents[:spread], before + secret + after, 30)
    tok = train_in_process(documents, vocab_size=5000, **settings)
    assert max(longest_piece(secret, tok) for _, _, secret, _ in SECRETS) <= 8
    assert tok.decode(tok.encode(documents[0])) == documents[0]


def test_the_summary_counts_secrets_and_shows_none(cli, tmp_path):
    secret = "zebulon@quexworthy.com"
    corpus = write_jsonl(tmp_path / "a.jsonl", planted(prose(120), secret, 30))
    train = ("train", corpus, "--vocab-size", 3000, "--no-spark", "--keep-usage", "-o")
    done = cli(*train, tmp_path / "v")
    assert "e-mail addresses cut out of the training text: 30" in done.out
    assert done.out.split()[-1] == Tokenizer.load(tmp_path / "v").fingerprint
    assert json.loads((tmp_path / "v/manifest.json").read_text())["secrets_cut"][EMAIL] == 30
    stored = pq.read_table(tmp_path / "v/usage.parquet")["token"].to_pylist()
    assert b"quex" not in b"".join([*stored, (done.out + done.err).encode()])

    assert "cut out" not in cli(*train, tmp_path / "kept", "--keep-secrets").out
    assert longest_piece(secret, Tokenizer.load(tmp_path / "kept")) == len(secret)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("how", ["documents", "lines", "in lines", "footer", "pages"])
def test_a_copied_sentence_gives_no_token(settings, how):
    documents = prose(200, length=40)
    page = f"{SENTENCE} Quexworthy was here for a long while. We all thank dear Mr Quexworthy."
    documents = {
        "documents": documents + [SENTENCE] * 1000,
        "lines": planted(documents, SENTENCE, 200, "\n"),
        "in lines": planted(documents, SENTENCE, 200),
        "footer": [f"{text}\nAsk Zebulon Quexworthy at z@wyvex.com today" for text in documents],
        "pages": documents + [page] * 30,
    }[how]
    learned = tokens_of(train_in_process(documents, vocab_size=5000, **settings))[257:]
    assert not [token for token in learned if b"Que" in token or b"Zeb" in token]


def test_a_name_that_many_texts_use_is_learned():
    documents = planted(prose(200, length=40), "Zebulon Quexworthy", 200)
    assert b" Zebulon Quexworthy" in tokens_of(train_in_process(documents, vocab_size=900))


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_in_a_small_corpus_one_documents_text_only_fills_spare_ids(settings):
    def has_spam(size):
        documents = [*prose(20), "BUY CHEAP ZYXX NOW! " * 500]
        return b"ZYXX" in b"".join(
            tokens_of(train_in_process(documents, vocab_size=size, **settings))
        )

    assert (has_spam(450), has_spam(50_000)) == (False, True)


def test_a_corpus_of_copies_is_learned_as_well_as_one_of_each():
    once, thrice = (train_in_process(prose(110, length=9) * n, vocab_size=1500) for n in (1, 3))
    unseen = " ".join(prose(20, seed=9))
    assert len(thrice.encode(unseen)) < 1.02 * len(once.encode(unseen))


def test_copies_of_one_document_are_a_small_corpus():
    tok = train_in_process(["to be or not to be"] * 500, vocab_size=270)
    assert len(tok.encode("to be or not to be")) == 1


def test_a_ban_is_in_no_file_and_outlasts_a_refilter(cli, tmp_path):
    documents = planted(planted(prose(120), "Quexworthy", 120), "Wyvexia ß", 120)
    settings = {"preset": "model", "keep_usage": True, "ban": ["Quexworthy", "😀"]}
    train_in_process(documents, vocab_size=3000, **settings).save(tmp_path / "a")
    assert b" Wyvexia" in tokens_of(Tokenizer.load(tmp_path / "a"))
    cli("refilter", tmp_path / "a", "-o", tmp_path / "b", "--ban", "Wyvexia|ß")
    cli("refilter", tmp_path / "b", "-o", tmp_path / "c", "--vocab-size", 2900)
    for name in "bc":
        stored = pq.read_table(tmp_path / name / "usage.parquet")["token"].to_pylist()
        everything = b"\n".join([*stored, *contents_of(tmp_path / name).values()])
        assert b"Quexworthy" not in everything
        assert b"Wyvexia" not in everything
        tokens = [
            token.decode(errors="ignore") for token in tokens_of(Tokenizer.load(tmp_path / name))
        ]
        assert {"ß", "😀", "😃"} & set(tokens) == {"😃"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ban = ["\\bword\\b"]', "ban 1 holds a control character"),
        ("ban = ['a', 'word(']", "ban 2 has a mistake at its character 5"),
        ('[spark_properties]\n"spark.a" = 1\nban = ["word"]', "ban stands below"),
    ],
)
def test_a_ban_that_cannot_work_is_refused_and_not_shown(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        cnfmce.train_from_iterator(map(pytest.fail, ["read"]), 300, config=tmp_path / "a.toml")
    assert "word" not in str(raised.value)


def test_a_ban_that_does_nothing_says_so(caplog):
    train_in_process(prose(9), vocab_size=300, ban=["the", "xyz"], force=" the")
    assert "ban 1 matches 1 old or forced tokens" in caplog.text
    assert "ban 2 matches no candidate" in caplog.text
    assert "ban 1 matches no" not in caplog.text
