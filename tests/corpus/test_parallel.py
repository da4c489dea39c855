import json

import pandas
import pytest

from cnfmce import InputError
from cnfmce._corpus.parallel import read_parallel

ENGLISH = ["word " * length for length in (3, 40, 9, 1, 22, 70, 5, 13, 2, 31, 8, 55)]
GERMAN = [text.replace("word", "Wörter") for text in ENGLISH]


def rows(**languages):
    return [{"text": text, "language": name} for name in languages for text in languages[name]]


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_each_language_has_its_texts_in_the_files_order(tmp_path, kind):
    table, file = pandas.DataFrame(rows(en=ENGLISH, de=GERMAN)), tmp_path / f"test.{kind}"
    table = table.iloc[[at + half for at in range(12) for half in (0, 12)]]
    if kind == "jsonl":
        table.to_json(file, orient="records", lines=True)
    else:
        getattr(table, f"to_{kind}")(file, index=False)
    assert list(read_parallel(file).items()) == [
        ("en", [text.encode() for text in ENGLISH]),
        ("de", [text.encode() for text in GERMAN]),
    ]


@pytest.mark.parametrize(
    ("name", "records", "cause"),
    [
        ("a.txt", ["words"], "it has no columns"),
        ("a.jsonl", [{"body": "a", "language": "en"}], "no field 'text'"),
        ("a.jsonl", [{"text": "a", "lang": "en"}], "a text has no language"),
        ("a.jsonl", rows(en=ENGLISH), "only language is 'en'"),
        ("a.jsonl", rows(en=ENGLISH, de=GERMAN[1:]), "12 texts in 'en' and 11 in 'de'"),
        ("a.jsonl", rows(en=ENGLISH, de=GERMAN[::-1]), "in 'en' and 'de' are unrelated"),
        ("a.jsonl", rows(en=ENGLISH, de=["Wort"] * 12), "in 'en' and 'de' are unrelated"),
    ],
)
def test_what_is_not_parallel_is_refused(tmp_path, name, records, cause):
    (tmp_path / name).write_text("\n".join(map(json.dumps, records)))
    with pytest.raises(InputError, match=f"{name} is no parallel text: .*{cause}.*\nParallel"):
        read_parallel(tmp_path / name)
