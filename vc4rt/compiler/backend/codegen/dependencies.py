"""The order that a region's operations must keep: registers, flags and queues alike.

A branch is a *fence* at the point where it takes effect, after its delay slots. It reads what is
live at its target. Whatever else has no side effect may cross it, in either direction.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.machine import (
    LINK,
    MUTEX,
    R4,
    R5,
    READ_SETUP,
    SFUS,
    TMUS,
    UNIFORMS_ADDRESS,
    VPM,
    Op,
    Port,
    Reg,
)
from vc4rt.qpu.isa import DELAY_SLOTS, TMU_DEPTH, Cond

# Latencies count instructions. Sections are those of Broadcom's guide.
TMU_LATENCY = 9  # when its cache has the line
_SFU_LATENCY = _UNIFORMS_LATENCY = 3  # section 3, "Summary of Instruction Restrictions"
_FILE_LATENCY = _ROTATE_LATENCY = 2  # the same: before a register file is read, or a value rotated
_VPM_READ_LATENCY = 4  # section 7, "VPM and VCD"
_FLAGS, _PERIPHERALS = "flags", "peripherals"
_URGENT = 1000  # the priority of releasing the mutex, for which all QPUs may be waiting


@dataclass(eq=False)
class Web:
    """One value of a register: a full write, the partial writes over it, and their readers."""

    reg: Reg
    local: bool = False  # it starts and ends in this region, so it may move to an accumulator
    users: list[Task] = field(default_factory=list)
    accumulator: int | None = None
    written: int = -2  # the cycle of its latest write


@dataclass(eq=False)
class Task:
    op: Op
    index: int
    dst: Web | None = None
    srcs: list[Web | Port | int] = field(default_factory=list)
    followers: list[tuple[Task, int]] = field(default_factory=list)  # with the least distance
    waiting: int = 0  # for so many others
    earliest: int = 0
    priority: int = 0  # the longest path from here to the end of the region
    peripheral: bool = False
    fence: bool = False
    request: Task | None = None  # of a pop
    cycle: int | None = None


def tasks_of(ops: list[Op], exits: dict[Op, set[Reg]], live_out: set[Reg]) -> list[Task]:
    """``exits`` holds what is live at the target of each branch."""
    tasks = _webs(ops, exits, live_out)
    for port in (R4, R5):
        if forwarded := _forward(tasks, port):
            tasks = _webs(forwarded, exits, live_out)
    _connect(tasks, exits)
    highest = 0
    for task in reversed(tasks):
        # Nothing from past a fence may delay it.
        task.priority = highest if task.fence else _URGENT * (task.op.dst is MUTEX)
        for follower, distance in task.followers:
            if follower.request is task:
                distance = TMU_LATENCY
            elif (
                task.dst
                and task.dst in follower.srcs
                and (not task.dst.local or follower.op.rotation)
            ):
                distance = _FILE_LATENCY
            task.priority = max(task.priority, follower.priority + distance)
        highest = max(highest, task.priority)
    return tasks


def _webs(ops: list[Op], exits: dict[Op, set[Reg]], live_out: set[Reg]) -> list[Task]:
    current: dict[Reg, Web] = {}
    tasks: list[Task] = []

    def use(reg: Reg, task: Task) -> Web:
        web = current.get(reg) or current.setdefault(reg, Web(reg))
        web.users.append(task)
        return web

    def keep_in_file(live: set[Reg]) -> None:
        for reg in live & current.keys():
            current[reg].local = False

    for op in ops:
        task = Task(op, len(tasks), fence=op.opcode.ends_block)
        if task.fence:
            keep_in_file(exits.get(op, set()))
            tasks.append(task)
            continue
        task.srcs = [use(src, task) if isinstance(src, Reg) else src for src in op.srcs]
        if op.opcode.unpack:
            keep_in_file({src for src in op.srcs if isinstance(src, Reg)})
        if isinstance(op.dst, Reg):
            if op.cond == Cond.ALWAYS:
                current[op.dst] = Web(op.dst, local=True)
            if op.opcode is opcodes.UNDEF:
                continue
            task.dst = use(op.dst, task)
        tasks.append(task)
    keep_in_file(live_out)
    return tasks


def _forward(tasks: list[Task], port: Port) -> list[Op] | None:
    """Read r4 or r5 itself, and not a copy, where it lasts until the copy's last use."""
    ops: list[Op | None] = [task.op for task in tasks]
    overwritten = len(tasks)
    for task in reversed(tasks):
        web, op = task.dst, task.op
        if op.dst is port or (port is R4 and op.dst in SFUS.values()):
            overwritten = task.index
        elif op.is_copy and op.srcs == [port] and web and web.local:
            users = web.users[1:]
            if all(
                u.index <= overwritten and u.dst is not web and not u.op.rotation for u in users
            ):
                ops[task.index] = None
                for user in users:
                    srcs = [
                        port if s is web else o
                        for s, o in zip(user.srcs, (ops[user.index] or user.op).srcs, strict=True)
                    ]
                    ops[user.index] = replace(user.op, srcs=srcs)
    return list(filter(None, ops)) if None in ops else None


def _connect(tasks: list[Task], exits: dict[Op, set[Reg]]) -> None:
    writer: dict[Hashable, Task] = {}
    readers: dict[Hashable, list[Task]] = defaultdict(list)
    requests: dict[Port, list[Task]] = defaultdict(list)
    pops: dict[Port, list[Task]] = defaultdict(list)
    before_lock = 0

    def after(earlier: Task | None, distance: int) -> None:
        if earlier and earlier is not task:
            earlier.followers.append((task, distance))
            task.waiting += 1

    def latency(resource: Hashable) -> int:
        before = writer[resource].op if resource in writer else op
        if resource is R4 and before.dst is not R4:
            return _SFU_LATENCY
        if before.dst is UNIFORMS_ADDRESS and resource == UNIFORMS_ADDRESS.queue:
            return _UNIFORMS_LATENCY
        if before.dst is READ_SETUP and VPM in op.srcs and resource == VPM.queue:
            return _VPM_READ_LATENCY
        return 1

    def read(resource: Hashable, distance: int = 1) -> None:
        after(writer.get(resource), max(distance, latency(resource)))
        readers[resource].append(task)

    def write(resource: Hashable) -> None:
        after(writer.get(resource), latency(resource))
        for reader in readers.pop(resource, ()):
            after(reader, int(task.fence))  # an instruction reads before it writes
        writer[resource] = task

    for task in tasks:
        op = task.op
        if task.fence:
            after(writer.get(_PERIPHERALS), DELAY_SLOTS)
            write(_PERIPHERALS)
            read(_FLAGS, 1 + DELAY_SLOTS * (op.opcode is opcodes.BRANCH and op.falls_through))
            read(LINK, _FILE_LATENCY + DELAY_SLOTS if op.opcode is opcodes.RETURN else 1)
            for resource in (R4, R5, *exits.get(op, ())):
                read(resource)
            for earlier in tasks if task is tasks[-1] else ():
                after(earlier, 1)
            continue
        for src in op.srcs:
            if isinstance(src, Reg) or src in (R4, R5):
                read(src, _ROTATE_LATENCY if src is R5 and op.rotation else 1)
        if op.cond != Cond.ALWAYS:
            read(_FLAGS)
        if op.sets_flags:
            write(_FLAGS)
        if isinstance(op.dst, Reg) or op.dst in (R4, R5):
            write(op.dst)
        elif op.dst in SFUS.values():
            write(R4)
        queues = [
            port.queue for port in (op.dst, *op.srcs) if isinstance(port, Port) and port.queue
        ]
        queues += [VPM.queue] * (op.opcode is opcodes.SEMAPHORE)
        for queue in queues:
            write(queue)
        task.peripheral = bool(queues) or op.opcode is opcodes.POP
        if task.peripheral:
            after(writer.get(_PERIPHERALS), 0)
            readers[_PERIPHERALS].append(task)

        if isinstance(op.dst, Port) and op.dst in TMUS:
            if len(requests[op.dst]) >= TMU_DEPTH:
                after(pops[op.dst][len(requests[op.dst]) - TMU_DEPTH], 1)
            requests[op.dst].append(task)
            after(writer.get(VPM.queue) if op.after_stores else None, 1)
        elif op.tmu:
            task.request = requests[op.tmu][len(pops[op.tmu])]
            after(task.request, 1)
            pops[op.tmu].append(task)
        elif MUTEX in op.srcs:
            # All QPUs wait while one holds the mutex, so it first does all that it can. That
            # also completes every load before a store can change what it reads.
            for earlier in tasks[before_lock : task.index]:
                after(earlier, 0)
            before_lock = task.index
