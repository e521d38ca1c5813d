import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from vc4rt.cli import main

SAXPY = """kernel void saxpy(float a, global const float *x, global float *y) {
    size_t i = get_global_id(0);  // naïve
    y[i] += a * x[i];
}
"""


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line in a directory that holds saxpy.cl, x.npy and y.npy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VC4RT_BACKEND", "qpu_sim")
    Path("saxpy.cl").write_text(SAXPY, encoding="utf-8")
    np.save("x.npy", np.arange(32, dtype=np.float32))
    np.save("y.npy", np.ones(32, np.float32))

    def run(line, status=0):
        outcome = Outcome(main(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run
