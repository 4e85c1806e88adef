import subprocess
import sys

import psutil

PARENT = """
import os, time
from zoo.data.audit.workers import in_processes

with in_processes(lambda _: os.getpid(), 2) as each:
    print(*each([0]), flush=True)
    time.sleep(60)
"""


def test_workers_run_none_of_the_users_files_and_end_with_a_parent_that_is_killed(tmp_path):
    (tmp_path / "script.py").write_text(PARENT)
    (tmp_path / "signal.py").write_text("open('imported', 'w')")
    with subprocess.Popen([sys.executable, "-P", "script.py"], cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        assert (worker.ppid(), (tmp_path / "imported").exists()) == (parent.pid, False)
        parent.kill()
    assert not psutil.wait_procs([worker], 20)[1] or worker.status() == psutil.STATUS_ZOMBIE
