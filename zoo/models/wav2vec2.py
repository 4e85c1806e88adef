"""wav2vec 2.0, and the relatives in transformers that also take a waveform, such as HuBERT and WavLM."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.models.backbone import Unfreeze
from zoo.models.frontends import RealLength
from zoo.models.transformers_net import TransformersBackbone, own_config, plain_config, pretrained
from zoo.store.saved import read_json
from zoo.store.weights import hub_id, local_weights, weights_folder

# Masking and dropped layers belong to pretraining. Here a recipe's augmentations do that job.
PLAIN = {"apply_spec_augment": False, "mask_time_prob": 0.0, "mask_feature_prob": 0.0, "layerdrop": 0.0}


class WaveformFrontEnd(RealLength):
    def __init__(self, rate: int, normalise: bool) -> None:
        super().__init__(rate, window_s=20, least_s=0.1)
        self.normalise = normalise

    def transform(self, windows: Tensor) -> Tensor:
        return super().transform(
            nn.functional.layer_norm(windows, windows.shape[1:], eps=1e-7) if self.normalise else windows
        )


def _network(repo: str, weights: str, config: dict[str, Any] | None, remote: bool) -> Any:
    from transformers import AutoConfig, AutoModel

    sizes, reference = own_config(weights, config), repo if weights in ("pretrained", "none") else weights
    if sizes is not None and not remote:
        return AutoModel.from_config(
            AutoConfig.for_model(**{"model_type": "wav2vec2"} | sizes), trust_remote_code=False
        )
    # transformers fetches the code of a remote model itself.
    source = reference if remote else weights_folder(reference, "preprocessor_config.json", older_format=True)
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
    if extractor := local_weights(reference) if remote else source:
        extractor = Path(extractor) / "preprocessor_config.json"
        given = read_json(extractor) if extractor.exists() else {}
        settings.update({key: given[key] for key in ("do_normalize", "sampling_rate") if key in given})
    return pretrained(AutoModel, source, config=settings, trust_remote_code=remote)


class Wav2Vec2(TransformersBackbone):
    """The relatives differ in what passes between their layers, so the network runs whole, with no cached prefix."""

    pools_peaks = False
    batch = 1
    fine_tuning = {"lr": 3e-5}

    def __init__(
        self,
        repo: str,
        *,
        weights: str = "pretrained",
        config: dict[str, Any] | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        net = _network(repo, weights, config, trust_remote_code)
        net.config.update(PLAIN)
        if net.main_input_name != "input_values" or not hasattr(getattr(net, "encoder", None), "layers"):
            raise ZooError(
                f"'{repo}' is not a relative of wav2vec2. For Whisper or AST, give it as that backbone's weights."
            )
        front = WaveformFrontEnd(
            getattr(net.config, "sampling_rate", 16_000), getattr(net.config, "do_normalize", True)
        )
        super().__init__(front, net, [0])
        self.blueprint = {"config": plain_config(net.config)}
        self.hub_id = hub_id(repo if weights == "pretrained" else weights)
        if Path(repo).is_absolute() and not trust_remote_code:  # A saved model keeps no local path.
            self.blueprint["name"] = f"hf:{Path(repo).name}"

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
