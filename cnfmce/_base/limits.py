"""The limits of a vocabulary, and of this machine."""

import os

MAX_VOCAB_SIZE = 1 << 22


def usable_cores() -> int:
    """The cores that this process may run on, which a container or `taskset` can limit."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
