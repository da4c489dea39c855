"""Nothing private becomes a token: secrets, copied sentences, and what a ban names."""

import json
import random
import re
import string

import numpy as np
import pyarrow.parquet as pq
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from support import contents_of, prose, tokens_of, train_in_process, write_jsonl

import cnfmce
from cnfmce import InputError, Tokenizer
from cnfmce._base.strings import Strings
from cnfmce._kernels import SECRET_KINDS, find_contexts, hash_documents
from cnfmce._training.candidate_rules import is_banned
from cnfmce._training.secrets import find_secrets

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
    (EMAIL, "/join?mail=", "zeb.quartz%40wyvex.com", "&a=b"),
    (PHONE, "call ", "06\u00a072\u00a038\u202f59\u202f78", " now"),
    (PHONE, "ping ", "10.1.2.3", " now"),
    (PHONE, "call ", "415-555-0172 628-555-0148", "."),
    (PHONE, "call ", "+33 6 72 38 59 78", " now"),
    (PHONE, "call ", "(415) 555-0139", "."),
]
PASSWORD_LINES = [
    'config["password"] = "{}"',
    'os.environ["DB_PASSWORD"] = "{}"',
    'password: str = "{}"',
    "def connect(password: str | None = '{}'):",
    'var password string = "{}"',
    'SECRET_KEY = b"{}"',
    "export DB_PASS={}",
    "env PGPASSWORD={} psql",
    'password_prod = "{}"',
    "const adminPassword = `{}`;",
    'password = """{}"""',
    r'{{"body": "{{\"password\": \"{}\"}}"}}',
    "<password>{}</password>",
    '<add name="DbPassword" value="{}"/>',
    "define('DB_PASSWORD', '{}');",
    'user.setPassword("{}");',
    'password = SecretStr("{}")',
    'if (password == "{}") {{',
    "CREATE USER a WITH PASSWORD '{}';",
    "  - password: {}",
    "spring.datasource.password={}",
    "mysql --password {} -h db",
    'API_KEY_PROD = "{}"',
    'char password[] = "{}";',
    'passwords = ["{}"]',
    'password = Field(default="{}")',
    'Dim password As String = "{}"',
    '"password":\n    "{}"',
    'password = (\n    "{}"',
    "password: |\n  {}",
    "const p = process.env.DB_PASSWORD || '{}'",
    'add_argument("--password", default="{}")',
    'password <- "{}"',
    "PASSWORD ?= {}",
    '{{"name": "DB_PASSWORD", "value": "{}"}}',
    "**Password:** `{}`",
    "mysql:\n- name: DB_PASSWORD\n  value: {}",
]
NO_SECRETS = [
    "In 1990-1995, @user paid 1,250.50 for lodash@4.17.21: see https://example.org:8080/a/b.",
    "rows.sort(key=lambda row: getElementsByTagName(row), reverse=some_long_name_in_code)",
    "Turkey: Parliament votes. The key: understanding. A secretary: Elizabeth",
    "rows.sort(key=operator.itemgetter)",
    "class Gemma3ForCausalLM(Qwen2VLForConditionalGeneration):",
    'tokenizer = "bert-base-uncased"; token = lexer.next_token("expression")',
    "password = getpass.getpass()",
    "connect(password=args.password, mask=0x306869C13EC3532C)",
    "The secret of a password, it's said, passes understanding.",
    "ResNet50V2Backbone and Wav2Vec2ForSequenceClassification",
    'eos_token = "<|endoftext|>"; if token == "identifier": login(password: string)',
    'The secret plan was called "Operation Overlord".',
    "ACGT" * 50,
    "zeb",
    "@wyvex.com",
]
SENTENCE = "Please ask Zebulon Quexworthy about the walnuts."
SETTINGS = [{}, {"preset": "model"}, {"filter": "usage"}]
SCRAPS = ["a", "Q", "7", "42", "415", "x9", "Zq", "QZx", "é", "好", "sk-", "0x", "1.2", "abcdefgh"]
SCRAPS += ["://", "a@b.co", "aB3dE5gH", "555-0139", *"@.:=>/-_+() \t\n\"'"]
SENTENCE_SCRAPS = [
    "Some words ",
    "and a few more",
    "camelCase",
    "x" * 700,
    "好",
    "。",
    *'.?"(<> \n7',
]


def find(*documents):
    return find_secrets(Strings.of([document.encode() for document in documents])).tolist()


def longest_piece(secret, tok):
    """The most bytes of the secret that one token holds."""
    tokens, data = b"\xff".join(tokens_of(tok)), secret.encode()
    spans = ((start, stop) for stop in range(len(data) + 1) for start in range(stop))
    return max(stop - start for start, stop in spans if data[start:stop] in tokens)


def planted(documents, text, count, between=" "):
    """With the text at a random space in each of the first documents."""
    rng, documents = random.Random(text), list(documents)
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


@pytest.mark.parametrize("line", PASSWORD_LINES)
def test_a_value_that_is_given_to_a_secrets_name_is_found_whole(line):
    takes_spaces = not line.startswith(("export", "env", "mysql", "spring"))
    for value in ["Hunter2!Jazz", *["vexing jumpy quiz"] * takes_spaces]:
        text = f"# settings\n{line.format(value)}\nmore = 1"
        assert [text[start:stop] for start, stop, _ in find(text)] == [value]


@pytest.mark.parametrize("text", NO_SECRETS)
def test_ordinary_text_and_code_hold_none(text):
    assert find(text) == []


@pytest.mark.parametrize("spaces", range(3))
def test_a_long_value_is_cut_between_characters(spaces):
    text = f"password:{' ' * spaces}{'密' * 200}"
    ((start, stop, _),) = find(text)
    assert set(text.encode()[start:stop].decode()) == {"密"}


def test_a_value_ends_with_its_document():
    assert find("password = ", "Hunter2!Jazz", 'password = "abc', 'defghi"') == []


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


@pytest.mark.parametrize(
    "text", ["@", "a@", "key", "1 ", "://", "sk-", "aB", "é@é.", "://a:", "%40"]
)
def test_a_million_repeats_are_read_once(text):
    assert len(find(text * 10**6)) <= 1


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("spread", [120, 1], ids=["in 30 documents", "30 times in one"])
def test_no_token_holds_a_long_piece_of_a_secret(settings, spread):
    """Each has other words around it, in sources that the guard against copies does not stop."""
    documents = prose(spread, length=7200 // spread)
    texts = [before + secret + after for _, before, secret, after in SECRETS]
    texts += [line.format("Hunter2!Jazzy") for line in PASSWORD_LINES[:14]]
    for text in texts:  # a later one must not be planted inside this one
        documents = planted(documents, text.replace(" ", "\1"), 30)
    documents = [document.replace("\1", " ") for document in documents]
    secrets = ["Hunter2!Jazzy", *(secret for _, _, secret, _ in SECRETS)]

    def longest(**more):
        tok = train_in_process(documents, vocab_size=5000, **settings, **more)
        assert tok.decode(tok.encode(documents[0])) == documents[0]
        return max(longest_piece(secret, tok) for secret in secrets)

    assert longest() <= 8 < longest(keep_secrets=True)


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


@given(st.lists(st.sampled_from(SENTENCE_SCRAPS), min_size=1, max_size=25).map("".join))
def test_contexts_equal_the_reference(text):
    flat = Strings.of([text.encode()])
    hashes = hash_documents(flat.data, flat.offsets)
    found = find_contexts(flat.data, flat.offsets[:1], flat.offsets[1:], np.arange(2), hashes)
    assert (found % 16).tolist() == [h % 16 for h in reference.sentence_hashes(text.encode())]


@pytest.mark.parametrize("settings", SETTINGS[:2], ids=str)
@pytest.mark.parametrize("count", [200, 20, 1], ids="in {} documents".format)
@pytest.mark.parametrize(
    "how", ["lines", "in lines", "quoted", "curly", "tags", "cited", "russian", "footer", "pages"]
)
def test_a_copied_sentence_gives_no_token(settings, count, how):
    documents = prose(count, length=8000 // count)
    page = f"{SENTENCE} Quexworthy was here for a long while. We all thank dear Mr Quexworthy."
    footer = "Ask Zebulon Quexworthy at z@wyvex.com today"
    documents = {
        "lines": planted(documents, SENTENCE, 200, "\n"),
        "in lines": planted(documents, SENTENCE, 200),
        "quoted": planted(documents, f'"{SENTENCE}"', 150),
        "curly": planted(documents, f"“{SENTENCE}”", 150),
        "tags": planted(documents, f"<p>{SENTENCE}</p>", 150, ""),
        "cited": planted(documents, f"{SENTENCE}[12]", 150),
        "russian": planted(documents, "Спросите доктора Quexworthy об этих орехах.", 150),
        "footer": planted(documents, footer, 200, "\n"),
        "pages": documents + ([page] * 30 if count > 100 else [SENTENCE] * 30),
    }[how]
    learned = tokens_of(train_in_process(documents, vocab_size=5000, **settings))[257:]
    assert len(learned) > 300
    assert not [token for token in learned if b"Que" in token or b"Zeb" in token]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("count", [200, 1])
def test_a_name_that_many_sentences_use_is_learned(settings, count):
    documents = planted(prose(count, length=8000 // count), "Zebulon Quexworthy", 200)
    tok = train_in_process(documents, vocab_size=900, **settings)
    assert b"Zebulon Quexworthy" in b"\n".join(tokens_of(tok))


@pytest.mark.parametrize("form", ["{1}\n{0}", "{0}\nRegards,\n{1}\nACME Inc.\n"])
def test_a_short_letterhead_or_signature_gives_no_token(form):
    documents = [form.format(text, "Zorblat Quexworthy") for text in prose(150)]
    tok = train_in_process(documents, vocab_size=1500, preset="model")
    assert longest_piece("Zorblat Quexworthy", tok) < 5


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_one_document_of_many_gives_no_token(settings):
    spam = "\n".join(f"{line} BUY CHEAP ZYXX" for line in prose(500, length=5))

    def has_spam(others):
        tok = train_in_process([*prose(others, length=40), spam], vocab_size=5000, **settings)
        return b"ZYXX" in b"".join(tokens_of(tok))

    assert (has_spam(150), has_spam(5)) == (False, True)


@pytest.mark.parametrize("end", ["", ".", " status=Completed Without Errors."])
def test_lines_that_differ_anywhere_are_different(end):
    fields, events = "service=checkout-frontend region=europe-west", prose(4000, length=4)

    def tokens(line):
        lines = [line.format(event.replace("end.\n", "end")) + end for event in events]
        logs = ["\n".join(lines[start : start + 10]) for start in range(0, len(lines), 10)]
        return sum(map(len, train_in_process(logs, vocab_size=2000).encode_batch(logs)))

    assert tokens("{} " + fields) < 1.15 * tokens(fields + " {}")


def test_the_fields_after_a_logs_message_are_learned():
    line = '{{"user": "{}", "message": "Done.", "severity": "information", "service": "checkout"}}'
    logs = [line.format(user) for user in prose(400, length=2)]
    assert b"severity" in b"".join(tokens_of(train_in_process(logs, vocab_size=900)))


@pytest.mark.parametrize("preset", ["model", "paper"])
def test_a_source_of_one_file_is_learned_as_well_as_its_lines(tmp_path, preset):
    (tmp_path / "book.txt").write_text("\n".join(prose(3000, letters="cjqvwxz", length=12)))
    others = {"name": "others", "paths": write_jsonl(tmp_path / "a.jsonl", prose(200))}
    unseen = " ".join(prose(20, seed=9, letters="cjqvwxz"))

    def tokens(documents):
        book = {"name": "book", "paths": tmp_path / "book.txt", "documents": documents}
        tok = cnfmce.train(None, 1500, sources=[others, book], preset=preset, spark=False)
        return len(tok.encode(unseen))

    assert tokens("file") < 1.02 * tokens("line")


def test_a_corpus_of_copies_is_learned_as_well_as_one_of_each():
    once, thrice = (train_in_process(prose(110, length=9) * n, vocab_size=1500) for n in (1, 3))
    unseen = " ".join(prose(20, seed=9))
    assert len(thrice.encode(unseen)) < 1.02 * len(once.encode(unseen))


def test_a_corpus_of_a_few_sentences_is_learned_as_it_is():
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
        (r"ban = ['(?<!a)word']", "ban 1 cannot be matched in linear time"),
        ("ban = ['[a-z]', '[ a word]']", "ban 2 would ban each of its letters"),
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


@pytest.mark.parametrize(
    "ban", [r"(\w+\s?)+Name", r"(?i)\bÉCOLE\b", r"\w$", r"[$]", r"\<b\>", r"^\s*\d", r"a\Z"]
)
def test_a_ban_takes_linear_time_and_means_what_it_does_in_python(ban):
    texts = ["a Name", " école", "écoles", "a\n", "a", "$", "<b>", "b", " ٣"]
    found = is_banned(Strings.of([text.encode() for text in [*texts, "x" * 63 + "!"]]), [ban])
    assert found.tolist() == [*(re.search(ban, text) is not None for text in texts), False]
