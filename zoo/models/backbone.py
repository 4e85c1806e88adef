"""A backbone's network in torch: a chain of blocks, several of which are pooled."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from zoo.audio.frames import WINDOW_FRAMES
from zoo.models.encoder import DEPTHS
from zoo.models.frontends import FrontEnd
from zoo.models.head import Head
from zoo.models.spec import BackboneKind
from zoo.pooling import Pooling, standard_deviation
from zoo.store.saved import Weights

Unfreeze = Literal["none", "all"] | int
SPECTROGRAM_BANDS = 32


def _averaged(maps: Tensor, size: int) -> Tensor:
    """[windows, width, frequency, time], with each `size` bins averaged."""
    if torch.compiler.is_exporting():  # ONNX Runtime's pooling takes several times as long as a product.
        bands = torch.arange(maps.shape[2]) // size == torch.arange(-(-maps.shape[2] // size))[:, None]
        return (bands / bands.sum(dim=1, keepdim=True)) @ maps
    return functional.avg_pool2d(maps, (size, 1), ceil_mode=True)


def _coarse(spectrogram: Tensor) -> Tensor:
    """[windows, steps, bands]: the level in about a step for each frame, which places a sound's edges exactly."""
    _, _, bins, frames = spectrogram.shape
    bands = _averaged(spectrogram[:, :1], bins // SPECTROGRAM_BANDS)
    return _averaged(bands.mT, max(1, round(frames / WINDOW_FRAMES)))[:, 0]


class Backbone(nn.Module, BackboneKind):
    """The windows of a batch have one length, so no block ever sees padding or needs a mask.

    `taps` are the blocks whose outputs are pooled. The last of them is the last block. With `bands`, each is pooled
    as its mean and standard deviation over time in that many frequency bands, and the last in one.
    """

    licence: str | None = None
    hub_id: str | None = None  # Where its pretrained weights are on the Hugging Face Hub.
    pools_peaks = True  # Whether the maximum over time is pooled beside the mean.
    int8_activations = True  # Otherwise an int8 export rounds the weights alone.
    placement: Tensor

    def __init__(
        self, front: FrontEnd, net: nn.Module, taps: Sequence[int] | None = None, bands: int | None = None
    ) -> None:
        super().__init__()
        self.front, self.net, self.bands = front, net, bands
        self.taps = list(taps or range(len(self.blocks))[-3:])
        self.register_buffer("placement", torch.empty(0), persistent=False)  # Not every backbone has weights.
        self.first_trainable = len(self.blocks)
        self.checkpointing = False
        self.keeps_time = False
        self.blueprint: dict[str, Any] = {}  # Options that rebuild this network with no outside file.

    @property
    def blocks(self) -> list[nn.Module]:
        return list(self.net.children())

    @property
    def device(self) -> torch.device:
        return self.placement.device

    def keep_time(self) -> None:
        """For a detector: windows are not pooled over time.

        Its "pooled" vector is then every step of the spectrogram and of each tap, end to end.
        """
        self.keeps_time = True

    def run_block(self, index: int, x: Any) -> Any:
        return self.blocks[index](x)

    def run_for_pooling(self, index: int, x: Any) -> Any:
        """`run_block` where no sequence is wanted, which may let a backbone leave out work."""
        return self.run_block(index, x)

    def steps(self, index: int, x: Any) -> Tensor:
        """A tapped block's output as [windows, time, width]. An image's frequency axis is averaged."""
        return x.mean(dim=2).mT if x.ndim == 4 else x

    def maps(self, index: int, x: Any) -> Tensor:
        """A tapped block's output as [windows, width, frequency, time], for pooling by band."""
        return x

    def banded(self, maps: Tensor, last: bool) -> Tensor:
        """As [windows, time, bands * width]."""
        size = -(-maps.shape[2] // (1 if last else self.bands or 1))
        return _averaged(maps, size).permute(0, 3, 2, 1).flatten(2)

    def sequence(self, x: Any) -> Tensor:
        """What a sequence head takes, from the last block's output."""
        return self.steps(self.taps[-1], x)

    def tapped(self, index: int, x: Any) -> list[Tensor]:
        if index not in self.taps:
            return []
        return [self.banded(self.maps(index, x), index == self.taps[-1]) if self.bands else self.steps(index, x)]

    def _over_time(self, steps: Tensor) -> Tensor:
        if self.keeps_time:
            return steps.flatten(1)[:, None]
        mean = steps.mean(1)
        if self.bands:
            return torch.stack([mean, standard_deviation((steps - mean[:, None]).square().mean(1))], 1)
        return torch.stack([mean, steps.amax(1)] if self.pools_peaks else [mean], 1)

    def forward(
        self, x: Any, start: int = 0, stop: int | None = None, sequence: bool = True, segments: int = 0
    ) -> tuple[Any, list[Tensor]]:
        """Runs blocks `start` to `stop`. Also gives each tap's statistics over time: [windows, 1 or 2, width].

        With `segments` they are of that many parts of each window: [windows, segments, 1 or 2, width].
        """
        x, depths = self._steps_at_taps(x, start, stop, sequence)
        if segments:
            return x, [self.pooling(self._over_time(steps)).by_segment(steps, segments) for steps in depths]
        return x, list(map(self._over_time, depths))

    def _steps_at_taps(self, x: Any, start: int, stop: int | None, sequence: bool) -> tuple[Any, list[Tensor]]:
        depths, run = [], self.run_block if sequence else self.run_for_pooling
        for index in range(len(self.blocks))[start:stop]:
            if self.keeps_time and index == 0 and x.shape[2] > SPECTROGRAM_BANDS:
                depths.append(_coarse(x.float()))
            if self.checkpointing and self.training and index >= self.first_trainable:
                x = checkpoint(run, index, x, use_reentrant=False)
            else:
                x = run(index, x)
            depths += [steps.float() for steps in self.tapped(index, x)]
        return x, depths

    def features(self, x: Tensor, keep: Collection[str], cut: int = 0) -> dict[str, Tensor]:
        """What an `Encoder` gives."""
        hidden, early = self._steps_at_taps(x, 0, cut, True)
        output, late = self._steps_at_taps(hidden, cut, None, "sequence" in keep)
        each = list(map(self._over_time, early + late))
        statistics = torch.cat(each, dim=2)
        made = {
            "sequence": lambda: self.sequence(output),
            "segments": lambda: self.pooling(statistics).segments(early + late),
            "windows": lambda: each[-1][:, :1].clone(),
            "hidden": lambda: hidden,
            "summary": lambda: statistics[..., : sum(depth.shape[2] for depth in each[: len(early)])],
        }
        depths = {name: steps for name, steps in zip(DEPTHS, early + late, strict=False) if name in keep}
        return {"statistics": statistics, **{name: made[name]() for name in made if name in keep}, **depths}

    def pooling(self, statistics: Any) -> Pooling:
        return Pooling.of(statistics, bool(self.bands))

    def pool(self, statistics: Tensor) -> Tensor:
        return self.pooling(statistics)(statistics.flatten(1))

    def clip_features(
        self, x: Tensor, counts: list[int], head: Head, start: int = 0, earlier: Tensor | None = None
    ) -> list[Tensor]:
        """What the `head` needs of each clip, with gradients, from clips of `counts` windows.

        From a later block than the first, `earlier` has what `forward` gives of the taps before it, end to end.
        """
        output, depths = self(x, start, sequence=head.needs == "sequence", segments=head.segments)
        statistics = torch.cat(depths if earlier is None else [earlier, *depths], dim=-1)
        if head.needs == "pooled":
            return [self.pool(clip) for clip in statistics.split(counts)]
        if head.needs == "segments":
            steps = statistics.flatten(2)
        else:
            steps = self.sequence(output).float() if head.needs == "sequence" else depths[-1][:, :1]
        return [clip.flatten(0, 1) for clip in steps.split(counts)]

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

    def stored_arrays(self) -> Weights:
        return {name: value.cpu().contiguous().numpy() for name, value in self.stored_weights().items()}

    def load_arrays(self, weights: Weights) -> None:
        self.load_stored({name: torch.tensor(value) for name, value in weights.items()})
