"""The forms in which a model meets its training clips: as they are, augmented, or through a worse recorder."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from zoo.arrays import Array
from zoo.audio import decode
from zoo.audio.sources import Wave
from zoo.augment.background import Background
from zoo.augment.degrade import Pause, degraded
from zoo.augment.pipeline import Pipeline
from zoo.data.audit.backgrounds import Backgrounds
from zoo.data.audit.corpus import Corpus
from zoo.data.recordings import Windows
from zoo.data.splits import Rows, sample
from zoo.models.features import Audio
from zoo.models.frontends import FrontEnd
from zoo.store.digest import code_digest, digest, package_digest

Item = tuple[int, int]  # A row of the corpus, and an augmented view of it. View 0 is the clip as it is.
DEGRADED = -1  # The view of a clip through a worse recorder. Only a sample of the training clips has one.
DEGRADED_CLIPS, DEGRADED_PER_CLASS, MAX_DEGRADED_CLIPS, DEGRADED_WINDOWS = 100, 4, 1000, 400


class Views:
    """For a fold's `train` clips. A view follows from the audio, the seed and its number, whoever makes it and when."""

    def __init__(
        self,
        corpus: Corpus,
        augment: list[dict],
        backgrounds: Mapping[str, Backgrounds],
        seed: int,
        train: Rows,
        slow_down: float,
    ) -> None:
        self.corpus, self.pipeline, self._seed, self._train = corpus, Pipeline(augment), seed, train
        added = []
        for step in self.pipeline.steps:
            if isinstance(step, Background):  # It gets the recordings that it may add to these clips.
                allowed = backgrounds[step.path].for_training(corpus, train)
                step.use(backgrounds[step.path].files(allowed), slow_down)
                added.append([one.identity.digest for one in allowed])
        self._degrading = digest(package_digest("augment", "training/views.py"), seed)
        self._augmenting = digest(self._degrading, augment, code_digest(*self.pipeline.steps), added)

    def degraded_sample(self) -> Rows:
        """Few, so that they cost little to extract. A detector's time goes to its head, so it can afford more."""
        targets = self.corpus.dataset.targets
        least = DEGRADED_WINDOWS if isinstance(self.corpus, Windows) else DEGRADED_CLIPS
        count = min(max(least, DEGRADED_PER_CLASS * targets.shape[1]), MAX_DEGRADED_CLIPS)
        return sample(self._train, targets, count, self._seed)

    def key(self, item: Item) -> str:
        row, view = item
        change = f"{self._degrading}{self._pause(row)}" if view == DEGRADED else self._augmenting if view else ""
        return f"{self.corpus.audio_info[row].digest}{change}{view}"

    def _rng(self, row: int, *draw: int) -> np.random.Generator:
        return np.random.default_rng([int(self.corpus.audio_info[row].digest, 16), self._seed, *draw])

    def _pause(self, row: int) -> Pause | None:
        return self.corpus.longest_pause(row) if isinstance(self.corpus, Windows) else None

    def _waves(self, row: int, front: FrontEnd) -> Iterator[Wave]:
        source = self.corpus.source(row)
        yield from (block.wave for block in decode.blocks(source, front.input_rate))
        self.corpus.check_unchanged(row, source)

    def _whole(self, row: int, front: FrontEnd) -> Wave:
        return np.concatenate(list(self._waves(row, front)))

    def augmented(self, row: int, draw: Sequence[int]) -> Audio:
        def waves(front: FrontEnd) -> Iterator[Wave]:
            yield self.pipeline.waveform(self._whole(row, front), front.rate, self._rng(row, *draw))

        def masked(spectrograms: Array, stretch: int, front: FrontEnd) -> Array:
            return self.pipeline.spectrograms(spectrograms, self._rng(row, *draw, 0, stretch + 1), front.decibel)

        return Audio(waves, masked)

    def audio(self, item: Item, highest_hz: float) -> Audio:
        """`highest_hz` is the top of the backbone's range."""
        row, view = item

        def worse(front: FrontEnd) -> Iterator[Wave]:
            top_hz = min(self.corpus.audio_info[row].bandwidth_hz / front.cleanup.slow_down, highest_hz)
            yield degraded(self._whole(row, front), front.rate, top_hz, self._rng(row), self._pause(row))

        if view == DEGRADED:
            return Audio(worse)
        return self.augmented(row, [view]) if view else Audio(lambda front: self._waves(row, front))
