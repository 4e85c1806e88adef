"""The learning tasks. Each says what a target is, how scores become decisions, and which metrics apply."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from zoo.config.recipe import Recipe
from zoo.data.audit.corpus import Corpus
from zoo.data.recordings import in_windows, split_recordings
from zoo.data.splits import Protocol, SplitSettings, split
from zoo.errors import ZooError
from zoo.registry import Registry, augmentations, frame_heads, heads, named


@dataclass(frozen=True)
class LearningTask:
    """`examples` makes what the `trainer` learns from of the audited clips, at a `slow_down`.

    `check` refuses settings that do not fit. `defaults` replace those of a recipe, and `training` those of its
    `train` section.
    """

    heads: Registry
    trainer: str  # As "module:name", since it needs torch.
    split: Callable[[Corpus, SplitSettings], tuple[Corpus, Protocol]]
    examples: Callable[[Corpus, float], Corpus]
    check: Callable[[Recipe], None]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    training: Mapping[str, Any] = field(default_factory=dict)


def _check_classifier(recipe: Recipe) -> None:
    if recipe.train.false_alarms_per_hour is not None:
        raise ZooError("train.false_alarms_per_hour goes with task=detect.")
    if recipe.train.choose_resolution:
        raise ZooError("train.choose_resolution goes with task=detect.")


def _check_detector(recipe: Recipe) -> None:
    backbone, cleanup = named(recipe.backbone, "backbone"), recipe.cleanup
    steps = [augmentations.known(spec)["name"] for spec in recipe.augment]
    moving = [name for name in steps if augmentations.component(name).moves_sounds]
    moving += [f"cleanup.{key}" for key in ("remove_silence", "start_s", "duration_s") if getattr(cleanup, key)]
    if moving:
        raise ZooError(f"Detection needs each sound where its label says, and {' and '.join(moving)} would move it.")
    if "of" in backbone or backbone["name"] in ("auto", "concat"):
        raise ZooError(f"A detector has one backbone, not {backbone['name']}. Leave it at mn04, or try a grid of them.")
    if fixed := [f"backbone.{key}" for key in ("window_s", "frames", "fill", "patchout") if backbone.get(key)]:
        raise ZooError(f"{fixed[0]} does not go with detection, whose windows are fixed and whole.")
    if recipe.train.choose_resolution and cleanup.slow_down != 1:
        raise ZooError("train.choose_resolution sets cleanup.slow_down, so give only one of them.")
    if recipe.metrics or recipe.train.class_weights != "auto":
        raise ZooError("metrics and train.class_weights are for classifying.")
    if recipe.train.false_alarms_per_hour is not None and not recipe.train.validation:
        raise ZooError("train.false_alarms_per_hour is met on validation audio, so train.validation cannot be 0.")


TASKS = {
    "classify": LearningTask(
        heads, "zoo.training.classifier_trainer:ClassifierTrainer", split, lambda corpus, _: corpus, _check_classifier
    ),
    "detect": LearningTask(
        frame_heads,
        "zoo.training.detector_trainer:DetectorTrainer",
        split_recordings,
        in_windows,
        _check_detector,
        defaults={"backbone": "mn04", "head": "bilstm", "augment": ["mixup"]},
        training={"choose_resolution": True},
    ),
}
