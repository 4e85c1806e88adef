import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from zoo.config.recipe import read_grid
from zoo.errors import ZooError
from zoo.runner.executors.local import LocalExecutor, SharedStorage
from zoo.runner.pending import pending_tasks
from zoo.runner.plan import plan
from zoo.runner.workspace import Workspace


@pytest.fixture
def planned(clips):
    experiments = plan(read_grid("clips", ["backbone=tiny", "split.folds=2", "train.degraded_views=false"]))
    tasks = list(pending_tasks(experiments, Path("out"), LocalExecutor(experiments)))
    return SharedStorage.marked(Path("out")), tasks, experiments[0]


def test_tasks_are_plain_data_that_any_fresh_process_can_do(planned):
    storage, tasks, experiment = planned
    assert [type(task).__name__ for task in tasks] == [
        "ExtractShard",
        "FitFold",
        "FitFold",
        "FitFold",
        "ExperimentDone",
    ]
    for task in tasks[:-1]:
        assert all(path.exists() for path in task.after)
        storage.execute(*pickle.loads(pickle.dumps((task, experiment))), Workspace())
    assert len(list(pending_tasks([experiment], Path("out"), LocalExecutor([experiment])))) == 1


@pytest.mark.parametrize(
    ("own", "named"), [("out", "the run's folder"), ("cache", "the cache"), ("clips", "the audio")]
)
def test_a_node_with_storage_of_its_own_is_refused(planned, own, named):
    storage, tasks, experiment = planned
    shutil.rmtree(own)
    with pytest.raises(ZooError, match=f"does not share {named}[^;]*$"):
        storage.execute(tasks[0], experiment, Workspace())


def test_a_node_with_other_weights_is_refused(planned):
    storage, tasks, experiment = planned
    with pytest.raises(ZooError, match="other weights or code"):
        storage.execute(replace(tasks[0], seed=1), experiment, Workspace())  # The tiny backbone follows the seed.
