"""The `zoo` command. Each verb imports what it needs when it runs, so that help appears at once."""

import gc
import io
import os
import sys
from collections.abc import Callable
from functools import wraps
from importlib.util import find_spec
from typing import Any

import typer
from typer.core import TyperCommand

from zoo import __version__
from zoo.allocator import reuse_freed_memory
from zoo.cli import (
    check,
    collect,
    deploy,
    detect,
    embed,
    evaluate,
    export,
    listing,
    monitor,
    predict,
    push,
    report,
    run,
    suggest,
)
from zoo.errors import ZooError


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Click would keep the last value of an option that is given twice."""
        given = self.make_parser(ctx).parse_args(args=list(args))[2]
        for option in given:
            if given.count(option) > 1 and not getattr(option, "is_flag", True):
                raise ZooError(f"{option.opts[0]} is given more than once, and takes one value.")
        return super().parse_args(ctx, args)


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def _absent(verb: Callable[..., None]) -> Callable[..., None]:
    @wraps(verb)
    def refuse(**_: object) -> None:
        raise ZooError("This command needs the full sound-zoo, with torch. sound-zoo-edge only runs models.")

    return refuse


def application() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback()
    def zoo(version: bool = typer.Option(False, "--version", callback=_version, help="Print the version.")) -> None:
        """Train, compare and use sound classifiers and detectors built on pretrained networks."""

    verbs: list[Any] = [
        run.run,
        check.check,
        evaluate.evaluate,
        listing.listing,
        report.report,
        export.export,
        push.push,
    ]
    verbs = verbs if find_spec("torch") else list(map(_absent, verbs))
    for verb in (
        *verbs,
        predict.predict,
        detect.detect,
        embed.embed,
        suggest.suggest,
        monitor.monitor,
        collect.collect,
        deploy.deploy,
    ):
        app.command("list" if verb.__name__ == "listing" else None, cls=_Command)(verb)
    return app


def main() -> None:
    # Importing torch makes a million lasting objects, which the collector would otherwise go over again and again.
    gc.set_threshold(100_000, 20, 100)
    reuse_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label need not fit the terminal's encoding.
    try:
        application()(prog_name="zoo")
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ZooError, OSError) as error:
        from zoo.progress import say

        say(
            f"Error: {error.filename2 or error.filename}: {error.strerror}"
            if isinstance(error, OSError) and error.filename
            else f"Error: {error}"
        )
        sys.exit(1)
    except MemoryError:
        print("Error: there is not enough memory for this input. Give a part of it, or use more.", file=sys.stderr)
        sys.exit(1)
