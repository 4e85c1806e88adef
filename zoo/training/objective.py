"""What the training loop aims at: the targets, their loss, and the examples of an epoch."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from zoo.audio.frames import WINDOW_FRAMES
from zoo.data.clips import Dataset
from zoo.data.recordings import Windows
from zoo.data.splits import Rows

LEAST_WINDOWS, MOST_EVENT_WINDOWS, MOST_VALIDATED = 256, 1024, 512
ONSET_WEIGHT = 4.0
LEAST_JUDGED = 0.75  # Of a blend of two windows.


class Objective:
    def target(self, row: int) -> Tensor:
        raise NotImplementedError

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The loss of each example."""
        raise NotImplementedError

    def right(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The number of correct predictions."""
        raise NotImplementedError

    def epoch(self, rows: Rows, rng: Generator) -> Rows:
        """The examples of an epoch, in order. Every epoch has as many."""
        return rng.permutation(rows)

    def validated(self, rows: Rows) -> Rows:
        """Those that are scored after each epoch."""
        return rows


@dataclass
class ClipObjective(Objective):
    dataset: Dataset
    class_weights: NDArray[np.float32]
    label_smoothing: float

    def target(self, row: int) -> Tensor:
        return torch.tensor(self.dataset.targets[row], dtype=torch.float32)

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        weights = torch.from_numpy(self.class_weights).to(logits.device)
        if self.dataset.multi_label:
            each = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none", pos_weight=weights)
            return each.mean(1)
        losses = functional.cross_entropy(logits, targets, reduction="none", label_smoothing=self.label_smoothing)
        return losses * (targets @ weights)

    def right(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.dataset.multi_label:
            return ((logits > 0) == (targets > 0.5)).all(dim=1).sum()
        return (logits.argmax(dim=1) == targets.argmax(dim=1)).sum()


def _drawn(rows: Rows, count: int, rng: Generator, weights: NDArray[np.floating] | None = None) -> Rows:
    """No row comes twice until all have come once."""
    whole, rest = divmod(count, max(len(rows), 1))
    chances = None if weights is None else weights / weights.sum()
    return np.concatenate([np.tile(rows, whole), rng.choice(rows, rest, False, chances)]) if len(rows) else rows


@dataclass
class FrameObjective(Objective):
    """A target is [frames, classes, 3]: a sound's share of a frame, its nearness to an onset, and if it is judged."""

    windows: Windows

    def target(self, row: int) -> Tensor:
        clip, labels = self.windows.dataset.clips[row], self.windows.dataset.labels
        frames = np.arange(self.windows.frames(row))
        target = np.zeros((len(frames), len(labels), 3), np.float32)
        target[..., 2] = self.windows.judged(row)
        for *ends, label in clip.events:
            (start, end), own = (np.array(ends) - clip.start) / self.windows.frame_s, target[:, labels.index(label)]
            # An event that is shorter than a frame is taken to fill one.
            own[:, 0] += (np.minimum(frames + 1, end) - np.maximum(frames, start)).clip(0) / min(end - start, 1)
            own[:, 1] = np.maximum(own[:, 1], 1.25 - np.abs(frames - start) / 2)
        return torch.from_numpy(np.resize(target.clip(0, 1), (WINDOW_FRAMES, len(labels), 3)))  # As the audio repeats.

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        frames = functional.binary_cross_entropy_with_logits(logits, targets[..., :2], reduction="none")
        each = (frames * (targets[..., 2:] > LEAST_JUDGED)).mean(1).sum(1)
        return each[:, 0] + ONSET_WEIGHT * each[:, 1]

    def right(self, logits: Tensor, targets: Tensor) -> Tensor:
        judged = targets[..., 2] > LEAST_JUDGED
        wrong = ((logits[..., 0] > 0) != (targets[..., 0] > 0.5)) & judged
        return (1 - wrong.any(dim=2).sum(dim=1) / judged.any(dim=2).sum(dim=1).clamp(min=1)).sum()

    def epoch(self, rows: Rows, rng: Generator) -> Rows:
        """However rare the events, half the windows have one. Each epoch draws other background.

        Where there are more windows with events than an epoch takes, those of rare classes go first.
        """
        targets = self.windows.dataset.targets[rows]
        events = targets.any(axis=1)
        size = max(min(len(rows), 2 * events.sum(), 2 * MOST_EVENT_WINDOWS), LEAST_WINDOWS)
        with_events = max(round(size * events.mean()), size // 2)
        rarity = (targets[events] / np.maximum(targets.sum(axis=0), 1)).max(axis=1)
        drawn = _drawn(rows[events], with_events, rng, rarity), _drawn(rows[~events], size - with_events, rng)
        return rng.permutation(np.concatenate(drawn))

    def validated(self, rows: Rows) -> Rows:
        if len(rows) <= MOST_VALIDATED:
            return rows
        return np.unique(self.epoch(rows, np.random.default_rng(0))[:MOST_VALIDATED])
