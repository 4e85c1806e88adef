"""Running a backbone over many clips: the one path that training, prediction and embedding share."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from zoo.audio.decode import Recording
from zoo.audio.sources import Source
from zoo.errors import AudioError
from zoo.models.backbone import Backbone
from zoo.models.device import MAX_WORKERS, across_cores, is_out_of_memory
from zoo.parallel import chunks
from zoo.pooling import RunningPool

ACCELERATOR_BATCHES = 8
SEQUENCES = ("sequence", "windows")
Features = dict[str, Tensor]
Inputs = Callable[[Backbone], Iterable[Tensor]]


def inputs_of(audio: Source | Recording) -> Inputs:
    recording = audio if isinstance(audio, Recording) else Recording(audio)
    return lambda backbone: backbone.front.inputs(recording.waves(backbone.front.input_rate), backbone.batch)


def clips_per_group(backbone: Backbone, device: str | None = None) -> int:
    """An accelerator's is a multiple of the CPU's."""
    return min(max(backbone.batch, 4), 16) * (1 if (device or backbone.device.type) == "cpu" else 4)


class Joined(list[Tensor]):
    """Collects the whole of one kind of feature."""

    add = list.append

    def result(self) -> Tensor:
        return torch.cat(self)


class _Clip:
    """A clip's features while its windows arrive."""

    def __init__(self, backbone: Backbone, collector: Callable[[], Any]) -> None:
        self.backbone = backbone
        self.parts: dict[str, Any] = defaultdict(collector)

    def add(self, statistics: Tensor, kept: Features) -> None:
        running = self.parts.setdefault("pooled", RunningPool(self.backbone.pooling(statistics)))
        running.add(self.backbone.pool(statistics).numpy(), len(statistics))
        for name, value in kept.items():
            self.parts[name].add(value.flatten(0, 1) if name in SEQUENCES else value)

    def features(self) -> Features:
        return {name: torch.as_tensor(part.result()) for name, part in self.parts.items()}


def run_windows(backbone: Backbone, x: Tensor, keep: Collection[str], cut: int = 0) -> Features:
    """Each window's "statistics", [windows, 1 or 2, width], and its share of what `extract` describes."""
    hidden, early = backbone(x.to(backbone.device), stop=cut)
    output, late = backbone(hidden, start=cut, sequence="sequence" in keep)
    statistics = torch.cat(early + late, dim=2)
    made = {
        "sequence": lambda: backbone.sequence(output),
        "windows": lambda: late[-1][:, :1].clone(),
        "hidden": lambda: hidden,
        "summary": lambda: statistics[..., : sum(depth.shape[2] for depth in early)],
    }
    return {"statistics": statistics.cpu(), **{name: made[name]().cpu() for name in keep if name in made}}


class _Extractor:
    def __init__(self, backbone: Backbone, keep: Collection[str], cut: int, collector: Callable[[], Any]) -> None:
        self.backbone, self.keep, self.cut, self.collector = backbone, keep, cut, collector
        on_cpu = backbone.device.type == "cpu"
        self.batch = backbone.batch * (1 if on_cpu else ACCELERATOR_BATCHES)
        self.turn: AbstractContextManager[object] = nullcontext() if on_cpu else threading.Lock()

    def _flush(self, waiting: list[tuple[_Clip, Tensor]]) -> None:
        try:
            with self.turn:
                results = run_windows(self.backbone, torch.cat([x for _, x in waiting]), self.keep, self.cut)
        except RuntimeError as error:
            if not is_out_of_memory(error) or len(waiting) == 1:
                raise
            self.batch, results = max(1, self.batch // 2), {}
        if not results:  # Outside the handler, whose traceback holds on to the memory.
            self._flush(waiting[: len(waiting) // 2])
            self._flush(waiting[len(waiting) // 2 :])
            return
        first = 0
        for clip, x in waiting:
            own = {name: value[first : first + len(x)] for name, value in results.items()}
            clip.add(own.pop("statistics"), own)
            first += len(x)

    def __call__(self, group: list[Inputs]) -> list[Features | AudioError]:
        clips: list[_Clip | AudioError] = []
        waiting: list[tuple[_Clip, Tensor]] = []
        with torch.no_grad():
            for inputs in group:
                clips.append(clip := _Clip(self.backbone, self.collector))
                try:
                    for x in inputs(self.backbone):
                        full = sum(len(held) for _, held in waiting) + len(x) > self.batch
                        if waiting and (full or x.shape[1:] != waiting[0][1].shape[1:]):
                            self._flush(waiting)
                            waiting = []
                        waiting.append((clip, x))
                except AudioError as error:
                    clips[-1] = error
            if waiting:
                self._flush(waiting)
            return [clip.features() if isinstance(clip, _Clip) else clip for clip in clips]


def _joined(*parts: Any) -> Features | AudioError:
    error = next((part for part in parts if isinstance(part, AudioError)), None)
    return error or {"pooled": torch.cat([part["pooled"] for part in parts])}


def extract(
    backbone: Backbone,
    groups: Iterable[list[Inputs]],
    keep: Collection[str] = (),
    cut: int = 0,
    collector: Callable[[], Any] = Joined,
) -> Iterator[Features | AudioError]:
    """Each clip's "pooled" vector, in order, and those of these that are named in `keep`:

    "sequence" [time, width]; "windows", the last layer's mean in each window; and for fine-tuning from block `cut` on,
    "hidden", the input of that block, with "summary", the statistics of the taps before it. Each is what a `collector`
    makes of the windows that are added to it.

    Each thread takes a group of clips all the way from decoding to pooling. On a CPU that keeps every core busy on data
    in its own cache; on an accelerator the threads decode while one of them has the device.
    """
    if len(backbone.parts) > 1:
        for some in chunks(groups, 4 * MAX_WORKERS):
            yield from map(_joined, *[list(extract(part, some)) for part in backbone.parts])
        return
    for results in across_cores(_Extractor(backbone, keep, cut, collector), groups, backbone.device):
        yield from results
