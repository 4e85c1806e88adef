from pathlib import Path
from typing import Annotated

import typer

from zoo.cli.arguments import Audio, Channel, Device, ModelName, Revision, Threads, Trust


def suggest(
    name: ModelName,
    audio: Audio,
    out: Annotated[Path, typer.Option(help="A .csv file, whose label column is yours to fill in.")],
    count: Annotated[int, typer.Option(min=1, help="How many clips or stretches to pick.")] = 50,
    device: Device = "auto",
    threads: Threads = None,
    channel: Channel = None,
    revision: Revision = None,
    trust_remote_code: Trust = False,
) -> None:
    """Pick what to label next: audio that the model is unsure of, and that differs from the other picks."""
    from zoo.inference.loading import load_model
    from zoo.progress import say
    from zoo.runner.suggest import suggest as pick

    model = load_model(name, device, trust_remote_code, revision=revision, threads=threads, channel=channel)
    picks = pick(model, audio, count, out=out)
    for error in picks.errors:
        say(f"Error: {error}")
    command = f'zoo run "data=[old, {out}]"'
    say(f"Wrote {len(picks):,} rows to {out}. Fill in its label column, and run it with your data: {command}")
    raise typer.Exit(bool(picks.errors))
