"""The kernels again, compiled with bounds checks and for a processor without vector extensions."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "setting", [{"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_CPU_NAME": "generic"}], ids=str
)
def test_the_references_still_agree(setting, tmp_path):
    tests = (
        "tests/graph/test_search.py",
        "tests/graph/test_parts.py",
        "tests/transfer/test_votes.py",
    )
    chosen = "constraints or sparse_labels or flat or strips or median or probe or equation"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "-p",
        "no:cacheprovider",
        *tests,
        "-k",
        chosen,
    ]
    environment = os.environ | setting | {"NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
