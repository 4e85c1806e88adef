"""Telling that a run has nothing left to do, from its files' sizes and times, without decoding audio or torch."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from zoo.config.recipe import Grid
from zoo.errors import ZooError
from zoo.registry import augmentations, backbones
from zoo.report.results import Results, read_results
from zoo.runner.plan import Datasets, Experiment, sources_of
from zoo.store.atomic import write_json
from zoo.store.digest import digest, package_digest, stamp_of, stamps_below
from zoo.store.places import cache_dir
from zoo.store.saved import read_json

VARIABLES = "ZOO_WEIGHTS_DIR", "ZOO_CACHE_GIB", "CUDA_VISIBLE_DEVICES", "HF_HOME", "HF_HUB_CACHE"


def _paths_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(inner)
    elif isinstance(value, str) and Path(path := value.removeprefix("hf:")).is_absolute():
        yield path


def _is_ours(experiment: Experiment) -> bool:
    """The code of a user's own component could change unseen."""
    parts = experiment.combination.parts
    networks = [backbones.known(spec)["name"] for spec in parts["backbone"].get("of", [parts["backbone"]])]
    steps = all(augmentations.is_built_in(spec["name"]) for spec in parts["augment"])
    return (
        steps and experiment.task.heads.is_built_in(parts["head"]["name"]) and all(map(backbones.is_built_in, networks))
    )


class Finished:
    """A note in the cache of what a run started from, and of the files that it left."""

    def __init__(self, grid: Grid, out: Any, loaded: Datasets) -> None:
        self._grid, self._loaded = grid, loaded
        self._recipes = [recipe.model_dump(exclude_unset=True) for recipe in grid.recipes]
        place = Path("runs", grid.name) if out is None else Path(out)
        self._note = cache_dir() / "runs" / f"{digest(Path.cwd(), place, self._recipes, grid.points)}.json"
        self._inputs = self._state()

    def _state(self) -> str | None:
        with suppress(OSError, ValueError):
            if self._loaded.keys() == sources_of(self._grid).keys():
                data = [
                    (repr(one), [stamp_of(one.root / clip.path) for clip in one.clips]) for one in self._loaded.values()
                ]
                others = _paths_in([recipe | {"data": None} for recipe in self._recipes])
                stamps = [stamps_below(place) for place in (*others, os.environ.get("ZOO_WEIGHTS_DIR"))]
                machine = [*map(os.environ.get, VARIABLES), shutil.which("nvidia-smi")]
                return digest(data, stamps, machine, package_digest("."))
        return None

    def results(self) -> Results | None:
        """The run's, if neither its inputs nor its folder have changed since."""
        with suppress(ZooError, OSError, KeyError):
            note = read_json(self._note)
            if self._inputs and (self._inputs, digest(stamps_below(note["folder"]))) == (
                note["inputs"],
                note["outputs"],
            ):
                return read_results(Path(note["folder"]))
        return None

    def note(self, experiments: Sequence[Experiment], results: Results) -> None:
        """A run that failed in part, or went without a backbone, may do better the next time."""
        whole = all(run["status"] == "ok" and "went without" not in str(run["warnings"]) for run in results)
        plain = all(_is_ours(one) and not one.combination.metrics for one in experiments)
        if whole and plain and self._inputs:
            with suppress(OSError):
                outputs = digest(stamps_below(results.folder))
                write_json(self._note, {"folder": str(results.folder), "inputs": self._inputs, "outputs": outputs})
