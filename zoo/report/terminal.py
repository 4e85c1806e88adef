"""Tables on standard output."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from zoo.progress import printable
from zoo.report import wording
from zoo.report.entries import comparisons, failed, finished
from zoo.report.results import Results

SHOWN_GROUPS = 10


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


def _print_rows(rows: Sequence[dict[str, str]]) -> None:
    print_table(list(rows[0]), [list(row.values()) for row in rows], numbers=True)


def print_ranking(results: Results) -> None:
    console = _console()
    entries = results.entries()
    tables = comparisons(finished(entries))
    for number, runs in enumerate(tables):
        console.print(printable(f"\n{wording.title(runs[0])}"), style="bold")
        if number:
            console.print(wording.apart(runs[0], [own[0] for own in tables[:number]]), style="dim")
        for leak in filter(None, dict.fromkeys(map(wording.leak, runs))):
            console.print(printable(leak), style="bold red")
        rows = [[f"{run.id} {wording.settings(run)}".strip(), *wording.cells(run).values()] for run in runs]
        print_table(["Model", *wording.cells(runs[0])], rows, numbers=True)
        for run in (run for run in runs if run.reason):
            console.print(printable(wording.choice(run)))
        console.print(printable(wording.baseline(runs[0])), style="dim" if runs[0].beats_baseline else "bold red")
    if deployed := wording.deployments(finished(entries)):
        console.print(f"\n{wording.DEPLOYMENT_TITLE}", style="bold")
        _print_rows(deployed)
    for note in wording.notes(finished(entries)):
        console.print(note, style="dim")
    for failure in failed(entries):
        console.print(printable(f"{failure.id} failed: {failure.error}"), style="red")


def print_evaluation(results: Results) -> None:
    print_ranking(results)
    [run] = finished(results.entries())
    groups = wording.groups(run)[:SHOWN_GROUPS]
    for title, rows in (("By group, the worst first", groups), ("By condition", wording.conditions(run))):
        if rows:
            _console().print(f"\n{title}", style="bold")
            _print_rows(rows)
