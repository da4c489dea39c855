"""demo: a vocabulary from text that every Python has."""

import shlex
import sysconfig
import zlib
from pathlib import Path
from typing import Any

from cnfmce._api.making import train
from cnfmce._base.files import as_path
from cnfmce._base.outputs.names import MANIFEST_FILE
from cnfmce._base.settings import Resources
from cnfmce._cli.commands.encode import show_pieces
from cnfmce._cli.options import Output, Overwrite, flags_of, with_settings

_SOURCE = "Python's standard library"
_NOT_THE_LIBRARY = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings"}
_VOCAB_SIZE = 16_384
_SENTENCES = (
    "If the file does not exist, an exception is raised and nothing is written.",
    "Return the number of items in the list, or None if there is no such list.",
    '    def __init__(self, name, value=None):\n        raise ValueError("bad name")',
)


@with_settings(flags_of(Resources, "spark"))
def demo(output: Output = "cnfmce-demo", overwrite: Overwrite = False, **settings: Any) -> None:
    """Train a small vocabulary on Python's own source and documentation, and show it at work."""
    training, heldout = _library_files()
    manifest = as_path(output) / MANIFEST_FILE
    is_earlier_demo = manifest.exists() and _SOURCE.encode() in manifest.read()
    tokenizer = train(
        vocab_size=_VOCAB_SIZE,
        output=output,
        overwrite=overwrite or is_earlier_demo,
        sources=[
            {"name": _SOURCE, "paths": training, "encoding": "utf-8", "max_bad_records": 0.05}
        ],
        **settings,
    )
    for sentence in _SENTENCES:
        print(f"\n  {show_pieces(tokenizer, tokenizer.encode(sentence))}")
    texts = [file.read_bytes() for file in heldout]
    size, tokens = sum(map(len, texts)), sum(map(len, tokenizer.encode_batch(texts)))
    print(f"\n{size / tokens:.2f} bytes per token on {len(texts)} held-out files ({size:,} bytes).")
    print(f"The vocabulary of {tokenizer.vocab_size:,} tokens is in {output}. Try:\n")
    print(f"  echo 'for key, value in items:' | cnfmce encode {shlex.quote(output)} --pieces")
    print(f"  cnfmce inspect {shlex.quote(output)}")


def _library_files() -> tuple[list[Path], list[Path]]:
    """About one file in ten is held out, by a hash of its name."""
    root = Path(sysconfig.get_path("stdlib"))
    training: list[Path] = []
    heldout: list[Path] = []
    for top in sorted(path for path in root.iterdir() if path.name not in _NOT_THE_LIBRARY):
        for file in sorted(top.rglob("*.py")) if top.is_dir() else [top]:
            name = file.relative_to(root)
            if file.suffix != ".py" or _NOT_THE_LIBRARY & set(name.parts) or not file.is_file():
                continue
            is_held = zlib.crc32(name.as_posix().encode()) % 10 == 0 and top.name != "pydoc_data"
            (heldout if is_held or not file.stat().st_size else training).append(file)
    return training, [file for file in heldout if file.stat().st_size]
