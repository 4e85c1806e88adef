"""The result of one fit, as a task leaves it in the run's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from zoo.data.splits import Rows
from zoo.evaluation.cost import Cost
from zoo.evaluation.held_out import Predictions
from zoo.store.atomic import write_arrays


class FitSummary(BaseModel):
    """How a model was fitted, and at what cost."""

    calibration: dict[str, Any]  # The best epoch, and a classifier's temperature or a detector's post-processing.
    window_s: list[float]
    cached_views: int
    history: list[dict[str, int | float]]
    cost: Cost
    cache_hit: bool  # Whether it used features from an earlier run.
    shared_s: float  # The part of its time that an earlier experiment counts too.
    device: str
    backbone_licence: str | None
    base_models: list[str]
    warnings: list[str]
    chosen: str | None = None  # The backbones that `auto` chose, and why.
    reason: str | None = None


@dataclass
class FoldResult:
    predictions: Predictions
    inner: Rows  # The training clips that were held out inside the fold, and the loss on each.
    inner_loss: NDArray[np.float32]
    summary: FitSummary

    @classmethod
    def read(cls, path: Path) -> "FoldResult":
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        summary = FitSummary.model_validate_json(str(arrays.pop("summary")))
        inner, inner_loss = arrays.pop("inner"), arrays.pop("inner_loss")
        return cls(arrays, inner, inner_loss, summary)

    def write(self, path: Path) -> None:
        own = {"inner": self.inner, "inner_loss": self.inner_loss, "summary": self.summary.model_dump_json()}
        write_arrays(path, {**self.predictions, **own})
