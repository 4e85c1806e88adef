"""A run's jobs as tasks on a Ray cluster. Results and features pass through shared storage."""

import math
import os
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

from zoo.allocator import reuse_freed_memory
from zoo.errors import ZooError
from zoo.progress import progress, say
from zoo.registry import Entry, augmentations, backbones, heads
from zoo.runner.bench import Bench, Parcel
from zoo.runner.crew import Crew
from zoo.runner.experiment import Started
from zoo.runner.jobs import Job, run_job
from zoo.runner.orders import Order, Storage, Worker
from zoo.runner.plan import Experiment
from zoo.runner.ray_session import connected
from zoo.store.places import cache_dir
from zoo.training.ledger import Costs, bill

RETRIES = 3
JOB_BYTES = 4 << 30  # A job takes as many of a node's cores as come with this much of its memory.
LEAST_PARCEL = 32  # Fewer clips do not repay a worker's loading of the backbone.
REGISTRIES = backbones, heads, augmentations
Task = Any  # A ray.ObjectRef.
Packed = tuple[Experiment, list[dict[str, Entry]]]


def _packed(experiment: Experiment) -> Packed:
    """With those of its components that the program registered, which a worker's registries lack."""
    parts = experiment.combination.parts
    names = {
        spec["name"] for spec in (parts["backbone"], *parts["backbone"].get("of", ()), parts["head"], *parts["augment"])
    }
    return experiment, [
        {name: entry for name, entry in registry.entries.items() if name in names and callable(entry.target)}
        for registry in REGISTRIES
    ]


@cache
def _worker() -> Worker:
    reuse_freed_memory()
    return Worker(Bench())


def _bench(packed: Packed, order: Order) -> Bench:
    experiment, components = packed
    for registry, entries in zip(REGISTRIES, components, strict=True):
        registry.entries.update(entries)
    return _worker().ready_for(experiment, order)


def _listen(packed: Packed, order: Order, parcel: Parcel) -> Costs:
    return _bench(packed, order).listen(order.job, [parcel])


def _fit(packed: Packed, order: Order, keys: list[str], own: int, *awaited: Costs) -> Costs:
    """The first `own` of the tasks that it has `awaited` listened for this job, and the rest for earlier ones."""
    if not order.job.done:  # A worker may be lost just after it has written.
        bench = _bench(packed, order)
        costs = [
            {key: cost for some in tasks for key, cost in some.items()} for tasks in (awaited[:own], awaited[own:])
        ]
        run_job(order.job, bench.trainer, bench.meter, bill(keys, *costs))
    return {}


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


class Cluster(Crew):
    """Later combinations are started while earlier ones run, as far as keeps the cluster busy."""

    device = "cpu"

    def __init__(self, planned: list[Experiment], folder: Path, address: str) -> None:
        super().__init__(planned, folder)
        self._storage = Storage.marked(folder)
        self._ray = self.enter_context(connected(address))
        self.callback(self._cancel)
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        jobs = sum(len(one.protocol.folds) * len(one.combination.seeds) for one in planned)
        self._sizes = {gpu: job_size(nodes, gpu, jobs) for gpu in (True, False)}
        self._variables = {"ZOO_CACHE_DIR": str(cache_dir()), "ZOO_CACHE_GIB": str(self.cache.limit / 2**30)}
        if weights := os.environ.get("ZOO_WEIGHTS_DIR"):
            self._variables["ZOO_WEIGHTS_DIR"] = str(Path(weights).expanduser().absolute())
        if address == "local":  # Its nodes were started with another.
            self._variables["HOME"] = str(Path.home())
        self._started: list[Started | Exception] = []
        self._fits: dict[int, list[Task]] = defaultdict(list)
        self._hearing: dict[str, Task] = {}  # By the cache keys that each task fills.
        self._pending: set[Task] = set()
        slots = self._size(0)[1]
        say(f"Ray has {len(nodes)} node{'s' * (len(nodes) > 1)}, for {slots} job{'s' * (slots > 1)} at a time.")

    def _cancel(self) -> None:
        for task in self._pending:
            self._ray.cancel(task, force=True)

    def _size(self, index: int) -> tuple[dict[str, int], int]:
        return self._sizes[self.planned[index].combination.train.device in ("auto", "cuda")]

    def _submit(self, index: int, work: Any, *arguments: Any) -> Task:
        asked = self._size(index)[0]
        variables = self._variables | {"OMP_NUM_THREADS": str(asked["num_cpus"])}
        remote = self._ray.remote(**asked, max_retries=RETRIES, runtime_env={"env_vars": variables})
        self._pending.add(task := remote(work).remote(*arguments))
        return task

    def _spread(self, index: int, packed: Task, order: Order, parcel: Parcel) -> list[Task]:
        """Starts the tasks that hear what is neither in the cache nor on its way there."""
        tasks, most = [], max(1, min(2 * self._size(index)[1], len(parcel.items) // LEAST_PARCEL))
        for piece in self.bench.divided(parcel, most):
            if lacking := [
                key for key in piece.items if not self.cache.has(key) and self._hearing.get(key) not in self._pending
            ]:
                tasks.append(self._submit(index, _listen, packed, order, piece))
                self._hearing |= dict.fromkeys(lacking, tasks[-1])
        return tasks

    def hand_out(self, index: int, seed: int, jobs: list[Job]) -> None:
        packed = self._ray.put(_packed(self.planned[index]))
        fits: dict[Path, Task] = {}
        for job in jobs:
            order, parcels = Order(seed, job, self.bench.holds, self._storage), self.bench.wanted(job, self.counted)
            own = [task for parcel in parcels for task in self._spread(index, packed, order, parcel)]
            earlier = {self._hearing[key] for key in self.counted & self._hearing.keys()} - set(own)
            earlier |= {fits[teacher.place] for teacher in job.teachers if teacher.place in fits}
            keys = [key for parcel in parcels for key in parcel.items]
            fits[job.place] = self._submit(index, _fit, packed, order, keys, len(own), *own, *earlier)
        self._fits[index] += fits.values()

    def _start_next(self) -> None:
        try:
            self._started.append(self.start(len(self._started)))
        except Exception as error:  # It is reported in its turn.
            self._started.append(error)

    def _wait(self, index: int) -> None:
        while len(self._started) <= index:
            self._start_next()
        fits = self._pending & set(self._fits[index])
        with progress(self.planned[index].combination.id, len(fits)) as advance:
            while fits & self._pending:
                if len(self._started) < len(self.planned) and len(self._pending) < 8 * self._size(index)[1]:
                    self._start_next()
                    continue
                [done], _ = self._ray.wait(list(self._pending))
                self._pending.remove(done)
                self.grown |= bool(self._hearing)
                advance(done in fits)

    def complete(self, index: int) -> Started:
        self._wait(index)
        if isinstance(started := self._started[index], Exception):
            raise started
        try:
            self._ray.get(self._fits.pop(index))
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except self._ray.exceptions.RayError as error:
            reason = str(error).partition("\n")[0]
            raise ZooError(
                f"A job lost its worker {RETRIES + 1} times. The same command tries again. {reason}"
            ) from None
        return started
