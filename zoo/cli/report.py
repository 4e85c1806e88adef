from pathlib import Path
from typing import Annotated

import typer

from zoo.errors import ZooError


def report(
    folders: Annotated[list[Path], typer.Argument(help="Folders that `zoo run` or `zoo evaluate` wrote.")],
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("comparison.html"),
    audio: Annotated[bool, typer.Option(help="Put audio in the page, of the runs that allow it.")] = True,
) -> None:
    """Compare finished runs, in the terminal and on one page."""
    from zoo.report.page import write_report
    from zoo.report.ranking import compare
    from zoo.report.terminal import print_ranking
    from zoo.store.outputs import Outputs, input_key

    if out.suffix.lower() not in (".html", ".htm"):
        raise ZooError(f"--out must name an .html file, not {out}.")
    results, held_out = compare(folders)
    with Outputs().writing(out, [input_key(folder.resolve()) for folder in folders]) as draft:
        write_report(results, held_out, draft, ", ".join(folder.resolve().name for folder in folders), audio=audio)
    print_ranking(results)
    print(f"\nReport: {out}")
