"""What a simulator counts while code runs. The timing model works from these figures alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vc4rt.qpu.executable import Code

LINE_BYTES = 64
RECENT_LINES = 64

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Activity:
    """Each array has one entry for each instruction of the code, summed over all QPUs.

    A TMU request *touches* one cache line, and one more for each lane whose line differs from
    that of the lane before. It is *cold* unless lane 0's line is in the QPU's direct-mapped table
    of `RECENT_LINES` lines, which the request then enters. A write of the uniforms address counts
    as a request that touches one line.
    """

    code: bytes
    footprint: int  # the sum of the sizes of the dispatch's regions
    qpu_instructions: tuple[int, ...]  # run by each QPU
    executions: Counts
    rows: Counts  # memory rows moved by the DMA that it starts; or lines touched through a TMU
    volume: Counts  # bytes moved by the DMA that it starts; or lines touched by cold requests
    compiled: Code | None = None  # what our compiler says of the code
