"""A job for another process, with what that process checks before it starts."""

import socket
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from zoo.errors import ZooError
from zoo.runner.bench import Bench
from zoo.runner.jobs import Job
from zoo.runner.plan import Experiment
from zoo.store.atomic import write_text
from zoo.store.places import cache_dir

MARK = ".storage"


def _mark_in(folder: Path) -> str | None:
    with suppress(OSError):
        return (folder / MARK).read_text()
    return None


@dataclass(frozen=True)
class Storage:
    """Marks by which another machine can tell this run's folder and cache from its own at the same paths."""

    folder: Path
    run: str | None
    cache: str | None

    @classmethod
    def marked(cls, folder: Path) -> "Storage":
        for place in [folder] if _mark_in(cache_dir()) else [folder, cache_dir()]:  # Other runs share the cache.
            write_text(place / MARK, uuid.uuid4().hex)
        return cls(folder.absolute(), _mark_in(folder), _mark_in(cache_dir()))

    def check(self, data: Path) -> None:
        seen = {
            f"the run's folder, {self.folder}": _mark_in(self.folder) == self.run,
            f"the cache (ZOO_CACHE_DIR), {cache_dir()}": _mark_in(cache_dir()) == self.cache,
            f"the audio, {data}": data.is_dir(),
        }
        if unseen := [name for name, visible in seen.items() if not visible]:
            advice = "Every node needs the same storage, at the same path."
            raise ZooError(f"The node {socket.gethostname()} does not share {'; '.join(unseen)}. {advice}")


@dataclass(frozen=True)
class Order:
    """`fingerprint` is what the sender's bench held."""

    seed: int
    job: Job
    fingerprint: str
    storage: Storage


class Worker:
    """Keeps its networks from one order to the next, for as long as they serve."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._last: object = None

    def ready_for(self, experiment: Experiment, order: Order) -> Bench:
        order.storage.check(experiment.corpus.dataset.root)
        if (wanted := (order.storage, order.job.place.parent)) != self._last:
            self._last = None
            self._bench.set_up(experiment, order.seed)
            if self._bench.holds != order.fingerprint:
                raise ZooError(f"The node {socket.gethostname()} has other weights or code than the one that leads.")
            self._last = wanted
        return self._bench
