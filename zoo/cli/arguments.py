"""Arguments that several verbs take."""

from pathlib import Path
from typing import Annotated

import typer

from zoo.errors import ZooError


def _not_audio(model: str) -> str:
    from zoo.audio.listing import AUDIO_SUFFIXES

    if Path(model).suffix.lower() in AUDIO_SUFFIXES and Path(model).is_file():
        raise ZooError(f"{model} is audio, not a model. The model comes first.")
    return model


Recipe = Annotated[str, typer.Argument(help="A recipe's path or shipped name, or a folder or table of labelled clips.")]
Overrides = Annotated[list[str] | None, typer.Argument(help="Settings as key=value, such as train.epochs=5.")]
MODEL = "A catalogue name, a saved folder, an .onnx file or a Hub id."
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL, callback=_not_audio)]
Audio = Annotated[list[str], typer.Argument(help="Audio files, or folders of them.")]
Device = Annotated[str, typer.Option(help="cpu, cuda or mps for torch. auto prefers an exported copy in the cache.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Cores for an .onnx model or copy. The default is all.")]
Channel = Annotated[int | None, typer.Option(min=1, help="The one to take, from 1. The default is their mix.")]
Revision = Annotated[str | None, typer.Option(help="A Hub model's branch, tag or commit.")]
Window = Annotated[float | None, typer.Option(help="Seconds in a window. The default is a typical training clip.")]
Hop = Annotated[float | None, typer.Option(help="Seconds from one window to the next.")]
BROKER = "The broker: mqtts://HOST[:PORT][/TOPIC]. Credentials come from ZOO_MQTT_USERNAME and ZOO_MQTT_PASSWORD."
CaFile = Annotated[Path | None, typer.Option(help="The authority of the broker's certificate, if it is your own.")]
PlainPassword = Annotated[bool, typer.Option("--plain-password", help="Allow a password over mqtt://, without TLS.")]
Trust = Annotated[bool, typer.Option("--trust-remote-code", help="Let a model run the code that its backbone needs.")]
