"""What backbones built on transformers share: careful loading, and weight names that outlive its releases."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.models.backbone import Backbone
from zoo.models.frontends import FrontEnd


@contextmanager
def quietly() -> Iterator[None]:
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def pretrained(kind: Any, folder: Path | str | None, unused: tuple[str, ...] = (), **options: Any) -> Any:
    """`kind.from_pretrained`, which would fill any gap with random numbers. Here only `unused` parts may be absent."""
    try:
        with quietly():
            net, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True, **options)
    except Exception as error:  # transformers raises OSError, ValueError, RuntimeError and safetensors' own.
        raise ZooError(f"The weights in {folder or 'the saved model'} cannot be loaded: {error}") from None
    if missing := sorted(key for key in report["missing_keys"] if not any(part in key for part in unused)):
        raise ZooError(f"{folder or 'The saved model'} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return net


def plain_config(config: Any) -> dict[str, Any]:
    """The architecture alone, without the source's path or labels."""
    dropped = ("_name_or_path", "id2label", "label2id", "transformers_version", "architectures")
    return {key: value for key, value in config.to_dict().items() if key not in dropped}


class _OneDnnLinear(nn.Linear):
    """On x86 torch multiplies float32 with MKL, which on AMD processors runs at half of oneDNN's speed."""

    def forward(self, x: Tensor) -> Tensor:
        plain = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or x.device.type != "cpu"
        plain = plain or torch.compiler.is_exporting()
        return super().forward(x) if plain else super().forward(x.contiguous().to_mkldnn()).to_dense()


class TransformersBackbone(Backbone):
    """transformers renames weights in memory between releases, and keeps reading the names that it writes to disk."""

    net: Any

    def __init__(self, front: FrontEnd, net: nn.Module, taps: Sequence[int], bands: int | None = None) -> None:
        super().__init__(front, net, taps, bands)
        self._use_onednn()

    def _use_onednn(self) -> None:
        for module in (
            self.net.modules() if torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available() else ()
        ):
            if type(module) is nn.Linear:
                module.__class__ = _OneDnnLinear

    def stored_weights(self) -> Mapping[str, Tensor]:
        with tempfile.TemporaryDirectory() as folder, quietly():
            self.net.save_pretrained(folder)
            return load((Path(folder) / "model.safetensors").read_bytes())

    def load_stored(self, weights: Mapping[str, Tensor]) -> None:
        self.net = pretrained(type(self.net), None, config=self.net.config, state_dict=dict(weights))
        self._use_onednn()
