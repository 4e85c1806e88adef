import os
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli.arguments import Overrides, Recipe


def run(
    recipe: Recipe,
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="Where results go. The default is runs/<recipe>.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster to run on, or local.")] = None,
) -> None:
    """Train and evaluate every combination of a recipe. Run it again to resume."""
    from zoo.parallel import launched
    from zoo.progress import say
    from zoo.report.terminal import print_ranking
    from zoo.runner.run import run as run_recipe

    try:
        results = run_recipe(recipe, overrides or (), out=out, ray=ray)
    except KeyboardInterrupt:
        say("Interrupted. The same command resumes from here.")
        raise typer.Exit(130) from None
    if launched() and os.environ["RANK"] != "0":
        return
    print_ranking(results)
    if results.finished:
        print(f"\nReport: {results.folder / 'report.html'}\nBest model: {results.folder / 'best'}")
    raise typer.Exit(len(results.finished) < len(results))
