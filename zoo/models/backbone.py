"""What every backbone is: a front end, then a chain of blocks, several of which are pooled."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from zoo.audio.cleanup import Cleanup
from zoo.audio.frames import WINDOW_FRAMES, WINDOW_S
from zoo.audio.training_range import BAND_MARGIN
from zoo.errors import ZooError
from zoo.models.frontends import FrontEnd
from zoo.pooling import Pooling
from zoo.registry import backbones
from zoo.store.digest import digest
from zoo.store.saved import Shape, read_config, read_weights, saved_weights

Unfreeze = Literal["none", "all"] | int
Bands = Annotated[int, Field(ge=1, le=16)] | None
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


class Backbone(nn.Module):
    """The windows of a batch have one length, so no block ever sees padding or needs a mask.

    `taps` are the blocks whose outputs are pooled. The last of them is the last block. With `bands`, each is pooled
    as its mean and standard deviation over time in that many frequency bands, and the last in one.
    """

    licence: str | None = None
    hub_id: str | None = None  # Where its pretrained weights are on the Hugging Face Hub.
    pretrained = True
    warnings: Sequence[str] = ()
    highest_hz: float = 8000  # The top of its front end's range.
    pools_peaks = True  # Whether the maximum over time is pooled beside the mean.
    int8_activations = True  # Otherwise an int8 export rounds the weights alone.
    batch = 4  # Windows at a time on a CPU. An accelerator takes several times as many.
    fine_tuning: Mapping[str, Any] = {}  # Defaults of the recipe's `train` section when blocks are unfrozen.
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

    @classmethod
    def checked(cls, options: dict[str, Any], needs: str, frozen: bool, device: str) -> dict[str, Any]:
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
        return self.parts[0].placement.device

    @property
    def highest_input_hz(self) -> float:
        """The highest frequency of a recording that reaches it."""
        return float(max(part.highest_hz for part in self.parts) * self.front.cleanup.slow_down)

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

    def fit_cutoff(self, highest_hz: float) -> list[float | None]:
        """Leaves out the band above the training audio's. A network that never had it would take it for a sound."""
        cutoff = highest_hz / self.front.cleanup.slow_down
        for part in self.parts:
            is_cut = part.front.cleanup.normalize and cutoff < BAND_MARGIN * part.highest_hz
            part.front.set_cutoff(cutoff if is_cut else None)
        return [part.front.cutoff_hz for part in self.parts]

    def clean_with(self, cleanup: Cleanup) -> None:
        for part in self.parts:
            part.front.cleanup = cleanup

    def keep_time(self) -> None:
        """For a detector: windows have one length, and are not pooled over time.

        Its "pooled" vector is then every step of the spectrogram and of each tap, end to end.
        """
        self.keeps_time = True
        self.front.fix_window(WINDOW_S)
        self.front.windows_alone = True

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
            return torch.stack([mean, ((steps - mean[:, None]).square().mean(1) + 1e-8).sqrt()], 1)
        return torch.stack([mean, steps.amax(1)] if self.pools_peaks else [mean], 1)

    def forward(
        self, x: Any, start: int = 0, stop: int | None = None, sequence: bool = True
    ) -> tuple[Any, list[Tensor]]:
        """Runs blocks `start` to `stop`. Also gives each tap's statistics over time: [windows, 1 or 2, width]."""
        return self._steps_at_taps(x, start, stop, sequence, self._over_time)

    def _steps_at_taps(
        self, x: Any, start: int, stop: int | None, sequence: bool, summarise: Callable[[Tensor], Tensor]
    ) -> tuple[Any, list[Tensor]]:
        depths, run = [], self.run_block if sequence else self.run_for_pooling
        for index in range(len(self.blocks))[start:stop]:
            if self.keeps_time and index == 0 and x.shape[2] > SPECTROGRAM_BANDS:
                depths.append(summarise(_coarse(x.float())))
            if self.checkpointing and self.training and index >= self.first_trainable:
                x = checkpoint(run, index, x, use_reentrant=False)
            else:
                x = run(index, x)
            depths += [summarise(steps.float()) for steps in self.tapped(index, x)]
        return x, depths

    def pooling(self, statistics: Tensor) -> Pooling:
        """How windows' `statistics`, [windows, 1 or 2, width], are pooled once they are flattened."""
        width = statistics.shape[2]
        if self.keeps_time:
            return Pooling(width, 0)
        return Pooling(width, 0, width) if self.bands else Pooling(width, width * self.pools_peaks)

    def pool(self, statistics: Tensor) -> Tensor:
        return self.pooling(statistics)(statistics.flatten(1), xp=torch)

    def clip_features(self, output: Any, depths: list[Tensor], counts: list[int], needs: str) -> list[Tensor]:
        """What a head `needs` of each clip, with gradients, from `forward` over clips of `counts` windows."""
        if needs == "pooled":
            return [self.pool(clip) for clip in torch.cat(depths, dim=2).split(counts)]
        steps = self.sequence(output).float() if needs == "sequence" else depths[-1][:, :1]
        return [clip.flatten(0, 1) for clip in steps.split(counts)]

    def shape(self) -> Shape:
        # A backbone with no fixed window is measured on a clip of a common length.
        silence = torch.zeros(max(self.front.least, min(self.front.size, 4 * self.front.rate)))
        with torch.no_grad():
            x, tapped = self._steps_at_taps(self.front(silence).to(self.device), 0, None, True, lambda steps: steps)
            _, steps, width = self.sequence(x).shape
        depths = list(map(self._over_time, tapped))
        total = sum(depth.shape[2] for depth in depths)
        last = [[total - depths[-1].shape[2], total]]
        sizes = [list(own.shape[1:]) for own in tapped] if self.keeps_time else None
        return Shape(pooled=total * depths[0].shape[1], last=last, steps=steps, width=width, depths=sizes)

    def unfreeze(self, top: Unfreeze) -> int:
        """Makes the `top` blocks trainable. Returns how many blocks before them can be run once and cached."""
        count = len(self.blocks)
        self.first_trainable = {"none": count, "all": 0}[top] if isinstance(top, str) else max(count - top, 0)
        self.requires_grad_(self.first_trainable < count)
        for block in self.blocks[: self.first_trainable]:
            block.requires_grad_(False)
        return self.first_trainable

    def response(self) -> list[float]:
        """A few of its features for a fixed sound. Copies of one network agree on these, whatever their bytes."""
        values = []
        for part in self.parts:
            time = torch.arange(max(part.front.least, part.front.rate), dtype=torch.float64) / part.front.rate
            noise = np.random.RandomState(0).normal(0, 0.03, len(time))  # This generator's stream never changes.
            wave = (0.3 * (2 * np.pi * (300 * time + 500 * time**2 % 1)).sin() + torch.from_numpy(noise)).float()
            with torch.no_grad():
                last = part(part.front(wave[: part.front.size]).to(part.device))[1][-1][0, 0]
            values += [round(float(some.sum()), 4) for some in last.tensor_split(16)]
        return values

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


def build_backbone(spec: str | Mapping[str, Any], seed: int = 0, occurrence: int = 0) -> Backbone:
    """A frozen backbone from its name and options. `seed` decides any weights that start at random.

    Where `weights` is a saved model with several parts that fit the options, `occurrence` picks one, from 0.
    """
    options = backbones.resolve(spec)
    saved = saved_weights(options)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        backbone: Backbone = backbones.create(options | {"weights": "none"} if saved else options)
    if "weights" in options:
        backbone.pretrained, options["weights"] = options["weights"] != "none", "none"
    kernels = [p for p in backbone.parameters() if p.ndim > 1]
    if kernels and not any(kernel.any() for kernel in kernels):
        raise ZooError(f"The weights of {options['name']} are all zero, so their file is damaged.")
    backbone.blueprint = {k: v for k, v in (options | backbone.blueprint).items() if (k, v) != ("bands", None)}
    if saved:
        _take_weights(backbone, saved, occurrence)
    return backbone.eval().requires_grad_(False)


def _closest_parts(blueprint: Mapping[str, Any], parts: Sequence[Mapping[str, Any]]) -> list[int]:
    """The positions of the parts whose options differ least from the blueprint. The name counts first."""

    def distance(part: Mapping[str, Any]) -> tuple[bool, int]:
        return part["name"] != blueprint["name"], sum(
            part.get(key) != blueprint.get(key) for key in {*part, *blueprint}
        )

    least = min(map(distance, parts))
    return [position for position, part in enumerate(parts) if distance(part) == least]


def _take_weights(backbone: Backbone, folder: Path, occurrence: int) -> None:
    """Those of a saved model's backbone, or of one of its parts."""
    config, stored = read_config(folder), read_weights(folder / "model.safetensors")
    weights = within({name: torch.from_numpy(value) for name, value in stored.items()}, "backbone")
    if parts := config.backbone.get("of"):
        closest = _closest_parts(backbone.blueprint, parts)
        weights = within(weights, str(closest[occurrence % len(closest)]))
    try:
        backbone.load_stored(weights)
    except (RuntimeError, KeyError) as error:
        raise ZooError(f"The weights in {folder} do not fit {backbone.blueprint['name']}: {str(error)[:300]}") from None
    backbone.licence = config.about.get("backbone_licence")
