"""The processes that share a piece of work. `distributed.py` has those that a launcher started."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

Value = TypeVar("Value")


@dataclass(eq=False)
class ProcessGroup:
    """This process alone. In a larger group, every process must make the same calls in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def shard(self, items: Any) -> Any:
        """This process's slice. In order, the slices are `items`."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def gather(self, value: Value) -> list[Value]:
        """Each process's value, in order."""
        return [value]

    def broadcast(self, value: Value) -> Value:
        return value

    def together(self) -> AbstractContextManager[None]:
        """An error in one process is raised in all."""
        return nullcontext()

    def add_gradients(self, parameters: Iterable[Any]) -> None:
        """Sums them over the processes."""


ALONE = ProcessGroup()
