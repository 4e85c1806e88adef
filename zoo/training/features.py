"""A frozen backbone's features for a corpus: computed once, then shared by folds, heads and runs."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor

from zoo.audio import decode
from zoo.audio.cleanup import Cleanup
from zoo.audio.training_range import highest_sound_hz
from zoo.augment.background import Background
from zoo.augment.degrade import Pause, degraded
from zoo.augment.pipeline import Pipeline
from zoo.data.audit.backgrounds import Backgrounds
from zoo.data.audit.corpus import Corpus
from zoo.data.recordings import Windows
from zoo.data.splits import NO_ROWS, Fold, Rows, sample
from zoo.errors import AudioError, ZooError
from zoo.models.auto import Auto
from zoo.models.backbone import Backbone, build_backbone
from zoo.models.concat import Concat
from zoo.models.device import pick_device
from zoo.models.extraction import Features, Inputs, clips_per_group, extract, inputs_of
from zoo.parallel import chunks
from zoo.progress import progress
from zoo.store.digest import code_digest, digest, package_digest
from zoo.store.saved import Shape
from zoo.training.cache import DiskCache
from zoo.training.settings import TrainSettings

MEMORY_BYTES = 320 << 20
Item = tuple[int, int]  # A row of the corpus, and an augmented view of it. View 0 is the clip as it is.
DEGRADED = -1  # The view of a clip through a worse recorder. Only a sample of the training clips has one.
DEGRADED_CLIPS, DEGRADED_PER_CLASS, MAX_DEGRADED_CLIPS, DEGRADED_WINDOWS = 100, 4, 1000, 400
FIRST_CLIPS, FIRST_PER_CLASS, MAX_FIRST_CLIPS = 120, 8, 1500
Batch = Mapping[str, Item]  # Clips that go through the backbone together, by their keys.


class _Memory(dict[str, Tensor]):
    """The entries that came first, up to MEMORY_BYTES."""

    held = 0

    def keep(self, entry: str, value: Tensor) -> None:
        if self.held + value.nbytes <= MEMORY_BYTES:
            self[entry], self.held = value, self.held + value.nbytes


class FeatureStore:
    """Serves the output of the whole frozen backbone and, for fine-tuning, the input of block `cut` as well.

    `shape`, `cut` and `views` follow the window, which `fit_window` takes from a fold's training clips. It also picks
    those of them that have a `degraded` view.
    """

    shape: Shape
    cut: int
    views: int
    degraded: frozenset[int]

    def __init__(
        self,
        corpus: Corpus,
        parts: dict[str, Any],
        settings: TrainSettings,
        seed: int,
        backgrounds: Mapping[str, Backgrounds] | None = None,
    ) -> None:
        self._backgrounds = backgrounds or {}
        self.corpus, self.settings, self.seed, self.cache = corpus, settings, seed, DiskCache()
        self.device, self.pipeline = pick_device(settings.device), Pipeline(parts["augment"])
        self.backbone = build_backbone(parts["backbone"], seed).to(self.device)
        if isinstance(corpus, Windows):
            self.backbone.keep_time()
        self.backbone.clean_with(Cleanup(**parts["cleanup"]))
        self._framing: object = None
        self._memory = _Memory()

    def with_parts(self, parts: list[Backbone], frozen: bool = False) -> "FeatureStore":
        """For some of the candidates of `auto`. It shares their networks and features."""
        other = copy.copy(self)
        other.settings = self.settings.model_copy(update={"unfreeze": "none"}) if frozen else self.settings
        other.backbone, other._framing = Concat.of_parts(parts), None
        return other

    @property
    def is_auto(self) -> bool:
        return isinstance(self.backbone, Auto)

    def fit_window(self, train: Rows) -> None:
        """Folds that agree on window and cutoff share their features, and with the same backgrounds their views."""
        code = package_digest("augment"), code_digest(*self.pipeline.steps)
        self._augmented = digest(self.pipeline.specs, code, self.seed, [*self._allow(train)])
        self._degrading = digest(code[0], self.seed)
        self.degraded = frozenset(self._degraded_sample(train).tolist())
        infos = [self.corpus.audio_info[row] for row in train]
        highest_hz = highest_sound_hz((one.rate for one in infos), (one.bandwidth_hz for one in infos if one.peak))
        framing = self.backbone.fit_window(self.corpus.seconds[train]), self.backbone.fit_cutoff(highest_hz)
        if framing == self._framing:
            return
        self._framing, self.shape, self.cut = framing, self.backbone.shape(), self._cacheable_prefix()
        # A backbone that trains from its input sees a new view in each epoch instead.
        cached = (self.settings.frozen or self.cut > 0) and not self.is_auto
        self.views = self.settings.views * (self.pipeline.changes_input and cached)
        self._clean = list(map(self._identity, self.backbone.parts))

    def _degraded_sample(self, train: Rows) -> Rows:
        """Few, so that they cost little to extract. A detector's time goes to its head, so it can afford more."""
        if not self.settings.degraded_views:
            return NO_ROWS
        targets = self.corpus.dataset.targets
        least = DEGRADED_WINDOWS if self.backbone.keeps_time else DEGRADED_CLIPS
        count = min(max(least, DEGRADED_PER_CLASS * targets.shape[1]), MAX_DEGRADED_CLIPS)
        return sample(train, targets, count, self.seed)

    def _allow(self, train: Rows) -> Iterator[list[str]]:
        """Gives each `background` step the recordings that it may add to these clips, and yields their digests."""
        for step in self.pipeline.steps:
            if isinstance(step, Background):
                allowed = (found := self._backgrounds[step.path]).for_training(self.corpus, train)
                step.use(found.files(allowed), self.backbone.front.cleanup.slow_down)
                yield [one.identity.digest for one in allowed]

    @staticmethod
    def _identity(backbone: Backbone) -> str:
        """A key for all that a frozen backbone does to audio."""
        code = package_digest("audio", "models", "pooling.py"), code_digest(backbone, backbone.front)
        cutting = backbone.front.size, backbone.front.cutoff_hz, backbone.front.cleanup, backbone.keeps_time
        return digest(backbone.weights_digest, backbone.blueprint, code, cutting)

    def _cacheable_prefix(self) -> int:
        """How many frozen blocks before the trainable ones are served from the cache: all of them, if that fits."""
        if self.settings.frozen or self.is_auto:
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
        if self.is_auto:  # The rest wait until it has chosen.
            return [(int(row), 0) for row in self.first_sample(fold.train)]
        if not (self.settings.frozen or self.backbone.pretrained or self.cut):
            return []
        # The clips are independent, so extracting the held-out ones in the same pass tells the model nothing.
        rows = np.sort(np.concatenate([fold.train, fold.validation, fold.test if self.settings.frozen else NO_ROWS]))
        augmented = [(int(row), view + 1) for row in fold.train for view in range(self.views)]
        return [(int(row), 0) for row in rows] + augmented + [(row, DEGRADED) for row in sorted(self.degraded)]

    def first_sample(self, train: Rows) -> Rows:
        """The training clips that every candidate of `auto` processes: a few of each class, or all of a small set."""
        targets = self.corpus.dataset.targets
        count = min(max(FIRST_CLIPS, FIRST_PER_CLASS * targets.shape[1]), MAX_FIRST_CLIPS)
        return train if len(train) < 2 * count else sample(train, targets, count, self.seed)

    def kinds_for(self, needs: str) -> set[str]:
        """The kinds of feature that are cached under a head that `needs` one."""
        return {"pooled", "pooled" if self.is_auto else needs, *(("hidden", "summary") if self.cut else ())}

    def key(self, part: int, item: Item) -> str:
        row, view = item
        change = f"{self._degrading}{self._pause(row)}" if view == DEGRADED else self._augmented if view else ""
        parts = self._clean[part], change, self.corpus.audio_info[row].digest, str(view)
        return xxhash.xxh3_128_hexdigest("".join(parts).encode())

    def entry(self, key: str, kind: str) -> str:
        return f"{key}.{kind}{self.cut if kind in ('hidden', 'summary') else ''}"

    def _rng(self, row: int, draw: Sequence[int] = ()) -> np.random.Generator:
        return np.random.default_rng([int(self.corpus.audio_info[row].digest, 16), self.seed, *draw])

    def inputs(self, row: int, draw: Sequence[int] = ()) -> Inputs:
        """A clip, or a random view of it that follows from the audio and `draw` alone, whoever makes it and when."""

        def inputs(backbone: Backbone) -> Iterator[Tensor]:
            source, front = self.corpus.source(row), backbone.front
            if draw:
                rng = self._rng(row, draw)
                wave = self.pipeline.waveform(decode.read(source, front.input_rate), front.rate, rng)
                yield from (self.pipeline.spectrograms(x, rng) for x in front.inputs([wave], backbone.batch))
            else:
                yield from inputs_of(source)(backbone)
            self.corpus.check_unchanged(row, source)

        return inputs

    def _pause(self, row: int) -> Pause | None:
        return self.corpus.longest_pause(row) if isinstance(self.corpus, Windows) else None

    def _degraded_inputs(self, row: int) -> Inputs:
        def inputs(backbone: Backbone) -> Iterator[Tensor]:
            source, front = self.corpus.source(row), backbone.front
            highest_hz = min(self.corpus.audio_info[row].bandwidth_hz / front.cleanup.slow_down, backbone.highest_hz)
            wave = degraded(
                decode.read(source, front.input_rate), front.rate, highest_hz, self._rng(row), self._pause(row)
            )
            yield from front.inputs([wave], backbone.batch)
            self.corpus.check_unchanged(row, source)

        return inputs

    def view_inputs(self, item: Item) -> Inputs:
        row, view = item
        if view == DEGRADED:
            return self._degraded_inputs(row)
        return self.inputs(row, [view] if view else ())

    def lacking(self, part: int, items: Batch, needs: str, has: Callable[[str], bool]) -> list[dict[str, Item]]:
        """Batching before filtering gives a resumed pass the same batches, and so the very same numbers."""
        batches = (
            {key: item for key, item in batch if not all(has(self.entry(key, kind)) for kind in self.kinds_for(needs))}
            for batch in chunks(items.items(), clips_per_group(self.backbone.parts[part], "cpu"))
        )
        return [batch for batch in batches if batch]

    def fill(self, part: int, batches: Sequence[Batch], kinds: Collection[str]) -> None:
        """Extracts `batches`, several at a time on an accelerator, and shows the progress."""
        backbone = self.backbone.parts[part]
        merged = chunks(batches, clips_per_group(backbone) // clips_per_group(backbone, "cpu"))
        with progress(f"Extracting {backbone.blueprint['name']} features", sum(map(len, batches))) as advance:
            for _ in self.extract(
                part, [dict(pair for batch in some for pair in batch.items()) for some in merged], kinds
            ):
                advance(1)

    def fill_for(self, items: Sequence[Item], needs: str) -> None:
        for part in range(len(self.backbone.parts)):
            keyed = {self.key(part, item): item for item in items}
            if batches := self.lacking(
                part, keyed, needs, lambda entry: entry in self._memory or self.cache.has(entry)
            ):
                self.fill(part, batches, self.kinds_for(needs))

    def extract(self, part: int, batches: Sequence[Batch], kinds: Collection[str]) -> Iterator[Features]:
        """Computes and caches each clip's features, from one of the backbone's `parts`."""
        groups = (list(map(self.view_inputs, batch.values())) for batch in batches)
        results = extract(self.backbone.parts[part], groups, kinds, self.cut)
        for features, (key, item) in zip(results, (pair for batch in batches for pair in batch.items()), strict=True):
            if isinstance(features, AudioError):
                raise features
            if not torch.isfinite(features["pooled"]).all():
                raise ZooError(f"The backbone's features of {self.corpus.dataset.clips[item[0]]} are not finite.")
            for kind, value in features.items():
                self.cache.put(self.entry(key, kind), value)
                self._memory.keep(self.entry(key, kind), value)
            yield features

    def _of_part(self, part: int, item: Item, kind: str) -> Tensor:
        key = self.key(part, item)
        if (value := self._memory.get(entry := self.entry(key, kind))) is not None:
            return value
        if (value := self.cache.get(entry)) is None:  # Damaged, or trimmed by another run.
            [features] = self.extract(part, [{key: item}], self.kinds_for(kind))
            return features[kind]
        self._memory.keep(entry, value)
        return value

    def widths(self, row: int) -> list[int]:
        """Of each part's pooled features."""
        return [len(self._of_part(part, (row, 0), "pooled")) for part in range(len(self._clean))]

    def get(self, item: Item, kind: str) -> Tensor:
        parts = [self._of_part(part, item, kind) for part in range(len(self._clean))]
        return torch.cat(parts) if len(parts) > 1 else parts[0]
