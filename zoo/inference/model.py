"""A loaded model, whatever its task and whatever runs its network."""

import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from zoo.audio.decode import Recording
from zoo.audio.meter import Meter
from zoo.audio.sources import Source, as_source
from zoo.errors import AudioError, ZooError
from zoo.inference.backend import Backend, Vector
from zoo.progress import is_silenced, printable, warn
from zoo.store.digest import digest, file_digest
from zoo.store.saved import ModelConfig

USES = {
    "classify": "This model is a classifier, which has learnt no background and would raise false alarms. "
    "`zoo predict --timeline` labels each window of a recording, and `zoo run` with task=detect trains a detector.",
    "detect": "This model is a detector. `zoo detect`, or `model.detect`, gives its events.",
}
_REPORTING = threading.Lock()  # Recordings are read on several threads.


def is_several(audio: Any) -> bool:
    """A list of recordings, or a column or array of their paths."""
    return isinstance(audio, list | tuple) or getattr(getattr(audio, "dtype", None), "kind", "") in ("O", "U", "T")


class Model:
    """Audio is a path, a NumPy array or a torch tensor. An array needs its `sample_rate`.

    Of several channels it takes `channel`, counted from 1, or else their mix. `origin` is its folder or .onnx file.
    `mismatches` describes each way in which input has lain outside the level and bandwidth of the training audio.
    """

    def __init__(self, backend: Backend, origin: Path | None = None, channel: int | None = None) -> None:
        self.backend, self.origin = backend, origin
        self.config: ModelConfig = backend.config
        self.name = str(backend.config.backbone["name"])
        self.channel = backend.config.channel if channel is None else channel
        self.mismatches: dict[str, str] = {}
        self._reported: set[str] = set()

    @property
    def labels(self) -> list[str]:
        return list(self.config.labels)

    @property
    def folder(self) -> Path | None:
        return self.origin if self.origin and self.origin.is_dir() else None

    @cached_property
    def checksum(self) -> str:
        """Of its weights. A tagger's are known by their name."""
        if not self.origin:
            return digest(self.config.backbone)
        return file_digest(self.origin / "model.safetensors" if self.folder else self.origin)

    @property
    def title(self) -> str:
        """It tells two models of one name apart."""
        return f"{printable(self.name)[-150:]}@{self.checksum[:8]}"

    def module(self) -> Any:
        """A copy as a `torch.nn.Module` from waveforms at `config.sample_rate` to logits, for your own loop."""
        return self.backend.module()

    def source(self, audio: Any, sample_rate: int | None = None) -> Source:
        return as_source(audio, sample_rate, self.channel)

    def recording(self, source: Source) -> Recording:
        return Recording(source, warn, self.check_range if self.config.training_range else None)

    def check_range(self, name: str, meter: Meter) -> None:
        """Warns if a recording lies outside the training audio's range, once for each way in which one does."""
        limits = self.config.training_range
        for kind, description in limits.mismatches(meter) if limits else ():
            with _REPORTING:
                self.mismatches.setdefault(kind, f"Some of the audio {description}.")
                if kind not in self._reported and not is_silenced():
                    self._reported.add(kind)
                    warn(f"{name} {description}. More audio like it is not reported.")

    def _sources(self, clips: Any, sample_rate: Any) -> list[Source]:
        rates = sample_rate if isinstance(sample_rate, list | tuple) else [sample_rate] * len(clips)
        if len(rates) != len(clips):
            raise ZooError(f"There are {len(clips)} clips and {len(rates)} sample rates.")
        return list(map(self.source, clips, rates))

    def _of_another_task(self, *_: Any, **__: Any) -> NoReturn:
        raise ZooError(USES[self.config.task])

    predict: Any = _of_another_task
    predict_each: Any = _of_another_task
    timeline: Any = _of_another_task
    stream_timeline: Any = _of_another_task
    detect: Any = _of_another_task

    def embed_each(self, sources: Iterable[Source]) -> Iterator[Any]:
        """Each source's embedding, or the AudioError that it gave."""
        raise NotImplementedError

    def embed(self, audio: Any, sample_rate: Any = None) -> Vector:
        """The mean over time of the backbone's last layer: [width], or [clips, width] for a list."""
        several = is_several(audio)
        vectors = []
        for result in self.embed_each(self._sources(audio if several else [audio], sample_rate)):
            if isinstance(result, AudioError):
                raise result
            vectors.append(result)
        return np.array(vectors, np.float32).reshape(-1, self.config.shape.embedding) if several else vectors[0]

    def push_to_hub(self, repo_id: str, *, public: bool = False, token: str | None = None) -> str:
        """Uploads the model's own files to the Hugging Face Hub, privately unless `public`. Returns the revision."""
        from zoo.store.hub import push

        return push(self.folder, repo_id, public, token)
