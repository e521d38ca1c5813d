"""Turns each instruction, once, into a function that carries it out on a QPU."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from vc4rt.qpu import effects, isa
from vc4rt.qpu.effects import ACCUMULATORS, FILE_REGISTERS, TMU_POPS, Destination
from vc4rt.qpu.isa import AddOp, Alu, Branch, Cond, LoadImmediate, LoadMode, Mux, Signal, Write
from vc4rt.qpu.restrictions import Violation, restrictions
from vc4rt_qpu_sim.checked import alu, packing
from vc4rt_qpu_sim.checked.alu import Flags, Operation
from vc4rt_qpu_sim.checked.chip import SEMAPHORE_LIMIT
from vc4rt_qpu_sim.checked.lanes import LANE_NUMBERS, ZERO, FaultError, Vector, splat
from vc4rt_qpu_sim.checked.qpu import FILE_START, Qpu, reader, writer

Action = Callable[[Qpu], None]
Getter = Callable[[Qpu], Vector]
Setter = Callable[[Qpu, Vector], None]

T = TypeVar("T", bound=np.generic)

_R5 = int(Mux.R5)


class Step(NamedTuple):
    uses: int
    bans: int
    stall: Callable[[Qpu], str | None] | None  # says what the QPU must wait for first, if anything
    actions: tuple[Action, ...]


def describe(violation: Violation) -> str:
    kind = f"hazard, rule {violation.rule}" if violation.rule else "illegal instruction"
    return f"{kind}: {violation.text}"


@lru_cache(maxsize=1 << 15)
def prepare(word: int, other: bool) -> Step:
    """``other`` takes the second reading wherever the sources disagree or are silent."""
    instruction = isa.decode(word)
    violations, uses, bans = restrictions(instruction)
    if violations:
        raise FaultError(describe(violations[0]))
    if isinstance(instruction, Alu):
        actions = _reads(instruction) + _compute(instruction, other) + _signal(instruction.sig)
    elif isinstance(instruction, LoadImmediate):
        actions = _load(instruction)
    else:
        actions = [_branch(instruction)]
    return Step(uses, bans, _stall(instruction), tuple(actions))


def _stall(instruction: isa.Instruction) -> Callable[[Qpu], str | None] | None:
    if any(source.address == isa.Read.MUTEX for source in effects.sources(instruction)):
        return lambda qpu: None if qpu.chip.mutex_holder is None else "the mutex"
    if (signal := effects.signal(instruction)) in TMU_POPS:
        tmu = signal - Signal.LOAD_TMU0
        return lambda qpu: None if qpu.has_gather(tmu) else f"a result from TMU {tmu}"
    if isinstance(instruction, LoadImmediate) and effects.is_semaphore(instruction):
        number, change = _semaphore(instruction)
        stuck_at, what = 0 if change < 0 else SEMAPHORE_LIMIT, f"semaphore {number}"
        return lambda qpu: what if qpu.chip.semaphores[number] == stuck_at else None
    return None


def _semaphore(load: LoadImmediate) -> tuple[int, int]:
    return load.immediate & 15, -1 if load.immediate & isa.SEMAPHORE_DECREMENT else 1


def _reads(instruction: Alu) -> list[Action]:
    """Put the values of the I/O reads and of the small immediate on muxes A and B."""
    getters: dict[int, Getter] = {
        Mux.A if file == "a" else Mux.B: reader(file, address)
        for file, address in effects.sources(instruction)
        if address >= FILE_REGISTERS
    }
    if instruction.sig == Signal.SMALL_IMMEDIATE:
        immediate = splat(isa.SMALL_IMMEDIATES[instruction.raddr_b])
        getters[Mux.B] = lambda qpu: immediate
    return [partial(_latch, int(mux), get) for mux, get in getters.items()]


def _latch(mux: int, get: Getter, qpu: Qpu) -> None:
    qpu.registers[mux] = get(qpu)


def _slot(instruction: Alu, mux: int) -> int:
    """Return where in `Qpu.registers` a mux finds its value."""
    if mux == Mux.A and instruction.raddr_a < FILE_REGISTERS:
        return FILE_START["a"] + instruction.raddr_a
    small_immediate = instruction.sig == Signal.SMALL_IMMEDIATE
    if mux == Mux.B and instruction.raddr_b < FILE_REGISTERS and not small_immediate:
        return FILE_START["b"] + instruction.raddr_b
    return mux


def _apply(
    instruction: Alu,
    muxes: tuple[int, ...],
    function: Callable[[Vector, Vector], NDArray[T]],
    as_float: bool,
) -> Callable[[Qpu], NDArray[T]]:
    """Return a function of the operands as a function of the QPU."""
    a, b = _slot(instruction, muxes[0]), _slot(instruction, muxes[-1])
    unpacked = Mux.R4 if instruction.pm else Mux.A
    if not instruction.unpack or unpacked not in muxes:
        return lambda qpu: function(qpu.registers[a], qpu.registers[b])
    unpack = partial(packing.unpack, instruction.unpack, as_float)
    unpack_a, unpack_b = muxes[0] == unpacked, muxes[-1] == unpacked

    def apply(qpu: Qpu) -> NDArray[T]:
        x, y = qpu.registers[a], qpu.registers[b]
        return function(unpack(x) if unpack_a else x, unpack(y) if unpack_b else y)

    return apply


def _rotated(instruction: Alu, get: Callable[[Qpu], NDArray[T]]) -> Callable[[Qpu], NDArray[T]]:
    if not effects.rotates(instruction):
        return get
    full = max(instruction.mul_a, instruction.mul_b) <= Mux.R3
    count = instruction.raddr_b - isa.ROTATE_BY_R5
    return lambda qpu: packing.rotate(get(qpu), count or int(qpu.registers[_R5][0]), full)


def _compute(instruction: Alu, other: bool) -> list[Action]:
    operations: dict[str, Operation | None] = {
        "add": alu.add_operations(other).get(instruction.op_add),
        "mul": alu.mul_operations(other).get(instruction.op_mul),
    }
    muxes = {"add": effects.add_operands(instruction), "mul": effects.mul_operands(instruction)}
    as_float = bool(instruction.pm) or any(
        operation and operation.takes_floats and Mux.A in muxes[name]
        for name, operation in operations.items()
    )

    def output(
        name: str, function: Callable[[Vector, Vector], NDArray[T]]
    ) -> Callable[[Qpu], NDArray[T]]:
        get = _apply(instruction, muxes[name], function, as_float)
        return _rotated(instruction, get) if name == "mul" else get

    writes: list[tuple[Getter, Setter]] = []
    for write in effects.destinations(instruction):
        operation = operations[write.alu]
        if operation is None:
            writes.append((lambda qpu: qpu.chip.garbage(), _setter(instruction, write)))
            continue
        function = operation.result
        sums = write.alu == "add" and instruction.op_add in (AddOp.ADD, AddOp.SUB)
        if sums and effects.packed(instruction, write):
            function = alu.saturating(instruction.op_add)
        writes.append(
            (output(write.alu, function), _setter(instruction, write, operation.gives_floats))
        )
    if not instruction.sf:
        return _commit(writes, None)

    name, cond = (
        ("add", instruction.cond_add) if operations["add"] else ("mul", instruction.cond_mul)
    )
    if (operation := operations[name]) is None:
        return _commit(writes, lambda qpu: qpu.flags.updated(cond, qpu.chip.garbage_flags()))
    result, carry = output(name, operation.result), output(name, operation.carry)
    return _commit(writes, lambda qpu: qpu.flags.updated(cond, Flags(result(qpu), carry(qpu))))


def _commit(
    writes: list[tuple[Getter, Setter]], flags: Callable[[Qpu], Flags] | None
) -> list[Action]:
    """Everything is computed before anything is written, and writes obey the old flags."""
    if flags is None and len(writes) <= 1:
        return [lambda qpu: put(qpu, get(qpu)) for get, put in writes]  # noqa: B023

    def commit(qpu: Qpu) -> None:
        new_flags = flags(qpu) if flags else qpu.flags
        for put, value in [(put, get(qpu)) for get, put in writes]:
            put(qpu, value)
        qpu.flags = new_flags

    return [commit]


def _setter(instruction: isa.Instruction, write: Destination, is_float: bool = False) -> Setter:
    _, file, address, cond = write
    pack: Callable[[Vector, Vector], Vector] | None = None
    if (code := effects.packed(instruction, write)) and not isinstance(instruction, Branch):
        colour = partial(packing.pack_colour, code)
        pack = colour if instruction.pm else partial(packing.pack_register, code, is_float)

    if address < FILE_REGISTERS or address in ACCUMULATORS:
        slot = FILE_START[file] + address if address < FILE_REGISTERS else address - Write.R0

        def put(qpu: Qpu, value: Vector) -> None:
            old = qpu.registers[slot]
            if pack:
                value = pack(value, old)
            qpu.registers[slot] = np.where(qpu.flags.mask(cond), value, old) if masked else value

        masked = cond != Cond.ALWAYS
        return put

    if address == Write.R5:
        send: Setter = partial(_replicate, LANE_NUMBERS & splat(12) if file == "a" else ZERO, cond)
    elif cond != Cond.ALWAYS:  # only the host interrupt gets here
        send = lambda qpu, value: qpu.interrupt_host(value * qpu.flags.mask(cond))  # noqa: E731
    else:
        send = writer(file, address)
    return (lambda qpu, value: send(qpu, pack(value, value))) if pack else send


def _replicate(leaders: Vector, cond: int, qpu: Qpu, value: Vector) -> None:
    """Write r5: each lane takes the value of its leader, and obeys its leader's flags."""
    value = value[leaders]
    if cond != Cond.ALWAYS:
        value = np.where(qpu.flags.mask(cond)[leaders], value, qpu.registers[_R5])
    qpu.registers[_R5] = value


def _signal(signal: int) -> list[Action]:
    if signal in TMU_POPS:
        return [partial(Qpu.pop_gather, tmu=signal - Signal.LOAD_TMU0)]
    return [_end] if signal == Signal.END else []


def _end(qpu: Qpu) -> None:
    qpu.jumps[qpu.executed + 3] = None


def _load(load: LoadImmediate) -> list[Action]:
    value = splat(load.immediate)
    if load.mode in (LoadMode.SIGNED_LANES, LoadMode.UNSIGNED_LANES):
        value = np.array(effects.lane_values(load)).astype(np.uint32)
    flags = Flags(value, ZERO != 0)
    actions = _commit(
        [(lambda qpu: value, _setter(load, write)) for write in effects.destinations(load)],
        (lambda qpu: qpu.flags.updated(load.cond_add, flags)) if load.sf else None,
    )
    if load.mode != LoadMode.SEMAPHORE:
        return actions
    number, change = _semaphore(load)

    def count(qpu: Qpu) -> None:
        qpu.chip.semaphores[number] += change

    return [count, *actions]


def _branch(branch: Branch) -> Action:
    links = [_setter(branch, write) for write in effects.destinations(branch)]

    def act(qpu: Qpu) -> None:
        if not qpu.flags.branches(branch.cond):
            return
        start = qpu.chip.code_address
        link = start + (qpu.pc + 1 + isa.DELAY_SLOTS) * isa.INSTRUCTION_BYTES
        target = branch.immediate + (link if branch.rel else 0)
        if branch.reg:
            target += int(qpu.registers[FILE_START["a"] + branch.raddr_a][15])
        qpu.jumps[qpu.executed + 1 + isa.DELAY_SLOTS] = target & 0xFFFF_FFFF
        for put in links:
            put(qpu, splat(link))
        if branch.raddr_a & 1:  # that bit is also sf
            qpu.flags = qpu.chip.garbage_flags()

    return act
