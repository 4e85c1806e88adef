"""A model as one torch module, from waveforms to logits."""

import copy
from collections.abc import Iterator, Sequence
from itertools import groupby, repeat
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from zoo.audio.decode import read
from zoo.audio.frames import FRAME_S, frame_windows, stitched
from zoo.audio.normalize import normalized_clip
from zoo.audio.sources import Samples
from zoo.audio.windows import filled, spans
from zoo.errors import ZooError
from zoo.models.frontends import FrontEnd
from zoo.models.predictor import Predictor


def _prepared(wave: Tensor, rate: int, front: FrontEnd) -> Tensor:
    """Resampling and clean-up run in NumPy, so no gradient passes them."""
    if rate == front.input_rate and not front.cleanup.changes_samples:
        return wave
    blocks = [read(Samples(wave.detach().numpy(), rate), front.input_rate)]
    return torch.from_numpy(np.concatenate(list(front.cleaned(blocks))))


def _places(wave: Tensor) -> Any:
    """Its samples' numbers, from 1. They are cut and filled as audio is, and 0 then stands for silence."""
    return np.arange(1, len(wave) + 1)


def _windows(wave: Tensor, rate: int, front: FrontEnd) -> Tensor:
    wave = _prepared(wave, rate, front)
    wave = normalized_clip(wave, front.rate) if front.normalizes_clips else wave
    padded, cut = nn.functional.pad(wave, (1, 0)), spans([_places(wave)], front.rate, front.size, front.hop, 1 << 30)
    return torch.cat([front(padded[torch.from_numpy(filled(places, front.least, front.fill))]) for _, places in cut])


class _WaveformModule(nn.Module):
    """It starts in evaluation mode, with every weight trainable. Front ends run on the CPU."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        networks, self.head = copy.deepcopy((predictor.networks, predictor.head.in_torch()))
        self.backbone = networks[0] if len(networks) == 1 else nn.ModuleList(networks)
        self.head.to(networks[0].device)
        self.fronts = [extractor.front for extractor in predictor.extractors]
        self.labels, self.sample_rate = list(predictor.config.labels), predictor.config.sample_rate
        self.temperature = predictor.config.temperature
        self.requires_grad_().eval()

    def train(self, mode: bool = True) -> Self:
        """cuDNN has no backward pass for an LSTM in evaluation mode. Ours have no dropout, so compute alike in both."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.LSTM) and not layer.dropout:
                layer.train()
        return self

    def _features(self, part: Any, front: FrontEnd, waves: Sequence[Tensor]) -> Iterator[Tensor]:
        inputs = (_windows(wave, self.sample_rate, front) for wave in waves)
        for _, run in groupby(inputs, key=lambda x: x.shape[1:]):
            counts = list(map(len, alike := list(run)))
            yield from part.clip_features(torch.cat(alike).to(self.head.mean.device), counts, self.head)

    def _logits(self, waves: Sequence[Tensor]) -> Tensor:
        networks = self.backbone if len(self.fronts) > 1 else [self.backbone]
        parts = zip(*map(self._features, networks, self.fronts, repeat(waves)), strict=True)
        return self.head.of_clips([torch.cat(own) for own in parts])

    def _of_clips(self, waves: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, waveform: Tensor, lengths: Tensor | Sequence[int] | None = None) -> Tensor:
        """`waveform` is [batch, samples] at `sample_rate`, and `lengths` are each clip's if the batch is padded."""
        if waveform.ndim != 2 or not waveform.is_floating_point() or not waveform.numel():
            raise ZooError(f"A waveform is floats of [batch, samples], not {waveform.dtype} of {list(waveform.shape)}.")
        lengths = [waveform.shape[1]] * len(waveform) if lengths is None else lengths
        if len(lengths) != len(waveform) or not all(0 < length <= waveform.shape[1] for length in lengths):
            raise ZooError(f"Each of the {len(waveform)} clips needs a length from 1 to {waveform.shape[1]}.")
        return self._of_clips([wave[:length] for wave, length in zip(waveform.float().cpu(), lengths, strict=True)])


class ClassifierModule(_WaveformModule):
    """Gives [batch, classes], whose softmax, or for multi-label data whose sigmoid, is what `predict` gives."""

    def _of_clips(self, waves: Sequence[Tensor]) -> Tensor:
        return self._logits(waves) / self.temperature


class DetectorModule(_WaveformModule):
    """Gives [batch, frames, classes, 2], for each sound and its onset. Frames past a clip's end are zero."""

    def _of_clips(self, waves: Sequence[Tensor]) -> Tensor:
        rate, each = self.fronts[0].rate, []
        for wave in waves:
            if not (cut := dict(frame_windows([_places(wave)], rate))):
                raise ZooError("A waveform is shorter than one frame.")
            logits = self._logits([wave[torch.from_numpy(places - 1)] for places in cut.values()])[
                :, : len(wave) // round(FRAME_S * rate)
            ]
            each.append(torch.cat(list(stitched(zip(cut, logits, strict=True)))))
        return nn.utils.rnn.pad_sequence(each, batch_first=True)
