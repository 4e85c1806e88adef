"""Adding the linear head to a neural one, in the shares that validation clips prefer."""

import numpy as np
import torch

from zoo.arrays import Array
from zoo.evaluation.calibration import fit_temperature
from zoo.models.heads.ensemble import Ensemble
from zoo.models.predictor import Classifier
from zoo.training.trainer import Calibration, Fitted

NETWORK_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)


def _calibrated(fitted: Fitted[Classifier], logits: Array) -> tuple[float, float]:
    """The temperature and the loss of logits for its inner clips."""
    dataset = fitted.trainer.corpus.dataset
    return fit_temperature(logits, dataset.targets[fitted.inner], dataset.multi_label)


def _temperature(fitted: Fitted[Classifier], borrowed: float | None) -> float:
    return _calibrated(fitted, fitted.inner_logits)[0] if len(fitted.inner) else borrowed or 1.0


def add_linear(neural: Fitted[Classifier], linear: Fitted[Classifier], decided: Calibration) -> Fitted[Classifier]:
    """Their ensemble, or the linear head alone if the network adds nothing. Without validation, it is as `decided`."""
    if len(neural.inner):
        linear.trainer.validate(linear, neural.inner)
    temperatures = {
        "network_temperature": _temperature(neural, decided.get("network_temperature")),
        "linear_temperature": _temperature(linear, decided.get("linear_temperature")),
    }

    def gains(share: float) -> Array:
        return (np.array([share, 1 - share]) / list(temperatures.values())).astype(np.float32)

    share = decided.get("network_share") or 0.5
    if len(neural.inner):
        both = np.stack([neural.inner_logits, linear.inner_logits], axis=2)
        share = min(NETWORK_SHARES, key=lambda share: _calibrated(neural, both @ gains(share))[1])
        neural.inner_logits = both @ gains(share)
    if not share:
        linear.calibration["network_share"] = share
        return linear
    model, network = neural.model, neural.model.head.in_torch()
    ensemble = Ensemble(network, model.config.shape, len(model.config.labels))
    ensemble.linear.load_arrays(linear.model.head.stored_arrays())
    ensemble.gains.copy_(torch.from_numpy(gains(share)))
    model.head, model.config.with_linear = ensemble.to(network.mean.device).eval(), True
    neural.calibration = linear.calibration | neural.calibration | temperatures | {"network_share": share}
    return neural
