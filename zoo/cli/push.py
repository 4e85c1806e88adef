from pathlib import Path
from typing import Annotated

import typer

from zoo.cli.arguments import ModelName


def push(
    name: ModelName,
    repo_id: Annotated[str, typer.Argument(metavar="OWNER/NAME")],
    public: Annotated[bool, typer.Option("--public", help="Let anyone see it. It is private otherwise.")] = False,
) -> None:
    """Upload a saved model and its card to the Hugging Face Hub."""
    from zoo.inference.loading import locate
    from zoo.store import hub

    hub.check_push(repo_id)
    located = locate(name)
    revision = hub.push(located if isinstance(located, Path) else None, repo_id, public)
    print(f"Pushed {repo_id} at revision {revision}.")
