"""Launches in progress: each is a row of dispatches on the machine."""

from __future__ import annotations

import itertools
import math
import time
from abc import ABC, abstractmethod

import numpy as np

from vc4rt.errors import DeviceLostError, Error, ErrorCode
from vc4rt.plugins.contracts import CodeLaunch, Counters, KernelLaunch, Memory
from vc4rt.qpu import printf
from vc4rt.qpu.isa import QPUS
from vc4rt.qpu.launch import PRINTF_BYTES, Assignment
from vc4rt.videocore import faults
from vc4rt.videocore.allocator import align
from vc4rt.videocore.device import SMALL_WORKSPACE_BYTES, VideoCoreDevice, address_of
from vc4rt.videocore.kernels import Call, region_of
from vc4rt.videocore.machine import Dispatch, Execution, Region, Token
from vc4rt.videocore.pacing import BUDGET_MS, Backlog, Shares, next_rounds

_PREFETCH_BYTES = 8  # a QPU reads two uniforms ahead
_TOKENS = itertools.count()
_NO_TOKEN = bytes(4)


class _Job(ABC):
    """Runs its work in as few dispatches as the machine can safely take."""

    def __init__(self, device: VideoCoreDevice, name: str, light: bool) -> None:
        self._device = device
        self._name = name
        self._light = light  # a dispatch is cheap to prepare and to finish
        self._rounds = None if device.machine.preemptible else 1
        self._prepared: Dispatch | None = None  # kept if it fails to start
        self._running: Execution | None = None
        self._latest: Execution | None = None
        self._earlier: Counters | None = None
        self._workspace: Memory | None = None

    @abstractmethod
    def _dispatch(self, rounds: int | None) -> Dispatch:
        """Prepare the next units, at most ``rounds`` for each QPU."""

    @abstractmethod
    def _work_remains(self) -> bool:
        """Called once after each dispatch."""

    @property
    def quick(self) -> bool:
        if not self._light or self._rounds:
            return False
        try:
            return (self._running or self._start()).quick
        except Error:
            return True  # advance meets the same error at once, and reports it

    def advance(self, seconds: float) -> bool:
        begun = now = time.perf_counter()
        deadline = begun + seconds
        try:
            while (self._running or self._start()).advance(deadline - now):
                self._running = None
                if not self._work_remains():
                    return True
                begun, now = now, time.perf_counter()
                if self._rounds:
                    self._rounds = next_rounds(self._rounds, now - begun, seconds)
                if now >= deadline:
                    break
        except Error as error:
            kind = DeviceLostError if isinstance(error, DeviceLostError) else Error
            raise kind(error.code, f"{self._name}: {self._explain(error)}") from error.__cause__
        return False

    def _explain(self, error: Error) -> str:
        return error.message

    def _start(self) -> Execution:
        self._prepared = self._prepared or self._dispatch(self._rounds)
        execution = self._device.machine.start(self._prepared)
        self._prepared = None
        if self._latest is not None:
            self._earlier = self.counters
        self._running = self._latest = execution
        return execution

    @property
    def counters(self) -> Counters:
        latest = Counters() if self._latest is None else self._latest.counters
        return latest if self._earlier is None else _sum(self._earlier, latest)

    @property
    def output(self) -> str:
        return ""

    def close(self) -> None:
        if self._workspace is not None:
            self._device.give_back(self._workspace)
            self._workspace = None


class KernelJob(_Job):
    def __init__(self, device: VideoCoreDevice, launch: KernelLaunch, call: Call) -> None:
        plan = call.plan
        light = plan.layout.workspace_bytes <= SMALL_WORKSPACE_BYTES and not plan.prints
        light = light and (plan.code_address is not None or len(plan.code) <= SMALL_WORKSPACE_BYTES)
        super().__init__(device, f"kernel {launch.kernel}", light)
        self._launch, self._call = launch, call
        self._backlog = Backlog(plan)
        self._shares: Shares = ()
        self._printed: Memory | None = None
        self._output = ""
        self._code: Memory | None = None
        self._code_address = plan.code_address or 0

    def _dispatch(self, rounds: int | None) -> Dispatch:
        call, plan = self._call, self._call.plan
        workspace = self._workspace or self._set_up()
        self._shares = self._backlog.take(rounds)
        printed = address_of(self._printed) if self._printed else 0
        budget = BUDGET_MS if rounds else math.inf
        token = None
        if rounds and plan.layout.report_bytes:
            value = next(_TOKENS) % 0xFFFF_FFFF + 1  # a blank report holds 0
            token = Token(workspace, plan.layout.report_at, value.to_bytes(4, "little"))
        assignment = Assignment(
            self._shares, address_of(workspace), plan.data_address, printed, budget
        )
        table = plan.table(assignment, len(call.arguments) // 4)
        workspace.write(0, table.fill(call.arguments, token.value if token else _NO_TOKEN))
        return Dispatch(
            plan.code,
            self._code_address,
            table.addresses,
            tuple(call.regions),
            plan.independent,
            plan.atomics,
            plan.compiled,
            call.buffers,
            token,
        )

    def _work_remains(self) -> bool:
        if self._rounds and self._call.plan.layout.metered:
            self._take_back_units_left()
        return bool(self._backlog)

    def _take_back_units_left(self) -> None:
        assert self._workspace
        words = np.empty(len(self._shares), "<u4")
        self._workspace.read(self._call.plan.layout.report_at + 4, words.view(np.uint8))
        counts = list(zip(self._shares, words.tolist(), strict=True))
        if any(left >= len(share) for share, left in counts):
            message = "the QPUs' report was overwritten, probably by a store out of bounds"
            raise Error(ErrorCode.OUT_OF_RESOURCES, message)
        self._backlog.give_back(tuple(share[-left:] for share, left in counts if left))
        if words.any():
            self._rounds = max(len(share) - left for share, left in counts)

    def _explain(self, error: Error) -> str:
        if isinstance(error, faults.AddressError):
            return faults.explain(error, self._launch, self._call.plan.compiled, self._code_address)
        return error.message

    def _set_up(self) -> Memory:
        call = self._call
        if call.plan.prints and self._printed is None:
            self._printed = self._device.borrow(PRINTF_BYTES)  # too large to be a used one
            call.regions.append(Region(address_of(self._printed), PRINTF_BYTES, True))
        if call.plan.code_address is None and self._code is None:
            self._code = self._device.borrow(len(call.plan.code))
            self._code.write(0, np.frombuffer(call.plan.code, np.uint8))
            self._code_address = address_of(self._code)
        size = call.plan.layout.workspace_bytes
        workspace = self._workspace = self._device.borrow(size)
        start, layout = address_of(workspace), call.plan.layout
        header = layout.report_at + layout.report_bytes if call.plan.compiled else 0
        call.regions.append(Region(start, header, False))
        if layout.report_bytes:  # with no budget, no QPU has units left
            words = 1 + layout.qpus * bool(self._rounds)
            call.regions.append(Region(start + layout.report_at, 4 * words, True))
        if size > header:
            call.regions.append(Region(start + header, size - header, True))
        for offset, contents in call.contents:
            workspace.write(offset, np.frombuffer(contents, np.uint8))
        return workspace

    def advance(self, seconds: float) -> bool:
        ended = super().advance(seconds)
        if ended and self._printed:
            self._collect_output()  # here, because a job that prints advances off the loop
        return ended

    @property
    def output(self) -> str:
        return self._render(self._printed) if self._printed else self._output

    def close(self) -> None:
        super().close()
        if self._code:
            self._device.give_back(self._code)
            self._code = None
        if self._printed:
            self._collect_output()

    def _render(self, printed: Memory) -> str:
        buffer = np.empty(PRINTF_BYTES, np.uint8)
        printed.read(0, buffer)
        return printf.render(buffer.tobytes(), self._call.plan.data, self._call.plan.data_address)

    def _collect_output(self) -> None:
        printed, self._printed = self._printed, None
        assert printed is not None
        try:
            self._output = self._render(printed)
        finally:
            self._device.give_back(printed)


class CodeJob(_Job):
    """Hand-written code. Nothing says how to cut it up, so it is one dispatch."""

    def __init__(self, device: VideoCoreDevice, launch: CodeLaunch) -> None:
        if len(launch.uniforms) > QPUS:
            message = f"there are {len(launch.uniforms)} lists of uniforms, but only {QPUS} QPUs"
            raise Error(ErrorCode.INVALID_VALUE, message)
        super().__init__(device, "QPU code", light=False)
        self._launch = launch

    def _work_remains(self) -> bool:
        return False

    def _dispatch(self, rounds: int | None) -> Dispatch:
        launch = self._launch
        image = bytearray(launch.code.ljust(align(len(launch.code)), b"\0"))
        offsets = []
        for words in launch.uniforms:
            offsets.append(len(image))
            stream = np.array(words, "<u4").tobytes()
            image += stream.ljust(align(len(stream) + _PREFETCH_BYTES), b"\0")
        workspace = self._workspace = self._device.borrow(len(image))
        workspace.write(0, np.frombuffer(image, np.uint8))
        base = address_of(workspace)
        regions = (Region(base, len(image), False), *(region_of(s, True) for s in launch.spans))
        return Dispatch(launch.code, base, tuple(base + at for at in offsets), regions)


def _sum(a: Counters, b: Counters) -> Counters:
    if a.dispatches or b.dispatches:
        seconds = (a.measured_seconds or 0) + (b.measured_seconds or 0)
        count = (a.dispatches or 0) + (b.dispatches or 0)
        return Counters(measured_seconds=seconds, dispatches=count)
    if a.instructions is None or b.instructions is None:
        return Counters()
    return Counters(a.instructions + b.instructions, a.activities + b.activities)
