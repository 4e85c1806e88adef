"""What a model learnt from. That stays in its run's folder, since a model travels without its data's names."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.errors import ZooError
from zoo.store.atomic import DAMAGED_ARRAYS, write_arrays
from zoo.store.outputs import update
from zoo.store.saved import ModelConfig, read_config

FILE = "trained_on.npz"
NO_PEAKS = np.zeros(0, np.int32)


class Identity(NamedTuple):
    """The digests of a clip's samples and of its file, and its spectral peaks. Silence has no digest."""

    digest: str
    file: str = ""
    peaks: NDArray[np.int32] = NO_PEAKS


class TrainingClip(NamedTuple):
    """`tuned` is whether the backbone learnt from it too."""

    identity: Identity
    group: str = ""
    start: float = 0.0
    end: float = np.inf
    tuned: bool = False


def write_training_clips(combination: Path, clips: list[TrainingClip]) -> None:
    identities, *rest = zip(*clips, strict=True)
    digests, files, peaks = zip(*identities, strict=True)
    columns = dict(zip(TrainingClip._fields[1:], rest, strict=True)) | {"digests": digests, "files": files}
    arrays = columns | {"peaks": np.concatenate(peaks), "counts": list(map(len, peaks))}
    update(combination / FILE, partial(write_arrays, arrays=arrays))


def _read(combination: Path) -> list[TrainingClip] | None:
    with suppress(*DAMAGED_ARRAYS), np.load(combination / FILE) as stored:
        peaks = np.split(stored["peaks"], stored["counts"].cumsum()[:-1])
        identities = map(Identity, stored["digests"].tolist(), stored["files"].tolist(), peaks)
        return list(map(TrainingClip, identities, *(stored[name].tolist() for name in TrainingClip._fields[1:])))
    # A run of release 0.2.0 has no such file. After cross-validation, its model learnt from all that was held out.
    with suppress(*DAMAGED_ARRAYS), np.load(combination / "held_out.npz") as stored:
        if len(set(stored["folds"])) > 1:
            return [TrainingClip(Identity(digest)) for digest in stored["digests"].tolist()]
    return None


def _models_near(origin: Path | None) -> Iterator[Path]:
    for folder in (*(origin.resolve().parents[:2] if origin else ()), *sorted(Path().glob("runs/*"))):
        for pattern in ("*/model", "earlier/*/*/model"):
            with suppress(OSError):
                yield from sorted(folder.glob(pattern))


def training_clips(config: ModelConfig, origin: Path | None) -> list[TrainingClip] | None:
    """None unless the model's run is around its `origin`, or in ./runs. A copy or an export is known by its config."""
    wanted = config.model_dump(exclude={"format_version"})
    for model in _models_near(origin):
        with suppress(ZooError):
            if read_config(model).model_dump(exclude={"format_version"}) == wanted and (clips := _read(model.parent)):
                return clips
    return None
