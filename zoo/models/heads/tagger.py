"""A pretrained network's own classifier."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zoo.models.head import Head, mean_over_time


def dense_layers(shapes: Sequence[tuple[int, ...]]) -> nn.Module:
    """For `TaggingLayers` whose weights have these shapes."""
    layers = [layer for outputs, inputs in shapes for layer in (nn.Linear(inputs, outputs), nn.Hardswish())]
    return nn.Sequential(*layers[:-1])


class Tagger(Head):
    """Scores each window, as in pretraining, and averages the probabilities over the clip."""

    needs = "windows"

    def __init__(self, width: int, layer: nn.Module, multi_label: bool) -> None:
        super().__init__(width)
        self.layer, self.multi_label = layer, multi_label

    def logits(self, x: Tensor, lengths: Tensor) -> Tensor:
        each = self.layer(x)
        if not self.multi_label:
            return mean_over_time(each.softmax(dim=2), lengths).clamp(min=1e-30).log()
        present, absent = (mean_over_time(side.sigmoid(), lengths).clamp(min=1e-30) for side in (each, -each))
        return torch.log(present) - torch.log(absent)
