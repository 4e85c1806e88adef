import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from zoo.errors import ZooError
from zoo.runner.bench import Bench
from zoo.runner.jobs import Job
from zoo.runner.orders import Order, Storage, Worker
from zoo.runner.plan import experiments
from zoo.runner.recipe import read_grid


@pytest.fixture
def ordered(clips):
    [experiment], bench = experiments(read_grid("clips", ["backbone=tiny"])), Bench()
    bench.set_up(experiment, 0)
    job = Job("", experiment.protocol.folds[0], Path("out/0.npz"), None)
    return experiment, Order(0, job, bench.holds, Storage.marked(Path("out")))


@pytest.mark.parametrize(
    ("own", "named"), [("out", "the run's folder"), ("cache", "the cache"), ("clips", "the audio")]
)
def test_a_node_with_storage_of_its_own_is_refused(ordered, own, named):
    assert Worker(Bench()).ready_for(*ordered).holds
    shutil.rmtree(own)
    with pytest.raises(ZooError, match=f"does not share {named}[^;]*$"):
        Worker(Bench()).ready_for(*ordered)


def test_a_node_with_other_weights_is_refused(ordered):
    experiment, order = ordered
    with pytest.raises(ZooError, match="other weights or code"):
        Worker(Bench()).ready_for(experiment, replace(order, seed=1))  # The tiny backbone's weights follow the seed.
