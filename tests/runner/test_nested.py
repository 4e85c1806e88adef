import numpy as np
import pytest
from sounds import noisy, write
from support import probabilities

from zoo import load_model, run
from zoo.errors import ZooError
from zoo.runner import tasks


def test_each_fold_is_scored_by_the_winner_of_its_training_clips(clips):
    deaf = {"name": "mfcc", "coefficients": 1}
    results = run("clips", select="nested", cleanup={"min_max": True}, grid={"backbone": [deaf, "mfcc"]})
    index, nested = next((i, one) for i, one in enumerate(results) if one["id"] == "nested-selection")
    ids, folds = [one["id"] for one in results], np.load(results.folder / "nested-selection/held_out.npz")["folds"]
    for fold in nested["folds"]:
        chosen, clips_of = probabilities(results, ids.index(fold["chosen"])), folds == fold["fold"]
        np.testing.assert_array_equal(probabilities(results, index)[:, clips_of], chosen[:, clips_of])
    assert nested["varied"]["compared"] == 2
    assert nested["cost"]["wall_s"] == pytest.approx(
        sum(one["cost"]["wall_s"] for one in results if one is not nested), abs=0.02
    )
    assert load_model(results.folder / "nested-selection/model").predict(clips / "mid/0.wav").label == "mid"


def test_a_shared_pass_counts_for_each_combination_and_once_for_the_selection(clips, monkeypatch):
    monkeypatch.setattr(tasks, "read_json", lambda _: {"cost": {"wall_s": 24_000}})
    grid = {"head.depths": ["all", "last"]}
    results = run("clips", ["train.degraded_views=false"], backbone="mfcc", select="nested", seed=[0, 1], grid=grid)
    assert [one["cost"]["wall_s"] // 1000 for one in results] == [24] * 3


def test_on_noise_the_top_of_the_grid_flatters_and_nested_selection_does_not():
    for index in range(60):
        write(f"clips/{index % 2}/{index}.wav", noisy(seconds=0.2, seed=index))
    results = run("clips", backbone="tiny", select="nested", grid={"backbone.width": list(range(2, 10))})
    scores = {one["id"]: one["metrics"]["accuracy"] for one in results}
    assert scores["nested-selection"] < max(scores.values())


def test_joined_backbones_share_the_cache_of_their_parts(clips):
    run("clips", grid={"backbone": ["tiny", "mfcc"]})
    entries = len(list(clips.parent.glob("cache/features/*/*")))
    results = run("clips", backbone={"name": "concat", "of": ["tiny", "mfcc"]}, head="mlp")
    assert len(list(clips.parent.glob("cache/features/*/*"))) == entries
    assert load_model(results.best_model).embed(clips / "mid/0.wav").shape == (16 + 40,)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"select": "nested", "grid": {"seed": [0, 1]}}, "same clips"),
        ({"backbone": {"name": "concat", "of": ["tiny", "mfcc"]}, "head": "bilstm"}, "linear or mlp"),
        ({"backbone": {"name": "concat", "of": ["tiny", "mfc"]}}, "Did you mean 'mfcc'"),
    ],
)
def test_what_cannot_be_joined_or_compared_is_refused(clips, settings, cause):
    with pytest.raises(ZooError, match=cause):
        run("clips", **settings)
