"""What every backbone is: a front end, then a chain of blocks, several of which are pooled."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import torch
import xxhash
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from zoo.models.frontends import FrontEnd
from zoo.registry import backbones
from zoo.store.saved import Shape

Unfreeze = Literal["none", "all"] | int


class Backbone(nn.Module):
    """The windows of a batch have one length, so no block ever sees padding or needs a mask.

    `taps` are the blocks whose outputs are pooled. The last of them is the last block.
    """

    licence: str | None = None
    pretrained = True
    pools_peaks = True  # Whether the maximum over time is pooled beside the mean.
    batch = 4  # Windows at a time on a CPU. An accelerator takes several times as many.
    fine_tuning: Mapping[str, Any] = {}  # Defaults of the recipe's `train` section when blocks are unfrozen.

    def __init__(self, front: FrontEnd, net: nn.Module, taps: Sequence[int] | None = None) -> None:
        super().__init__()
        self.front, self.net = front, net
        self.taps = list(taps or range(len(self.blocks))[-3:])
        self.first_trainable = len(self.blocks)
        self.checkpointing = False
        self.blueprint: dict[str, Any] = {}  # Options that rebuild this network with no outside file.

    @property
    def blocks(self) -> list[nn.Module]:
        return list(self.net.children())

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device

    @cached_property
    def weights_digest(self) -> str:
        """A key for the weights as they were when first asked for."""
        content = xxhash.xxh3_128()
        for value in self.state_dict().values():
            content.update(value.cpu().contiguous().numpy().tobytes())
        return content.hexdigest()

    def run_block(self, index: int, x: Any) -> Any:
        return self.blocks[index](x)

    def steps(self, index: int, x: Any) -> Tensor:
        """A tapped block's output as [windows, time, width]. An image's frequency axis is averaged."""
        return x.mean(dim=2).mT if x.ndim == 4 else x

    def sequence(self, x: Any) -> Tensor:
        """What a sequence head hears, from the last block's output."""
        return self.steps(self.taps[-1], x)

    def tapped(self, index: int, x: Any) -> list[Tensor]:
        return [self.steps(index, x)] if index in self.taps else []

    def forward(self, x: Any, start: int = 0, stop: int | None = None) -> tuple[Any, list[Tensor]]:
        """Runs blocks `start` to `stop`. Also gives each tap's statistics over time: [windows, 1 or 2, width]."""
        depths = []
        for index in range(len(self.blocks))[start:stop]:
            if self.checkpointing and self.training and index >= self.first_trainable:
                x = checkpoint(self.run_block, index, x, use_reentrant=False)
            else:
                x = self.run_block(index, x)
            for steps in (tapped.float() for tapped in self.tapped(index, x)):
                depths.append(torch.stack([steps.mean(1), steps.amax(1)] if self.pools_peaks else [steps.mean(1)], 1))
        return x, depths

    def shape(self) -> Shape:
        with torch.inference_mode():
            x, depths = self(self.front(torch.zeros(self.front.size)).to(self.device))
            _, steps, width = self.sequence(x).shape
        total = sum(depth.shape[2] for depth in depths)
        last = [[total - depths[-1].shape[2], total]]
        return Shape(pooled=total * depths[0].shape[1], last=last, steps=steps, width=width)

    def unfreeze(self, top: Unfreeze) -> int:
        """Makes the `top` blocks trainable. Returns how many blocks before them can be run once and cached."""
        count = len(self.blocks)
        self.first_trainable = {"none": count, "all": 0}[top] if isinstance(top, str) else max(count - top, 0)
        self.requires_grad_(self.first_trainable < count)
        for block in self.blocks[: self.first_trainable]:
            block.requires_grad_(False)
        return self.first_trainable

    def stored_weights(self) -> Mapping[str, Tensor]:
        """The weights under names that stay the same in later releases."""
        return self.state_dict()

    def load_stored(self, weights: Mapping[str, Tensor]) -> None:
        self.load_state_dict(weights)


def pool(summary: Tensor) -> Tensor:
    """A clip's windows, [windows, 1 or 2, width], as one vector: the mean of the means, then the peak of the peaks."""
    return torch.cat([summary[:, 0].mean(dim=0), summary[:, 1:].amax(dim=0).flatten()])


def build_backbone(spec: Mapping[str, Any], seed: int = 0) -> Backbone:
    """A frozen backbone from its name and options. `seed` decides any weights that start at random."""
    options = backbones.resolve(spec)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        backbone: Backbone = backbones.create(options)
    if "weights" in options:
        backbone.pretrained, options["weights"] = options["weights"] != "none", "none"
    backbone.blueprint = options | backbone.blueprint
    return backbone.eval().requires_grad_(False)
