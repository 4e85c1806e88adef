"""Hugging Face datasets, by id or as objects. Audio that they hold as bytes is written once to the cache."""

import io
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import xxhash
from pydantic import PositiveInt

from zoo.audio.sources import mono
from zoo.data.clips import Dataset, LetterCase, split_named
from zoo.data.readers.columns import Columns, ReadOptions, Row, Table, candidates
from zoo.data.readers.rows import clips_from
from zoo.data.readers.table import joined
from zoo.errors import ZooError
from zoo.progress import is_silenced
from zoo.store.atomic import replacing
from zoo.store.digest import digest
from zoo.store.places import cache_dir


def hub(
    *,
    hub: str,
    config: str | None = None,
    revision: str | None = None,
    columns: Columns | None = None,
    label_separator: str | None = None,
    group_from: str | None = None,
    infer_groups: bool = True,
    channel: PositiveInt | None = None,
    multi_label: bool = False,
    skip_bad: bool = False,
    letter_case: LetterCase = "refuse",
) -> Dataset:
    import datasets

    if hidden := is_silenced() and datasets.is_progress_bar_enabled():
        datasets.disable_progress_bars()
    try:
        loaded = datasets.load_dataset(hub, config, revision=revision)
    except Exception as error:  # datasets raises its own errors, the Hub client's, Arrow's and built-in ones.
        raise ZooError(f"The dataset '{hub}' could not be loaded: {error}") from None
    finally:
        if hidden:
            datasets.enable_progress_bars()
    name = Path(hub).name if Path(hub).exists() else hub
    options: dict[str, Any] = {"multi_label": multi_label, "skip_bad": skip_bad, "letter_case": letter_case}
    options |= {"infer_groups": infer_groups, "channel": channel}
    return from_hugging_face(loaded, name, columns, label_separator, group_from, **options)


def _parts(loaded: Any) -> Mapping[str, Any]:
    return loaded if isinstance(loaded, Mapping) else {"train": loaded}


def name_in_memory(loaded: Any) -> str:
    """A name that differs between datasets, so that one's results are not taken for another's."""
    return f"in-memory-{digest([part._fingerprint for part in _parts(loaded).values()])[:8]}"


def from_hugging_face(
    loaded: Any,
    name: str,
    columns: Columns | None = None,
    label_separator: str | None = None,
    group_from: str | None = None,
    **options: Any,
) -> Dataset:
    """A `datasets.Dataset`, or a `DatasetDict` whose parts are the splits."""
    import datasets

    root, parts = cache_dir() / "datasets" / "hub", _parts(loaded)
    for split in parts:
        if len(parts) > 1 and not split_named(split):
            raise ZooError(f"The dataset '{name}' has a split '{split}', which is not train, validation or test.")
    features = next(iter(parts.values())).features
    audio = [key for key, kind in features.items() if isinstance(kind, datasets.Audio) or key == "audio"]
    chosen: Columns = {"path": audio[0]} if audio else {}
    chosen |= (columns or {}) | ({"group": None} if group_from else {})
    tables = {split: _table(part, chosen, root) for split, part in parts.items()}
    table = replace(joined(tables, chosen, "give them the same columns"), name=name)
    found = clips_from(table, ReadOptions(chosen, label_separator, multi_label=options.get("multi_label", False)), root)
    found.check_judged()
    if group_from:
        found.group_by(group_from)
    return found.dataset(name, **options)


def _table(part: Any, columns: Columns, root: Path) -> Table:
    """Class numbers become their names. Columns that no role can use, such as arrays, are left empty."""
    import datasets

    header = part.column_names
    paths, labels = candidates("path", header, columns), candidates("label", header, columns)
    if not (paths and labels):
        raise ZooError(
            f"The dataset needs an audio and a label column, and has: {', '.join(header)}. "
            "Name them with data.columns, as in {path: audio, label: category}."
        )
    plain = [key for key, kind in part.features.items() if isinstance(kind, datasets.Value | datasets.ClassLabel)]
    wanted = {*plain, *(header[place] for place in paths + labels)}
    classes: dict[str, Any] = {
        key: getattr(getattr(kind, "feature", kind), "names", None) for key, kind in part.features.items()
    }

    def cell(key: str, value: Any) -> Any:
        if isinstance(value, list) and classes[key]:
            return [cell(key, index) for index in value]
        if classes[key]:
            return None if value is None or value < 0 else classes[key][value]  # -1 is an unlabelled clip.
        return _stored(value, root) if header.index(key) in paths else None if isinstance(value, bytes) else value

    # Arrow's own rows are undecoded, so the audio stays as it was stored.
    batches = part.select_columns(list(wanted)).with_format("arrow").iter(batch_size=32)
    records = (record for batch in batches for record in batch.to_pylist())
    rows: list[Row] = [(n, [cell(key, one.get(key)) for key in header]) for n, one in enumerate(records, start=1)]
    return Table(header, rows)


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
