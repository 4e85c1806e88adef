"""A backbone that keeps time, a head that scores each frame, and each class's post-processing."""

from dataclasses import dataclass

from torch import Tensor

from zoo.audio.postprocessing import Postprocessing
from zoo.models.head import columns
from zoo.models.predictor import Predictor


@dataclass
class Detector(Predictor):
    @property
    def postprocessing(self) -> list[Postprocessing]:
        return self.config.postprocessing or []

    def outputs(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        """Windows' scores, [windows, frames, classes, 2], and their embeddings: the last layer's mean over time."""
        pooled, shape = statistics.flatten(1), self.config.shape
        last = columns(pooled, shape.last).unflatten(1, (-1, shape.embedding))
        return self.head(pooled, None).sigmoid(), last.mean(dim=1)
