"""From a recipe's `data` to a dataset, which may join several sources."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from zoo.data.clips import Clip, Dataset, TaskName
from zoo.data.datasets.hub import from_hugging_face
from zoo.errors import ZooError
from zoo.registry import datasets

Objects = Mapping[str, Any]  # Data that was given as Python objects, by the names that stand in for them.
OF_SOURCE = ": "  # Parts a source's name from that of its group.


def load_dataset(
    spec: Mapping[str, Any], task: TaskName | None, objects: Objects, alone: bool = True, unsplit: str = "train"
) -> Dataset:
    """Of several sources, one without a split goes to the part `unsplit` of the others'."""
    if spec["name"] == "files":
        return datasets.create(spec, task, objects.get(spec["path"]), alone)
    if spec["name"] == "concat":
        return datasets.create(spec, task, objects, unsplit)
    if spec.get("hub") in objects:
        options = {key: value for key, value in spec.items() if key not in ("name", "hub", "config", "revision")}
        dataset = from_hugging_face(objects[spec["hub"]], spec["hub"], **options)
    else:
        dataset = datasets.create(spec)
    if task not in (None, dataset.task):
        raise ZooError(f"{dataset.name} is not data for task: {task}. Events come from a folder or a table.")
    return dataset


def concat(
    task: TaskName | None,
    objects: Objects,
    unsplit: str,
    *,
    of: Annotated[list[Any], Field(min_length=1, max_length=1000)],
) -> Dataset:
    """If one source can only be for detection, all are."""
    sources = [load_dataset(spec, task, objects, False, unsplit) for spec in of]
    if len({source.task for source in sources}) > 1:
        return concat("detect", objects, unsplit, of=of)
    if len(sources) == 1:
        return sources[0]
    if len({source.channel for source in sources}) > 1:
        raise ZooError("A model takes one channel, so every source needs the same data.channel.")
    given = [source.name for source in sources]
    names = [name + f" ({i + 1})" * (given.count(name) > 1) for i, name in enumerate(given)]
    named = dict(zip(names, sources, strict=True))
    root = Path(os.path.commonpath([source.root.absolute() for source in sources]))
    placed, warnings = _one_split([_moved(source, name, root) for name, source in named.items()], names, unsplit)
    flags: dict[str, Any] = {
        key: any(getattr(one, key) for one in sources)
        for key in ("multi_label", "synthetic", "partial", "skip_bad", "infer_groups")
    }
    return Dataset(
        " + ".join(names),
        root,
        [clip for clips in placed for clip in clips],
        licence="; ".join(f"{name}: {one.licence}" for name, one in named.items() if one.licence) or None,
        warnings=warnings + [f"{name}: {warning}" for name, one in named.items() for warning in one.warnings],
        problems=[f"{name}: {problem}" for name, one in named.items() for problem in one.problems],
        task=sources[0].task,
        channel=sources[0].channel,
        letter_case=next((one.letter_case for one in sources if one.letter_case != "refuse"), "refuse"),
        curated=all(one.curated for one in sources),
        **flags,
    )


def _moved(source: Dataset, name: str, root: Path) -> list[Clip]:
    """Speaker 1 of one source is not speaker 1 of another."""
    inside = source.root.absolute().relative_to(root)
    return [
        replace(
            clip,
            path=Path(os.path.normpath(inside / clip.path)).as_posix(),
            group=clip.group and f"{name}{OF_SOURCE}{clip.group}",
            row=clip.row and f"{clip.row} of {name}",
        )
        for clip in source.clips
    ]


def _one_split(sources: list[list[Clip]], names: Sequence[str], unsplit: str) -> tuple[list[list[Clip]], list[str]]:
    """Where only some of the sources have a split or folds."""

    def lacking(role: str) -> list[str]:
        bare = [name for name, own in zip(names, sources, strict=True) if not any(getattr(c, role) for c in own)]
        return bare if len(bare) < len(names) else []

    if bare := lacking("split"):
        placed = [
            [replace(clip, split=unsplit) for clip in own] if name in bare else own
            for name, own in zip(names, sources, strict=True)
        ]
        return placed, [f"Sources without a split of their own are all in the {unsplit} part: {', '.join(bare)}."]
    if bare := lacking("fold"):  # A fold may be all that keeps a source's relatives together.
        placed = [
            [replace(c, fold=None, group=c.group or (c.fold and f"{name}{OF_SOURCE}fold {c.fold}")) for c in own]
            for name, own in zip(names, sources, strict=True)
        ]
        return placed, [f"The folds are made anew, since some sources have none: {', '.join(bare)}."]
    return sources, []
