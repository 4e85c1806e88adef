"""A recipe's `train` section."""

from typing import Annotated, Literal

from pydantic import Field

from zoo.registry import Strict

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Positive = Annotated[float, Field(gt=0)]


class TrainSettings(Strict):
    """These are the defaults for a head on a frozen backbone. docs/recipes.md explains each."""

    unfreeze: Literal["none", "all"] | Annotated[int, Field(ge=0)] = "none"
    epochs: Count = 30
    batch_size: Count = 32
    micro_batch: Count | None = None
    optimizer: Literal["adam", "adamw", "adamax", "nadam"] = "adamw"
    lr: Positive | None = 1e-3  # None is the backbone's default, which for `auto` is known once it has chosen.
    relative_lr: Positive | None = None
    head_lr: Positive | None = None
    eps: Positive = 1e-8
    weight_decay: float = Field(default=0.01, ge=0)
    warmup: float = Field(default=0.1, ge=0, le=1)
    schedule: Literal["cosine", "linear", "exponential", "constant"] = "cosine"
    average: float = Field(default=0.0, ge=0, le=1)
    clip_norm: Positive | None = 1.0
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    class_weights: Literal["auto", "none", "balanced"] = "auto"
    validation: float = Field(default=0.2, ge=0, le=0.5)
    false_alarms_per_hour: Positive | None = None
    choose_resolution: bool = False
    patience: Count | None = None
    views: int = Field(default=3, ge=1, le=100)
    degraded_views: bool = True
    with_linear: bool = True
    checkpointing: bool = False
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    workers: Annotated[int, Field(ge=0, le=128)] | None = None

    @property
    def has_frozen_blocks(self) -> bool:
        """Whether only the top of the backbone is fine-tuned."""
        return not self.frozen and self.unfreeze != "all"

    @property
    def frozen(self) -> bool:
        return self.unfreeze in ("none", 0)


FINE_TUNING = {"epochs": 10, "batch_size": 16, "lr": 1e-4, "label_smoothing": 0.1, "average": 0.3}
# What a head that is fitted before fine-tuning takes from the recipe. The rest are the head's own defaults.
SHARED_WITH_HEAD = {
    "class_weights",
    "validation",
    "false_alarms_per_hour",
    "views",
    "degraded_views",
    "with_linear",
    "device",
}
# These change how the work is done, not what is learnt, so an interrupted run may go on with other values.
MECHANICAL = ("micro_batch", "checkpointing", "device", "workers")
# While the backbone trains, a longer clip gives a different stretch of up to this length in each epoch.
MAX_STEP_S = 30
