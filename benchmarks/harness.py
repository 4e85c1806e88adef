"""What the benchmarks share: timing whole processes, and recording results with the hardware that gave them."""

import json
import math
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from zoo.models.spec import describe
from zoo.store.places import cache_dir

HERE = Path(__file__).parent
RELEASE = "6e650f3"  # Version 0.3.0.
ZOO = [sys.executable, "-P", "-m", "zoo"]
LEAST_TURNS, MOST_TURNS, STEADY = 3, 15, 0.02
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
    turns: list[float] = field(default_factory=list)  # The seconds of each, if it took several.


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
    error: float | None  # The ratio's standard error, as a share of it.

    @classmethod
    def of(cls, task, through, shown, ours, peer=None, theirs=None, note="", same="network"):
        seconds, error = theirs and theirs.seconds, theirs and ratio_error(ours.turns, theirs.turns)
        same = same if peer else ""
        return cls(task, through, shown, ours.seconds, ours.peak_mib, peer, seconds, note, same, error)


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


def ratio_error(ours, theirs):
    """From the times of the same turns."""
    if len(ours) < 2 or len(ours) != len(theirs):
        return None
    return statistics.stdev(math.log(a / b) for a, b in zip(ours, theirs, strict=True)) / math.sqrt(len(ours))


def in_turns(*routes, budget_s=60):
    """The routes alternate, until each one's ratio to the first is steady or the budget is spent.

    Each gives its turn of median time.
    """
    deadline, results = time.monotonic() + budget_s, [[] for _ in routes]
    for turn in range(1, MOST_TURNS + 1):
        for route, own in list(zip(routes, results, strict=True))[:: 1 if turn % 2 else -1]:
            own.append(route())
        times = [[one.seconds for one in own] for own in results]
        is_over = time.monotonic() > deadline
        if turn >= LEAST_TURNS and (is_over or all(ratio_error(own, times[0]) < STEADY for own in times)):
            break
    medians = [sorted(own, key=lambda one: one.seconds)[len(own) // 2] for own in results]
    return [replace(median, turns=own) for median, own in zip(medians, times, strict=True)]


def release(commit, folder):
    """The source of an earlier commit, for PYTHONPATH."""
    if not (source := folder / commit).exists():
        archive = subprocess.run(["git", "archive", commit], cwd=HERE.parent, capture_output=True, check=True).stdout
        source.mkdir()
        subprocess.run(["tar", "x", "-C", source], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", source / "zoo"], check=True)
    return source


@cache
def _converted_weights():
    spec = describe("mn04")
    spec.pretrained_arrays()
    [path] = (cache_dir() / "downloads" / spec.weights_key).iterdir()
    return path.relative_to(cache_dir()), path.read_bytes()


def cold_cache(folder):
    """A cache with no audit and no features. It has `mn04`'s weights, which torch converts once for each machine."""
    name, content = _converted_weights()
    (folder / name).parent.mkdir(parents=True)
    (folder / name).write_bytes(content)
    return folder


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
    (path := HERE / "results" / f"{name}.json").parent.mkdir(exist_ok=True)
    path.write_text(text + "\n")
    if show:
        print(text)
