"""A frozen backbone's features for a corpus: computed once, then shared by folds, heads and runs."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import xxhash

from zoo.arrays import Array
from zoo.audio.cleanup import Cleanup
from zoo.audio.training_range import highest_sound_hz
from zoo.data.audit.backgrounds import Backgrounds
from zoo.data.audit.corpus import Corpus
from zoo.data.recordings import Windows
from zoo.data.splits import NO_ROWS, Fold, Rows
from zoo.errors import AudioError, ZooError
from zoo.models.encoder import Encoder, Features, graph_for, open_encoder
from zoo.models.features import FeatureExtractor, extract, joined_shape
from zoo.models.frontends import FrontEnd
from zoo.models.spec import BackboneSpec
from zoo.progress import progress
from zoo.store.digest import digest, file_digest, package_digest
from zoo.store.saved import Shape, Weights
from zoo.training.cache import FeatureCache, limit_bytes
from zoo.training.process_group import ProcessGroup
from zoo.training.settings import TrainSettings
from zoo.training.views import DEGRADED, Item, Views

FEATURE_CODE = "audio", "models", "arrays.py", "pooling.py"


@dataclass
class FeatureSource:
    """What the folds of one experiment and seed share. A network is opened when it is first needed."""

    corpus: Corpus
    cleanup: Cleanup
    augment: list[dict]
    frozen_augment: list[dict]  # For the frozen model that a fine-tuned one has to beat.
    backgrounds: Mapping[str, Backgrounds]
    seed: int
    device: str
    in_torch: bool  # Even where a graph could serve.
    _encoders: dict[str, Encoder] = field(default_factory=dict)
    _extractors: dict[str, FeatureExtractor] = field(default_factory=dict)
    _caches: dict[str, FeatureCache] = field(default_factory=dict)

    @property
    def keeps_time(self) -> bool:
        return isinstance(self.corpus, Windows)

    def key(self, spec: BackboneSpec, front: FrontEnd) -> str:
        """For all that a frozen backbone does to audio. The two kinds of encoder round differently."""
        graph = None if self.in_torch else graph_for(spec, self.keeps_time)
        cutting = front.size, front.cutoff_hz, front.cleanup, self.keeps_time
        return digest(spec.key, graph and file_digest(graph), package_digest(*FEATURE_CODE), cutting)

    def cache(self, key: str) -> FeatureCache:
        cache = self._caches.setdefault(key, FeatureCache(key))
        cache.refresh()
        return cache

    def extractor(self, spec: BackboneSpec, front: FrontEnd) -> FeatureExtractor:
        if spec.key not in self._encoders:
            self._encoders[spec.key] = open_encoder(spec, self.keeps_time, self.device, self.in_torch)
        return self._extractors.setdefault(self.key(spec, front), FeatureExtractor(front, self._encoders[spec.key]))


class FeatureStore:
    """Serves the output of frozen backbones and, for fine-tuning, the input of block `cut` as well.

    It is for one fold, whose `train` clips decide the windows. Folds that agree on those share their features.
    """

    def __init__(self, source: FeatureSource, specs: list[BackboneSpec], settings: TrainSettings, train: Rows) -> None:
        self.source, self.specs, self.settings, self._train = source, specs, settings, train
        self.is_tuned = False
        self.corpus, self.seed, self.device = source.corpus, source.seed, source.device
        self.highest_hz = max(spec.highest_hz for spec in specs)  # The top of the backbones' range.
        infos = [self.corpus.audio_info[row] for row in train]
        highest_hz = highest_sound_hz((one.rate for one in infos), (one.bandwidth_hz for one in infos if one.peak))
        fitting = source.cleanup, source.keeps_time, self.corpus.seconds[train], highest_hz
        self.fronts = [spec.fitted_front_end(*fitting) for spec in specs]
        self.caches = [source.cache(source.key(*pair)) for pair in zip(specs, self.fronts, strict=True)]
        self.views = Views(self.corpus, source.augment, source.backgrounds, self.seed, train, source.cleanup.slow_down)
        self.degraded = self.views.degraded_sample() if settings.degraded_views else NO_ROWS

    def before_tuning(self, settings: TrainSettings) -> "FeatureStore":
        """For a head on the frozen backbone, with its own `settings`."""
        return FeatureStore(replace(self.source, augment=self.source.frozen_augment), self.specs, settings, self._train)

    def after_tuning(self, settings: TrainSettings, weights: Weights) -> "FeatureStore":
        """For a head on the backbone with other `weights`. No other fit will want these features."""
        source = replace(self.source, in_torch=False, _encoders={}, _extractors={}, _caches={})
        store = FeatureStore(source, [self.specs[0].with_weights(weights)], settings, self._train)
        store.is_tuned = True
        return store

    def discard_if_tuned(self) -> None:
        if self.is_tuned:
            shutil.rmtree(self.caches[0].folder, ignore_errors=True)

    @cached_property
    def extractors(self) -> list[FeatureExtractor]:
        return list(map(self.source.extractor, self.specs, self.fronts))

    @property
    def shape(self) -> Shape:
        return joined_shape(self.extractors)

    @cached_property
    def cut(self) -> int:
        """How many frozen blocks before the trainable ones are served from the cache: all of them, if that fits."""
        if not self.settings.has_frozen_blocks:
            return 0
        front, encoder = self.fronts[0], self.extractors[0].encoder.in_torch()
        cut = encoder.backbone.unfreeze(self.settings.unfreeze)
        encoder.backbone.unfreeze("none")
        if not cut:
            return 0
        hidden = encoder(front(np.zeros(front.size, np.float32)), ["hidden"], cut)["hidden"]
        windows = sum(front.windows_in(seconds) for seconds in self.corpus.seconds)
        size = hidden.nbytes * windows * (1 + self.settings.views * self.views.pipeline.changes_input)
        return cut if size <= limit_bytes() else 0

    @property
    def cached_views(self) -> int:
        """Each training clip's. A backbone that trains from its input sees a new view in each epoch instead."""
        is_cached = self.views.pipeline.changes_input and (self.settings.frozen or self.cut > 0)
        return self.settings.views if is_cached else 0

    def items_for(self, fold: Fold) -> list[Item]:
        """What fitting and testing a fold will ask for."""
        if not (self.settings.frozen or self.specs[0].pretrained or self.cut):
            return []
        # The clips are independent, so extracting the held-out ones in the same pass tells the model nothing.
        rows = np.sort(np.concatenate([fold.train, fold.validation, fold.test if self.settings.frozen else NO_ROWS]))
        augmented = [(row, view + 1) for row in fold.train.tolist() for view in range(self.cached_views)]
        return [(row, 0) for row in rows.tolist()] + augmented + [(row, DEGRADED) for row in self.degraded.tolist()]

    def kinds_for(self, needs: str) -> set[str]:
        """The kinds of feature that are cached under a head that `needs` one."""
        return {"pooled", needs, *(("hidden", "summary") if self.cut else ())}

    def key(self, item: Item, kind: str) -> bytes:
        """Within a backbone's cache."""
        cut = self.cut if kind in ("hidden", "summary") else ""
        return xxhash.xxh3_128_digest(f"{self.views.key(item)}.{kind}{cut}".encode())

    def _extract(self, part: int, items: Sequence[Item], kinds: Collection[str]) -> Iterator[Features]:
        audio = (self.views.audio(item, self.specs[part].highest_hz) for item in items)
        results = extract([self.extractors[part]], audio, kinds, self.cut if "hidden" in kinds else 0)
        for features, (row, _) in zip(results, items, strict=True):
            if isinstance(features, AudioError):
                raise features
            if not np.isfinite(features["pooled"]).all():
                raise ZooError(f"The backbone's features of {self.corpus.dataset.clips[row]} are not finite.")
            yield features

    def fill(self, part: int, items: Sequence[Item], kinds: Collection[str]) -> None:
        """Computes and caches one backbone's features, and shows the progress."""

        def entries() -> Iterator[tuple[bytes, Array]]:
            for item, features in zip(items, self._extract(part, items, kinds), strict=True):
                yield from ((self.key(item, kind), value) for kind, value in features.items())
                advance(1)

        with progress(f"Extracting {self.specs[part].name} features", len(items)) as advance:
            self.caches[part].write(entries())

    def prepare(self, fold: Fold, needs: str, processes: ProcessGroup) -> None:
        """The `processes` extract what the plan could not foresee that a fold would need of one backbone."""
        kinds, cache = self.kinds_for(needs), self.caches[0]
        own = processes.shard(self.items_for(fold))
        if lacking := [item for item in own if not all(cache.has(self.key(item, kind)) for kind in kinds)]:
            self.fill(0, lacking, kinds)
        processes.gather(None)
        cache.refresh()

    def _of_part(self, part: int, items: Sequence[Item], kind: str) -> Iterator[Array]:
        found = self.caches[part].read(self.key(item, kind) for item in items)
        for item, value in zip(items, found, strict=True):
            if value is None:  # Damaged, or trimmed by another run.
                [features] = self._extract(part, [item], self.kinds_for(kind))
                self.caches[part].write((self.key(item, name), own) for name, own in features.items())
            yield features[kind] if value is None else value

    def each(self, items: Iterable[Item], kind: str) -> Iterator[Array]:
        wanted = list(items)
        parts = [self._of_part(part, wanted, kind) for part in range(len(self.specs))]
        return map(np.concatenate, zip(*parts, strict=True)) if len(parts) > 1 else parts[0]

    def of_clips(self, rows: Rows, kind: str) -> Iterator[Array]:
        return self.each([(row, 0) for row in rows.tolist()], kind)

    def get(self, item: Item, kind: str) -> Array:
        [value] = self.each([item], kind)
        return value

    def widths(self, row: int) -> list[int]:
        """Of each backbone's pooled features."""
        return [len(next(self._of_part(part, [(row, 0)], "pooled"))) for part in range(len(self.specs))]
