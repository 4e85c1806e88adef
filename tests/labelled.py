"""Reading labelled audio as a run does."""

from pathlib import Path

from zoo.config.recipe import read_grid
from zoo.data.sources import load_dataset


def loaded(data, task=None, **options):
    data = data if isinstance(data, list) else {"path": str(data)}
    [recipe] = read_grid({"data": data, "task": task}, {f"data.{key}": one for key, one in options.items()}).recipes
    return load_dataset(recipe.data, recipe.task, {})


def events_of(dataset):
    """By each recording's name."""
    assert (dataset.task, dataset.problems) == ("detect", [])
    names = [Path(clip.path).name for clip in dataset.clips]
    assert len(set(names)) == len(names)
    events = ([(round(a, 6), round(b, 6), label) for a, b, label in clip.events] for clip in dataset.clips)
    return dict(zip(names, events, strict=True))
