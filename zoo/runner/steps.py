"""Ray tasks that wait for each other. Ray's own dependencies would pass one combination's failure on to another."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Step:
    """`launch` gives its task, once the steps that it comes `after` are over. `owner` is who fails if it does."""

    owner: int
    after: Collection["Step"]
    launch: Callable[[], Any]
    over: bool = False
    result: Any = None


class Steps:
    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._waiting: list[Step] = []
        self._running: dict[Any, Step] = {}
        self.errors: dict[int, Exception] = {}  # Each owner's first.

    @property
    def running(self) -> int:
        return len(self._running)

    def add(self, step: Step) -> Step:
        self._waiting.append(step)
        self._launch()
        return step

    def _launch(self) -> None:
        waiting, self._waiting = self._waiting, []
        for step in waiting:  # In the order that they came, so each sees what became of those before it.
            if step.owner in self.errors:
                step.over = True
            elif all(earlier.over for earlier in step.after):
                self._running[step.launch()] = step
            else:
                self._waiting.append(step)

    def wait(self, note: Callable[[Any], None]) -> None:
        """Until one more is over. Its result goes to `note` before anything that waited for it is launched."""
        [task], _ = self._ray.wait(list(self._running))
        step = self._running.pop(task)
        step.over = True
        try:
            step.result = self._ray.get(task)
            note(step.result)
        except self._ray.exceptions.RayError as error:
            self.errors.setdefault(step.owner, error)
        self._launch()

    def cancel(self) -> None:
        for task in self._running:
            self._ray.cancel(task, force=True)
