"""Runs the QPUs of a dispatch in turn."""

from __future__ import annotations

import random
import struct
import time

import numpy as np

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Counters
from vc4rt.qpu.activity import Activity
from vc4rt.qpu.isa import INSTRUCTION_BYTES, QPUS
from vc4rt.qpu.restrictions import SLOT, Violation, broken
from vc4rt.videocore.machine import Dispatch
from vc4rt_qpu_sim import faults
from vc4rt_qpu_sim.checked.chip import Chip
from vc4rt_qpu_sim.checked.lanes import AddressError, AlignmentError, FaultError
from vc4rt_qpu_sim.checked.qpu import Qpu
from vc4rt_qpu_sim.checked.steps import Step, describe, prepare
from vc4rt_qpu_sim.ram import Ram

# Lengths of a QPU's turn: short ones part neighbouring instructions, long ones let it race ahead.
_STRICT_TURNS = (1, 2, 3, 7, 20, 60, 200)
_EVEN_TURNS = (16,)


class CheckedEngine:
    """``seed`` picks all that the hardware leaves open.

    Unless ``strict``, it grants what hand-written code is known to rely on, such as the cache's
    real capacity. docs/internals/simulator.md has the list.
    """

    def __init__(self, ram: Ram, seed: int = 0, strict: bool = True) -> None:
        self._ram, self._seed, self._strict = ram, seed, strict

    def start(self, dispatch: Dispatch) -> CheckedExecution:
        return CheckedExecution(Chip(self._ram, dispatch, self._seed, self._strict), dispatch)


class CheckedExecution:
    quick = False

    def __init__(self, chip: Chip, dispatch: Dispatch) -> None:
        self._chip = chip
        self._code, self._compiled = dispatch.code, dispatch.compiled
        self._footprint = sum(region.size for region in dispatch.regions)
        self._steps: list[Step | None] = [None] * (len(dispatch.code) // INSTRUCTION_BYTES)
        self._random = random.Random(chip.seed)
        numbers = self._random.sample(range(QPUS), QPUS) if chip.seed else range(QPUS)
        self._qpus = [
            Qpu(chip, index, numbers[index], address)
            for index, address in enumerate(dispatch.uniforms_addresses)
        ]
        self._running = list(self._qpus)

    @property
    def counters(self) -> Counters:
        executed = tuple(qpu.executed for qpu in self._qpus)
        runs, rows, volume = np.array(
            [self._chip.executions, self._chip.rows, self._chip.volume], np.int64
        )
        activity = Activity(
            self._code, self._footprint, executed, runs, rows, volume, self._compiled
        )
        return Counters(sum(executed), (lambda: activity,))

    @property
    def interrupts(self) -> int:
        """How many times the QPUs have interrupted the host."""
        return self._chip.interrupts

    def advance(self, seconds: float) -> bool:
        deadline = time.perf_counter() + seconds
        while self._running:
            self._round()
            if self._running and time.perf_counter() >= deadline:
                return False
        if self._chip.strict and any(self._chip.semaphores):
            number = np.flatnonzero(self._chip.semaphores)[0]
            message = (
                f"the launch ends with semaphore {number} raised, which the next would inherit"
            )
            raise Error(ErrorCode.OUT_OF_RESOURCES, message)
        return True

    def _round(self) -> None:
        """Give each QPU a turn."""
        order = list(self._running)
        self._random.shuffle(order)
        turns = self._random.choices(_STRICT_TURNS if self._chip.strict else _EVEN_TURNS, k=QPUS)
        waits = {}
        for qpu, turn in zip(order, turns, strict=False):
            before = qpu.executed
            try:
                wait = self._run(qpu, turn)
            except FaultError as error:
                raise faults.fault(qpu.index, qpu.pc, str(error)) from None
            except AddressError as error:
                access, address = error.args
                wording = faults.misaligned if type(error) is AlignmentError else faults.bad_address
                raise wording(qpu.index, qpu.pc, access, address, qpu.link) from None
            if wait and qpu.executed == before:
                waits[qpu.index] = qpu.pc, wait
        if len(waits) == len(order):
            raise faults.deadlock(waits)

    def _run(self, qpu: Qpu, turn: int) -> str | None:
        """Run up to ``turn`` instructions. If the QPU stalls, return what it waits for."""
        steps, executions, jumps = self._steps, self._chip.executions, qpu.jumps
        for _ in range(turn):
            pc = qpu.pc
            uses, bans, stall, actions = (pc < len(steps) and steps[pc]) or self._prepare(qpu)
            if stall and (wait := stall(qpu)):
                return wait
            if qpu.banned & uses:
                self._object_to(broken(qpu.banned & uses))
            qpu.banned = qpu.banned >> SLOT | bans
            for act in actions:
                act(qpu)
            executions[pc] += 1
            qpu.executed += 1
            if qpu.executed not in jumps:
                qpu.pc = pc + 1
            elif (target := jumps.pop(qpu.executed)) is not None:
                self._jump(qpu, target)
            else:
                self._end(qpu)
                break
        return None

    def _object_to(self, violations: list[Violation]) -> None:
        for violation in violations:
            # Hand-written code rotates lanes that a masked write has just left alone, and works.
            if self._chip.strict or violation.rule != 3:
                raise FaultError(describe(violation))

    def _prepare(self, qpu: Qpu) -> Step:
        offset = qpu.pc * INSTRUCTION_BYTES
        if qpu.pc == len(self._steps):
            raise faults.bad_jump(qpu.index, qpu.pc - 1, self._chip.code_address + offset)
        (word,) = struct.unpack_from("<Q", self._code, offset)
        step = self._steps[qpu.pc] = prepare(word, other=self._chip.seed % 2 == 1)
        return step

    def _jump(self, qpu: Qpu, address: int) -> None:
        index, misaligned = divmod(address - self._chip.code_address, INSTRUCTION_BYTES)
        if misaligned or not 0 <= index < len(self._steps):
            raise faults.bad_jump(qpu.index, qpu.pc, address)
        qpu.pc = index

    def _end(self, qpu: Qpu) -> None:
        if what := qpu.unfinished():
            raise FaultError(f"hazard, rule 15: the program ends with {what}")
        self._running.remove(qpu)
