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


@dataclass
class Timed:
    seconds: float
    peak_mib: float
    output: str


def timed(*command, **environment):
    """Runs a command to its end. Its peak memory is the kernel's own count."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        variables = os.environ | {name: str(value) for name, value in environment.items()}
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err, env=variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        out.seek(0)
        err.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{err.read()[-3000:]}")
        return Timed(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), out.read())


def hardware():
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"model name\s*: (.*)", info)
    abilities = [flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16") if flag in info]
    return {"processor": name[1] if name else platform.processor(), "cores": os.cpu_count(), "has": abilities}


def record(name, results):
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 4))
    text = json.dumps({"hardware": hardware(), **rounded}, indent=1)
    (HERE / "results" / f"{name}.json").write_text(text + "\n")
    print(text)
