"""The entries of results.json, as records. docs/results.md describes each key."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from zoo.evaluation.extras import Scores
from zoo.evaluation.matching import TOLERANCE_S

SMALL_GAP = 0.05
WORSE, WORSE_HERE, TIE, UNDECIDED = "worse", "worse on these groups", "not distinguishable", "undecided"
NEW_CLIPS, SEEN_CLIPS = "new", "trained on"  # The two folds of an evaluation.
Intervals = dict[str, list[float]]


class Record(BaseModel):
    """A field with a default is stored only if it has been set. Keys that this release does not know are kept."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    def stored(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class SeedScores(Record):
    seed: int
    metrics: Scores


class FoldScores(Record):
    """One seed's scores on one fold. That of a trained model has its calibration too, under the task's own keys."""

    fold: str
    seed: int
    clips: int
    metrics: Scores
    history: list[dict[str, int | float]]
    chosen: str | None = None
    reason: str | None = None


class ConditionScores(Record):
    name: str
    metrics: Scores
    intervals: Intervals


class RunCost(Record):
    wall_s: float
    peak_ram_mib: float
    peak_gpu_mib: float | None
    cache_hit: bool
    device: str = ""


class Deployment(Record):
    precision: str
    parameters: int
    file_mb: float
    latency_ms: float
    latency_p95_ms: float
    peak_ram_mib: float
    agreement: float
    clips: int


class EvaluatedModel(Record):
    name: str
    key: str  # A digest of the model and the data.


class ClipDigests(Record):
    audio: str
    labels: str  # Of the audio with its labels.


class Heading(Record):
    """What is known of a combination or an evaluation before it has scores."""

    id: str
    status: str
    backbone: str
    head: str
    augment: list[str]
    unfreeze: int | str | None
    varied: dict[str, Any]
    task: Literal["classify", "detect"] = "classify"
    data: str
    data_root: str
    channel: int | None = None
    groups: str | None = None
    multi_label: bool
    protocol: str
    leak: float
    clips: int
    warnings: list[str]


class Failure(Heading):
    error: str


class Entry(Heading):
    """A finished combination, or with a `model` an evaluation."""

    model: EvaluatedModel | None = None
    metrics: Scores
    intervals: Intervals
    ranked_by: str = "accuracy"
    baseline: float = 0.0
    # A detector's. Runs that did not store their tolerance had one for events of any length.
    events: int | None = None
    hours: float = 0.0
    tolerance_s: float | None = TOLERANCE_S
    classes: list[dict[str, Any]] = []
    by_group: list[dict[str, Any]] = []
    seeds: list[SeedScores]
    inherited: int = 0  # The number of clips that a saved model's backbone had been fine-tuned on.
    trained_on: str | None = None
    settings: str | None = None  # A digest of all that decides what is learnt, but for the data and the seed.
    chosen: str | None = None
    reason: str | None = None
    folds: list[FoldScores]
    cost: RunCost
    audio: bool | None = None
    deployment: Deployment | None = None
    conditions: list[ConditionScores] = []
    # The ranking sets the rest.
    tested_on: ClipDigests = ClipDigests.model_construct(audio="", labels="")
    rank: int = 0
    p_vs_best: float | None = None
    verdict: str = ""
    covers_seeds: bool = True  # Whether the verdict allows for the luck of training by gradients.
    comparison: int = 0

    @model_validator(mode="after")
    def _has_the_reported_metrics(self) -> Self:
        reported = ["auc"] if self.task == "detect" else ["accuracy", "auc", "mcc", "uar"]
        if missing := [name for name in reported if name not in self.metrics]:
            raise ValueError(f"the metrics lack {', '.join(missing)}")
        return self

    @property
    def score(self) -> float | None:
        """The value of the metric that ranks it."""
        return self.metrics[self.ranked_by]

    @property
    def rests_on_one_seed(self) -> bool:
        """Whether it was trained by gradients, and only once."""
        return len(self.seeds) == 1 and any(fold.history for fold in self.folds)

    @property
    def beats_baseline(self) -> bool:
        interval = self.intervals.get(self.ranked_by)
        return bool(interval and interval[0] > self.baseline + 1e-6)


def finished(entries: Iterable[Entry | Failure]) -> list[Entry]:
    return [entry for entry in entries if isinstance(entry, Entry)]


def failed(entries: Iterable[Entry | Failure]) -> list[Failure]:
    return [entry for entry in entries if isinstance(entry, Failure)]


def comparisons(runs: Sequence[Entry]) -> list[list[Entry]]:
    """The runs, in lists that were tested on the same clips."""
    numbers = dict.fromkeys(run.comparison for run in runs)
    return [[run for run in runs if run.comparison == number] for number in numbers]
