"""What every backbone is: a front end, then a chain of blocks, several of which are pooled."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from zoo.audio.cleanup import Cleanup
from zoo.errors import ZooError
from zoo.models.frontends import FrontEnd
from zoo.pooling import Pooling
from zoo.registry import backbones
from zoo.store.digest import digest
from zoo.store.saved import Shape

Unfreeze = Literal["none", "all"] | int


class Backbone(nn.Module):
    """The windows of a batch have one length, so no block ever sees padding or needs a mask.

    `taps` are the blocks whose outputs are pooled. The last of them is the last block.
    """

    licence: str | None = None
    hub_id: str | None = None  # Where its pretrained weights are on the Hugging Face Hub.
    pretrained = True
    highest_hz: float = 8000  # The top of its front end's range.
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

    @classmethod
    def checked(cls, options: dict[str, Any], needs: str, frozen: bool) -> dict[str, Any]:
        """A recipe's options, before any work, given what its head needs. A backbone may refuse or complete them."""
        return options

    @classmethod
    def range_hz(cls, options: dict[str, Any]) -> float:
        return cls.highest_hz

    @property
    def parts(self) -> list["Backbone"]:
        """The backbones that process the audio: this one, unless it joins several."""
        return [self]

    @property
    def blocks(self) -> list[nn.Module]:
        return list(self.net.children())

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device

    @property
    def origin(self) -> dict[str, Any]:
        """What a model's card says of the pretrained weights."""
        return {"backbone_licence": self.licence, "base_models": [part.hub_id for part in self.parts if part.hub_id]}

    @cached_property
    def weights_digest(self) -> str:
        """A checksum of the weights as they were when first asked for, whatever a library calls or orders them."""
        values = (value.cpu().contiguous().numpy().tobytes() for value in self.state_dict().values())
        return digest(sorted(map(xxhash.xxh3_128_hexdigest, values)))

    def fit_window(self, clip_seconds: NDArray[np.float64]) -> list[float]:
        """Takes each part's window from the lengths of the training clips."""
        for part in self.parts:
            part.front.set_window(part.front.window_for(clip_seconds))
        return [part.front.window_s for part in self.parts]

    def clean_with(self, cleanup: Cleanup) -> None:
        for part in self.parts:
            part.front.cleanup = cleanup

    def run_block(self, index: int, x: Any) -> Any:
        return self.blocks[index](x)

    def run_for_pooling(self, index: int, x: Any) -> Any:
        """`run_block` where no sequence is wanted, which may let a backbone leave out work."""
        return self.run_block(index, x)

    def steps(self, index: int, x: Any) -> Tensor:
        """A tapped block's output as [windows, time, width]. An image's frequency axis is averaged."""
        return x.mean(dim=2).mT if x.ndim == 4 else x

    def sequence(self, x: Any) -> Tensor:
        """What a sequence head takes, from the last block's output."""
        return self.steps(self.taps[-1], x)

    def tapped(self, index: int, x: Any) -> list[Tensor]:
        return [self.steps(index, x)] if index in self.taps else []

    def forward(
        self, x: Any, start: int = 0, stop: int | None = None, sequence: bool = True
    ) -> tuple[Any, list[Tensor]]:
        """Runs blocks `start` to `stop`. Also gives each tap's statistics over time: [windows, 1 or 2, width]."""
        depths, run = [], self.run_block if sequence else self.run_for_pooling
        for index in range(len(self.blocks))[start:stop]:
            if self.checkpointing and self.training and index >= self.first_trainable:
                x = checkpoint(run, index, x, use_reentrant=False)
            else:
                x = run(index, x)
            for steps in (tapped.float() for tapped in self.tapped(index, x)):
                depths.append(torch.stack([steps.mean(1), steps.amax(1)] if self.pools_peaks else [steps.mean(1)], 1))
        return x, depths

    def pooling(self, statistics: Tensor) -> Pooling:
        """How windows' `statistics`, [windows, 1 or 2, width], are pooled once they are flattened."""
        return Pooling(statistics.shape[2], statistics.shape[2] * self.pools_peaks)

    def pool(self, statistics: Tensor) -> Tensor:
        return self.pooling(statistics)(statistics.flatten(1), xp=torch)

    def shape(self) -> Shape:
        # A backbone with no fixed window is measured on a clip of a common length.
        silence = torch.zeros(max(self.front.least, min(self.front.size, 4 * self.front.rate)))
        with torch.no_grad():
            x, depths = self(self.front(silence).to(self.device))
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

    def frozen_modules(self) -> list[nn.Module]:
        """Those inside a block that trains whose own weights do not. They stay in evaluation mode."""
        return [m for m in self.modules() if (own := list(m.parameters())) and not any(p.requires_grad for p in own)]

    def stored_weights(self) -> Mapping[str, Tensor]:
        """The weights under names that stay the same in later releases."""
        return self.state_dict()

    def load_stored(self, weights: Mapping[str, Tensor]) -> None:
        self.load_state_dict(weights)


def with_prefix(parts: Mapping[str, Mapping[str, Tensor]]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": value for prefix, weights in parts.items() for name, value in weights.items()}


def within(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(f"{prefix}."): value for name, value in weights.items() if name.startswith(f"{prefix}.")}


def build_backbone(spec: str | Mapping[str, Any], seed: int = 0) -> Backbone:
    """A frozen backbone from its name and options. `seed` decides any weights that start at random."""
    options = backbones.resolve(spec)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        backbone: Backbone = backbones.create(options)
    if "weights" in options:
        backbone.pretrained, options["weights"] = options["weights"] != "none", "none"
    kernels = [p for p in backbone.parameters() if p.ndim > 1]
    if kernels and not any(kernel.any() for kernel in kernels):
        raise ZooError(f"The weights of {options['name']} are all zero, so their file is damaged.")
    backbone.blueprint = options | backbone.blueprint
    return backbone.eval().requires_grad_(False)
