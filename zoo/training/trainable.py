"""The trainable part of a model: a head, after any blocks of the backbone that are not served from the cache."""

from collections.abc import Sequence
from itertools import groupby
from typing import Self

import torch
from torch import Tensor, nn

from zoo.augment.pipeline import Example
from zoo.models.backbone import Backbone
from zoo.models.head import Head


class Trainable(nn.Module):
    """Without a backbone an example's "x" is the head's input. With one it is the input of block `start`, a row for
    each window, and "summary" holds the statistics of the taps before that block."""

    def __init__(self, head: Head, backbone: Backbone | None = None, start: int = 0, pretrained: bool = True) -> None:
        super().__init__()
        self.head, self.backbone, self.start, self.pretrained = head, backbone, start, pretrained
        self.temperature = 1.0

    def _normalisers(self, pretrained: bool) -> list[nn.Module]:
        modules = self.backbone.modules() if self.backbone and self.pretrained == pretrained else ()
        return [module for module in modules if isinstance(module, nn.modules.batchnorm._BatchNorm)]

    @property
    def learns_batch_statistics(self) -> bool:
        """If so, splitting a batch changes what is learnt."""
        return bool(self._normalisers(pretrained=False))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        frozen = self.backbone.blocks[: self.backbone.first_trainable] if self.backbone else []
        # Pretrained statistics stay: the fitted head expects them, and micro-batches then add up exactly.
        fixed = self.backbone.frozen_modules() if self.backbone else []
        for module in frozen + fixed + self._normalisers(pretrained=True):
            module.eval()
        return self

    def _features(self, backbone: Backbone, examples: Sequence[Example]) -> list[Tensor]:
        counts, device = [len(example["x"]) for example in examples], backbone.device
        x = torch.cat([example["x"] for example in examples]).to(device)
        earlier = torch.cat([example["summary"] for example in examples]).to(device) if self.start else None
        return backbone.clip_features(x, counts, self.head, self.start, earlier)

    def forward(self, examples: Sequence[Example]) -> Tensor:
        if self.backbone is None:
            features = [example["x"] for example in examples]
        else:
            alike = groupby(examples, key=lambda example: example["x"].shape[1:])
            features = [x for _, run in alike for x in self._features(self.backbone, list(run))]
        # The head is a small part of the work, and its standardised input needs the precision.
        with torch.autocast(self.head.mean.device.type, enabled=False):
            return self.head.of_clips(features) / self.temperature
