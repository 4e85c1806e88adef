"""Stacked LSTMs over the backbone's time steps."""

from itertools import pairwise

from torch import Tensor, nn

from zoo.models.head import Dropout, SequenceHead, Widths, mean_over_time
from zoo.models.linear import Depths
from zoo.store.saved import Shape


class Lstm(SequenceHead):
    """It reads forward, so padding comes after every step that counts."""

    def __init__(
        self,
        shape: Shape,
        classes: int,
        *,
        layers: Widths = [128, 256, 128],  # noqa: B006
        dropout: Dropout = 0.5,
        depths: Depths = "all",
    ) -> None:
        super().__init__(shape, depths)
        self.narrow, width = self.projection(layers[0])
        self.layers = nn.ModuleList(nn.LSTM(*sizes, batch_first=True) for sizes in pairwise([width, *layers]))
        self.dropout = nn.Dropout(dropout)
        self.layer = nn.Linear(layers[-1], classes)

    def logits(self, x: Tensor, lengths: Tensor) -> Tensor:
        x = self.narrow(x)
        for layer in self.layers:
            x = layer(x)[0]
        return self.layer(self.dropout(mean_over_time(x, lengths)))
