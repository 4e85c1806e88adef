"""Tables on standard output."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from zoo.progress import printable
from zoo.report import wording
from zoo.report.results import Results, beats_baseline


def _console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:  # A file or pipe has no width to wrap at.
        console.width = 400
    return console


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], numbers: bool = False) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        number = numbers and index > 0
        table.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    _console().print(table)


def print_ranking(results: Results) -> None:
    console = _console()
    for runs in results.comparisons():
        console.print(printable(f"\n{wording.title(runs[0])}"), style="bold")
        if leak := wording.leak(runs[0]):
            console.print(leak, style="bold red")
        rows = [[f"{run['id']} {wording.settings(run)}".strip(), *wording.cells(run).values()] for run in runs]
        print_table(["Model", *wording.cells(runs[0])], rows, numbers=True)
        for run in (run for run in runs if "reason" in run):
            console.print(printable(wording.choice(run)))
        console.print(printable(wording.baseline(runs[0])), style="dim" if beats_baseline(runs[0]) else "bold red")
    if deployed := [run for run in results.finished if "deployment" in run]:
        console.print(f"\n{wording.DEPLOYMENT_TITLE}", style="bold")
        rows = [[run["id"], *wording.deployment(run).values()] for run in deployed]
        print_table(["Model", *wording.deployment(deployed[0])], rows, numbers=True)
    for note in wording.notes(results.finished):
        console.print(note, style="dim")
    for run in results:
        if run["status"] != "ok":
            console.print(printable(f"{run['id']} failed: {run['error']}"), style="red")
