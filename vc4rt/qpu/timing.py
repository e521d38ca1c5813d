"""Estimates how long a run would take on a real VideoCore IV. See docs/internals/timing.md.

Each instruction's time is split into what its QPU spends alone and what it asks of the two
things that all QPUs queue for: the mutex and the path to memory. Times are in slots until the end.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vc4rt.qpu import effects, isa
from vc4rt.qpu.activity import LINE_BYTES, Activity
from vc4rt.qpu.effects import Source
from vc4rt.qpu.executable import Code
from vc4rt.qpu.flow import Flow
from vc4rt.qpu.isa import Read, Signal, Write

Times = NDArray[np.float64]

SLOT_SECONDS = 16e-9  # one instruction: 4 clocks at 250 MHz

# Published figures.
HIT_LATENCY, L2_LATENCY, RAM_LATENCY = 9, 12, 20
DMA_START = {"a": 15.1, "b": 9.8}  # load; store
DMA_ROW = {"a": 4.85, "b": 3.49}  # for up to a cache line
INSTRUCTION_CACHE_LINES = 64
L2_BYTES = 32 << 10

# Fitted to GPU_FFT: how long a line from RAM occupies the path to memory.
RAM_LINE = 3.6

_HORIZON = 512  # instructions; a wait that is further off than this finds its request done
_PER_LINE = LINE_BYTES // isa.INSTRUCTION_BYTES
_DEMANDS = _ALONE, _MUTEX, _MEMORY = range(3)


class LineCost(NamedTuple):
    line: int  # 0 for code that belongs to no source line
    seconds: float
    instructions: int
    scatters: bool


@dataclass(frozen=True, eq=False)
class Estimate:
    """Each array has one entry for each instruction of ``code``."""

    code: bytes
    executions: NDArray[np.int64]
    costs: Times  # in seconds; a stall counts against the instruction that made the request
    scatters: NDArray[np.bool_]  # it starts stores of under two words a row, on average
    compiled: Code | None = None  # what our compiler says of the code

    @property
    def seconds(self) -> float:
        return float(self.costs.sum())

    def by_line(self, lines: Sequence[int]) -> list[LineCost]:
        """Sum up by source line, given that of each instruction. The most expensive is first."""
        line_of = np.array(lines or [0] * len(self.costs))
        seconds, counts, scatters = (
            np.bincount(line_of, figure) for figure in (self.costs, self.executions, self.scatters)
        )
        costs = (
            LineCost(int(line), float(seconds[line]), int(counts[line]), bool(scatters[line]))
            for line in np.flatnonzero(counts)
        )
        return sorted(costs, key=lambda cost: -cost.seconds)


def estimate(activities: Sequence[Activity]) -> Estimate:
    """Return the estimate for dispatches of the same code, one after another."""
    runs = [_Run(activity) for activity in activities]
    return Estimate(
        activities[0].code,
        np.sum([activity.executions for activity in activities], axis=0),
        np.sum([run.slots() for run in runs], axis=0) * SLOT_SECONDS,
        np.any([run.scatters for run in runs], axis=0),
        activities[0].compiled,
    )


class _Run:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._executions: list[int] = activity.executions.tolist()
        words = struct.iter_unpack("<Q", activity.code)
        program = [
            isa.decode(word) if runs else None
            for (word,), runs in zip(words, self._executions, strict=True)
        ]
        self._flow = Flow(program, self._executions)
        ran = {index: instruction for index, instruction in enumerate(program) if instruction}
        self._signals = {index: effects.signal(ran[index]) for index in ran}
        self._reads = {index: effects.sources(ran[index]) for index in ran}
        self._writes = {
            index: [Source(w.file, w.address) for w in effects.destinations(ran[index])]
            for index in ran
        }
        self.scatters = np.zeros(len(program), np.bool_)
        self._demands = np.zeros((len(_DEMANDS), len(program)))

    def slots(self) -> Times:
        """Return each instruction's share of the time from start to end."""
        if not self._signals:
            return np.zeros(len(self._executions))
        self._demands[_ALONE] = self._activity.executions
        self._add_loads()
        traffic = self._demands[_MEMORY].copy()
        traffic += self._add_transfers()
        locked = [index for index, held in self._flow.track(self._mutex_after).items() if held]
        serial = self._demands[:, locked].sum(axis=0)
        self._demands[:, locked] = 0
        self._demands[_MUTEX, locked] = serial
        self._add_fetches()

        waits = queueing(self._demands.sum(axis=1), self._activity.qpu_instructions)
        shares: Times = waits @ self._demands
        # Even traffic that no QPU waits for has to fit into the run.
        if traffic.sum() > shares.sum():
            shares += traffic * (1 - shares.sum() / traffic.sum())
        return shares

    def _add_transfers(self) -> Times:
        """Add the waits for DMA. Return the transfer times of the busier of its two engines."""
        transfers = {file: np.zeros(len(self._executions)) for file in DMA_START}
        for index, writes in self._writes.items():
            for file in (file for file, address in writes if address == Write.DMA_ADDRESS):
                runs = self._executions[index]
                rows, volume = self._activity.rows[index], self._activity.volume[index]
                busy = runs * DMA_START[file] + max(rows, volume / LINE_BYTES) * DMA_ROW[file]
                transfers[file][index] = busy
                self._demands[_MEMORY, index] += max(0, busy - runs * self._until_wait(index, file))
                self.scatters[index] = file == "b" and volume < 8 * rows
        return max(transfers.values(), key=np.sum)

    def _until_wait(self, index: int, file: effects.File) -> int:
        port = Source(file, Read.DMA_WAIT)  # writing it starts the next transfer, which waits too
        return self._distance(index, lambda n: port in self._reads[n] or port in self._writes[n])

    def _add_loads(self) -> None:
        """Add what gathers and moves of the uniform stream cost."""
        activity = self._activity
        moves = self._writers(Write.UNIFORMS_ADDRESS)
        gathers = [self._writers(address) for address in (Write.TMU0_S, Write.TMU1_S)]
        streams = len(activity.qpu_instructions) + activity.executions[moves].sum()
        uniforms = sum(
            self._executions[index]
            for index, reads in self._reads.items()
            if any(address == Read.UNIFORM for _, address in reads)
        )
        cold = np.zeros(len(self._executions))
        cold[moves] = activity.volume[moves] * max(1, 4 * uniforms / streams / LINE_BYTES)
        for indices in gathers:
            cold[indices] = activity.volume[indices]

        # Every line comes from RAM once, and again if the L2 cannot hold the launch's memory.
        footprint = max(activity.footprint, 1)
        first_uses = footprint / LINE_BYTES / max(cold.sum(), 1)
        from_ram = min(1, max(first_uses, 1 - L2_BYTES / footprint))
        cold_latency = L2_LATENCY + from_ram * (RAM_LATENCY - L2_LATENCY)
        self._demands[_MEMORY] += cold * from_ram * RAM_LINE
        self._demands[_ALONE, moves] += cold[moves] * cold_latency
        for tmu, indices in enumerate(gathers):
            for index, distance in self._until_pops(indices, Signal.LOAD_TMU0 + tmu).items():
                misses = activity.volume[index] / max(activity.rows[index], 1)
                stall = misses * max(0, cold_latency - distance)
                stall += (1 - misses) * max(0, HIT_LATENCY - distance)
                self._demands[_ALONE, index] += self._executions[index] * stall

    def _until_pops(self, requests: list[int], pop: int) -> dict[int, int]:
        """Return how many instructions after each request its own result is popped."""
        is_request = set(requests)

        def queued_after(index: int, queued: int) -> int:
            queued += (index in is_request) - (self._signals[index] == pop)
            return min(max(queued, 0), isa.TMU_DEPTH)

        queued = self._flow.track(queued_after) if requests else {}
        return {
            index: self._distance(index, lambda n: self._signals[n] == pop, skip=queued[index])
            for index in requests
        }

    def _add_fetches(self) -> None:
        """Add the instruction cache's misses: the first, and those of loops too large for it."""
        executions = self._activity.executions
        starts = np.arange(0, len(executions), _PER_LINE)
        entries = np.maximum.reduceat(executions, starts)
        rivals = len(entries) - np.searchsorted(np.sort(entries), entries / 2, side="right")
        evicted = 1 - INSTRUCTION_CACHE_LINES / np.maximum(rivals, INSTRUCTION_CACHE_LINES)
        first = np.minimum(entries, len(self._activity.qpu_instructions))
        stalls = first * RAM_LATENCY + (entries - first) * evicted * L2_LATENCY
        each_run = stalls / np.maximum(np.add.reduceat(executions, starts), 1)
        self._demands[_ALONE] += executions * each_run.repeat(_PER_LINE)[: len(executions)]

    def _mutex_after(self, index: int, held: int) -> int:
        if any(address == Write.MUTEX for _, address in self._writes[index]):
            return False
        return held or any(address == Read.MUTEX for _, address in self._reads[index])

    def _writers(self, address: int) -> list[int]:
        return [
            n for n, writes in self._writes.items() if any(w.address == address for w in writes)
        ]

    def _distance(self, index: int, wanted: Callable[[int], bool], skip: int = 0) -> int:
        """Count the instructions up to the next that is wanted, after skipping some."""
        for distance, later in enumerate(self._flow.usual_path(index, _HORIZON), 1):
            if wanted(later) and (skip := skip - 1) < 0:
                return distance
        return _HORIZON


def queueing(demands: Times, instructions: Sequence[int]) -> Times:
    """Return what each slot of each demand adds to the slowest QPU, by mean value analysis."""
    qpus = len(instructions)
    queued = waits = np.zeros(len(demands))
    for population in range(1, qpus + 1):
        waits = (1 + queued) / qpus
        waits[_ALONE] = max(instructions) / sum(instructions)
        queued = population * demands * waits / (demands @ waits)
    return waits
