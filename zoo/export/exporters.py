"""What differs between the export of a classifier and that of a detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from zoo.audio.sources import Source
from zoo.export.check import Comparison, check_classifier, check_detector, compare_classifiers, compare_detectors
from zoo.export.subgraphs import trace_classifier_head, trace_detector_head
from zoo.inference.backend import Backend
from zoo.inference.onnx_backend import OnnxBackend
from zoo.models.features import Audio
from zoo.models.predictor import Classifier, Detector, Predictor


@dataclass
class Exporter:
    predictor: Any
    template: str = ""

    def head(self) -> onnx.ModelProto:
        raise NotImplementedError

    def head_after_rounding(self, exact: OnnxBackend, rough: OnnxBackend, clips: Sequence[Source]) -> Any:
        """A head that suits a quantised backbone better, if there is one."""

    def check(self, original: Backend, exported: OnnxBackend) -> float:
        """The largest difference in a probability. Raises if any output is too far from the original's."""
        raise NotImplementedError

    def compare(self, before: Backend, after: Backend, clips: Sequence[Source]) -> Comparison:
        raise NotImplementedError


@dataclass
class _OfClassifier(Exporter):
    predictor: Classifier
    template: str = "classifier.onnxtxt.jinja"
    check = staticmethod(check_classifier)
    compare = staticmethod(compare_classifiers)

    def head(self) -> onnx.ModelProto:
        return trace_classifier_head(self.predictor, self.predictor.familiarity)

    def head_after_rounding(self, exact: OnnxBackend, rough: OnnxBackend, clips: Sequence[Source]) -> Any:
        if not self.predictor.familiarity.reference.any():
            return None
        pooled = (np.array([one.features(Audio.of(clip))["pooled"] for clip in clips]) for one in (exact, rough))
        return trace_classifier_head(self.predictor, self.predictor.familiarity.allowing_for(*pooled))


@dataclass
class _OfDetector(Exporter):
    predictor: Detector
    template: str = "detector.onnxtxt.jinja"
    check = staticmethod(check_detector)
    compare = staticmethod(compare_detectors)

    def head(self) -> onnx.ModelProto:
        return trace_detector_head(self.predictor)


def exporter_for(predictor: Predictor) -> Exporter:
    kinds: dict[str, type[Exporter]] = {"classify": _OfClassifier, "detect": _OfDetector}
    return kinds[predictor.config.task](predictor)
