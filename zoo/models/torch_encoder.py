"""Any backbone as an encoder in torch, on any device."""

import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from zoo.arrays import Array
from zoo.errors import ZooError
from zoo.models.backbone import Backbone
from zoo.models.encoder import Encoder, Features, check_not_zero
from zoo.models.frontends import FrontEnd
from zoo.models.spec import BackboneSpec
from zoo.pooling import Pooling
from zoo.store.saved import Weights

ACCELERATOR_BATCHES = 8


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For weights that start at random. The caller's own random numbers go on as they would have."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def is_out_of_memory(error: RuntimeError) -> bool:
    # MPS has no error class of its own for this.
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def build_network(spec: BackboneSpec, keeps_time: bool = False) -> Backbone:
    """Frozen, on the CPU."""
    with seeded(spec.seed):
        backbone = spec.build()
    if spec.stored is not None:
        try:
            backbone.load_arrays(spec.stored)
        except (RuntimeError, KeyError) as error:
            raise ZooError(f"The weights do not fit {spec.name}: {str(error)[:300]}") from None
    check_not_zero(spec, list(backbone.parameters()))
    if keeps_time:
        backbone.keep_time()
    return backbone.eval().requires_grad_(False)


class TorchEncoder(Encoder):
    """On an accelerator, threads decode while one of them has the device."""

    def __init__(self, spec: BackboneSpec, backbone: Backbone) -> None:
        self.spec, self.backbone, self.device = spec, backbone, backbone.device.type
        on_cpu = self.device == "cpu"
        self.clips_at_once = min(max(spec.batch, 4), 16) * (1 if on_cpu else 4)
        self._batch = spec.batch * (1 if on_cpu else ACCELERATOR_BATCHES)
        self._turn: AbstractContextManager[object] = nullcontext() if on_cpu else threading.Lock()

    def __call__(self, x: Array, keep: Collection[str] = (), cut: int = 0) -> Features:
        try:
            with self._turn, torch.no_grad():
                features = self.backbone.features(torch.tensor(x).to(self.backbone.device), keep, cut)
                return {name: value.cpu().numpy() for name, value in features.items()}
        except RuntimeError as error:
            if not is_out_of_memory(error) or len(x) == 1:
                raise
        self._batch = min(self._batch, len(x) // 2)  # Outside the handler, whose traceback holds on to the memory.
        first, second = (self(half, keep, cut) for half in np.array_split(x, 2))
        return {name: np.concatenate([first[name], second[name]]) for name in first}

    def windows_at_once(self, front: FrontEnd) -> int:
        return self._batch

    def pooling(self, statistics: Array) -> Pooling:
        return self.backbone.pooling(statistics)

    def stored_weights(self) -> Weights:
        return self.backbone.stored_arrays()

    def in_torch(self) -> "TorchEncoder":
        return self

    @property
    def blueprint(self) -> dict[str, Any]:
        return self.spec.blueprint(self.backbone.blueprint)

    @property
    def licence(self) -> str | None:
        return super().licence or self.backbone.licence

    @property
    def hub_id(self) -> str | None:
        return super().hub_id or self.backbone.hub_id
