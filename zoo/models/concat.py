"""Several frozen backbones under one pooling head."""

from collections.abc import Mapping
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.models.backbone import Backbone, build_backbone, with_prefix, within
from zoo.registry import backbones
from zoo.store.saved import Shape


def build_part(spec: str | dict[str, Any], occurrence: int = 0) -> Backbone:
    """With the seed that the whole is being built with."""
    return build_backbone(spec, torch.initial_seed(), occurrence)


class Concat(Backbone):
    """Each part processes the clip in its own way, and shares its cached features with runs that use it alone."""

    def __init__(self, *, of: Annotated[list[str | dict[str, Any]], Field(min_length=2, max_length=8)]) -> None:
        # Parts of one shape in a saved model have equal options, and only their order tells them apart.
        self.join([build_part(spec, of[:position].count(spec)) for position, spec in enumerate(of)])

    @staticmethod
    def of_parts(parts: list[Backbone]) -> Backbone:
        """From networks that are already built."""
        if len(parts) == 1:
            return parts[0]
        (joined := Concat.__new__(Concat)).join(parts)
        joined.blueprint["name"] = "concat"
        return joined.eval()

    def join(self, parts: list[Backbone]) -> None:
        super().__init__(max((part.front for part in parts), key=lambda front: front.rate), nn.ModuleList(parts))
        self.blueprint = {"of": [part.blueprint for part in parts]}
        self.licence = "; ".join(f"{part.blueprint['name']}: {part.licence or 'see its source'}" for part in parts)

    @classmethod
    def checked(cls, options: dict[str, Any], needs: str, frozen: bool, device: str) -> dict[str, Any]:
        if needs != "pooled" or not frozen:
            raise ZooError(
                "concat joins frozen, pooled features, so it takes ridge, linear or mlp, and no fine-tuning."
            )
        parts = [backbones.resolve(spec) for spec in options["of"]]
        if any("of" in part for part in parts):
            raise ZooError("List every backbone in one concat, and not concat or auto.")
        return options | {"of": parts}

    @classmethod
    def range_hz(cls, options: dict[str, Any]) -> float:
        return max(backbones.component(part["name"]).range_hz(part) for part in map(backbones.resolve, options["of"]))

    @property
    def parts(self) -> list[Any]:
        return self.blocks

    def shape(self) -> Shape:
        offset, last = 0, []
        for shape in (part.shape() for part in self.parts):
            last += [[offset + start, offset + stop] for start, stop in shape.last]
            offset += shape.pooled
        return Shape(pooled=offset, last=last, steps=0, width=0)

    def stored_weights(self) -> Mapping[str, Tensor]:
        return with_prefix({str(index): part.stored_weights() for index, part in enumerate(self.parts)})

    def load_stored(self, weights: Mapping[str, Tensor]) -> None:
        for index, part in enumerate(self.parts):
            part.load_stored(within(weights, str(index)))
