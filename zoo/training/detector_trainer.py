"""Training a detector: its head learns from windows, and its events are judged on whole stretches of time."""

from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median_low

import numpy as np
import torch
from numpy.typing import NDArray

from zoo.audio.frames import HOP_FRAMES, WINDOW_S, stitched
from zoo.audio.postprocessing import FrameScores, Postprocessing
from zoo.data.recordings import Windows
from zoo.data.splits import Rows, inner_parts
from zoo.errors import ZooError, examples
from zoo.evaluation.detection import concatenated, judge_recording
from zoo.evaluation.held_out import Predictions
from zoo.evaluation.operating_point import CHOICES, LEAST_ALARMS, Validation, choose_postprocessing
from zoo.models.predictor import Detector, FittedHead, configure
from zoo.parallel import chunks
from zoo.registry import frame_heads
from zoo.training.objective import FrameObjective
from zoo.training.trainer import NOT_FINITE, Calibration, Fitted, Trainer

WINDOWS_AT_ONCE = 32
STRETCHES = 25  # Where there are too few groups to set some aside, the training audio is cut into about this many.
GAP_FRAMES = max(CHOICES["smoothing"])  # Between stretches on one time line, so that no smoothing joins them.


class DetectorTrainer(Trainer[Detector]):
    heads = frame_heads
    corpus: Windows

    def objective(self, train: Rows) -> FrameObjective:
        return FrameObjective(self.corpus)

    def set_aside(self, train: Rows) -> Rows:
        share, groups = self.settings.validation, self.corpus.group_ids[train]
        if len(set(groups[self.corpus.dataset.targets[train].any(axis=1)])) * share < 2:
            groups = np.arange(len(train)) // max(len(train) // STRETCHES, 1)
        return train[inner_parts(self.corpus, train, [1 - share, share], self.seed, groups) == 1]

    def _new_model(self, head: FittedHead, train: Rows) -> Detector:
        dataset = self.corpus.dataset
        if not dataset.targets[train].any():
            raise ZooError("The training part of the split has no events.")
        config = configure(
            self.store.extractors,
            self.head_spec,
            dataset.labels,
            multi_label=True,
            clip_s=WINDOW_S / self.store.source.cleanup.slow_down,
            channel=dataset.channel,
            postprocessing=[Postprocessing()] * len(dataset.labels),
        )
        return Detector(self.store.extractors, head, config)

    def _window_logits(self, model: Detector, rows: Rows) -> Iterator[tuple[int, torch.Tensor]]:
        for some in chunks(zip(rows.tolist(), self.store.of_clips(rows, "pooled"), strict=True), WINDOWS_AT_ONCE):
            logits = torch.from_numpy(model.head.array_logits([features for _, features in some]))
            if not logits.isfinite().all():
                raise ZooError(NOT_FINITE)
            yield from zip((row for row, _ in some), logits, strict=True)

    def _stretches(self, rows: Rows) -> list[Rows]:
        """Windows that follow each other in one recording."""
        is_apart = (np.diff(self.corpus.owners[rows]) != 0) | (np.diff(self.corpus.firsts[rows]) > HOP_FRAMES)
        return np.split(rows, np.flatnonzero((np.diff(rows) > 1) | is_apart) + 1)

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

    def _validate(self, fitted: Fitted[Detector]) -> Validation:
        """The validation audio's scores and each class's events, end to end on one time line."""
        clips, frame_s, labels = self.corpus.dataset.clips, self.corpus.frame_s, self.corpus.dataset.labels
        objective, losses, pieces = FrameObjective(self.corpus), [], list[FrameScores]()
        truth, frames = [list[tuple[float, float]]() for _ in labels], 0

        def noted() -> Iterator[tuple[int, torch.Tensor]]:
            for row, logits in self._window_logits(fitted.model, fitted.inner):
                losses.append(objective.losses(logits[None], objective.target(row)[None]).item())
                yield row, logits

        windows, masks = noted(), list[NDArray[np.bool_]]()
        for stretch in self._stretches(fitted.inner):
            start, end = clips[stretch[0]].start or 0, clips[stretch[-1]].end or 0
            for onset, offset, label in self._truth(stretch, start, end):
                truth[label].append((onset - start + frames * frame_s, offset - start + frames * frame_s))
            own = [*self._scores(windows, len(stretch)), np.zeros((GAP_FRAMES, len(labels), 2), np.float32)]
            pieces += own
            masks += stitched((self.corpus.firsts[row], self.corpus.judged(row)) for row in stretch)
            masks.append(np.ones((GAP_FRAMES, len(labels)), bool))
            frames += sum(map(len, own))
        fitted.inner_loss = np.array(losses, np.float32)
        events, tolerance_s = [np.array(own).reshape(-1, 2) for own in truth], self.corpus.dataset.tolerance_s
        return Validation(np.concatenate(pieces), events, np.concatenate(masks), frame_s, tolerance_s or 0)

    def calibrate(self, fitted: Fitted[Detector], borrowed: Calibration) -> None:
        chosen, rate = borrowed.get("postprocessing"), self.settings.false_alarms_per_hour
        validation = self._validate(fitted) if len(fitted.inner) else None
        if validation and any(map(len, validation.truth)):
            frames = validation.judged.any(axis=1).sum() - GAP_FRAMES * len(self._stretches(fitted.inner))
            hours = frames * self.corpus.frame_s / 3600
            classes = choose_postprocessing(validation, None if rate is None else rate * hours)
            chosen, labels = [one.model_dump() for one in classes], self.corpus.dataset.labels
            if lost := [labels[i] for i, own in enumerate(classes) if not validation.is_learnt(i, own)]:
                fitted.warnings.append(
                    f"Classes that were not learnt, and are seldom named: {examples(lost, 20, ', ')}."
                )
            if rate and rate * hours < LEAST_ALARMS:
                fitted.warnings.append(
                    f"Too little audio was set aside to show {rate:g} false alarms an hour, so the true rate may be "
                    f"higher. That takes about {LEAST_ALARMS / rate:.2g} h of validation audio."
                )
        if chosen:
            fitted.model.config.postprocessing = [Postprocessing(**one) for one in chosen]
        else:
            fitted.warnings.append("The thresholds are not tuned: no events were, or could be, set aside for that.")
        fitted.calibration["postprocessing"] = chosen

    def _median(self, folds: Sequence[Calibration]) -> Calibration:
        classes = zip(*(fold["postprocessing"] for fold in folds if fold["postprocessing"]), strict=True)
        return {"postprocessing": [{key: median_low(one[key] for one in own) for key in own[0]} for own in classes]}

    def _of_recording(self, windows: Iterator[tuple[int, torch.Tensor]], rows: Rows) -> Iterator[FrameScores]:
        """For the frames up to its last window. Those between its stretches are not judged, and score nothing."""
        done = 0
        for stretch in self._stretches(rows):
            first = self.corpus.firsts[stretch[0]]
            if first > done:
                yield np.zeros((first - done, len(self.corpus.dataset.labels), 2), np.float32)
            overlap = max(done - first, 0)  # The last window ends with the recording, and may reach back.
            for scores in self._scores(windows, len(stretch)):
                yield scores[overlap:]
                overlap = max(overlap - len(scores), 0)
            done = self.corpus.firsts[stretch[-1]] + self.corpus.frames(stretch[-1])

    def predict(self, model: Detector, rows: Rows) -> Predictions:
        recordings, frame_s = self.corpus.recordings, self.corpus.frame_s
        windows, own = self._window_logits(model, rows), []
        for some in np.split(rows, np.flatnonzero(np.diff(self.corpus.owners[rows])) + 1):
            owner = self.corpus.owners[some[0]]
            start, seconds = recordings.dataset.clips[owner].start or 0, recordings.audio_info[owner].seconds
            truth, scores = self._truth(some, start, start + seconds), self._of_recording(windows, some)
            mask, classes = self.corpus.masks.get(owner), model.config.postprocessing or []
            own.append(judge_recording(scores, truth, (start, seconds), frame_s, classes, mask))
        return concatenated(own)
