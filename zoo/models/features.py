"""From audio to features: the one path of training, prediction, embedding, detection and the monitor."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from zoo.allocator import reuse_small_blocks
from zoo.arrays import Array
from zoo.audio.decode import Recording
from zoo.audio.sources import Source, Wave
from zoo.audio.windows import count_windows
from zoo.errors import AudioError
from zoo.models.device import across_cores
from zoo.models.encoder import DEPTHS, Encoder, Features
from zoo.models.frontends import FrontEnd
from zoo.parallel import chunks
from zoo.pooling import RunningPool, count_segments
from zoo.store.saved import Shape

SEQUENCES = {"sequence", "segments", "windows", *DEPTHS}  # The steps of a clip's windows follow each other.


class Audio(NamedTuple):
    """`waves` reads a clip at a front end's input rate. `augment` gets a stretch's spectrograms and number."""

    waves: Callable[[FrontEnd], Iterable[Wave]]
    augment: Callable[[Array, int, FrontEnd], Array] = lambda spectrograms, *_: spectrograms

    @classmethod
    def of(cls, audio: Source | Recording) -> "Audio":
        recording = audio if isinstance(audio, Recording) else Recording(audio)
        return cls(lambda front: recording.waves(front.input_rate))


@dataclass
class FeatureExtractor:
    """One backbone, with the front end that was fitted to a model's data."""

    front: FrontEnd
    encoder: Encoder

    def stretches(self, audio: Audio) -> Iterator[Wave]:
        return self.front.stretches(audio.waves(self.front), self.encoder.windows_at_once(self.front))

    def spectrograms(self, audio: Audio) -> Iterator[Array]:
        """The network's input, a stretch at a time."""
        for number, wave in enumerate(self.stretches(audio)):
            yield audio.augment(self.front(wave), number, self.front)

    @cached_property
    def shape(self) -> Shape:
        front = self.front
        # A backbone with no fixed window is measured on a clip of a common length.
        silence = np.zeros(max(front.least, min(front.size, 4 * front.rate)), np.float32)
        found = self.encoder(front(silence), ["sequence", *DEPTHS])
        depths = [list(found[name].shape[1:]) for name in DEPTHS if name in found]
        (_, rows, total), (_, steps, width) = found["statistics"].shape, found["sequence"].shape
        last = depths[-1][0] * depths[-1][1] if front.keeps_time else depths[-1][1]
        sizes = {"pooled": rows * total, "last": [[total - last, total]], "steps": steps, "width": width}
        if front.keeps_time:
            return Shape(**sizes, depths=depths)
        segments = count_segments([found[name] for name in DEPTHS if name in found])
        return Shape(**sizes, segments=segments, pooling=list(astuple(self.encoder.pooling(found["statistics"]))))

    def response(self) -> list[float]:
        """A few of its features for a fixed sound. Copies of one network agree on these, whatever their bytes."""
        front = self.front
        time = np.arange(max(front.least, front.rate)) / front.rate
        noise = np.random.RandomState(0).normal(0, 0.03, len(time))  # This generator's stream never changes.
        wave = (0.3 * np.sin(2 * np.pi * (300 * time + 500 * time**2 % 1)) + noise).astype(np.float32)
        last = self.encoder(front(wave[: front.size]), ["windows"])["windows"][0, 0]
        return [round(float(some.sum()), 4) for some in np.array_split(last, 16)]


def joined_shape(extractors: Sequence[FeatureExtractor]) -> Shape:
    """Several backbones have their pooled features end to end, and no one sequence."""
    if len(extractors) == 1:
        return extractors[0].shape
    offset, last = 0, []
    for shape in (extractor.shape for extractor in extractors):
        last += [[offset + start, offset + stop] for start, stop in shape.last]
        offset += shape.pooled
    return Shape(pooled=offset, last=last, steps=0, width=0)


class Joined(list[Array]):
    """Collects the whole of one kind of feature."""

    add = list.append

    def result(self) -> Array:
        return np.concatenate(self)


class _Clip:
    """A clip's features while its windows arrive."""

    def __init__(self, audio: Audio, collector: Callable[[], Any]) -> None:
        self.audio = audio
        self.error: AudioError | None = None
        self.pool = RunningPool()
        self.kept: dict[str, Any] = defaultdict(collector)

    def result(self) -> Features | AudioError:
        return self.error or {"pooled": self.pool.result()} | {name: own.result() for name, own in self.kept.items()}


class _Stretch(NamedTuple):
    clip: _Clip
    number: int
    wave: Wave
    windows: int


@dataclass
class _Pass:
    """One backbone's part in an extraction."""

    extractor: FeatureExtractor
    keep: Collection[str]
    cut: int
    collector: Callable[[], Any]

    def _stretches(self, clips: list[_Clip]) -> Iterator[_Stretch]:
        front = self.extractor.front
        for clip in clips:
            try:
                for number, wave in enumerate(self.extractor.stretches(clip.audio)):
                    yield _Stretch(clip, number, wave, count_windows(len(wave), front.size, front.hop, front.rate)[0])
            except AudioError as error:
                clip.error = error

    def _batches(self, clips: list[_Clip]) -> Iterator[list[_Stretch]]:
        """The windows of a batch have one length, so no network ever sees padding or needs a mask."""
        front, encoder, batch = self.extractor.front, self.extractor.encoder, list[_Stretch]()
        for stretch in self._stretches(clips):
            windows = sum(one.windows for one in batch) + stretch.windows
            is_full = windows > encoder.windows_at_once(front) or not encoder.takes_batches
            if batch and (is_full or min(len(stretch.wave), front.size) != min(len(batch[0].wave), front.size)):
                yield batch
                batch = []
            batch.append(stretch)
        if batch:
            yield batch

    def _encoded(self, batch: list[_Stretch]) -> list[tuple[_Stretch, Features]]:
        front = self.extractor.front
        inputs = [one.clip.audio.augment(front(one.wave), one.number, front) for one in batch]
        found = self.extractor.encoder(np.concatenate(inputs) if len(batch) > 1 else inputs[0], self.keep, self.cut)
        ends = np.cumsum([len(x) for x in inputs]).tolist()
        return [
            (stretch, {name: value[end - len(x) : end] for name, value in found.items()})
            for stretch, x, end in zip(batch, inputs, ends, strict=True)
        ]

    def __call__(self, group: list[Audio], map_batches: Callable[..., Any]) -> list[Features | AudioError]:
        clips = [_Clip(audio, self.collector) for audio in group]
        for stretch, features in chain.from_iterable(map_batches(self._encoded, self._batches(clips))):
            statistics = features.pop("statistics")
            stretch.clip.pool.add(statistics, self.extractor.encoder.pooling(statistics), stretch.windows)
            for name, value in features.items():
                stretch.clip.kept[name].add(value.reshape(-1, value.shape[2]) if name in SEQUENCES else value)
        return [clip.result() for clip in clips]


def _joined(*parts: Any) -> Features | AudioError:
    error = next((part for part in parts if isinstance(part, AudioError)), None)
    return error or parts[0] | {"pooled": np.concatenate([part["pooled"] for part in parts])}


def extract(
    extractors: Sequence[FeatureExtractor],
    clips: Iterable[Audio],
    keep: Collection[str] = (),
    cut: int = 0,
    collector: Callable[[], Any] = Joined,
    threads: int | None = None,
) -> Iterator[Features | AudioError]:
    """Each clip's "pooled" vector from all the `extractors`, in order, with the encoder's outputs that `keep` names.

    Each of those is what a `collector` makes of the windows that are added to it.

    Each thread takes a few clips all the way from decoding to pooling, which keeps every core busy on data in its own
    cache. Where there are too few clips for that, the threads share out their windows.
    """
    reuse_small_blocks()
    passes = [_Pass(extractor, keep, cut, collector) for extractor in extractors]
    on_threads = partial(across_cores, device=extractors[0].encoder.device, threads=threads)

    def features(group: list[Audio], map_batches: Callable[..., Any] = map) -> list[Features | AudioError]:
        return list(map(_joined, *(one(group, map_batches) for one in passes)))

    groups = chunks(clips, max(extractor.encoder.clips_at_once for extractor in extractors))
    opening = list(islice(groups, 2))
    if len(opening) == 1:
        yield from features(opening[0], on_threads)
        return
    for results in on_threads(features, chain(opening, groups)):
        yield from results
