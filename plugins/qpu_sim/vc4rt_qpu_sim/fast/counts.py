"""The memory in which the native code counts what a dispatch does."""

from __future__ import annotations

import ctypes
from ctypes import c_int64
from functools import lru_cache

import numpy as np

from vc4rt.qpu.activity import Activity
from vc4rt.qpu.isa import QPUS
from vc4rt.videocore.machine import Dispatch

_TALLY_WORDS = 3


class Report(ctypes.Structure):
    """As in native/state.h, but for the tallies, which `report_type` adds."""

    _fields_ = (
        ("interpreted", c_int64),
        ("fault", c_int64),
        ("fault_qpu", c_int64),
        ("fault_index", c_int64),
        ("fault_detail", c_int64),
        ("fault_link", c_int64),
        ("instructions", c_int64 * QPUS),
        ("positions", c_int64 * QPUS),
    )


@lru_cache(256)
def report_type(length: int) -> type[Report]:
    """Return the report for code of this many instructions."""
    tallies = c_int64 * (_TALLY_WORDS * (length + 2))
    return type("Report", (Report,), {"_fields_": (("tallies", tallies),)})


def positions(report: Report, dispatch: Dispatch) -> dict[int, int]:
    """Return the next instruction of each QPU that has not ended."""
    indexes = report.positions[: len(dispatch.uniforms_addresses)]
    return {qpu: index for qpu, index in enumerate(indexes) if index >= 0}


def activity(report: Report, dispatch: Dispatch) -> Activity:
    tallies = np.frombuffer(report.tallies, np.int64).copy()
    flow, rows, volume = tallies.reshape(-1, _TALLY_WORDS).T
    flow[0] += len(dispatch.uniforms_addresses)
    for index in positions(report, dispatch).values():
        flow[index] -= 1
    return Activity(
        dispatch.code,
        sum(region.size for region in dispatch.regions),
        tuple(report.instructions[: len(dispatch.uniforms_addresses)]),
        flow.cumsum()[:-2],
        rows[:-2],
        volume[:-2],
        dispatch.compiled,
    )
