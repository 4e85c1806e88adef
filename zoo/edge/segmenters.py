"""How a model of each task cuts a stream into sounds."""

from zoo.edge.classifying import Classifying
from zoo.edge.detecting import Detecting
from zoo.edge.monitor import Segmenter
from zoo.errors import ZooError
from zoo.inference.classifier import ClassifierModel
from zoo.inference.detector import DetectorModel
from zoo.inference.model import Model


def segmenter_for(
    model: Model, window_s: float | None = None, hop_s: float | None = None, min_confidence: float = 0.0
) -> Segmenter:
    if isinstance(model, ClassifierModel):
        return Classifying(model, *model.window_and_hop(window_s, hop_s), min_confidence)
    if window_s or hop_s:
        raise ZooError("--window-s and --hop-s are for classifiers. A detector has its own windows.")
    assert isinstance(model, DetectorModel)
    return Detecting(model, min_confidence)
