from typing import Annotated

import typer

from zoo.errors import ZooError, suggest

KINDS = ("backbones", "heads", "frame_heads", "augmentations", "datasets", "recipes", "models")


def _rows(kind: str) -> list[tuple[str, str]]:
    if kind == "recipes":
        from zoo.config.recipe_files import shipped_recipes

        opening = {name: path.read_text("utf-8").partition("\n")[0] for name, path in shipped_recipes().items()}
        return [(name, line.removeprefix("# ")) for name, line in opening.items()]
    from zoo import registry

    return [(name, entry.summary) for name, entry in getattr(registry, kind).entries.items()]


def listing(kind: Annotated[str | None, typer.Argument(help=f"One of {', '.join(KINDS)}.")] = None) -> None:
    """Show the names that recipes and commands accept."""
    from zoo.report.terminal import print_table
    from zoo.store import catalogue

    if kind and kind not in KINDS:
        raise ZooError(f"There is no list of '{kind}'. {suggest(kind, KINDS)}")
    for name in [kind] if kind else KINDS:
        header, *rows = (
            catalogue.listing() if name == "models" else [(name.replace("_", " ").capitalize(), ""), *_rows(name)]
        )
        print_table(header, rows)
        print()
