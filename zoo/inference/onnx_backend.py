"""Running an exported model in ONNX Runtime."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from zoo.arrays import Array
from zoo.audio.cleanup import Cleanup
from zoo.audio.decode import Recording
from zoo.audio.handcrafted import handcrafted
from zoo.audio.sources import Wave
from zoo.audio.windows import filled
from zoo.errors import AudioError, ZooError
from zoo.inference.backend import WHOLE_S, Backend, Output, Vector, WindowOutput
from zoo.models.encoder import Encoder, Features, open_session
from zoo.models.features import Audio, FeatureExtractor, extract
from zoo.models.frontends import FrontEnd
from zoo.parallel import Item, Result, cores, thread_map
from zoo.pooling import PiecewiseMean, Pooling
from zoo.store.exported import Part, read_exported


class _Stretches(FrontEnd):
    """It only cuts the audio, since the graph has the spectrogram."""

    def __init__(self, part: Part, cleanup: Cleanup) -> None:
        super().__init__(part.rate, fill=part.fill)
        self.size, self.hop, self.shortest, self.cleanup = part.size, part.hop, part.least, cleanup

    def __call__(self, stretch: Wave) -> Array:
        return stretch[None]


class _ExportedBackbone(Encoder):
    """One of a file's backbones. It takes a stretch of audio, and gives one row for all its windows."""

    takes_batches = False

    def __init__(self, backend: "OnnxBackend", index: int) -> None:
        self._backend, self._index, self._part = backend, index, backend.parts[index]

    def __call__(self, x: Array, keep: Collection[str] = (), cut: int = 0) -> Features:
        parts = self._backend.parts
        if self._part.handcrafted:
            sequence = handcrafted(np.array(x[0]), **self._part.handcrafted).T
            pooled = sequence.mean(axis=0)[None]
            if self._backend.exported.needs == "segments":
                [sequence] = self._part.pooling.segments([sequence[None]])
        else:
            widths, inputs = [part.width for part in parts], {"part": np.array(self._index)}
            if any(part.handcrafted for part in parts):
                inputs["given_pooled"] = np.zeros(sum(widths), np.float32)
            pooled, sequence = self._backend.run(["pooled", "sequence"], x[0], **inputs)
            pooled = pooled[:, sum(widths[: self._index]) :][:, : self._part.width]
        return {"statistics": pooled} | ({"sequence": sequence[None]} if keep else {})

    def windows_at_once(self, front: FrontEnd) -> int:
        return max(1, WHOLE_S * front.rate // front.size)

    def pooling(self, statistics: Array) -> Pooling:
        return self._part.pooling


class OnnxBackend(Backend):
    def __init__(self, path: Path | bytes, threads: int | None = None) -> None:
        self._path, self.threads = path, threads or cores()
        self._open(self.threads)
        self.exported = read_exported(
            self.session.get_modelmeta().custom_metadata_map, path if isinstance(path, Path) else "The model"
        )
        self.config, self.parts = self.exported.config, self.exported.parts
        self.timeline_hop_s = self.exported.timeline_hop_s
        cleanup = self.config.cleaning
        self._extractors = [
            FeatureExtractor(_Stretches(part, cleanup), _ExportedBackbone(self, index))
            for index, part in enumerate(self.parts)
        ]
        self._direct = len(self.parts) == 1 and not self.parts[0].handcrafted
        if self._direct and cleanup.leaves_windows_apart:
            self.own_windows = self.parts[0].size, self.parts[0].hop

    def _open(self, threads: int) -> None:
        try:
            self.session = open_session(self._path, threads)
        except Exception as error:
            name = self._path if isinstance(self._path, Path) else "the model"
            raise ZooError(f"ONNX Runtime cannot load {name}: {error}") from None

    def run(self, outputs: list[str], wave: Wave, **inputs: Any) -> list[Any]:
        try:
            return self.session.run(outputs, {"waveform": np.ascontiguousarray(wave)[None], **inputs})
        except Exception as error:
            raise ZooError(f"ONNX Runtime failed to run the model: {error}") from None

    def across_cores(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        if self.session.get_session_options().intra_op_num_threads > 1:  # Its own threads would compete with these.
            self._open(1)
        return thread_map(work, items, self.threads)

    def window(self, wave: Wave) -> WindowOutput:
        front = self._extractors[0].front
        whole = filled(np.concatenate(list(front.cleaned([wave]))), front.size, front.fill)
        scores, embedding = self.run(["frame_scores", "embedding"], whole)
        return WindowOutput(scores[0], embedding[0])

    def _decide(self, wave: Wave, **inputs: Any) -> Output:
        probabilities, familiarity, embedding = self.run(["probabilities", "familiarity", "embedding"], wave, **inputs)
        return Output(probabilities[0], float(familiarity[0]), embedding[0])

    def _run_head(self, pooled: Vector, **sequence: Vector) -> Output:
        """Runs the head alone: no backbone has the number that `part` gives."""
        return self._decide(np.ones(1, np.float32), part=np.array(len(self.parts)), given_pooled=pooled, **sequence)

    def features(self, audio: Audio) -> Features:
        """The "pooled" vector of a recording of any length. Its "sequence", if the head needs one, is scored."""
        unused = np.zeros(self.config.shape.pooled, np.float32)

        def scoring() -> PiecewiseMean:
            return PiecewiseMean(lambda piece: self._run_head(unused, given_sequence=piece).probabilities)

        keep = [] if self.exported.needs == "pooled" else ["sequence"]
        [features] = extract(self._extractors, [audio], keep, collector=scoring, threads=self.threads)
        if isinstance(features, AudioError):
            raise features
        return features

    def _streamed(self, audio: Audio) -> Output:
        features = self.features(audio)
        output = self._run_head(features["pooled"])
        return output._replace(probabilities=features.get("sequence", output.probabilities))

    def _infer(self, recording: Recording) -> Output | AudioError:
        """The graph takes a short clip whole, in one call."""
        front, opening = self._extractors[0].front, []
        try:
            if not self._direct:
                return self._streamed(Audio.of(recording.for_rereading()))
            for wave in (rest := recording.waves(front.input_rate)):
                opening.append(wave)
                if sum(map(len, opening)) > WHOLE_S * front.rate:
                    return self._streamed(Audio(lambda _: chain(opening, rest)))
            return self._decide(np.concatenate(list(front.cleaned(opening))))
        except AudioError as error:
            return error

    def infer(self, recordings: Iterable[Recording]) -> Iterator[Output | AudioError]:
        return thread_map(self._infer, recordings, self.threads)

    def each_window(self, waves: Iterable[Wave]) -> Iterator[list[Output]]:
        def score(wave: Wave) -> list[Output]:
            scores, familiarity = self.run(["window_scores", "window_familiarity"], wave)
            return list(map(Output, scores[0], familiarity[0].tolist()))

        return thread_map(score, waves, self.threads)
