"""For backbones whose front end is all that they have."""

from torch import Tensor, nn

from zoo.models.backbone import Backbone
from zoo.models.spec import BackboneSpec


class NoNetwork(Backbone):
    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__(spec.front_end(), nn.Sequential(nn.Identity()))
        self.pools_peaks = not self.front.handcrafted

    def steps(self, index: int, x: Tensor) -> Tensor:
        return x[:, 0].mT
