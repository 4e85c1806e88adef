"""A frozen backbone's features for a corpus: computed once, then shared by folds, heads and runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor

from zoo.audio import decode
from zoo.audio.cleanup import Cleanup
from zoo.augment.pipeline import Pipeline
from zoo.data.audit import Corpus
from zoo.data.splits import NO_ROWS, Fold, Rows
from zoo.errors import AudioError, ZooError
from zoo.models.backbone import Backbone, build_backbone
from zoo.models.device import pick_device
from zoo.models.extraction import Features, Inputs, extract, inputs_of
from zoo.store.digest import code_digest, digest, package_digest
from zoo.store.saved import Shape
from zoo.training.cache import DiskCache
from zoo.training.settings import TrainSettings

MEMORY_BYTES = 320 << 20
Item = tuple[int, int]  # A row of the corpus, and an augmented view of it. View 0 is the clip as it is.
Batch = Mapping[str, Item]  # Clips that go through the backbone together, by their keys.


class FeatureStore:
    """Serves the output of the whole frozen backbone and, for fine-tuning, the input of block `cut` as well.

    `shape`, `cut` and `views` follow the window, which `fit_window` takes from a fold's training clips.
    """

    shape: Shape
    cut: int
    views: int

    def __init__(self, corpus: Corpus, parts: dict[str, Any], settings: TrainSettings, seed: int) -> None:
        self.corpus, self.settings, self.seed, self.cache = corpus, settings, seed, DiskCache()
        self.device, self.pipeline = pick_device(settings.device), Pipeline(parts["augment"])
        self.backbone = build_backbone(parts["backbone"], seed).to(self.device)
        self.backbone.clean_with(Cleanup(**parts["cleanup"]))
        self._windows: list[float] = []

    def fit_window(self, train: Rows) -> None:
        """Folds that agree on the window share their features."""
        windows = self.backbone.fit_window(self.corpus.seconds[train])
        if windows == self._windows:
            return
        self._windows, self.shape, self.cut = windows, self.backbone.shape(), self._cacheable_prefix()
        # A backbone that trains from its input sees a new view in each epoch instead.
        self.views = self.settings.views * (self.pipeline.changes_input and (self.settings.frozen or self.cut > 0))
        self._clean = list(map(self._identity, self.backbone.parts))
        self._augmented = digest(
            self.pipeline.specs, package_digest("augment"), code_digest(*self.pipeline.steps), self.seed
        )
        self._memory: dict[tuple[int, Item, str], Tensor] = {}
        self._held = 0

    @staticmethod
    def _identity(backbone: Backbone) -> str:
        """A key for all that a frozen backbone does to audio."""
        code = package_digest("audio", "models", "pooling.py"), code_digest(backbone, backbone.front)
        return digest(backbone.weights_digest, backbone.blueprint, code, backbone.front.size, backbone.front.cleanup)

    def _cacheable_prefix(self) -> int:
        """How many frozen blocks before the trainable ones are served from the cache: all of them, if that fits."""
        if self.settings.frozen:
            return 0
        cut, front = self.backbone.unfreeze(self.settings.unfreeze), self.backbone.front
        self.backbone.unfreeze("none")
        if not cut:
            return 0
        hidden, _ = self.backbone(front(torch.zeros(front.size)).to(self.device), stop=cut)
        windows = sum(front.windows_in(seconds) for seconds in self.corpus.seconds)
        size = hidden.nbytes * windows * (1 + self.settings.views * self.pipeline.changes_input)
        return cut if size <= self.cache.limit else 0

    def items_for(self, fold: Fold) -> list[Item]:
        """What fitting and testing a fold will ask for."""
        self.fit_window(fold.train)
        if not (self.settings.frozen or self.backbone.pretrained or self.cut):
            return []
        # The clips are independent, so extracting the held-out ones in the same pass tells the model nothing.
        rows = np.sort(np.concatenate([fold.train, fold.validation, fold.test if self.settings.frozen else NO_ROWS]))
        return [(int(row), 0) for row in rows] + [(int(r), v + 1) for r in fold.train for v in range(self.views)]

    def kinds_for(self, needs: str) -> set[str]:
        """The kinds of feature that are cached under a head that `needs` one."""
        return {"pooled", needs, *(("hidden", "summary") if self.cut else ())}

    def key(self, part: int, item: Item) -> str:
        row, view = item
        parts = self._clean[part], self._augmented * bool(view), self.corpus.facts[row].digest, str(view)
        return xxhash.xxh3_128_hexdigest("".join(parts).encode())

    def entry(self, key: str, kind: str) -> str:
        return f"{key}.{kind}{self.cut if kind in ('hidden', 'summary') else ''}"

    def inputs(self, row: int, draw: Sequence[int] = ()) -> Inputs:
        """A clip, or a random view of it that follows from the audio and `draw` alone, whoever makes it and when."""

        def inputs(backbone: Backbone) -> Iterator[Tensor]:
            source, front = self.corpus.source(row), backbone.front
            if draw:
                rng = np.random.default_rng([int(self.corpus.facts[row].digest, 16), self.seed, *draw])
                wave = self.pipeline.waveform(decode.read(source, front.input_rate), front.rate, rng)
                yield from (self.pipeline.spectrograms(x, rng) for x in front.inputs([wave], backbone.batch))
            else:
                yield from inputs_of(source)(backbone)
            self.corpus.check_unchanged(row, source)

        return inputs

    def extract(self, part: int, batches: Sequence[Batch], kinds: Collection[str]) -> Iterator[Features]:
        """Computes and caches each clip's features, from one of the backbone's `parts`."""
        groups = ([self.inputs(row, [view] if view else ()) for row, view in batch.values()] for batch in batches)
        results = extract(self.backbone.parts[part], groups, kinds, self.cut)
        for features, (key, item) in zip(results, (pair for batch in batches for pair in batch.items()), strict=True):
            if isinstance(features, AudioError):
                raise features
            if not torch.isfinite(features["pooled"]).all():
                raise ZooError(f"The backbone's features of {self.corpus.dataset.clips[item[0]]} are not finite.")
            for kind, value in features.items():
                self.cache.put(self.entry(key, kind), value)
                self._remember((part, item, kind), value)
            yield features

    def _remember(self, name: tuple[int, Item, str], value: Tensor) -> None:
        if self._held + value.nbytes <= MEMORY_BYTES:
            self._memory[name], self._held = value, self._held + value.nbytes

    def _of_part(self, part: int, item: Item, kind: str) -> Tensor:
        if (value := self._memory.get((part, item, kind))) is not None:
            return value
        key = self.key(part, item)
        if (value := self.cache.get(self.entry(key, kind))) is None:  # Damaged, or trimmed by another run.
            [features] = self.extract(part, [{key: item}], self.kinds_for(kind))
            return features[kind]
        self._remember((part, item, kind), value)
        return value

    def get(self, item: Item, kind: str) -> Tensor:
        parts = [self._of_part(part, item, kind) for part in range(len(self._clean))]
        return torch.cat(parts) if len(parts) > 1 else parts[0]
