"""A bidirectional LSTM over the backbone's time steps."""

import torch
from torch import Tensor, nn

from zoo.models.head import Dropout, SequenceHead, Width, mean_over_time
from zoo.models.linear import Depths
from zoo.store.saved import Shape


class BiLstm(SequenceHead):
    """Each direction starts at one end of the clip itself, so padding comes after every step that counts.

    That is several times faster on a CPU than packed sequences, and gives the same numbers.
    """

    frozen_training = {"epochs": 15}

    def __init__(
        self,
        shape: Shape,
        classes: int,
        *,
        units: Width = 128,
        dropout: Dropout = 0.3,
        depths: Depths = "all",
    ) -> None:
        super().__init__(shape, depths)
        self.narrow, width = self.projection(units)
        self.onward = nn.LSTM(width, units, batch_first=True)
        self.back = nn.LSTM(width, units, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.layer = nn.Linear(2 * units, classes)

    def logits(self, x: Tensor, lengths: Tensor) -> Tensor:
        x = self.narrow(x * self.dropout(torch.ones_like(x[:, :1])))  # A feature is dropped at all times or at none.
        from_end = (lengths[:, None] - 1 - torch.arange(x.shape[1], device=x.device)).clamp(min=0)
        reverse = x.gather(1, from_end[..., None].expand_as(x))
        states = torch.cat([self.onward(x)[0], self.back(reverse)[0]], dim=2)
        return self.layer(self.dropout(mean_over_time(states, lengths)))
