"""Starts dispatches, and runs each in slices."""

from __future__ import annotations

import ctypes
import os
import time
from array import array
from concurrent.futures import Future, wait
from functools import partial
from itertools import chain

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Counters
from vc4rt.qpu.activity import Counts
from vc4rt.qpu.isa import INSTRUCTION_BYTES, QPUS
from vc4rt.videocore.machine import Dispatch
from vc4rt_qpu_sim.fast.counts import activity, positions
from vc4rt_qpu_sim.fast.outcomes import Fault, Status, deadlock_error, fault_error
from vc4rt_qpu_sim.fast.program import program_for
from vc4rt_qpu_sim.fast.runtime import Runtime, runtime
from vc4rt_qpu_sim.ram import Ram

_LONGEST_SLICE = 0.01  # seconds between chances to start a translation or to take a signal
_PATIENCE = 1.0  # seconds
_SHORT_LAUNCH = 50_000  # instructions; translation would save less than the launch itself costs
_QUICK_TO_DECODE = 2000  # instructions
_LONGEST_CODE = 1 << 20  # instructions; decoding cannot pause, and takes memory
_PAUSED, _ENDED = int(Status.PAUSED), int(Status.ENDED)


class FastEngine:
    """``threads`` is the most that one dispatch uses. The default is one for each core."""

    def __init__(self, ram: Ram, threads: int | None = None) -> None:
        self.ram = ram
        self.ram_pointer = ram.data.ctypes.data
        self.threads = min(threads or _cores(), QPUS)
        self.runtime: Runtime | None = None
        self.loading: Future[Runtime] = runtime()  # overlaps the first program's build

    def start(self, dispatch: Dispatch) -> FastExecution:
        if len(dispatch.uniforms_addresses) > QPUS:
            raise Error(ErrorCode.INVALID_VALUE, f"a dispatch has at most {QPUS} QPUs")
        if len(dispatch.code) > _LONGEST_CODE * INSTRUCTION_BYTES:
            message = f"the fast engine runs code of at most {_LONGEST_CODE:,} instructions"
            raise Error(ErrorCode.OUT_OF_RESOURCES, message)
        return FastExecution(self, dispatch)

    def await_runtime(self, seconds: float) -> Runtime | None:
        if wait([self.loading], seconds).done:
            loaded, self.loading = self.loading, runtime()  # a new try, if this one failed
            self.runtime = loaded.result()
        return self.runtime


class FastExecution:
    _launch: int | None = None  # the native state, from the first slice to the last

    def __init__(self, engine: FastEngine, dispatch: Dispatch) -> None:
        self._engine = engine
        self._dispatch = dispatch
        self._program = program = program_for(dispatch.code)
        self._report = program.new_report()
        self._status = _PAUSED
        self._interpreted = 0
        self._waits_until = 0.0  # at its end, for a translation

    @property
    def quick(self) -> bool:
        program = self._program
        prepared = program.decoded is not None or program.length <= _QUICK_TO_DECODE
        return prepared and self._engine.runtime is not None

    @property
    def counters(self) -> Counters:
        instructions = self._report.instructions[: len(self._dispatch.uniforms_addresses)]
        return Counters(sum(instructions), (partial(activity, self._report, self._dispatch),))

    def advance(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        native = self._engine.runtime or self._engine.await_runtime(min(seconds, 3600))
        if native is None:
            return False
        while self._status == _PAUSED:
            self._run(native, min(seconds, _LONGEST_SLICE))
            seconds = deadline - time.monotonic()
            if seconds <= 0 and self._status == _PAUSED:
                return False
        if self._status != _ENDED:
            raise self._error()
        # A launch that is expected to repeat waits here, so that its repeats have their full speed.
        patience = self._waits_until - time.monotonic()
        return patience <= 0 or self._program.settle(min(seconds, patience))

    def _run(self, native: Runtime, seconds: float) -> None:
        if self._launch is None:
            self._open(native)
        self._status = native.advance(self._launch, seconds)
        if self._status != _PAUSED:
            self._close()
        interpreted = self._report.interpreted
        if interpreted >= _SHORT_LAUNCH and self._status in (_PAUSED, _ENDED):
            self._program.interpreted += interpreted - self._interpreted
            self._interpreted = interpreted
            if self._program.improve(interpreted, self._executions):
                self._waits_until = time.monotonic() + _PATIENCE

    def _executions(self) -> Counts:
        return activity(self._report, self._dispatch).executions

    def _open(self, native: Runtime) -> None:
        engine = self._engine
        request = pack_request(engine.ram, self._dispatch, engine.threads)
        code = (self._program.decoded or self._program.decode(native)).address
        report = ctypes.addressof(self._report)
        self._launch = native.open(request, engine.ram_pointer, code, report)
        if self._launch is None:
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, "no memory is left for the QPUs' registers")

    def _close(self) -> None:
        launch, self._launch = self._launch, None
        if launch is not None and self._engine.runtime:
            self._engine.runtime.close(launch)

    __del__ = _close  # an execution that is given up is simply dropped

    def _error(self) -> Error:
        code, report = self._dispatch.code, self._report
        if self._status == Status.DEADLOCK:
            return deadlock_error(code, positions(report, self._dispatch))
        place = report.fault_qpu, report.fault_index, report.fault_detail, report.fault_link
        return fault_error(code, Fault(report.fault), *place)


def pack_request(ram: Ram, dispatch: Dispatch, threads: int) -> bytes:
    """Return a Request, as in native/scheduler.c."""
    claims = dispatch.compiled.claims if dispatch.compiled else b""
    words = (
        ram.base,
        len(ram.data),
        dispatch.code_address,
        threads,
        dispatch.independent,
        dispatch.atomics,
        len(dispatch.uniforms_addresses),
        len(dispatch.regions),
        dispatch.buffers,
        len(claims),
        *dispatch.uniforms_addresses,
        *chain.from_iterable(dispatch.regions),
    )
    return array("I", words).tobytes() + claims


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
