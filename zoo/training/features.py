"""A frozen backbone's features for a corpus: computed once, then shared by folds, heads and runs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor

from zoo.audio import decode
from zoo.augment import overlap_add
from zoo.augment.pipeline import Pipeline
from zoo.data.audit import Corpus
from zoo.errors import AudioError, ZooError
from zoo.evaluation.cost import Cost, Meter
from zoo.models.backbone import Backbone
from zoo.models.hearing import Features, Inputs, clips_per_group, hear, inputs_of
from zoo.parallel import chunks
from zoo.progress import progress
from zoo.store.digest import digest
from zoo.training.cache import FeatureCache
from zoo.training.keys import code_digest, identity
from zoo.training.ledger import Costs

MEMORY_BYTES = 320 << 20
Item = tuple[int, int]  # A row of the corpus, and a view of it. View 0 is the clip as it is.


def augmented(corpus: Corpus, row: int, pipeline: Pipeline, draw: Sequence[int]) -> Inputs:
    """A random view of a clip. It follows from the audio and `draw` alone, whichever worker makes it and when."""

    def inputs(backbone: Backbone) -> Iterator[Tensor]:
        rng, front = np.random.default_rng([int(corpus.facts[row].digest, 16), *draw]), backbone.front
        wave = pipeline.waveform(decode.read(corpus.source(row), front.input_rate), front.rate, rng)
        return (pipeline.spectrograms(x, rng) for x in front.inputs([wave], backbone.batch))

    return inputs


class FeatureBank:
    """Serves the output of the whole frozen backbone and, with `cut`, the input of that block as well."""

    def __init__(
        self, corpus: Corpus, backbone: Backbone, cut: int, pipeline: Pipeline, seed: int, cache: FeatureCache
    ) -> None:
        self.corpus, self.backbone, self.cut, self.pipeline, self.seed = corpus, backbone, cut, pipeline, seed
        self._cache = cache
        self._clean = digest(identity(backbone), cut)
        self._viewed = digest(self._clean, pipeline.specs, code_digest(overlap_add, pipeline, *pipeline.steps), seed)
        self._memory: dict[tuple[Item, str], Tensor] = {}
        self._held = 0
        self._untimed: Costs = {}  # Entries that were computed on demand, which are this run's all the same.

    @property
    def parts(self) -> list["FeatureBank"]:
        return [self]

    def key(self, item: Item) -> str:
        row, view = item
        return xxhash.xxh3_128_hexdigest(
            f"{self._viewed if view else self._clean}{self.corpus.facts[row].digest}{view}".encode()
        )

    def _compute(self, groups: Iterable[list[Item]]) -> Iterator[tuple[Item, Features]]:
        def inputs(row: int, view: int) -> Inputs:
            if view:
                return augmented(self.corpus, row, self.pipeline, (self.seed, view))
            return lambda backbone: inputs_of(self.corpus.source(row))(backbone)

        groups = [group for group in groups if group]
        keep = ("sequence", "hidden", "summary") if self.cut else ("sequence",)
        heard = hear(self.backbone, ([inputs(*item) for item in group] for group in groups), keep, self.cut)
        for features, item in zip(heard, (item for group in groups for item in group), strict=True):
            if isinstance(features, AudioError):
                raise features
            if not torch.isfinite(features["pooled"]).all():
                raise ZooError(f"The backbone's features of {self.corpus.dataset.clips[item[0]]} are not finite.")
            self._cache.put(self.key(item), features)
            yield item, features

    def listen(self, items: Sequence[Item], needs: str, meter: Meter) -> Costs:
        """Computes what the cache lacks. Returns what each new entry cost."""
        missing = {item: key for item in items if not self._cache.has(key := self.key(item))}
        untimed, self._untimed = self._untimed, {}
        if not missing:
            return untimed
        # Grouping before filtering gives a resumed pass the same batches, and so the very same numbers.
        groups = chunks(items, clips_per_group(self.backbone))
        task = f"{self.backbone.blueprint['name']} is listening"
        with meter.measuring() as cost, progress(task, len(missing)) as advance:
            for item, features in self._compute([item for item in group if item in missing] for group in groups):
                self._remember(item, needs, features[needs])
                advance(1)
        share = Cost(cost.wall_s / len(missing), cost.peak_ram_mib, cost.peak_gpu_mib)
        return untimed | dict.fromkeys(missing.values(), share)

    def _remember(self, item: Item, name: str, value: Tensor) -> None:
        if self._held + value.nbytes <= MEMORY_BYTES:
            self._memory[item, name], self._held = value, self._held + value.nbytes

    def get(self, item: Item, name: str) -> Tensor:
        value = self._memory.get((item, name))
        if value is None:
            value = self._cache.get(self.key(item), name)
            if value is None:  # Damaged, or trimmed by another run.
                [(_, features)] = self._compute([[item]])
                value, self._untimed[self.key(item)] = features[name], Cost()
            self._remember(item, name, value)
        return value


class JoinedBank(FeatureBank):
    """The pooled features of several backbones, each from its own bank."""

    def __init__(self, corpus: Corpus, backbone: Backbone, *rest: Any) -> None:
        super().__init__(corpus, backbone, *rest)
        self._banks = [FeatureBank(corpus, part, *rest) for part in backbone.parts]

    @property
    def parts(self) -> list[FeatureBank]:
        return self._banks

    def get(self, item: Item, name: str) -> Tensor:
        return torch.cat([bank.get(item, name) for bank in self._banks])
