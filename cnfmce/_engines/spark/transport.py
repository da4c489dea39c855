"""What the Spark engine needs of Spark. classic.py gives it with RDDs, connect.py without."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

T = TypeVar("T")
Step: TypeAlias = Callable[[int, Iterator[Any]], Iterable[Any]]  # of a partition's number and items


class Partitions(Protocol):
    """Python objects in numbered partitions. Nothing runs until they are collected."""

    @property
    def count(self) -> int | None:
        """None if it is not known without running a job."""

    def map(self, step: Step) -> "Partitions": ...

    def shuffle(self, count: int) -> "Partitions":
        """Of pairs of a partition's number and bytes. Each partition gets its bytes."""

    def coalesce(self, count: int) -> "Partitions": ...

    def collect(self, title: str) -> list[Any]: ...

    def persist(self) -> "Partitions | None":
        """The same, kept on the executors' disks once computed. None if that is not allowed."""

    def unpersist(self) -> None: ...


class Transport(Protocol):
    @property
    def properties(self) -> Mapping[str, str]: ...

    @property
    def version(self) -> str: ...

    @property
    def local_scratch(self) -> str | None:
        """The folder of Spark's files, if the tasks run on this machine."""

    def share(self, value: T) -> Callable[[], T]: ...

    def share_files(self, write: Callable[[Path], list[str]]) -> Callable[[str], str | Path]:
        """`write` fills a folder and gives the names. With the result, a task finds each file."""

    def one_task_each(self, items: Sequence[Any]) -> Partitions: ...

    def from_shared(self, shared: Sequence[Callable[[], Any]]) -> Partitions:
        """A partition for each value that `share` has sent."""

    def from_frame(self, frame: Any, step: Step) -> Partitions:
        """The step gets each partition of a DataFrame as Arrow batches."""
