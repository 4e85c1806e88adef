import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli.arguments import Audio, Channel, Device, ModelName, Revision, Threads, Trust
from zoo.errors import ZooError


def detect(
    name: ModelName,
    audio: Audio,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line, for each event.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="A file, or a folder for raven and audacity. Lets it resume.")
    ] = None,
    form: Annotated[str | None, typer.Option("--format", help="csv, json, jsonl, raven or audacity.")] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="The least score, in place of the model's.")
    ] = None,
    device: Device = "auto",
    threads: Threads = None,
    channel: Channel = None,
    revision: Revision = None,
    trust_remote_code: Trust = False,
) -> None:
    """Find events in recordings."""
    from zoo.audio.listing import expanded
    from zoo.inference.detector import DetectorModel
    from zoo.inference.event_files import as_text, checked_format
    from zoo.inference.events import Findings
    from zoo.inference.loading import load_model
    from zoo.inference.model import USES
    from zoo.progress import say, warn

    if as_json and form not in (None, "jsonl"):
        raise ZooError("--json and --format each choose the format. Give one.")
    paths, errors = expanded(audio, warn), list[str]()
    model = load_model(name, device, trust_remote_code, revision=revision, threads=threads, channel=channel)
    if not isinstance(model, DetectorModel):
        raise ZooError(USES[model.config.task])
    sources = list(map(model.source, paths))
    chosen = checked_format(out, "jsonl" if as_json else form and form.lower(), sources)
    if out:
        try:
            events = model.detect(sources, out=out, format=chosen, threshold=threshold)
        except KeyboardInterrupt:
            say("Interrupted. The same command resumes from here.")
            raise typer.Exit(130) from None
        errors = events.errors
        if len(errors) < len(paths):
            say(f"Wrote {len(events):,} events of {len(paths) - len(errors):,} recordings to {out}.")
    else:

        def noted() -> Iterator[Findings]:
            for one in model.find(sources, threshold):
                errors.extend([one.error] if one.error else [])
                yield one

        for text in as_text(sources, noted(), chosen, model.config.sample_rate / 2):
            sys.stdout.write(text.replace("\r\n", "\n"))
    for error in errors:
        say(f"Error: {error}")
    raise typer.Exit(bool(errors))
