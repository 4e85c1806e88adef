from pathlib import Path
from typing import Annotated

import typer

from zoo.cli.arguments import Device, ModelName, Revision, Threads, Trust


def evaluate(
    name: ModelName,
    data: Annotated[str, typer.Argument(help="A folder or table of labelled audio, a dataset's name, or a recipe.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="Such as conditions=all or data.audio=clips/.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where results go. The default is runs/<model>-on-<data>.")] = None,
    device: Device = "auto",
    threads: Threads = None,
    revision: Revision = None,
    trust_remote_code: Trust = False,
) -> None:
    """Score a finished model, as it is, on other labelled audio."""
    from zoo.inference.loading import load_model
    from zoo.report.terminal import print_evaluation
    from zoo.runner.evaluate import evaluate as score

    model = load_model(name, device, trust_remote_code, revision=revision, threads=threads)
    print_evaluation(results := score(model, data, overrides or (), out=out))
    print(f"\nReport: {results.folder / 'report.html'}")
