"""A backbone, a head that scores whole clips, and their calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoo.models.backbone import within
from zoo.models.familiarity import Familiarity
from zoo.models.head import of_similar_length
from zoo.models.predictor import Predictor
from zoo.pooling import PIECE_VALUES, PiecewiseMean

HEAD_BATCH = 256


@dataclass
class Classifier(Predictor):
    familiarity: Familiarity = field(init=False)

    def __post_init__(self) -> None:
        self.familiarity = Familiarity(self.config.shape.pooled)

    def activate(self, logits: Tensor) -> Tensor:
        scaled = logits / self.config.temperature
        return scaled.sigmoid() if self.config.multi_label else scaled.softmax(dim=-1)

    def _scores(self, features: Sequence[Tensor]) -> NDArray[np.float32]:
        with torch.no_grad():
            return self.activate(self.head.of_clips(features)).cpu().numpy()

    def piecewise(self) -> PiecewiseMean:
        return PiecewiseMean(lambda piece: self._scores([torch.from_numpy(piece)])[0])

    def probabilities(self, features: Sequence[Tensor]) -> NDArray[np.float32]:
        """[clips, classes] from what the head needs of each clip."""
        result = np.zeros((len(features), len(self.config.labels)), np.float32)
        for group in of_similar_length([len(x) for x in features], HEAD_BATCH) if features else ():
            if features[group[-1]].numel() <= PIECE_VALUES:
                result[group] = self._scores([features[i] for i in group])
                continue
            for i in group:
                (pieces := self.piecewise()).add(features[i])
                result[i] = pieces.result()
        return result

    def _own_weights(self) -> dict[str, Mapping[str, Tensor]]:
        return super()._own_weights() | {"familiarity": self.familiarity.state_dict()}

    def load_own(self, weights: Mapping[str, Tensor]) -> None:
        super().load_own(weights)
        width, classes = self.config.shape.pooled, len(self.config.labels)
        self.familiarity = Familiarity.stored(within(weights, "familiarity"), width, classes)
