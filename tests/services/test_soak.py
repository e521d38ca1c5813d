import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_a_short_soak_leaves_nothing_behind(loop):
    ended = subprocess.run(  # in a process of its own, where no other test's threads come and go
        [sys.executable, "-m", "benchmarks.soak", "3000", loop],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ended.stderr == ""
    assert "objects_left=0, tasks_left=0, threads_left=0" in ended.stdout
