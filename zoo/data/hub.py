"""Hugging Face datasets, by id or as objects. Audio that they hold as bytes is written once to the cache."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import xxhash

from zoo.audio.sources import mono
from zoo.data.clips import SPLITS, Clip, Dataset, LetterCase
from zoo.data.columns import Columns, Row, clips_from_rows, find_columns
from zoo.errors import ZooError
from zoo.store.atomic import replacing
from zoo.store.digest import digest
from zoo.store.places import cache_dir


def hub(
    *,
    hub: str,
    config: str | None = None,
    revision: str | None = None,
    columns: Columns | None = None,
    multi_label: bool = False,
    skip_bad: bool = False,
    letter_case: LetterCase = "refuse",
) -> Dataset:
    import datasets

    try:
        loaded = datasets.load_dataset(hub, config, revision=revision)
    except Exception as error:  # datasets raises its own errors, the Hub client's, Arrow's and built-in ones.
        raise ZooError(f"The dataset '{hub}' could not be loaded: {error}") from None
    name = Path(hub).name if Path(hub).exists() else hub
    return from_hugging_face(
        loaded, name, columns=columns, multi_label=multi_label, skip_bad=skip_bad, letter_case=letter_case
    )


def _parts(loaded: Any) -> Mapping[str, Any]:
    return loaded if isinstance(loaded, Mapping) else {"train": loaded}


def name_in_memory(loaded: Any) -> str:
    """A name that differs between datasets, so that one's results are not taken for another's."""
    return f"in-memory-{digest([part._fingerprint for part in _parts(loaded).values()])[:8]}"


def from_hugging_face(loaded: Any, name: str, *, columns: Columns | None = None, **options: Any) -> Dataset:
    """A `datasets.Dataset`, or a `DatasetDict` whose parts are the splits."""
    root = cache_dir() / "datasets" / "hub"
    parts = _parts(loaded)
    clips: list[Clip] = []
    problems: list[str] = []
    for split, part in parts.items():
        if len(parts) > 1 and split.lower() not in SPLITS:
            raise ZooError(f"The dataset '{name}' has a split '{split}', which is not train, validation or test.")
        found, unusable = clips_from_rows(_rows(part, split if len(parts) > 1 else None, columns or {}, root), root)
        clips, problems = clips + found, problems + [f"{split} {problem}" for problem in unusable]
    return Dataset(name, root, clips, problems=problems, **options)


def _rows(part: Any, split: str | None, columns: Columns, root: Path) -> Iterator[Row]:
    import datasets

    audio = [name for name, kind in part.features.items() if isinstance(kind, datasets.Audio) or name == "audio"]
    defaults: Columns = {"path": audio[0]} if audio else {}
    if "label" not in part.column_names and "labels" in part.column_names:
        defaults["label"] = "labels"
    names = {role: part.column_names[at] for role, at in find_columns(part.column_names, defaults | columns).items()}
    if not names:
        raise ZooError(
            f"The dataset needs an audio and a label column, and has: {', '.join(part.column_names)}. "
            "Name them with data.columns, as in {path: audio, label: category}."
        )
    kind = part.features[names["label"]]
    classes = getattr(getattr(kind, "feature", kind), "names", None)
    # Arrow's own rows are undecoded, so the audio stays as it was stored.
    tables = part.select_columns(list(set(names.values()))).with_format("arrow").iter(batch_size=32)
    for number, record in enumerate((record for table in tables for record in table.to_pylist()), start=1):
        cells = {"split": split, **{role: record[name] for role, name in names.items()}}
        cells["path"] = _stored(cells["path"], root)
        if classes and isinstance(index := cells["label"], list):
            cells["label"] = [classes[i] for i in index]
        elif classes:
            cells["label"] = None if index is None or index < 0 else classes[index]  # -1 is an unlabelled clip.
        yield number, cells


def _stored(audio: Any, root: Path) -> str | None:
    """The path of a file that holds `audio`."""
    cell = audio if isinstance(audio, dict) else {"bytes" if isinstance(audio, bytes) else "path": audio}
    content = cell.get("bytes")
    if cell.get("array") is not None:
        buffer = io.BytesIO()
        soundfile.write(buffer, mono(np.asarray(cell["array"])), cell["sampling_rate"], "PCM_32", format="WAV")
        content = buffer.getvalue()
    if content is None and "://" in (cell.get("path") or ""):
        from datasets.utils.file_utils import xopen

        with xopen(cell["path"], "rb") as file:
            content = file.read()
    if content is None:
        return cell.get("path") and str(Path(cell["path"]).resolve())
    name = f"{xxhash.xxh3_128_hexdigest(content)}/{Path(cell.get('path') or 'audio').name[-100:]}"
    if not (root / name).exists():
        with replacing(root / name) as draft:
            draft.write_bytes(content)
    return name
