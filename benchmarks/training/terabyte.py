"""An estimate for a large cluster, from one real task of the first pass and a replay of its output.

The job believes that it has the cluster's cores and tasks, so it plans as it would there. One
mapper reads 2 GB of English, which is a task's share. The first reducer is then timed on that
mapper's blobs, once for each task. The later stages really run, on this machine's cores.
"""

import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import chain, repeat
from typing import Any

from benchmarks.common import copies_of, parser, print_table
from cnfmce._base.settings import Source, make_settings
from cnfmce._corpus.plan import Plan, plan_corpus
from cnfmce._engines.protocol import Corpus, Mapper, Reducer
from cnfmce._engines.spark.corpus import _ZSTD_LEVEL_FOR_A_NETWORK, _map_task, _reduce_task
from cnfmce._engines.tasks import LONG_TASK_BYTES, read_records, task_count
from cnfmce._engines.threads import ThreadEngine
from cnfmce._training.run.checkpoints import Checkpoints
from cnfmce._training.spec import make_spec
from cnfmce._training.train import train_vocabulary

SETTINGS = make_settings(vocab_size=250_000)
COPIES = 11


class Replay(Corpus):
    def __init__(self, plan: Plan, text_bytes: int, cores: int) -> None:
        tasks = task_count(SETTINGS.resources, cores, text_bytes, LONG_TASK_BYTES)
        super().__init__(
            ThreadEngine(SETTINGS.resources, ExitStack()), plan.sources, text_bytes, tasks
        )
        self._plan, self._cores = plan, cores
        self.seconds: dict[str, float] = {}
        self.busy = self.received = 0.0

    @property
    def parallelism(self) -> int:
        return self._cores

    def _run(self, title: str, mapper: Mapper, reducer: Reducer[Any], reducers: int) -> Any:
        started, plan, inboxes = time.perf_counter(), self._plan, defaultdict(list)
        records = read_records(plan.sources, plan.in_parts, plan.sections)
        for number, blob in _map_task(
            mapper, _ZSTD_LEVEL_FOR_A_NETWORK, None, reducers, 0, records
        ):
            inboxes[number].append(blob)
        mapping = time.perf_counter() - started
        reduced = [next(_reduce_task(reducer, None, n, iter(inboxes[n]))) for n in range(reducers)]
        (report,) = reduced[0][1].values()
        share = self.text_bytes / self._cores / report.read[0][0].bytes
        self.seconds[f"{self.tasks} mappers"] = mapping * share

        inbox, replayed = inboxes[0][:-1], time.perf_counter()  # without the report
        next(_reduce_task(reducer, None, 0, chain.from_iterable(repeat(inbox, self.tasks))))
        self.seconds[f"{reducers} reducers"] = time.perf_counter() - replayed
        self.received = self.tasks * sum(map(len, inbox))
        self.busy = time.perf_counter() - started
        return [result for result, _ in reduced], [report]

    def _drop_cache(self) -> bool:
        return False


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--gigabytes", type=int, default=1000)
    arguments.add_argument("--cores", type=int, default=512)
    given = arguments.parse_args()
    folder = copies_of(given.corpus / "train/en", COPIES, given.work).resolve()
    plan = plan_corpus([Source("en", (str(folder),))], in_parts=True)
    corpus, started = Replay(plan, given.gigabytes * 10**9, given.cores), time.perf_counter()
    train_vocabulary(corpus, make_spec(SETTINGS.recipe), SETTINGS.resources, Checkpoints())
    seconds = corpus.seconds | {"the later stages": time.perf_counter() - started - corpus.busy}
    rows = [*seconds.items(), ("all", sum(seconds.values()))]
    print_table(["step", "seconds"], ([name, round(took)] for name, took in rows))
    print(f"\nA reducer receives {corpus.received / 1e6:,.0f} MB.")
