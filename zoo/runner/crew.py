"""Who does a run's jobs. By default this process does, one after another."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from zoo.progress import duration, say
from zoo.runner.bench import Bench, Parcel
from zoo.runner.experiment import Finished, Started, start
from zoo.runner.jobs import Job, run_job
from zoo.runner.plan import Experiment
from zoo.training.cache import FeatureCache
from zoo.training.ledger import Bill, Costs, bill
from zoo.training.team import ALONE, Team

# A fine-tuning of fewer training examples than this is over too soon to be worth timing first.
ESTIMATE_FROM_EXAMPLES = 500


class Crew(ExitStack):
    """It works until its `with` block ends."""

    device: str | None = None  # Where this process builds networks, if not where the recipe says.

    def __init__(self, planned: list[Experiment], folder: Path, team: Team = ALONE) -> None:
        super().__init__()
        self.planned, self.folder, self.bench, self.cache = planned, folder, Bench(team), FeatureCache()
        self.counted: set[str] = set()  # The features that the combination in hand has been billed for.
        self.costs: Costs = {}  # Of every entry that this run has added to the cache.

    def hand_out(self, index: int, seed: int, jobs: list[Job]) -> None:
        raise NotImplementedError

    def start(self, index: int) -> Started:
        experiment, self.counted = self.planned[index], set()
        own = self.folder / experiment.combination.id
        return start(experiment, own, self.bench, lambda seed, jobs: self.hand_out(index, seed, jobs), self.device)

    def complete(self, index: int) -> Started:
        """Returns once every job of a planned experiment is done."""
        return self.start(index)

    def bill(self, parcels: list[Parcel], heard: Costs) -> Bill:
        self.costs |= heard
        return bill((key for parcel in parcels for key in parcel.items), heard, self.costs)

    def finish(self, index: int) -> Finished:
        entries, started = len(self.costs), None
        try:
            return (started := self.complete(index)).finished()
        finally:
            if len(self.costs) > entries or not started:  # A pass that failed has left entries too.
                self.cache.trim()


Hire = Callable[[list[Experiment], Path], Crew]


class Here(Crew):
    def _estimate(self, index: int, jobs: list[Job]) -> None:
        combination, trainer, after = self.planned[index].combination, self.bench.trainer, len(self.planned) - index - 1
        examples = sum(len(job.fold.train) for job in jobs) * combination.train.epochs * len(combination.seeds)
        if not combination.train.frozen and examples >= ESTIMATE_FROM_EXAMPLES:
            seconds = trainer.seconds_per_clip(jobs[0].fold.train) * examples / trainer.team.size
            rest = f" If the {after} after it are alike, {duration(seconds * (after + 1))} in all." if after else ""
            bound, device = "at most about" if combination.train.patience else "about", trainer.supply.device
            say(f"Estimate: fine-tuning {combination.id} takes {bound} {duration(seconds)} on {device}.{rest}")

    def hand_out(self, index: int, seed: int, jobs: list[Job]) -> None:
        if seed == self.planned[index].combination.seeds[0]:
            self._estimate(index, jobs)
        for job in jobs:
            self.do(index, seed, job, self.bench.wanted(job, self.counted))

    def do(self, index: int, seed: int, job: Job, parcels: list[Parcel]) -> None:
        run_job(job, self.bench.trainer, self.bench.meter, self.bill(parcels, self.bench.listen(job, parcels)))
