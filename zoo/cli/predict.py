import json
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zoo.cli.arguments import Audio, Device, ModelName, Trust, expanded
from zoo.errors import AudioError

if TYPE_CHECKING:
    from zoo.inference.model import Model, Prediction

SHOWN = 3


def _timelines(model: "Model", paths: list[str], **windows: Any) -> Iterator[tuple[str, "Prediction"]]:
    from zoo.inference.model import Prediction

    for path in paths:
        try:
            yield from ((path, prediction) for prediction in model.stream_timeline(path, **windows))
        except AudioError as error:
            yield path, Prediction(None, {}, [], error=str(error))


def predict(
    name: ModelName,
    audio: Audio,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    timeline: Annotated[bool, typer.Option("--timeline", help="A prediction for each window, with its times.")] = False,
    top_k: Annotated[int | None, typer.Option(min=1, help=f"Classes to show: {SHOWN}, or all with --json.")] = None,
    window_s: Annotated[float | None, typer.Option(help="The timeline's window.")] = None,
    hop_s: Annotated[float | None, typer.Option(help="The timeline's step.")] = None,
    device: Device = "auto",
    trust_remote_code: Trust = False,
) -> None:
    """Label audio files."""
    from zoo.inference.loading import load_model
    from zoo.progress import printable, say

    paths = expanded(audio)
    model, failed = load_model(name, device, trust_remote_code), False
    whole = zip(paths, model.predict_each(paths), strict=True)
    for path, result in _timelines(model, paths, window_s=window_s, hop_s=hop_s) if timeline else whole:
        failed |= result.error is not None
        scores = dict(islice(result.scores.items(), top_k or (None if as_json else SHOWN)))
        if as_json:
            times = {"start_s": result.start_s, "end_s": result.end_s} if timeline else {}
            several = {"labels": result.labels} if model.config.multi_label else {}
            answer = (
                {"error": result.error}
                if result.error
                else {**times, "label": result.label, **several, "scores": scores}
            )
            print(json.dumps({"path": path, **answer}))
        elif result.error:
            say(f"Error: {result.error}")
        else:
            when = f"  {result.start_s:.2f}–{result.end_s:.2f} s" if timeline else ""
            present = f"  [{'|'.join(result.labels)}]" if model.config.multi_label else ""
            print(printable(f"{path}{when}{present}  {', '.join(f'{k} {v:.1%}' for k, v in scores.items())}"))
    raise typer.Exit(failed)
