"""Training a detector: its head learns from windows, and its events are judged on whole stretches of time."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from statistics import median_low
from typing import Any

import numpy as np
import torch

from zoo.audio.frames import WINDOW_S, stitched
from zoo.audio.postprocessing import FrameScores, Postprocessing
from zoo.data.recordings import Windows
from zoo.data.splits import Rows, inner_parts
from zoo.errors import ZooError
from zoo.evaluation.detection import concatenated, judge_recording
from zoo.evaluation.held_out import Predictions
from zoo.evaluation.operating_point import CHOICES, LEAST_ALARMS, choose_postprocessing
from zoo.models.detector import Detector
from zoo.models.head import Head
from zoo.models.predictor import configure
from zoo.parallel import chunks
from zoo.registry import frame_heads
from zoo.training.objective import FrameObjective
from zoo.training.settings import TrainSettings
from zoo.training.trainer import NOT_FINITE, Calibration, Fitted, Trainer

WINDOWS_AT_ONCE = 32
STRETCHES = 25  # Where there are too few groups to set some aside, the training audio is cut into about this many.
GAP_FRAMES = max(CHOICES["smoothing"])  # Between stretches on one time line, so that no smoothing joins them.


class DetectorTrainer(Trainer[Detector]):
    heads = frame_heads
    corpus: Windows

    def _objective(self, train: Rows, settings: TrainSettings) -> FrameObjective:
        return FrameObjective(self.corpus)

    def _set_aside(self, train: Rows, head: Head) -> Rows:
        share, groups = self.settings.validation, self.corpus.group_ids[train]
        if len(set(groups[self.corpus.dataset.targets[train].any(axis=1)])) * share < 2:
            groups = np.arange(len(train)) // max(len(train) // STRETCHES, 1)
        return train[inner_parts(self.corpus, train, [1 - share, share], self.seed, groups) == 1]

    def _new_model(self, head: Head, train: Rows) -> Detector:
        dataset = self.corpus.dataset
        if not dataset.targets[train].any():
            raise ZooError("The training part of the split has no events.")
        config = configure(
            self.store.backbone,
            self.head_spec,
            dataset.labels,
            multi_label=True,
            shape=self.store.shape,
            clip_s=WINDOW_S / self.store.backbone.front.cleanup.slow_down,
            channel=dataset.channel,
            postprocessing=[Postprocessing()] * len(dataset.labels),
        )
        return Detector(self.store.backbone, head, config)

    def _window_logits(self, model: Detector, rows: Rows) -> Iterator[tuple[int, torch.Tensor]]:
        for some in chunks(zip(rows.tolist(), self._features(model, rows, "pooled"), strict=True), WINDOWS_AT_ONCE):
            with torch.no_grad():
                logits = model.head.of_clips([features for _, features in some]).cpu()
            if not logits.isfinite().all():
                raise ZooError(NOT_FINITE)
            yield from zip((row for row, _ in some), logits, strict=True)

    def _stretches(self, rows: Rows) -> list[Rows]:
        """Windows that follow each other in one recording."""
        return np.split(rows, np.flatnonzero((np.diff(rows) > 1) | (np.diff(self.corpus.owners[rows]) != 0)) + 1)

    def _scores(self, windows: Iterator[tuple[int, torch.Tensor]], count: int) -> Iterator[FrameScores]:
        """For the frames of a stretch of `count` windows."""
        own = ((row, logits.sigmoid().numpy()) for row, logits in islice(windows, count))
        return stitched((self.corpus.firsts[row], scores[: self.corpus.frames(row)]) for row, scores in own)

    def _truth(self, stretch: Rows, start: float, end: float) -> list[tuple[float, float, int]]:
        recording, labels = (
            self.corpus.recordings.dataset.clips[self.corpus.owners[stretch[0]]],
            self.corpus.dataset.labels,
        )
        return [(event.start, event.end, labels.index(event.label)) for event in recording.between(start, end)]

    def _validate(self, fitted: Fitted[Detector]) -> tuple[FrameScores, list[Any]]:
        """The validation audio's scores and each class's events, end to end on one time line."""
        clips, frame_s, labels = self.corpus.dataset.clips, self.corpus.frame_s, self.corpus.dataset.labels
        objective, losses, pieces = FrameObjective(self.corpus), [], list[FrameScores]()
        truth, frames = [list[tuple[float, float]]() for _ in labels], 0

        def noted() -> Iterator[tuple[int, torch.Tensor]]:
            for row, logits in self._window_logits(fitted.model, fitted.inner):
                losses.append(objective.losses(logits[None], objective.target(row)[None]).item())
                yield row, logits

        windows = noted()
        for stretch in self._stretches(fitted.inner):
            start, end = clips[stretch[0]].start or 0, clips[stretch[-1]].end or 0
            for onset, offset, label in self._truth(stretch, start, end):
                truth[label].append((onset - start + frames * frame_s, offset - start + frames * frame_s))
            own = [*self._scores(windows, len(stretch)), np.zeros((GAP_FRAMES, len(labels), 2), np.float32)]
            pieces += own
            frames += sum(map(len, own))
        fitted.inner_loss = np.array(losses, np.float32)
        return np.concatenate(pieces), [np.array(events).reshape(-1, 2) for events in truth]

    def _calibrate(self, fitted: Fitted[Detector], borrowed: Calibration) -> Calibration:
        chosen, rate = borrowed.get("postprocessing"), self.settings.false_alarms_per_hour
        scores, truth = self._validate(fitted) if len(fitted.inner) else (None, [])
        if scores is not None and any(map(len, truth)):
            hours = (len(scores) - GAP_FRAMES * len(self._stretches(fitted.inner))) * self.corpus.frame_s / 3600
            allowed = None if rate is None else rate * hours
            chosen = [one.model_dump() for one in choose_postprocessing(scores, truth, self.corpus.frame_s, allowed)]
            if rate and rate * hours < LEAST_ALARMS:
                fitted.warnings.append(
                    f"Too little audio was set aside to show {rate:g} false alarms an hour, so the true rate may be "
                    f"higher. That takes about {LEAST_ALARMS / rate:.2g} h of validation audio."
                )
        if chosen:
            fitted.model.config.postprocessing = [Postprocessing(**one) for one in chosen]
        else:
            fitted.warnings.append("The thresholds are not tuned: no events were, or could be, set aside for that.")
        return {"postprocessing": chosen}

    def _median(self, folds: Sequence[Calibration]) -> Calibration:
        classes = zip(*(fold["postprocessing"] for fold in folds if fold["postprocessing"]), strict=True)
        return {"postprocessing": [{key: median_low(one[key] for one in own) for key in own[0]} for own in classes]}

    def predict(self, model: Detector, rows: Rows) -> Predictions:
        stretches, recordings = self.processes.shard(self._stretches(rows)), self.corpus.recordings
        windows, own = self._window_logits(model, np.concatenate([rows[:0], *stretches])), []
        for stretch in stretches:
            owner = self.corpus.owners[stretch[0]]
            start, seconds = recordings.dataset.clips[owner].start or 0, recordings.audio_info[owner].seconds
            truth, scores = self._truth(stretch, start, start + seconds), self._scores(windows, len(stretch))
            own.append(judge_recording(scores, truth, (start, seconds), self.corpus.frame_s, model.postprocessing))
        return concatenated(list(chain.from_iterable(self.processes.gather(own))))
