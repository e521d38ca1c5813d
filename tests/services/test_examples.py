import json
import subprocess
import sys
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, *args):
    command = [sys.executable, EXAMPLES / example, *args]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def test_the_camera_pipeline_follows_the_square(tmp_path):
    lines = run("camera.py", trace := tmp_path / "trace.json").splitlines()
    # The square appears, and then each step of 20 pixels changes a strip at either side.
    columns = [19.5, *np.arange(11) * 20 + 29.5]
    assert lines == [f"1600 pixels moved, around ({column}, 119.5)" for column in columns]
    phases = [record["ph"] for record in json.loads(trace.read_text())["traceEvents"]]
    assert (phases.count("M"), phases.count("s")) == (2, 12)  # tracks, and arrows between them


def test_two_dask_workers_run_one_binary():
    said = " ".join(run("dask_boards.py").split())
    assert said.endswith("starts at 77031 and has 350 steps. Workers: 2.")
