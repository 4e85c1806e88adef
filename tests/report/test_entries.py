"""Records hold all that results.json and a model's `about` do, in this release and in earlier ones."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from zoo import run
from zoo.report.results import read_results
from zoo.store.card import training_data
from zoo.store.saved import read_config

RELEASED = Path(__file__).parents[1] / "released"


@pytest.mark.parametrize("name", ["version_1/run", "version_3/classifier", "version_3/detector"])
def test_a_released_entry_loses_and_gains_no_key(name):
    results = read_results(RELEASED / name)
    assert [entry.stored() for entry in results.entries()] == results.runs


def test_users_get_plain_entries_with_only_the_keys_that_apply(trained):
    assert json.loads(json.dumps(trained["runs"])) == trained.runs
    assert not {"error", "chosen", "model", "deployment", "events", "conditions"} & trained[0].keys()
    assert trained[0]["p_vs_best"] is None
    assert trained.comparisons() == [trained.runs]


def test_a_model_states_its_data_and_its_card_names_no_file(clips):
    folder = Path(shutil.copytree(clips, "birds (north)"))
    (folder / "private.pdf").touch()
    results = run(folder, ["backbone=tiny", "split.folds=2"])
    about = read_config(results.best_model).about
    assert (about["dataset"], about["fitted_on_all"]) == training_data(about) == ("birds (north)", True)
    assert "Files that are not used: 1 .pdf (1). See: private.pdf." in results[0]["warnings"]
    assert "Files that are not used: 1 .pdf (1)." in about["warnings"]
    assert "private" not in (results.best_model / "README.md").read_text()


def test_an_older_models_data_is_read_from_its_texts():
    assert training_data(read_config(RELEASED / "version_1/model").about) == ("tones", True)
    about = {"data": "urbansound8k (partial)", "fitted_on": "the model that was tested"}
    assert training_data(about) == ("urbansound8k", False)


def test_writing_results_imports_no_heavy_library():
    program = "import sys, zoo.report.terminal, zoo.runner.results.writer; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "pandas", "sklearn", "scipy"} & set(imported.split())
