"""Times every feature beside its best peer. `pages.py` puts the results in docs/performance.md.

Each case is one run, with its own file in results/ratios/.
"""

import argparse
import os
import tempfile
from dataclasses import asdict
from pathlib import Path

from cases import CASES
from harness import record
from inputs import Inputs
from pages import ratio_line


def measure(options, work):
    os.environ["ZOO_CACHE_DIR"] = str(work / "cache")
    inputs = Inputs(work, options.peers, options.autrainer)
    for name in options.cases or CASES:
        rows = []
        for row in map(asdict, CASES[name](inputs)):
            rows.append(row)
            print(ratio_line(row), flush=True)
        inputs.clear()
        record(f"ratios/{name}", {"order": list(CASES).index(name), "rows": rows}, show=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"Any of {', '.join(CASES)}. The default is all.")
    parser.add_argument("--peers", required=True, help="The Python of an environment with peers/requirements.txt.")
    parser.add_argument("--autrainer", required=True, help="The Python of an environment with autrainer.")
    parser.add_argument("--work", type=Path, help="A folder that keeps the inputs and exports for the next time.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (given.work or Path(scratch)).resolve()).mkdir(exist_ok=True)
        measure(given, folder)
