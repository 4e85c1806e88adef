import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zoo.cli.arguments import Audio, Channel, Device, Hop, ModelName, Revision, Threads, Trust, Window
from zoo.errors import AudioError, ZooError

if TYPE_CHECKING:
    from zoo.inference.classifier import Prediction
    from zoo.inference.model import Model

SHOWN = 3


def _timeline(model: "Model", path: str, picture: Path | None, **windows: Any) -> Iterator[tuple[str, "Prediction"]]:
    from zoo.inference.classifier import Prediction
    from zoo.store.outputs import Outputs, audio_key, model_key

    marks: list[Any] = []
    if picture:
        inputs = [audio_key(model.source(path), model_key(model.origin, model.name))]
        Outputs().check(picture, inputs)
    try:
        for one in model.stream_timeline(path, **windows):
            yield path, one
            if picture and one.known:
                marks += [(one.start_s, one.end_s, label, one.probability(label)) for label in {one.label, *one.labels}]
    except AudioError as error:
        yield path, Prediction(error=str(error))
        return
    if picture:
        from zoo.report.timeline import draw_timeline

        with Outputs().writing(picture, inputs) as draft:
            draw_timeline(model.source(path), marks, one.end_s or 0, draft)


def _as_json(result: "Prediction", top_k: int | None, multi_label: bool) -> dict[str, Any]:
    if result.error:
        return {"error": result.error}
    times = {} if result.start_s is None else {"start_s": result.start_s, "end_s": result.end_s}
    labels = {"label": result.label} | ({"labels": result.labels} if multi_label else {})
    return {**times, **labels, "known": result.known, "familiarity": result.familiarity, "scores": result.top(top_k)}


def _as_text(result: "Prediction", top_k: int | None, multi_label: bool) -> str:
    when = "" if result.start_s is None else f"  {result.start_s:.2f}–{result.end_s:.2f} s"
    present = f"  [{'|'.join(result.labels)}]" if multi_label else ""
    scores = ", ".join(f"{label} {score:.1%}" for label, score in result.top(top_k or SHOWN).items())
    return f"{when}{present}  {scores}" if result.known else f"{when}  nothing I know (nearest: {scores})"


def predict(
    name: ModelName,
    audio: Audio,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    timeline: Annotated[bool, typer.Option("--timeline", help="A prediction for each window, with its times.")] = False,
    top_k: Annotated[int | None, typer.Option(min=1, help=f"Classes to show: {SHOWN}, or all with --json.")] = None,
    window_s: Window = None,
    hop_s: Hop = None,
    picture: Annotated[Path | None, typer.Option(help="A .png of one file's timeline over its spectrogram.")] = None,
    device: Device = "auto",
    threads: Threads = None,
    channel: Channel = None,
    revision: Revision = None,
    trust_remote_code: Trust = False,
) -> None:
    """Label audio files."""
    from zoo.audio.listing import expanded
    from zoo.inference.loading import load_model
    from zoo.progress import printable, say, warn

    paths, failed = expanded(audio, warn), False
    if not timeline and (picture or window_s or hop_s):
        raise ZooError("--window-s, --hop-s and --picture go with --timeline.")
    if picture and (len(paths) > 1 or picture.suffix.lower() != ".png"):
        raise ZooError("--picture names a .png file, and takes one recording.")
    model = load_model(name, device, trust_remote_code, revision=revision, threads=threads, channel=channel)
    windows = (one for path in paths for one in _timeline(model, path, picture, window_s=window_s, hop_s=hop_s))
    for path, result in windows if timeline else zip(paths, model.predict_each(paths), strict=True):
        failed |= result.error is not None
        if as_json:
            print(json.dumps({"path": path, **_as_json(result, top_k, model.config.multi_label)}))
        elif result.error:
            say(f"Error: {result.error}")
        else:
            print(printable(path + _as_text(result, top_k, model.config.multi_label)))
    raise typer.Exit(failed)
