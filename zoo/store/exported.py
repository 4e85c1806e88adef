"""What an exported ONNX file says of itself, in its metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from zoo.errors import ZooError
from zoo.pooling import Pooling
from zoo.registry import Strict, validated
from zoo.store.saved import ModelConfig, Needs, versioned

FORMAT_VERSION = 4
KEY = "sound_zoo"


class Part(Strict):
    """How one backbone cuts audio, in samples, and how wide its pooled features are."""

    rate: PositiveInt
    size: PositiveInt
    hop: PositiveInt
    least: PositiveInt  # A shorter clip is filled up to this.
    fill: Literal["repeat", "zeros"]
    means: int
    peaks: int
    spreads: int = Field(default=0, exclude_if=lambda spreads: not spreads)
    handcrafted: dict[str, Any] | None = None  # The options of librosa's features, which are not in the graph.

    @property
    def width(self) -> int:
        return self.means + self.peaks + self.spreads

    @property
    def pooling(self) -> Pooling:
        return Pooling(self.means, self.peaks, self.spreads)


class Exported(Strict):
    format_version: int = FORMAT_VERSION
    config: ModelConfig
    parts: list[Part]
    needs: Needs
    timeline_hop_s: float
    int8: bool = False

    @property
    def outside(self) -> list[str]:
        """What the graph lacks, and the zoo's runtime adds."""
        lacks = {
            "the clean-up": self.config.cleaning.changes_samples,
            "librosa's features": any(p.handcrafted for p in self.parts),
        }
        return [step for step, lacking in lacks.items() if lacking]

    def metadata(self) -> dict[str, str]:
        return {
            "labels": json.dumps(self.config.labels),
            "sample_rate": str(self.config.sample_rate),
            "outside_the_graph": json.dumps(self.outside),
            KEY: self.model_dump_json(),
        }


def read_exported(metadata: Mapping[str, str], path: Path | str) -> Exported:
    if KEY not in metadata:
        raise ZooError(f"{path} was not written by `zoo export`.")
    return validated(Exported, versioned(json.loads(metadata[KEY]), FORMAT_VERSION, path), str(path))
