"""These tests run in processes of their own: XLA would take the simulated driver for a real one."""

import os
import sys
from pathlib import Path

import pytest

# XLA's GPU compiler, from `make setup-xla`. With only the CPU to run on, it loads no driver.
os.environ["JAX_PLATFORMS"] = "cpu"
sys.path.append(str(Path(sys.prefix, "xla-gpu")))


@pytest.fixture(autouse=True)
def private_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FP8_CACHE_DIR", str(tmp_path / "cache"))
