"""A finished model's predictions for labelled audio, whose classes need not be its own."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.audio.decode import read
from zoo.audio.sources import Samples, Source, Wave
from zoo.data.audit.corpus import Corpus
from zoo.data.readers.cells import words
from zoo.data.splits import Rows
from zoo.errors import AudioError, Finding, ZooError, examples, finding
from zoo.evaluation.classification import decide
from zoo.evaluation.detection import concatenated, judge_recording
from zoo.evaluation.held_out import HeldOut, Predictions
from zoo.inference.detector import frame_scores
from zoo.parallel import cores, thread_map

Change = Callable[[int, Wave], Wave] | None  # It is given a clip's row, and audio of it.
Advance = Callable[[float], None]


@dataclass
class Scorer:
    """`labels` are the data's classes, then the model's others. `columns` has each of the model's place there."""

    model: Any
    corpus: Corpus

    def __post_init__(self) -> None:
        theirs, ours = self.corpus.dataset.labels, self.model.labels
        spellings = Counter(map(words, ours)) + Counter(map(words, theirs))
        alike = {words(name): name for name in theirs if name not in ours and spellings[words(name)] == 2}
        self.names = [name if name in theirs else alike.get(words(name), name) for name in ours]
        self.extra = [name for name in self.names if name not in theirs]
        if theirs and len(self.extra) == len(ours):
            raise ZooError(
                f"The model and the data have no class in common. The model has: {examples(ours, 20, ', ')}. The data "
                f"has: {examples(theirs, 20, ', ')}. Rename the data's classes to the model's."
            )
        self.labels = theirs + self.extra
        self.columns = list(map({name: i for i, name in enumerate(self.labels)}.__getitem__, self.names))

    def predictions(self, rows: Rows, change: Change, advance: Advance) -> Predictions:
        raise NotImplementedError

    def _of_other_classes(self, held: HeldOut) -> list[Finding]:
        raise NotImplementedError

    def explanations(self, held: HeldOut) -> list[Finding]:
        """Of the classes that the two sides spell differently, or that only one has."""
        renamed = [
            f"{ours} is {theirs}" for ours, theirs in zip(self.model.labels, self.names, strict=True) if ours != theirs
        ]
        unknown = [f"{name} ({n:,})" for name, n in self.corpus.dataset.counts.items() if n and name not in self.names]
        notes = finding("The model's classes that the data spells another way", renamed)
        notes += finding("Classes that the model does not know, which count as its mistakes", unknown, 20)
        return notes + self._of_other_classes(held)


class ClipScorer(Scorer):
    """Among several labels, or a tagger's, the model's other classes may be present and unlabelled."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._every, self._calls = self.labels, np.zeros(len(self.labels), int)
        config, dataset = self.model.config, self.corpus.dataset
        self._judges_all = not (
            config.multi_label and dataset.labels and (dataset.multi_label or config.head["name"] == "tagger")
        )
        self.labels = self.labels if self._judges_all else dataset.labels
        if not (self._judges_all or dataset.multi_label) and len(set(self.names) & set(self.labels)) < 2:
            raise ZooError("A tagger cannot be wrong in choosing among one class. Set data.multi_label=true.")

    def _sources(self, rows: Rows, change: Change) -> Iterator[Source]:
        rate = self.model.config.sample_rate
        if change is None:
            return map(self.corpus.source, rows.tolist())
        return thread_map(lambda r: Samples(change(r, read(self.corpus.source(r), rate)), rate), rows.tolist(), cores())

    def predictions(self, rows: Rows, change: Change, advance: Advance) -> Predictions:
        config, dataset = self.model.config, self.corpus.dataset
        probabilities, thresholds = np.zeros((len(rows), len(self._every)), np.float32), np.ones(len(self._every))
        for place, prediction in enumerate(self.model.predict_each(self._sources(rows, change))):
            if prediction.error:
                raise AudioError(prediction.error)
            probabilities[place, self.columns] = prediction.probabilities
            advance(self.corpus.seconds[rows[place]])
        thresholds[self.columns] = config.thresholds or 0.5
        decisions = decide(probabilities, thresholds.tolist() if config.multi_label else None)
        if change is None:
            self._calls += (decisions if dataset.multi_label else decide(probabilities, None)).sum(axis=0)
        probabilities, decisions = probabilities[:, : len(self.labels)], decisions[:, : len(self.labels)]
        if config.multi_label and not dataset.multi_label:
            probabilities = probabilities / np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-30)
            decisions = decide(probabilities, None)
        truth = np.pad(dataset.targets[rows], [(0, 0), (0, len(self.labels) - len(dataset.labels))])
        return {"truth": truth, "probabilities": probabilities, "decisions": decisions}

    def _of_other_classes(self, held: HeldOut) -> list[Finding]:
        calls = dict(zip(self._every, self._calls.tolist(), strict=True))
        named = [f"{name} (named {calls[name]:,} times)" for name in sorted(self.extra, key=lambda name: -calls[name])]
        effect = "are mistakes where it names them" if self._judges_all else "are not judged"
        notes = finding(f"Classes that only the model has, which {effect}", named, 20)
        if self.model.config.multi_label and not held.multi_label:
            summary = "The model is multi-label, so its answer is the likeliest of the classes that are judged."
            notes.append(Finding(summary))
        known: Any = ~held.truth[:, ~np.isin(held.labels, self.names)].any(axis=1)
        if 0 < known.sum() < len(known):
            accuracy = held.where(known).scores(0)["accuracy"]
            summary = f"On the {known.sum():,} clips of classes that it knows, its accuracy is {accuracy:.1%}."
            notes.append(Finding(summary))
        return notes


class EventScorer(Scorer):
    def predictions(self, rows: Rows, change: Change, advance: Advance) -> Predictions:
        corpus, frame_s, own = self.corpus, self.model.config.frame_s, self.model.postprocessing()
        settings = dict(zip(self.columns, own, strict=True))
        classes = [settings.get(column, own[0]) for column in range(len(self.labels))]

        def widened(scores: Any) -> Any:
            every = np.zeros((len(scores), len(classes), 2), np.float32)
            every[:, self.columns] = scores
            advance(len(scores) * frame_s)
            return every

        recordings = self.model.each_recording(
            map(corpus.source, rows.tolist()), lambda i, wave: change(int(rows[i]), wave) if change else wave
        )
        judged = []
        for row, windows in zip(rows, recordings, strict=True):
            clip = corpus.dataset.clips[row]
            truth = [(event.start, event.end, self.labels.index(event.label)) for event in clip.events]
            span = clip.start or 0, corpus.audio_info[row].seconds
            scores, mask = map(widened, frame_scores(windows)), clip.judged(self.labels, span[1], frame_s)
            judged.append(judge_recording(scores, truth, span, frame_s, classes, mask))
        return concatenated(judged)

    def _of_other_classes(self, held: HeldOut) -> list[Finding]:
        kind = "Classes that are marked nowhere in the data, so that each detection is a false alarm"
        return finding(kind, self.extra, 20)


SCORERS: dict[str, type[Scorer]] = {"classify": ClipScorer, "detect": EventScorer}
