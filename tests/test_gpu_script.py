import subprocess
import sys

from support import ROOT


def test_the_script_for_a_gpu_passes_on_the_cpu_at_a_small_size():
    done = subprocess.run([sys.executable, ROOT / "benchmarks/gpu.py", "--small"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count('"passed": true')) == (0, 38), done.stdout + done.stderr
