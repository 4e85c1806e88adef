"""What does a run's tasks: this process, or all that a launcher started. `ray_executor.py` has a third."""

import socket
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.models.device import pick_device
from zoo.progress import silenced
from zoo.runner.plan import Experiment
from zoo.runner.tasks import ExperimentDone, Step, Task
from zoo.runner.workspace import Workspace
from zoo.store.atomic import write_text
from zoo.store.places import cache_dir
from zoo.training.process_group import ALONE, ProcessGroup

MARK = ".storage"


class Executor(ExitStack):
    """It works until its `with` block ends. `ended` has the results of the tasks that are over, well or not."""

    def __init__(self, experiments: Iterable[Experiment], workspace: Workspace) -> None:
        super().__init__()
        self.experiments, self.workspace = {one.id: one for one in experiments}, workspace
        self.ended: set[Path] = set()
        self.errors: dict[str, Exception] = {}  # Each experiment's first. Its later tasks are skipped.

    def is_accelerated(self, experiment: Experiment) -> bool:
        """Whether its tasks get a GPU."""
        return pick_device(experiment.combination.train.device) != "cpu"

    def shards_for(self, experiment: Experiment, clips: int) -> int:
        """Into how many tasks to divide the extraction of that many clips."""
        return 1

    def run(self, tasks: Iterable[Step]) -> Iterator[ExperimentDone]:
        """Does the tasks, each once those that it comes `after` have ended, and keeps `ended` and `errors` up to date.

        It asks for no step after a `WaitFor` until those tasks have ended.
        Yields each `ExperimentDone` once its experiment's tasks have ended, with their first error.
        """
        raise NotImplementedError


class LocalExecutor(Executor):
    def __init__(self, experiments: Iterable[Experiment], processes: ProcessGroup = ALONE) -> None:
        super().__init__(experiments, Workspace(processes))

    def _execute(self, task: Task) -> None:
        task.run(self.workspace.load(self.experiments[task.experiment], task.seed, task.accelerated))

    def run(self, tasks: Iterable[Step]) -> Iterator[ExperimentDone]:
        for task in tasks:
            if isinstance(task, ExperimentDone):
                task.error = self.errors.pop(task.experiment.id, task.error)
                yield task
            if not isinstance(task, Task):
                continue
            try:
                if task.experiment not in self.errors:
                    self._execute(task)
            except Exception as error:
                self.errors[task.experiment] = error
            self.ended.add(task.result)


def _mark_in(folder: Path) -> str | None:
    with suppress(OSError):
        return (folder / MARK).read_text()
    return None


@dataclass(frozen=True)
class SharedStorage:
    """Marks by which another machine can tell this run's folder and cache from its own at the same paths."""

    folder: Path
    run: str | None
    cache: str | None

    @classmethod
    def marked(cls, folder: Path) -> "SharedStorage":
        for place in [folder] if _mark_in(cache_dir()) else [folder, cache_dir()]:  # Other runs share the cache.
            write_text(place / MARK, uuid.uuid4().hex)
        return cls(folder.absolute(), _mark_in(folder), _mark_in(cache_dir()))

    def execute(self, task: Task, experiment: Experiment, workspace: Workspace) -> None:
        """Does a task that another process planned, once this one is seen to have the same files and networks."""
        data = experiment.corpus.dataset.root
        seen = {
            f"the run's folder, {self.folder}": _mark_in(self.folder) == self.run,
            f"the cache (ZOO_CACHE_DIR), {cache_dir()}": _mark_in(cache_dir()) == self.cache,
            f"the audio, {data}": data.is_dir(),
        }
        if unseen := [name for name, visible in seen.items() if not visible]:
            advice = "Every node needs the same storage, at the same path."
            raise ZooError(f"The node {socket.gethostname()} does not share {'; '.join(unseen)}. {advice}")
        task.run(workspace.load(experiment, task.seed, task.accelerated, task.fingerprint))


class DistributedExecutor(LocalExecutor):
    """Under `torchrun`, the first process plans. The others `follow`, and share each extraction and fine-tuning."""

    def __init__(self, experiments: Iterable[Experiment], processes: ProcessGroup, folder: Path) -> None:
        super().__init__(experiments, processes)
        self._storage = SharedStorage.marked(folder)

    def _execute(self, task: Task) -> None:
        experiment, processes = self.experiments[task.experiment], self.workspace.processes
        if not task.is_shared(experiment):
            return super()._execute(task)
        processes.broadcast((self._storage, task, experiment))
        with processes.together():
            return super()._execute(task)


def follow(processes: ProcessGroup) -> Any:
    """Does this process's share of each task. Returns what the first process's run came to."""
    workspace = Workspace(processes)
    with silenced():
        while isinstance(message := processes.broadcast(None), tuple):
            storage, task, experiment = message
            with suppress(Exception), processes.together():  # The first process is told of any error, and reports it.
                storage.execute(task, experiment, workspace)
    if message is None:
        raise ZooError("The first process stopped the run.")
    return message
