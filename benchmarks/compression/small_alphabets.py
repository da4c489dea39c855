"""The default filter against BPE on generated text of few characters: DNA, digits or logs."""

import argparse
import base64
import random
import uuid
from collections.abc import Callable

import cnfmce
from benchmarks import peers
from benchmarks.common import print_table, size_of
from cnfmce._evaluation.rivals.patterns import O200K

AMINO_ACIDS = "LAGVESIKRDTPNQFYMHCW"
AMINO_PERCENT = [10, 8, 7, 7, 7, 7, 6, 6, 6, 5, 5, 5, 4, 4, 4, 3, 2, 2, 1, 1]


def dna(rng: random.Random) -> str:
    return "".join(rng.choices("ACGT", k=2000))


def fasta(rng: random.Random) -> str:
    lines = ["".join(rng.choices("ACGT", [3, 2, 2, 3], k=60)) for _ in range(32)]
    return "\n".join([f">chr{rng.randint(1, 22)}:{rng.randrange(10**8)}", *lines, ""])


def proteins(rng: random.Random) -> str:
    return "M" + "".join(rng.choices(AMINO_ACIDS, AMINO_PERCENT, k=2000))


def digits(rng: random.Random) -> str:
    return "".join(rng.choices("0123456789", k=2000))


def numbers(rng: random.Random) -> str:
    rows = [",".join(f"{rng.gauss(0, 500):.4f}" for _ in range(8)) for _ in range(28)]
    return "\n".join(rows)


def hashes(rng: random.Random) -> str:
    return "\n".join(rng.randbytes(32).hex() for _ in range(30))


def hex_dump(rng: random.Random) -> str:
    return "\n".join(rng.randbytes(16).hex(" ") for _ in range(42))


def encoded(rng: random.Random) -> str:
    return base64.b64encode(rng.randbytes(1500)).decode()


def logs(rng: random.Random) -> str:
    def line() -> str:
        time = f"2026-03-{rng.randint(1, 28):02}T" + ":".join(
            f"{rng.randrange(limit):02}" for limit in (24, 60, 60)
        )
        client = ".".join(str(rng.randrange(256)) for _ in range(4))
        request = uuid.UUID(int=rng.getrandbits(128))
        action = rng.choice(["INFO GET /items", "INFO GET /users", "WARN POST /login"])
        return f"{time}Z {action} from {client} id={request} took {rng.randrange(2000)}ms\n"

    return "".join(line() for _ in range(18))


KINDS: dict[str, Callable[[random.Random], str]] = {
    "DNA": dna,
    "FASTA": fasta,
    "proteins": proteins,
    "digits": digits,
    "CSV of numbers": numbers,
    "hex hashes": hashes,
    "hex dump": hex_dump,
    "base64": encoded,
    "logs": logs,
}

if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--documents", type=int, default=1000, help="of about 2 KB each")
    arguments.add_argument("--sizes", type=int, nargs="+", default=[512, 1024, 4096])
    given = arguments.parse_args()

    def row(kind: str) -> list[object]:
        rng = random.Random(kind)
        texts, unseen = ([KINDS[kind](rng) for _ in range(n)] for n in (given.documents, 200))
        largest = peers.train_bpe(texts, max(given.sizes), O200K)
        cells: list[object] = [kind]
        for size in given.sizes:
            bpe = peers.encoder_of(peers.first_merges(largest, size))(unseen)
            ours = cnfmce.train_from_iterator(
                texts, size, preset="paper", keep_secrets=True
            ).encode_batch(unseen)
            cells += [size_of(unseen) / sum(map(len, ids)) for ids in (bpe, ours)]
        return cells

    names = (f"{name}, {size:,}" for size in given.sizes for name in ("BPE", "ours"))
    print_table(["text", *names], map(row, KINDS))
