"""Running an exported model in ONNX Runtime, with no torch."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from zoo.audio.decode import Recording
from zoo.audio.handcrafted import handcrafted
from zoo.audio.normalize import normalized_stream
from zoo.audio.sources import Wave
from zoo.audio.windows import count_windows, filled
from zoo.errors import AudioError, ZooError
from zoo.inference.backend import WHOLE_S, Backend, Output, Vector, WindowOutput, stretches
from zoo.parallel import Item, Result, cores, thread_map
from zoo.pooling import PiecewiseMean, RunningPool
from zoo.store.exported import read_exported


def open_session(model: Path | bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # A spinning thread would take a core from another clip, and keep a sensor hot between windows.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base of their own.
        raise ZooError(
            f"ONNX Runtime cannot load {model if isinstance(model, Path) else 'the model'}: {error}"
        ) from None


class OnnxBackend(Backend):
    def __init__(self, path: Path | bytes, threads: int | None = None) -> None:
        self._path, self.threads = path, threads or cores()
        self.session = open_session(path, self.threads)
        self.exported = read_exported(
            self.session.get_modelmeta().custom_metadata_map, path if isinstance(path, Path) else "The model"
        )
        self.config, self.parts = self.exported.config, self.exported.parts
        self.timeline_hop_s = self.exported.timeline_hop_s
        self._cleanup = self.config.cleaning
        self._direct = len(self.parts) == 1 and not self.parts[0].handcrafted
        if self._direct and self._cleanup.leaves_windows_apart:
            self.own_windows = self.parts[0].size, self.parts[0].hop

    def _run(self, outputs: list[str], wave: Wave, **inputs: Any) -> list[Any]:
        try:
            return self.session.run(outputs, {"waveform": np.ascontiguousarray(wave)[None], **inputs})
        except Exception as error:
            raise ZooError(f"ONNX Runtime failed to run the model: {error}") from None

    def across_cores(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        if self.session.get_session_options().intra_op_num_threads > 1:  # Its own threads would compete with these.
            self.session = open_session(self._path, 1)
        return thread_map(work, items, self.threads)

    def window(self, wave: Wave) -> WindowOutput:
        part = self.parts[0]
        wave = np.concatenate(list(self._cleanup([wave], part.rate))) if self._cleanup.changes_samples else wave
        scores, embedding = self._run(["frame_scores", "embedding"], filled(wave, part.size, part.fill))
        return WindowOutput(scores[0], embedding[0])

    def _decide(self, wave: Wave, **inputs: Any) -> Output:
        probabilities, familiarity, embedding = self._run(["probabilities", "familiarity", "embedding"], wave, **inputs)
        return Output(probabilities[0], float(familiarity[0]), embedding[0])

    def _run_head(self, pooled: Vector, **sequence: Vector) -> Output:
        """Runs the head alone: no backbone has the number that `part` gives."""
        return self._decide(np.ones(1, np.float32), part=np.array(len(self.parts)), given_pooled=pooled, **sequence)

    def _features(self, index: int, wave: Wave) -> tuple[int, Vector, Vector]:
        """The number of windows in a stretch, their pooled features and their sequence."""
        part, widths = self.parts[index], [part.width for part in self.parts]
        if part.handcrafted:
            sequence = handcrafted(filled(wave, part.least, part.fill), **part.handcrafted).T
            return 1, sequence.mean(axis=0), sequence
        lacking = {"given_pooled": np.zeros(sum(widths), np.float32)} if any(p.handcrafted for p in self.parts) else {}
        pooled, sequence = self._run(["pooled", "sequence"], wave, part=np.array(index), **lacking)
        return (
            count_windows(len(wave), part.size, part.hop, part.rate)[0],
            pooled[0, sum(widths[:index]) :][: widths[index]],
            sequence,
        )

    def _pool(self, streams: Iterable[Iterable[Wave]], sequences: PiecewiseMean | None = None) -> Vector:
        """The pooled features of each backbone's stream, joined."""
        pools = []
        for index, waves in enumerate(streams):
            part = self.parts[index]
            pools.append(pool := RunningPool(part.pooling))
            # The graph normalizes only a clip that it is given whole.
            level = normalized_stream(waves, part.rate) if self._cleanup.normalize else waves
            cut = (wave for _, wave in stretches(level, part.rate, part.size, part.hop))
            for count, pooled, sequence in thread_map(partial(self._features, index), cut, self.threads):
                pool.add(pooled, count)
                if sequences:
                    sequences.add(sequence)
        return np.concatenate([pool.result() for pool in pools])

    def _streamed(self, streams: Iterable[Iterable[Wave]]) -> Output:
        if self.exported.needs == "pooled":
            return self._run_head(self._pool(streams))
        unused = np.zeros(self.config.shape.pooled, np.float32)
        scores = PiecewiseMean(lambda piece: self._run_head(unused, given_sequence=piece).probabilities)
        return self._run_head(self._pool(streams, scores))._replace(probabilities=scores.result())

    def _streams(self, recording: Recording) -> Iterator[Iterator[Wave]]:
        for part in self.parts:
            waves = recording.waves(self._cleanup.input_rate(part.rate))
            yield self._cleanup(waves, part.rate) if self._cleanup.changes_samples else waves

    def pooled(self, recording: Recording) -> Vector:
        return self._pool(self._streams(recording))

    def _infer(self, recording: Recording) -> Output | AudioError:
        try:
            if not self._direct:
                return self._streamed(self._streams(recording))
            opening, [rest] = [], self._streams(recording)
            for wave in rest:
                opening.append(wave)
                if sum(map(len, opening)) > WHOLE_S * self.parts[0].rate:
                    return self._streamed([chain(opening, rest)])
            return self._decide(np.concatenate(opening))
        except AudioError as error:
            return error

    def infer(self, recordings: Iterable[Recording]) -> Iterator[Output | AudioError]:
        return thread_map(self._infer, recordings, self.threads)

    def each_window(self, waves: Iterable[Wave]) -> Iterator[list[Output]]:
        def score(wave: Wave) -> list[Output]:
            scores, familiarity = self._run(["window_scores", "window_familiarity"], wave)
            return list(map(Output, scores[0], familiarity[0].tolist()))

        return thread_map(score, waves, self.threads)
