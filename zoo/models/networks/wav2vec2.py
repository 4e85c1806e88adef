"""wav2vec 2.0 and its relatives, in transformers' modules."""

from typing import Any

from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from zoo.errors import ZooError
from zoo.models.backbone import Unfreeze
from zoo.models.backbones.wav2vec2 import Wav2Vec2
from zoo.models.networks.transformers_net import TransformersBackbone, plain_config, pretrained
from zoo.store.weights import own_config

# Masking and dropped layers belong to pretraining. Here a recipe's augmentations do that job.
PLAIN = {"apply_spec_augment": False, "mask_time_prob": 0.0, "mask_feature_prob": 0.0, "layerdrop": 0.0}


def _network(spec: Wav2Vec2) -> Any:
    sizes, reference, remote = own_config(spec.weights, spec.config), spec.reference, spec.trust_remote_code
    if sizes is not None and not remote:
        return AutoModel.from_config(
            AutoConfig.for_model(**{"model_type": "wav2vec2"} | sizes), trust_remote_code=False
        )
    # transformers fetches the code of a remote model itself.
    source = reference if remote else spec.source
    try:
        settings = AutoConfig.from_pretrained(source, trust_remote_code=remote)
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise ZooError(
                f"'{reference}' runs its own code. If you trust it, set backbone.trust_remote_code."
            ) from None
        raise ZooError(f"'{reference}' is not a model of transformers: {error}") from None
    settings.update(PLAIN | (sizes or {}))
    if sizes is not None:
        return AutoModel.from_config(settings, trust_remote_code=True)
    return pretrained(AutoModel, source, config=settings, trust_remote_code=remote)


class Wav2Vec2Network(TransformersBackbone):
    """The relatives differ in what passes between their layers, so the network runs whole, with no cached prefix."""

    pools_peaks = False

    def __init__(self, spec: Wav2Vec2) -> None:
        net = _network(spec)
        net.config.update(PLAIN | spec.preprocessing)
        if net.main_input_name != "input_values" or not hasattr(getattr(net, "encoder", None), "layers"):
            raise ZooError(
                f"'{spec.repo}' is not a relative of wav2vec2. For Whisper or AST, give it as that backbone's weights."
            )
        super().__init__(spec.front_end(), net, [0])
        self.blueprint = {"config": plain_config(net.config)}

    @property
    def blocks(self) -> list[nn.Module]:
        return [self.net]

    def run_block(self, index: int, x: Tensor) -> list[Tensor]:
        output = self.net(x.flatten(1), output_hidden_states=True)
        return [*output.hidden_states[:-1], output.last_hidden_state]

    def tapped(self, index: int, x: list[Tensor]) -> list[Tensor]:
        return x[:: -max(1, len(x) // 3)][::-1] if self.keeps_time else x  # Every layer's steps would fill the cache.

    def sequence(self, x: list[Tensor]) -> Tensor:
        return x[-1]

    def unfreeze(self, top: Unfreeze) -> int:
        cut = super().unfreeze(top if top == "none" else "all")
        if isinstance(top, int):
            self.net.requires_grad_(False).encoder.layers[-top:].requires_grad_(True)
        # Otherwise the convolutions ask for a gradient of the waveform, and so the backward pass runs through them.
        self.net.feature_extractor._requires_grad = False
        return cut

    def frozen_modules(self) -> list[nn.Module]:
        below = [] if next(self.net.encoder.layers[0].parameters()).requires_grad else [self.net.encoder.dropout]
        return super().frozen_modules() + below
