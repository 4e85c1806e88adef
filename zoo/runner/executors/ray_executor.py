"""A run's tasks on a Ray cluster. Results and features pass through shared storage."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from zoo.allocator import reuse_freed_memory
from zoo.errors import ZooError
from zoo.progress import progress, say
from zoo.registry import Entry, augmentations, backbones, heads, named
from zoo.runner.executors.local import Executor, ExperimentDone, SharedStorage
from zoo.runner.executors.ray_session import connected
from zoo.runner.plan import Experiment
from zoo.runner.tasks import FitFold, Step, Task, WaitFor
from zoo.runner.workspace import Workspace
from zoo.store.places import cache_dir
from zoo.training.cache import limit_bytes

RETRIES = 3
JOB_BYTES = 4 << 30  # A job takes as many of a node's cores as come with this much of its memory.
# Fewer clips do not repay a worker's loading of the backbone. On a GPU, Ray also starts a process for each task.
LEAST_SHARD = {False: 32, True: 1024}
REGISTRIES = backbones, heads, augmentations
Packed = tuple[Experiment, list[dict[str, Entry]]]


def _packed(experiment: Experiment) -> Packed:
    """With those of its components that the program registered, which a worker's registries lack."""
    parts = experiment.combination.parts
    names = {
        named(spec, "component")["name"]
        for spec in (parts["backbone"], *parts["backbone"].get("of", ()), parts["head"], *parts["augment"])
    }
    return experiment, [
        {name: entry for name, entry in registry.entries.items() if name in names and callable(entry.target)}
        for registry in REGISTRIES
    ]


@lru_cache(maxsize=1)
def _workspace(_: SharedStorage) -> Workspace:
    """A worker keeps its networks from one task of a run to the next."""
    reuse_freed_memory()
    return Workspace()


def _on_worker(packed: Packed, storage: SharedStorage, task: Task) -> None:
    experiment, components = packed
    for registry, entries in zip(REGISTRIES, components, strict=True):
        registry.entries.update(entries)
    if not (isinstance(task, FitFold) and task.done):  # A worker may be lost just after it has written.
        storage.execute(task, experiment, _workspace(storage))


def job_size(nodes: list[dict[str, float]], gpu: bool, jobs: int) -> tuple[dict[str, int], int]:
    """What each job asks for, given each node's resources, and how many jobs can then run at once."""
    nodes = [node for node in nodes if node.get("CPU")]
    if gpu and (fit := [node for node in nodes if node.get("GPU")]):
        cores = max(1, min(int(node["CPU"] // node["GPU"]) for node in fit))
        return {"num_gpus": 1, "num_cpus": cores}, int(sum(node["GPU"] for node in fit))
    if not nodes:  # An autoscaler may yet add some.
        return {"num_cpus": 1}, 1
    for_memory = max(math.ceil(JOB_BYTES * node["CPU"] / node["memory"]) for node in nodes)
    for_all_to_work = sum(node["CPU"] for node in nodes) // jobs
    cores = max(1, int(min(max(for_memory, for_all_to_work), *(node["CPU"] for node in nodes))))
    return {"num_cpus": cores}, int(sum(node["CPU"] // cores for node in nodes))


class RayExecutor(Executor):
    """Later experiments are started while earlier ones run, as far as keeps the cluster busy.

    Tasks wait for each other here. Ray's own dependencies would pass one experiment's failure on to another.
    """

    def __init__(self, experiments: Sequence[Experiment], folder: Path, address: str) -> None:
        super().__init__(experiments, Workspace(device="cpu"))
        self._storage, self._ray = SharedStorage.marked(folder), self.enter_context(connected(address))
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        fits = sum(len(one.protocol.folds) * len(one.combination.seeds) for one in experiments)
        self._sizes = {
            one.id: job_size(nodes, one.combination.train.device in ("auto", "cuda"), fits) for one in experiments
        }
        self._variables = {"ZOO_CACHE_DIR": str(cache_dir()), "ZOO_CACHE_GIB": str(limit_bytes() / 2**30)}
        if weights := os.environ.get("ZOO_WEIGHTS_DIR"):
            self._variables["ZOO_WEIGHTS_DIR"] = str(Path(weights).expanduser().absolute())
        if address == "local":  # Its nodes were started with another.
            self._variables["HOME"] = str(Path.home())
        self._packed: dict[str, Any] = {}
        self._running: dict[Any, Task] = {}
        self._waiting: dict[Path, list[Task]] = defaultdict(list)  # By one result that each still lacks.
        self._open = Counter[str]()  # Each experiment's tasks that have not ended.
        self.callback(lambda: [self._ray.cancel(call, force=True) for call in self._running])
        self._slots = slots = max(slots for _, slots in self._sizes.values())
        say(f"Ray has {len(nodes)} node{'s' * (len(nodes) > 1)}, for {slots} task{'s' * (slots > 1)} at a time.")

    def is_accelerated(self, experiment: Experiment) -> bool:
        return "num_gpus" in self._sizes[experiment.id][0] or experiment.combination.train.device not in ("auto", "cpu")

    def shards_for(self, experiment: Experiment, clips: int) -> int:
        asked, slots = self._sizes[experiment.id]
        return max(1, min(2 * slots, clips // LEAST_SHARD["num_gpus" in asked]))

    def _submit(self, task: Task) -> None:
        name, asked = task.experiment, self._sizes[task.experiment][0]
        if name in self.errors:
            self._end(task)
        elif lacking := task.after - self.ended:
            self._waiting[min(lacking)].append(task)
        else:
            self._packed[name] = self._packed.get(name) or self._ray.put(_packed(self.experiments[name]))
            variables = self._variables | {"OMP_NUM_THREADS": str(asked["num_cpus"])}
            remote = self._ray.remote(**asked, max_retries=RETRIES, runtime_env={"env_vars": variables})
            self._running[remote(_on_worker).remote(self._packed[name], self._storage, task)] = task

    def _end(self, task: Task) -> None:
        self.ended.add(task.result)
        self._open[task.experiment] -= 1
        for waiting in self._waiting.pop(task.result, ()):
            self._submit(waiting)

    def _wait(self) -> None:
        """Until one more task has ended."""
        [call], _ = self._ray.wait(list(self._running))
        task = self._running.pop(call)
        try:
            self._ray.get(call)
        except self._ray.exceptions.RayTaskError as error:
            error.cause.add_note(str(error))  # The worker's traceback, for the log.
            self.errors.setdefault(task.experiment, error.cause)
        except self._ray.exceptions.RayError as error:
            reason = str(error).partition("\n")[0]
            failure = ZooError(f"Ray could not finish a task. The same command tries again. {reason}")
            self.errors.setdefault(task.experiment, failure)
        self._end(task)

    def run(self, tasks: Iterable[Step]) -> Iterator[ExperimentDone]:
        coming, ends = iter(tasks), list[ExperimentDone]()
        with progress("Combinations", len(self.experiments)) as advance:
            while True:
                task = next(coming, None) if len(self._running) < 2 * self._slots else None
                if isinstance(task, ExperimentDone):
                    ends.append(task)
                elif isinstance(task, WaitFor):
                    while not task.results <= self.ended:
                        self._wait()
                elif task:
                    self._open[task.experiment] += 1
                    self._submit(task)
                elif self._running:
                    self._wait()
                else:
                    return
                for end in [end for end in ends if not self._open[end.experiment.id]]:
                    ends.remove(end)
                    end.error = self.errors.get(end.experiment.id, end.error)
                    self._packed.pop(end.experiment.id, None)
                    advance(1)
                    yield end
