"""Times every feature beside its best peer, and writes the table in docs/performance.md.

Name some cases to repeat those alone. With none of the environments, it only rewrites the table.
"""

import argparse
import json
import re
import tempfile
from dataclasses import asdict
from pathlib import Path

from harness import HERE, hardware, record

PAGE, KEPT = HERE.parent / "docs/performance.md", HERE / "results/ratios.json"
HEAD = """| Task | Through | Input | Zoo, s | MiB | Peer | Peer, s | Ratio | Note |
|---|---|---|--:|--:|---|--:|--:|---|"""
TABLE = re.compile(r"^\| Task \| Through .*?\n\n", re.M | re.S)


def _seconds(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _line(row):
    ratio = row["peer_s"] / row["zoo_s"] if row["peer"] else None
    shown = "" if ratio is None else f"**{ratio:.2f}**" if round(ratio, 2) < 1 else f"{ratio:.3g}"
    memory = f"{row['zoo_mib']:,.0f}" if row["zoo_mib"] else ""
    times = _seconds(row["zoo_s"]), memory, row["peer"] or "None", _seconds(row["peer_s"])
    return f"| {' | '.join([row['task'], row['through'], row['input'], *times, shown, row['note']])} |"


def page():
    rows = [row for case in json.loads(KEPT.read_text())["cases"].values() for row in case]
    return TABLE.sub(lambda _: "\n".join([HEAD, *map(_line, rows), "\n"]), PAGE.read_text(encoding="utf-8"))


def measure(options, work):
    from cases import CASES
    from inputs import Inputs

    inputs, kept = Inputs(work, options.peers, options.autrainer), json.loads(KEPT.read_text())
    done = kept["cases"] if kept["hardware"] == hardware() else {}  # One table never mixes machines.
    for name in options.cases or CASES:
        done[name] = []
        for row in CASES[name](inputs):
            done[name].append(asdict(row))
            print(_line(asdict(row)), flush=True)
        inputs.clear()
        record("ratios", {"cases": {name: done[name] for name in CASES if name in done}}, show=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="See cases/__init__.py. The default is all.")
    parser.add_argument("--peers", help="The Python of an environment with peers/requirements.txt.")
    parser.add_argument("--autrainer", help="The Python of an environment with autrainer.")
    parser.add_argument("--work", type=Path, help="A folder that keeps the inputs and exports for the next time.")
    given = parser.parse_args()
    if bool(given.peers) != bool(given.autrainer) or (given.cases and not given.peers):
        parser.error("measuring takes both --peers and --autrainer")
    if given.peers:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := (given.work or Path(scratch)).resolve()).mkdir(exist_ok=True)
            measure(given, folder)
    PAGE.write_text(page(), encoding="utf-8")
