"""timm's image networks, which look at a log-mel spectrogram."""

from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from zoo.errors import ZooError, suggest
from zoo.models.backbone import Backbone, Bands, Unfreeze
from zoo.models.frontends import LogMel
from zoo.store.weights import hub_id, weights_folder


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
    import timm.models as families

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


def _published(model: str) -> Any:
    """timm's description of the model's pretrained weights, if it has one."""
    import timm

    if not timm.is_model(model):
        raise ZooError(f"timm has no model '{model}'. {suggest(model, timm.list_models(), 'See timm.list_models().')}")
    try:
        return timm.get_pretrained_cfg(model)
    except RuntimeError as error:
        raise ZooError(f"timm: {error}") from None


class ImageBackbone(Backbone):
    """`three_windows` gives the network three spectrograms, of 25, 50 and 100 ms frames, as its colour channels."""

    highest_hz = 16_000
    fine_tuning = {"lr": 1e-4}

    def __init__(
        self,
        model: str,
        *,
        weights: str = "imagenet",
        three_windows: bool = False,
        bands: Bands = 4,
        window_s: Annotated[float, Field(ge=1.5, le=60)] | None = None,
    ) -> None:
        import timm

        published = _published(model)
        overlay, reference = {}, weights
        if weights != "none":
            reference = published and published.hf_hub_id if weights == "imagenet" else weights
            if not reference:
                raise ZooError(f"timm has no pretrained weights for '{model}'. Give a path, or weights: none.")
            place = Path(weights_folder(reference))
            overlay = {"file": str(place / "model.safetensors" if place.is_dir() else place), "custom_load": False}
        front = LogMel(window_s, (25, 50, 100) if three_windows else (50,))
        try:
            net = timm.create_model(
                model, bool(overlay), pretrained_cfg_overlay=overlay, in_chans=len(front.banks), num_classes=0
            )
        except Exception as error:  # Torch, safetensors and timm each have their own for a file that does not fit.
            raise ZooError(f"The weights '{weights}' do not fit {model}: {str(error)[:300]}") from None
        size = published.input_size[1:] if published and published.fixed_input_size else None
        super().__init__(front, nn.Sequential(*_stages(net) or [_Whole(net, size)]), bands=bands)
        self.hub_id = hub_id(reference)
        self.licence = published and published.license if weights == "imagenet" else None
        self.to(memory_format=torch.channels_last)

    @classmethod
    def checked(cls, options: dict[str, Any], needs: str, frozen: bool, device: str) -> dict[str, Any]:
        if member := options["name"].partition(":")[2]:
            _published(member)
        return options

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
        from timm.models import group_parameters

        super().unfreeze("all")
        groups = group_parameters(whole.model, whole.model.group_matcher(coarse=True), return_values=True)
        # A last group of vectors alone is the closing normalisation, which is no block.
        weighty = [key for key in sorted(groups) if any(p.ndim > 1 for p in groups[key])]
        for key in sorted(groups):
            for parameter in groups[key]:
                parameter.requires_grad_(key >= weighty[-top:][0])
        return 0
