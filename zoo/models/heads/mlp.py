"""Dense layers on pooled features."""

from itertools import pairwise

from torch import Tensor, nn

from zoo.models.head import Dropout, Widths
from zoo.models.heads.linear import PoolingHead
from zoo.models.linear import Depths
from zoo.store.saved import Shape


class Mlp(PoolingHead):
    def __init__(
        self,
        shape: Shape,
        classes: int,
        *,
        layers: Widths = [256, 256],  # noqa: B006
        dropout: Dropout = 0.2,
        depths: Depths = "all",
    ) -> None:
        super().__init__(shape, depths)
        hidden = [
            nn.Sequential(nn.Linear(*sizes), nn.ReLU(), nn.Dropout(dropout))
            for sizes in pairwise([len(self.mean), *layers])
        ]
        self.layers = nn.Sequential(*hidden, nn.Linear(layers[-1], classes))

    def logits(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.layers(x)
