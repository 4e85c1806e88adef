"""What an augmentation is, and a recipe's list of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from zoo.arrays import Array
from zoo.audio.sources import Wave
from zoo.errors import ZooError
from zoo.registry import augmentations

if TYPE_CHECKING:
    from torch import Tensor

Share = Annotated[float, Field(ge=0, le=1)]
Example = dict[str, "Tensor"]  # What the trainable part takes of one clip, and its "target".


@dataclass(kw_only=True)
class Augmentation:
    """Applied to a training clip with probability `p`. Override one method, and draw from `rng` alone."""

    p: Share = 0.5
    moves_sounds: ClassVar[bool] = False  # In time, so that a detector's labels would no longer fit.
    in_decibels: ClassVar[bool] = False  # Whether `spectrogram` gets the network's input rescaled to decibels.

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        return wave

    def spectrogram(self, image: "Tensor", rng: Generator) -> "Tensor":
        """One window, [channels, bins, frames], which may be changed in place."""
        return image

    def pair(self, example: Example, other: Example, rng: Generator) -> Example:
        """A clip and another from its batch."""
        return example

    def __post_init__(self) -> None:
        for name, low in vars(self).items():
            if name.startswith("min_") and low > getattr(self, f"max_{name[4:]}"):
                raise ZooError(f"augment: {name} is above max_{name[4:]}.")


def _tensor(array: Array) -> "Tensor":
    """A copy. Only a recipe with a step on spectrograms or pairs imports torch for it."""
    import torch

    return torch.tensor(array)


class Pipeline:
    """Runs the waveform steps first, then those on spectrograms, then those on pairs, each in the recipe's order."""

    def __init__(self, specs: Iterable[Mapping[str, Any]]) -> None:
        self.specs = list(specs)
        self.steps: list[Augmentation] = [augmentations.create(spec) for spec in self.specs]

    def _of(self, stage: str) -> list[Augmentation]:
        return [step for step in self.steps if getattr(type(step), stage) is not getattr(Augmentation, stage)]

    @property
    def changes_input(self) -> bool:
        return bool(self._of("waveform") or self._of("spectrogram"))

    @property
    def changes_waveform(self) -> bool:
        return bool(self._of("waveform"))

    @property
    def mixes(self) -> bool:
        return bool(self._of("pair"))

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        for step in self._of("waveform"):
            wave = step.waveform(wave, rate, rng) if rng.random() < step.p else wave
        return wave

    def spectrograms(self, images: Array, rng: Generator, decibel: float | None = None) -> Array:
        """`decibel` is what one adds to the values of `images`, if they are logarithms of energies."""
        for step in self._of("spectrogram"):
            if not (unit := decibel if step.in_decibels else 1):
                name = self.specs[self.steps.index(step)]["name"]
                raise ZooError(f"augment: {name} needs a backbone whose input is a log spectrogram. Try filter.")
            if rng.random() < step.p:
                images = unit * np.stack([step.spectrogram(image, rng).numpy() for image in _tensor(images / unit)])
        return images

    def blended(self, x: Array, targets: Array, rng: Generator) -> tuple[Array, Array]:
        """`batch` for rows of features and their targets."""
        examples = [{"x": own, "target": target} for own, target in zip(_tensor(x), _tensor(targets), strict=True)]
        for row, example in enumerate(self.batch(examples, rng)):
            x[row], targets[row] = example["x"].numpy(), example["target"].numpy()
        return x, targets

    def batch(self, examples: Sequence[Example], rng: Generator) -> Sequence[Example]:
        for step in self._of("pair"):
            pairs = zip(examples, (examples[i] for i in rng.permutation(len(examples))), strict=True)
            examples = [step.pair(one, other, rng) if rng.random() < step.p else one for one, other in pairs]
        return examples
