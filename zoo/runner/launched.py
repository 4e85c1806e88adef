"""A run under `torchrun` or `accelerate launch`. The first process runs the recipe, and all share its heavy work."""

import os
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.report.results import Results
from zoo.runner.bench import Bench, Parcel
from zoo.runner.crew import Here, Hire
from zoo.runner.jobs import Job, run_job
from zoo.runner.orders import Order, Storage, Worker
from zoo.runner.plan import Experiment
from zoo.training.ledger import Bill, Costs
from zoo.training.team import Team, join


def _listen(bench: Bench, job: Job, shares: list[list[Parcel]]) -> Costs:
    """`shares` holds each parcel's pieces, one for each process. They are heard at once, so the time is divided."""
    team = bench.team
    own = bench.listen(job, [pieces[team.rank] for pieces in shares if team.rank < len(pieces)])
    heard = [costs for costs in team.gathered(own) if costs]
    return {key: replace(cost, wall_s=cost.wall_s / len(heard)) for costs in heard for key, cost in costs.items()}


class _Leader(Here):
    def __init__(self, planned: list[Experiment], folder: Path, team: Team) -> None:
        super().__init__(planned, folder, team)
        self._storage = Storage.marked(folder)

    def do(self, index: int, seed: int, job: Job, parcels: list[Parcel]) -> None:
        bench, team = self.bench, self.bench.team
        shares = [bench.divided(parcel, team.size) for parcel in parcels]
        team.from_leader((self.planned[index], Order(seed, job, bench.holds, self._storage), shares))
        with team.together():
            run_job(job, bench.trainer, bench.meter, self.bill(parcels, _listen(bench, job, shares)))


def _follow(team: Team) -> Any:
    """Returns what the leader's run came to."""
    worker = Worker(Bench(team))
    with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
        while isinstance(message := team.from_leader(None), tuple):
            experiment, order, shares = message
            with suppress(Exception), team.together():  # The leader hears of any error, and reports it.
                bench = worker.ready_for(experiment, order)
                _listen(bench, order.job, shares)
                if bench.trainer.team is team:
                    run_job(order.job, bench.trainer, bench.meter, Bill())
    return message


def as_team(run: Callable[[Hire], Results]) -> Results:
    """Every process gets the results."""
    with join() as team:
        if not team.leads:
            if (results := _follow(team)) is None:
                raise ZooError("The first process stopped the run.")
            return results
        try:
            results = run(partial(_Leader, team=team))
        except Exception:
            team.from_leader(None)
            raise
        return team.from_leader(results)
