"""The contract suite fails a backend that breaks the contract."""

import math

import pytest
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from vc4rt.testing import BACKEND_CONTRACT


class Job:
    def __init__(self, job):
        self.job = job

    def __getattr__(self, name):
        return getattr(self.job, name)


class RunsToTheEnd(Job):
    def advance(self, seconds):
        return self.job.advance(math.inf)


class PausesOnlyAtFirst(Job):
    pauses = 5

    def advance(self, seconds):
        self.pauses -= 1
        return self.job.advance(0 if self.pauses > 0 else math.inf)


class Silent(Job):
    output = ""


class KeepsOneLine(Job):
    @property
    def output(self):
        return self.job.output.splitlines(keepends=True)[-1]


def simulator_with(kind):
    class Careless(QpuSimulator):
        @vc4rt.hookimpl
        def vc4rt_launch(self, device, launch):
            return kind(super().vc4rt_launch(device, launch))

    return Careless()


@pytest.mark.parametrize(
    "kind, check, complaint",
    [
        (RunsToTheEnd, "a_job_keeps_to_its_slice", r"advance\(0.01\) ran for"),
        pytest.param(
            PausesOnlyAtFirst, "a_job_keeps_to_its_slice", "ran for", marks=pytest.mark.long
        ),
        (Silent, "printf_output_arrives", "output is ''"),
        (KeepsOneLine, "printf_output_arrives", "output is 'item 4"),
    ],
)
def test_a_careless_job_is_caught(kind, check, complaint):
    with pytest.raises(AssertionError, match=complaint):
        BACKEND_CONTRACT[check](simulator_with(kind))
