"""What the benchmarks share: timing whole processes, and recording results with the hardware that gave them."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
ZOO = [sys.executable, "-m", "zoo"]
# Linux counts a parent's memory in its child's peak, so commands are started by this small process.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - started} {usage.ru_maxrss}")
sys.exit(bool(status))
"""


@dataclass
class Timed:
    seconds: float
    peak_mib: float
    output: str


@dataclass
class Row:
    """A line of the table of ratios."""

    task: str
    through: str
    input: str
    zoo_s: float
    zoo_mib: float
    peer: str | None
    peer_s: float | None
    note: str
    same: str  # What both sides share: the "network", or only the "job".

    @classmethod
    def of(cls, task, through, shown, ours, peer=None, theirs=None, note="", same="network"):
        seconds = theirs and theirs.seconds
        return cls(task, through, shown, ours.seconds, ours.peak_mib, peer, seconds, note, same if peer else "")


def timed(*command, stdin=None, **environment):
    """Runs a command to its end. Its peak memory is the kernel's own count."""
    with tempfile.NamedTemporaryFile("r") as figures:
        variables = os.environ | {name: str(value) for name, value in environment.items()}
        words = [sys.executable, "-S", "-c", LAUNCHER, figures.name, *map(str, command)]
        done = subprocess.run(words, stdin=stdin, capture_output=True, text=True, env=variables)
        if done.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
        seconds, peak = map(float, figures.read().split())
    return Timed(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), done.stdout)


def timed_python(python, setup, call, **environment):
    """The time of `call` alone, in a process that has run `setup`."""
    program = f"import time; {setup}; started = time.perf_counter(); {call}; print(time.perf_counter() - started)"
    done = timed(python, "-c", program, **environment)
    return Timed(float(done.output.split()[-1]), done.peak_mib, "")


def in_turns(*routes, budget_s=40):
    """The routes take three turns, or one if three would pass the budget. Each gives its turn of median time."""
    started, turns = time.monotonic(), [[route() for route in routes]]
    if 3 * (time.monotonic() - started) <= budget_s:
        turns += [[route() for route in routes] for _ in range(2)]
    return [sorted(own, key=lambda one: one.seconds)[len(own) // 2] for own in zip(*turns, strict=True)]


def hardware():
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"model name\s*: (.*)", info)
    abilities = [flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16") if flag in info]
    return {"processor": name[1] if name else platform.processor(), "cores": os.cpu_count(), "has": abilities}


def commit():
    """The commit that is being measured, marked if the code differs from it."""

    def git(*words):
        return subprocess.run(
            ["git", *words], cwd=HERE.parent, capture_output=True, text=True, check=True
        ).stdout.strip()

    return git("rev-parse", "--short", "HEAD") + "-changed" * bool(
        git("status", "--porcelain", "zoo", "recipes", "benchmarks/*.py")
    )


def record(name, results, show=True):
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 4))
    text = json.dumps({"commit": commit(), "hardware": hardware(), **rounded}, indent=1)
    (HERE / "results" / f"{name}.json").write_text(text + "\n")
    if show:
        print(text)
