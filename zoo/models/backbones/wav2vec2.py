"""wav2vec 2.0, and the relatives in transformers that also take a waveform, such as HuBERT and WavLM."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from zoo.models.frontends import FrontEnd, RealLength
from zoo.models.spec import BackboneSpec, Options
from zoo.store.saved import read_json
from zoo.store.weights import hub_id, own_config, weights_folder

PREPROCESSING = {"sampling_rate": 16_000, "do_normalize": True}


class WaveformFrontEnd(RealLength):
    def __init__(self, rate: int, normalise: bool) -> None:
        super().__init__(rate, window_s=20, least_s=0.1)
        self.normalise = normalise

    def transform(self, windows: Any) -> Any:
        if self.normalise:
            centred = windows - windows.mean(1)[:, None]
            windows = centred / ((centred * centred).mean(1)[:, None] + 1e-7) ** 0.5
        return super().transform(windows)


@dataclass
class Wav2Vec2(BackboneSpec):
    repo: str
    _: KW_ONLY
    weights: str = "pretrained"
    config: dict[str, Any] | None = None
    trust_remote_code: bool = False

    network = "zoo.models.networks.wav2vec2:Wav2Vec2Network"
    batch = 1
    fine_tuning = {"lr": 3e-5}
    tuning_augment = ("time_stretch", "pitch_shift")

    @property
    def reference(self) -> str:
        return self.repo if self.weights in ("pretrained", "none") else self.weights

    @cached_property
    def source(self) -> Path | None:
        if own_config(self.weights, self.config) is not None:
            return None
        return weights_folder(self.reference, "preprocessor_config.json", older_format=True)

    @cached_property
    def preprocessing(self) -> Options:
        stated = dict(self.config or {})
        for name in ("config.json", "preprocessor_config.json"):
            if self.source and (self.source / name).exists():
                stated |= read_json(self.source / name)
        return {key: stated.get(key, default) for key, default in PREPROCESSING.items()}

    def front_end(self) -> FrontEnd:
        return WaveformFrontEnd(self.preprocessing["sampling_rate"], self.preprocessing["do_normalize"])

    @property
    def architecture(self) -> Options:
        is_local = Path(self.repo).is_absolute() and not self.trust_remote_code
        return {"name": f"hf:{Path(self.repo).name}"} if is_local else {}  # A saved model keeps no local path.

    @property
    def hub_id(self) -> str | None:
        return hub_id(self.repo if self.weights == "pretrained" else self.weights)
