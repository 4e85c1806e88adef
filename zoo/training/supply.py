"""A combination's frozen backbone, and what it must hear before a fold can be fitted."""

from typing import Any

import numpy as np
import torch

from zoo.audio.cleanup import Cleanup
from zoo.augment.pipeline import Pipeline
from zoo.data.audit import Corpus
from zoo.data.splits import NO_ROWS, Fold, Rows
from zoo.models.backbone import build_backbone
from zoo.models.device import pick_device
from zoo.store.saved import Shape
from zoo.training.cache import FeatureCache
from zoo.training.features import FeatureBank, Item, JoinedBank
from zoo.training.settings import TrainSettings


class Supply:
    """`bank`, `shape` and `views` are those of the fold whose window was last fitted."""

    bank: FeatureBank
    shape: Shape
    views: int

    def __init__(self, corpus: Corpus, parts: dict[str, Any], settings: TrainSettings, seed: int) -> None:
        self.corpus, self.settings, self.seed, self.cache = corpus, settings, seed, FeatureCache()
        self.device, self.pipeline = pick_device(settings.device), Pipeline(parts["augment"])
        self.backbone = build_backbone(parts["backbone"], seed).to(self.device)
        self.backbone.clean_with(Cleanup(**parts["cleanup"]))
        self._windows: list[float] = []

    def fit_window(self, train: Rows) -> None:
        """Folds that agree on the window share one bank."""
        windows = self.backbone.fit_window(self.corpus.seconds[train])
        if windows != self._windows:
            self._windows, self.shape, cut = windows, self.backbone.shape(), self._cacheable_prefix()
            kind = JoinedBank if len(windows) > 1 else FeatureBank
            self.bank = kind(self.corpus, self.backbone, cut, self.pipeline, self.seed, self.cache)
            # A backbone that trains from its input sees a new view in each epoch instead.
            self.views = self.settings.views * (self.pipeline.changes_input and (self.settings.frozen or cut > 0))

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

    def wanted(self, fold: Fold) -> list[Item]:
        """What fitting and testing will ask of the bank."""
        self.fit_window(fold.train)
        if not (self.settings.frozen or self.backbone.pretrained or self.bank.cut):
            return []
        # The clips are independent, so hearing the held-out ones in the same pass tells the model nothing.
        rows = np.sort(np.concatenate([fold.train, fold.validation, fold.test if self.settings.frozen else NO_ROWS]))
        return [(int(row), 0) for row in rows] + [(int(r), v + 1) for r in fold.train for v in range(self.views)]
