"""Where tests read and write, and Hypothesis's settings. As a plugin, it also serves an install without torch."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own cache and working folder."""
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


def _provided(variable, name):
    path = Path(os.environ.get(variable, "/nonexistent"), name)
    if not path.exists():
        pytest.skip(f"{name} is not in {variable}")
    return path


@pytest.fixture
def real_data():
    return lambda name: _provided("ZOO_DATA_DIR", name)


@pytest.fixture
def reference():
    return lambda name: _provided("ZOO_REFERENCE_DIR", name)


@pytest.fixture
def yamnet_weights():
    return _provided("ZOO_WEIGHTS_DIR", "yamnet.tflite")


@pytest.fixture
def mn04_weights():
    return _provided("ZOO_WEIGHTS_DIR", "mn04_as_mAP_432.pt")
