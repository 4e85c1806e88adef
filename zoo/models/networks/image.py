"""timm's image networks as chains of blocks."""

from typing import Any

import timm
import torch
from timm import models as families
from torch import Tensor, nn
from torch.nn import functional

from zoo.errors import ZooError
from zoo.models.backbone import Backbone, Unfreeze
from zoo.models.backbones.image import Image, published


class _Whole(nn.Module):
    """A network that timm cannot give as a chain. It is one block, whose output is a list of stages."""

    def __init__(self, model: Any, size: tuple[int, int] | None) -> None:
        super().__init__()
        self.model, self.size = model, size

    def forward(self, x: Tensor) -> list[Tensor]:
        x = functional.interpolate(x, self.size, mode="bilinear") if self.size else x
        if hasattr(self.model, "forward_intermediates"):
            return self.model.forward_intermediates(x, intermediates_only=True)
        return [self.model.forward_features(x)]


def _stages(model: Any) -> list[nn.Module] | None:
    """The model's stages, for the families whose forward pass is known to be a plain chain of their parts."""
    if not isinstance(model, families.ResNet | families.DenseNet | families.InceptionV3):
        return None
    chain = families.FeatureListNet(
        model, range(len(model.feature_info)), flatten_sequential=isinstance(model, families.DenseNet)
    )
    stages: list[list[nn.Module]] = [[]]
    for name, part in chain.items():
        stages[-1].append(part)
        stages += [[]] * (name in chain.return_layers)
    return [nn.Sequential(*parts) for parts in stages if parts]


class ImageNetwork(Backbone):
    def __init__(self, spec: Image) -> None:
        stated, front = published(spec.model), spec.front_end()
        overlay = {"file": str(spec.source), "custom_load": False} if spec.source else {}
        try:
            net = timm.create_model(
                spec.model, bool(overlay), pretrained_cfg_overlay=overlay, in_chans=len(front.banks), num_classes=0
            )
        except Exception as error:  # Torch, safetensors and timm each have their own for a file that does not fit.
            raise ZooError(f"The weights '{spec.weights}' do not fit {spec.model}: {str(error)[:300]}") from None
        size = stated.input_size[1:] if stated and stated.fixed_input_size else None
        super().__init__(front, nn.Sequential(*_stages(net) or [_Whole(net, size)]), bands=spec.bands)
        self.licence = stated and stated.license if spec.weights == "imagenet" else None
        self.to(memory_format=torch.channels_last)

    def run_block(self, index: int, x: Tensor) -> Any:
        return self.net[index](x.contiguous(memory_format=torch.channels_last))  # type: ignore[index]

    def tapped(self, index: int, x: Any) -> list[Tensor]:
        if not isinstance(x, list):
            return super().tapped(index, x)
        # The last three stages of a CNN; of a transformer's many layers, three that span its upper half.
        stages = x[:: -max(1, len(x) // 4)][:3][::-1]
        return [self.banded(y, y is x[-1]) if self.bands and y.ndim == 4 else self.steps(index, y) for y in stages]

    def sequence(self, x: Any) -> Tensor:
        return super().sequence(x[-1] if isinstance(x, list) else x)

    def unfreeze(self, top: Unfreeze) -> int:
        whole = self.blocks[0]
        if not isinstance(whole, _Whole) or isinstance(top, str):
            return super().unfreeze(top)
        super().unfreeze("all")
        groups = families.group_parameters(whole.model, whole.model.group_matcher(coarse=True), return_values=True)
        # A last group of vectors alone is the closing normalisation, which is no block.
        weighty = [key for key in sorted(groups) if any(p.ndim > 1 for p in groups[key])]
        for key in sorted(groups):
            for parameter in groups[key]:
                parameter.requires_grad_(key >= weighty[-top:][0])
        return 0
