"""A run's jobs as tasks on a Ray cluster. Results and features pass through shared storage."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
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
from zoo.runner.steps import Step, Steps
from zoo.store.places import cache_dir
from zoo.training.ledger import Bill, Costs

RETRIES = 3
JOB_BYTES = 4 << 30  # A job takes as many of a node's cores as come with this much of its memory.
# Fewer clips do not repay a worker's loading of the backbone. On a GPU, Ray also starts a process for each task.
LEAST_PARCEL = {False: 32, True: 1024}
REGISTRIES = backbones, heads, augmentations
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


def _fit(packed: Packed, order: Order, features: Bill) -> None:
    if not order.job.done:  # A worker may be lost just after it has written.
        bench = _bench(packed, order)
        run_job(order.job, bench.trainer, bench.meter, features)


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
        self._steps = Steps(self._ray)
        self.callback(self._steps.cancel)
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        jobs = sum(len(one.protocol.folds) * len(one.combination.seeds) for one in planned)
        self._sizes = {gpu: job_size(nodes, gpu, jobs) for gpu in (True, False)}
        self._variables = {"ZOO_CACHE_DIR": str(cache_dir()), "ZOO_CACHE_GIB": str(self.cache.limit / 2**30)}
        if weights := os.environ.get("ZOO_WEIGHTS_DIR"):
            self._variables["ZOO_WEIGHTS_DIR"] = str(Path(weights).expanduser().absolute())
        if address == "local":  # Its nodes were started with another.
            self._variables["HOME"] = str(Path.home())
        self._started: list[Started] = []
        self._fits: dict[int, list[Step]] = defaultdict(list)
        self._hearing: dict[str, Step] = {}  # By the cache keys that each fills.
        slots = self._size(0)[1]
        say(f"Ray has {len(nodes)} node{'s' * (len(nodes) > 1)}, for {slots} job{'s' * (slots > 1)} at a time.")

    def _size(self, index: int) -> tuple[dict[str, int], int]:
        return self._sizes[self.planned[index].combination.train.device in ("auto", "cuda")]

    def _submit(self, index: int, work: Any, *arguments: Any) -> Any:
        asked = self._size(index)[0]
        variables = self._variables | {"OMP_NUM_THREADS": str(asked["num_cpus"])}
        remote = self._ray.remote(**asked, max_retries=RETRIES, runtime_env={"env_vars": variables})
        return remote(work).remote(*arguments)

    def _filling(self, keys: Iterable[str]) -> set[Step]:
        return {step for key in keys if (step := self._hearing.get(key)) and not step.over}

    def _spread(self, index: int, packed: Any, order: Order, parcel: Parcel) -> Iterator[Step]:
        """Steps that hear what is neither in the cache nor on its way there."""
        asked, slots = self._size(index)
        least = LEAST_PARCEL["num_gpus" in asked]
        for piece in self.bench.divided(parcel, max(1, min(2 * slots, len(parcel.items) // least))):
            if lacking := [key for key in piece.items if not (self._filling([key]) or self.cache.has(key))]:
                launch = partial(self._submit, index, _listen, packed, order, piece)
                step = self._steps.add(Step(index, self._filling(piece.items), launch))
                self._hearing |= dict.fromkeys(lacking, step)
                yield step

    def _launch_fit(self, index: int, packed: Any, order: Order, parcels: list[Parcel], own: list[Step]) -> Any:
        heard = {key: cost for step in own for key, cost in step.result.items()}
        return self._submit(index, _fit, packed, order, self.bill(parcels, heard))

    def hand_out(self, index: int, seed: int, jobs: list[Job]) -> None:
        packed, fits = self._ray.put(_packed(self.planned[index])), self._fits[index]
        for job in jobs:
            order, parcels = Order(seed, job, self.bench.holds, self._storage), self.bench.wanted(job, self.counted)
            own = [step for parcel in parcels for step in self._spread(index, packed, order, parcel)]
            after = {*own, *self._filling(self.counted), *(fits if job.teachers else ())}
            fits.append(
                self._steps.add(Step(index, after, partial(self._launch_fit, index, packed, order, parcels, own)))
            )

    def _start_next(self) -> None:
        index = len(self._started)
        try:
            self._started.append(self.start(index))
        except Exception as error:  # It is reported in its turn.
            self._started.append(Started(self.planned[index]))
            self._steps.errors[index] = error

    def complete(self, index: int) -> Started:
        while len(self._started) <= index:
            self._start_next()
        fits = [step for step in self._fits[index] if not step.over]
        with progress(self.planned[index].combination.id, left := len(fits)) as advance:
            while left:
                if len(self._started) < len(self.planned) and self._steps.running < 2 * self._size(index)[1]:
                    self._start_next()
                else:
                    self._steps.wait(lambda heard: self.costs.update(heard or {}))
                before, left = left, sum(not step.over for step in fits)
                advance(before - left)
        if error := self._steps.errors.get(index):
            raise self._explained(error)
        return self._started[index]

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, self._ray.exceptions.RayTaskError):
            error.cause.add_note(str(error))  # The worker's traceback, for the log.
            return error.cause
        if isinstance(error, self._ray.exceptions.RayError):
            reason = str(error).partition("\n")[0]
            return ZooError(f"Ray could not finish a job. The same command tries again. {reason}")
        return error
