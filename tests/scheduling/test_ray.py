"""The Ray executor, on a real node in namespaces of its own."""

import subprocess
import sys
from pathlib import Path

import pytest
from doubles import ray_cluster
from support import ROOT


def test_the_contract():
    if subprocess.run(ray_cluster.isolated("true")).returncode:
        pytest.skip("This machine does not let a user make namespaces.")
    contract = Path(__file__).with_name("test_contract.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", contract]

    assert subprocess.run(ray_cluster.isolated(*command), cwd=ROOT).returncode == 0
