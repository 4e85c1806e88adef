"""Arguments that several verbs take."""

from pathlib import Path
from typing import Annotated

import typer

from zoo.errors import ZooError

Recipe = Annotated[str, typer.Argument(help="A recipe's path or shipped name, or a folder or table of labelled clips.")]
Overrides = Annotated[list[str] | None, typer.Argument(help="Settings as key=value, such as train.epochs=5.")]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A catalogue name, a saved folder or a Hub id.")]
Audio = Annotated[list[str], typer.Argument(help="Audio files, or folders of them.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
Trust = Annotated[bool, typer.Option("--trust-remote-code", help="Let a model run the code that its backbone needs.")]


def expanded(audio: list[str]) -> list[str]:
    """The paths as given, with each folder replaced by the audio files below it."""
    from zoo.audio.sources import audio_files

    paths = []
    for name in audio:
        inside = [str(file) for file in audio_files(Path(name))] if Path(name).is_dir() else [name]
        if not inside:
            raise ZooError(f"{name} holds no audio files.")
        paths += inside
    return paths
