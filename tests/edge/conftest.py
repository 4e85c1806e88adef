import getpass
import os
import shutil
import socket
import subprocess
import sys

import pytest
from support import wait_until


class Broker:
    """Mosquitto on loopback, with TLS and a password. It keeps nothing on disk, so a kill loses all that it holds."""

    def __init__(self, program, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.program, self.folder, self.url = program, folder, f"mqtts://localhost:{self.port}"
        for name in ("ca", "stranger"):
            subprocess.run(
                f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout {name}.key "
                f"-out {name}.crt -subj /CN=localhost -addext subjectAltName=DNS:localhost".split(),
                cwd=folder,
                check=True,
                capture_output=True,
            )
        subprocess.run(["mosquitto_passwd", "-c", "-b", folder / "passwords", "street", "secret"], check=True)
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\npassword_file passwords\nlog_dest none\n"
            "certfile ca.crt\nkeyfile ca.key\n"
        )
        self.options = ["--mqtt", self.url, "--ca-file", folder / "ca.crt"]

    def listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self):
        self.process = subprocess.Popen([self.program, "-c", "mosquitto.conf"], cwd=self.folder)
        wait_until(self.listening)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def broker(tmp_path, monkeypatch):
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not (program and shutil.which("openssl") and shutil.which("mosquitto_passwd")):
        pytest.skip("Mosquitto or openssl is not installed")
    monkeypatch.setenv("ZOO_MQTT_USERNAME", "street")
    monkeypatch.setenv("ZOO_MQTT_PASSWORD", "secret")
    (broker := Broker(program, tmp_path)).start()
    yield broker
    broker.kill()


@pytest.fixture
def spawn():
    """Starts `zoo` as a process that adds its output to a file. Any that are left are killed."""
    processes = []

    def start(log, *arguments, **options):
        with log.open("ab") as out:
            processes.append(
                subprocess.Popen([sys.executable, "-m", "zoo", *map(str, arguments)], stdout=out, **options)
            )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
