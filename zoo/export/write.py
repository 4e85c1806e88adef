"""Writing a model as one ONNX file, which appears only once it has been checked."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from zoo.audio.decode import opening
from zoo.audio.sources import Samples, Source
from zoo.errors import AudioError, ZooError
from zoo.export.check import Comparison
from zoo.export.exporters import exporter_for
from zoo.export.graph import join
from zoo.export.quantise import quantise, with_small_weights
from zoo.export.subgraphs import Subgraphs, describe, trace_backbones
from zoo.inference.onnx_backend import OnnxBackend
from zoo.inference.predictor_backend import PredictorBackend
from zoo.models.predictor import Predictor
from zoo.progress import say
from zoo.store.atomic import replacing
from zoo.store.exported import Exported

MAX_BYTES = 2_000_000_000  # Protocol Buffers cannot hold more in one file.
SAMPLE_CLIPS = 200  # The even ones set int8's ranges, and the odd ones are for comparing.
EXCERPT_S = 30


@dataclass(frozen=True)
class Written:
    """`difference` is float32's largest from torch. `int8` compares with float32, on clips that set no range."""

    difference: float
    outside: list[str]
    float_bytes: int
    int8: Comparison | None = None


def excerpts(clips: Sequence[Source], rate: int) -> Iterator[Samples]:
    """The start of each clip that can be read, in an order that is shuffled but always the same."""
    for index in np.random.default_rng(0).permutation(len(clips)):
        try:
            yield Samples(opening(clips[index], rate, EXCERPT_S * rate), rate)
        except AudioError as error:
            say(f"Warning: skipped {error}")


def write_onnx(predictor: Predictor, out: Path, int8_clips: Sequence[Source] | None = None) -> Written:
    predictor = predictor.in_torch()
    original, modules = PredictorBackend(predictor), [*predictor.networks, predictor.head.in_torch()]
    if sum(p.nbytes for module in modules for p in module.parameters()) > MAX_BYTES:
        raise ZooError("This model has over 2 GB of weights, which is more than one ONNX file holds.")
    clips = list(islice(excerpts(int8_clips or [], original.config.sample_rate), SAMPLE_CLIPS))
    if int8_clips is not None and len(clips) < 2:
        raise ZooError("int8 needs two clips or more: some to set its ranges, and others to show what it changes.")
    exported = Exported(
        config=predictor.config,
        parts=list(map(describe, predictor.extractors)),
        needs=predictor.head.needs,
        timeline_hop_s=original.timeline_hop_s,
    )
    exporter = exporter_for(predictor)
    subgraphs = trace_backbones(predictor) | {"head": exporter.head()}

    def saved(own: Subgraphs, path: Path) -> OnnxBackend:
        path.write_bytes(join(own, exported, exporter.template).SerializeToString())
        return OnnxBackend(path)

    with replacing(out) as draft, tempfile.TemporaryDirectory() as folder:
        exact = Path(folder, "float.onnx") if clips else draft
        floats = saved(subgraphs, exact)
        written = Written(exporter.check(original, floats), exported.outside, exact.stat().st_size)
        if not clips:
            return written
        rounded, exported.int8 = quantise(subgraphs, predictor, clips[::2]), True
        small = saved(rounded, draft)
        if rounded["head"] is subgraphs["head"]:
            head = exporter.head_after_rounding(floats, small, clips[::2]) or rounded["head"]
            small = saved(rounded | {"head": with_small_weights(head)}, draft)
        return replace(written, int8=exporter.compare(floats, small, clips[1::2]))
