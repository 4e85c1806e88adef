"""The models that load by name."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from zoo.store.places import shipped
from zoo.store.saved import read_config


class Tagger(NamedTuple):
    """A pretrained backbone with the classifier that it was published with."""

    backbone: Mapping[str, Any]
    classes: int
    size: str
    licence: str


TAGGERS = {
    **{
        name: Tagger({"name": name, "bands": None}, 527, f"{size} MB", "MIT")
        for name, size in {"mn04": 4, "mn05": 6, "mn10": 20, "mn20": 72, "mn40": 274}.items()
    },
    **{
        f"ced_{name}": Tagger({"name": f"ced_{name}", "bands": None}, 527, f"{size} MB", "Apache-2.0")
        for name, size in {"tiny": 22, "mini": 39, "small": 87, "base": 343}.items()
    },
    "yamnet": Tagger({"name": "yamnet", "fill": "zeros", "bands": None}, 521, "4 MB", "Apache-2.0"),
    "ast": Tagger({"name": "ast", "bands": None}, 527, "346 MB", "BSD-3-Clause"),
}


def ready_models() -> dict[str, Path]:
    """The trained heads that ship with the zoo, by name."""
    return {config.parent.name: config.parent for config in sorted(shipped("checkpoints").glob("*/config.json"))}


def trusted_backbones() -> set[tuple[str, str]]:
    """The names and weights that the catalogue's heads stand on. A model may leave out these, and no others."""
    specs = [read_config(folder).backbone for folder in ready_models().values()]
    return {(part["name"], part.get("weights")) for spec in specs for part in spec.get("of", [spec])}


def listing() -> Iterator[tuple[str, ...]]:
    """A header, then a row for each model."""
    yield "Model", "Classes", "Held-out accuracy", "Size", "Licence"
    for name, tagger in TAGGERS.items():
        yield name, f"{tagger.classes} of AudioSet", "unmeasured", tagger.size, tagger.licence
    for name, folder in ready_models().items():
        config = read_config(folder)
        about, head_mb = config.about, (folder / "model.safetensors").stat().st_size / 1e6
        score = f"{about['metrics']['accuracy']:.1%}, {about['protocol']}"
        size = f"{head_mb:.1f} MB, on a backbone of {about['backbone_mb']:.0f} MB"
        yield name, f"{len(config.labels)} of {about['data']}", score, size, about["data_licence"]
