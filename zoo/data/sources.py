"""From a recipe's `data` to a dataset, which may join several sources."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat

from zoo.audio.listing import unused
from zoo.data.classes import Classes, Names, check_for_background, with_classes
from zoo.data.clips import Clip, Dataset, Origin, TaskName
from zoo.data.datasets.hub import from_hugging_face
from zoo.data.identity import file_ids, in_order, merged, not_among
from zoo.errors import Finding, ZooError
from zoo.progress import say
from zoo.registry import Strict, datasets, validated

Objects = Mapping[str, Any]  # Data that was given as Python objects, by the names that stand in for them.
OF_SOURCE = ": "  # Parts a source's name from that of its group.
UNLISTED = {
    "classify": "Audio files that no usable row lists",
    "detect": "Recordings without labels, which are not used (an empty label file marks one as all background)",
}


class CommonOptions(Strict):
    """The options that every kind of data takes."""

    classes: Classes | None = None
    background: Names | None = None
    tolerance_s: PositiveFloat | None = None
    separate_groups: bool = False


def _parted(spec: Mapping[str, Any]) -> tuple[dict[str, Any], CommonOptions]:
    """A source's own options, and the common ones. A registered dataset may give such a name its own meaning."""
    names = {key for key in spec if get_close_matches(str(key), CommonOptions.model_fields, cutoff=0.85)}
    if spec.get("name") in datasets.entries:
        names -= datasets.defaults(spec["name"]).keys()
    own = {key: value for key, value in spec.items() if key not in names}
    return own, validated(CommonOptions, {key: value for key, value in spec.items() if key in names}, "data")


def resolved_data(data: Any) -> dict[str, Any]:
    """A recipe's `data`, checked and with its defaults filled in."""
    if not isinstance(data, str | dict | list):
        raise ZooError(f"data: give a path, a dataset's name, or a list of them, not {type(data).__name__}.")
    if not isinstance(data, dict):
        data = {"name": data} if isinstance(data, str) else {"name": "concat", "of": data}
    own, common = _parted({"name": "hub" if "hub" in data else "files"} | data)
    spec = datasets.resolve(own) | common.model_dump(exclude_defaults=True)
    if spec["name"] == "concat":
        spec["of"] = sources = list(map(resolved_data, spec["of"]))
        # What is set for every source holds for them together: one of them may lack a class that another has.
        for key in ("classes", "background"):
            if key not in spec and all(key in one and one[key] == sources[0][key] for one in sources):
                spec[key] = sources[0][key]
                for one in sources:
                    del one[key]
    return spec


def load_dataset(
    spec: Mapping[str, Any], task: TaskName | None, objects: Objects, alone: bool = True, unsplit: str = "train"
) -> Dataset:
    """Of several sources, one without a split goes to the part `unsplit` of the others'."""
    dataset = _load(spec, task, objects, alone, unsplit)
    dataset = dataset if dataset.curated else in_order(dataset)
    for note in dataset.notes:
        say(note)
    dataset.warnings += unused(dataset.unlisted, dataset.root, UNLISTED[dataset.task])
    if dataset.task == "detect" and all("background" not in one for one in (spec, *spec.get("of", ()))):
        dataset.warnings += check_for_background(dataset)
    return dataset


def _load(spec: Mapping[str, Any], task: TaskName | None, objects: Objects, alone: bool, unsplit: str) -> Dataset:
    own, common = _parted(spec)
    if own["name"] == "files":
        dataset = datasets.create(own, task, objects.get(own["path"]), alone)
    elif own["name"] == "concat":
        own["of"] = [{"separate_groups": common.separate_groups} | source for source in own["of"]]
        dataset = datasets.create(own, task, objects, unsplit)
    elif own.get("hub") in objects:
        options = {key: value for key, value in own.items() if key not in ("name", "hub", "config", "revision")}
        dataset = from_hugging_face(objects[own["hub"]], own["hub"], **options)
    else:
        dataset = datasets.create(own)
        if not datasets.is_built_in(own["name"]):  # Its warnings may be plain sentences.
            warnings = [one if isinstance(one, Finding) else Finding(one) for one in dataset.warnings]
            dataset = merged(replace(dataset, warnings=warnings))
    if task not in (None, dataset.task):
        raise ZooError(f"{dataset.name} is not data for task: {task}. Events come from a folder or a table.")
    if common.classes is not None or common.background is not None:
        dataset = with_classes(dataset, common.classes, common.background)
    if common.tolerance_s and dataset.task != "detect" and alone:
        raise ZooError("data.tolerance_s goes with task=detect.")
    dataset.tolerance_s = common.tolerance_s or dataset.tolerance_s
    dataset.separate_groups |= common.separate_groups
    return dataset


def concat(
    task: TaskName | None,
    objects: Objects,
    unsplit: str,
    *,
    of: Annotated[list[Any], Field(min_length=1, max_length=1000)],
) -> Dataset:
    """If one source can only be for detection, all are."""
    sources = [_load(spec, task, objects, False, unsplit) for spec in of]
    if len({source.task for source in sources}) > 1:
        return concat("detect", objects, unsplit, of=of)
    if len(sources) == 1:
        return sources[0]
    if len({source.channel for source in sources}) > 1:
        raise ZooError("A model takes one channel, so every source needs the same data.channel.")
    given = [source.name for source in sources]
    names = [f"{name} ({i + 1})" if given.count(name) > 1 else name for i, name in enumerate(given)]
    named = dict(zip(names, sources, strict=True))
    root = Path(os.path.commonpath([source.root.absolute() for source in sources]))
    clips, warnings = _one_split({name: _moved(source, name, root) for name, source in named.items()}, root, unsplit)
    if len({clip.group for clip in clips}) == len(clips):  # Such a column only numbers the clips.
        clips = [replace(clip, group=None) for clip in clips]
    flags: dict[str, Any] = {
        key: any(getattr(one, key) for one in sources)
        for key in ("multi_label", "synthetic", "partial", "skip_bad", "infer_groups", "separate_groups")
    }
    dataset = Dataset(
        " + ".join(names),
        root,
        clips,
        licence="; ".join(f"{name}: {one.licence}" for name, one in named.items() if one.licence) or None,
        warnings=warnings + [warning.within(name) for name, one in named.items() for warning in one.warnings],
        problems=[f"{name}: {problem}" for name, one in named.items() for problem in one.problems],
        notes=[note for one in sources for note in one.notes],
        unlisted=not_among(sorted({file.absolute() for one in sources for file in one.unlisted}), root, clips),
        task=sources[0].task,
        channel=sources[0].channel,
        letter_case=next((one.letter_case for one in sources if one.letter_case != "refuse"), "refuse"),
        tolerance_s=max(filter(None, (one.tolerance_s for one in sources)), default=None),
        curated=all(one.curated for one in sources),
        **flags,
    )
    return merged(dataset)


def _moved(source: Dataset, name: str, root: Path) -> list[Clip]:
    inside = source.root.absolute().relative_to(root)
    prefix = name + OF_SOURCE if source.separate_groups else ""
    return [
        replace(
            clip,
            path=Path(os.path.normpath(inside / clip.path)).as_posix(),
            group=clip.group and prefix + clip.group,
            row=Origin(name, clip.row),
        )
        for clip in source.clips
    ]


def _lacking(sources: Mapping[str, list[Clip]], role: str) -> list[str]:
    """The sources without a split or folds, where others have them."""
    bare = [name for name, clips in sources.items() if not any(getattr(clip, role) for clip in clips)]
    return bare if len(bare) < len(sources) else []


def _with_splits(clips: Sequence[Clip], files: Sequence[Hashable], bare: Sequence[bool], unsplit: str) -> list[Clip]:
    """A `bare` clip goes where its file is, or where its group is held out. Otherwise it goes to the part `unsplit`."""
    of_file = {file: clip.split for file, clip in zip(files, clips, strict=True) if clip.split}
    held_out = {c.group: c.split for part in ("validation", "test") for c in clips if c.group and c.split == part}
    of_group = held_out if unsplit == "train" else {}
    return [
        replace(clip, split=of_file.get(file) or of_group.get(clip.group or "", unsplit)) if is_bare else clip
        for clip, file, is_bare in zip(clips, files, bare, strict=True)
    ]


def _one_split(sources: Mapping[str, list[Clip]], root: Path, unsplit: str) -> tuple[list[Clip], list[Finding]]:
    """All the clips, also where only some of the sources have a split or folds."""
    clips, owners = [clip for own in sources.values() for clip in own], [n for n, own in sources.items() for _ in own]
    if bare := _lacking(sources, "split"):
        warning = Finding(
            f"Sources without a split of their own are in the {unsplit} part, apart from the recordings and groups "
            f"that another source holds out: {', '.join(bare)}."
        )
        return _with_splits(clips, file_ids(root, clips), [name in bare for name in owners], unsplit), [warning]
    if bare := _lacking(sources, "fold"):  # A fold may be all that keeps a source's relatives together.
        files = file_ids(root, clips)
        group_of = {f: f"{n}{OF_SOURCE}fold {c.fold}" for f, n, c in zip(files, owners, clips, strict=True) if c.fold}
        group_of |= {file: clip.group for file, clip in zip(files, clips, strict=True) if clip.group}
        placed = [replace(c, fold=None, group=c.group or group_of.get(f)) for c, f in zip(clips, files, strict=True)]
        return placed, [Finding(f"The folds are made anew, since some sources have none: {', '.join(bare)}.")]
    return clips, []
