"""List scheduling of one region: pairs the two ALUs, hides latencies and uses the accumulators.

Every value arrives with a physical register. One that stays within the region moves to r0, r1
or r2 if one is free when it is made. r3 is kept for operands that cannot be read where they are.
"""

from __future__ import annotations

from bisect import insort
from collections import deque

from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.bundle import (
    ACCUMULATOR,
    EITHER,
    IMMEDIATE,
    NOWHERE,
    Bundle,
    Half,
    Place,
    readable_together,
)
from vc4rt.compiler.backend.codegen.dependencies import TMU_LATENCY, Task, Web
from vc4rt.compiler.backend.codegen.machine import FILE_SIZE, R4, R5, Op, Port, Reg
from vc4rt.qpu.isa import DELAY_SLOTS, Mux
from vc4rt.qpu.origins import UNKNOWN

_WINDOW = 64  # operations past the oldest one left; it keeps the time linear
_TRIES = 10  # candidates for each instruction
_NEAR = 8  # operations; a value used for longer than this would hog an accumulator
_NEAR_PER_USE = 2  # more, for each of its uses
_ADJACENT = 3  # operations; a use this close will probably be ready next
_ACCUMULATORS = 3  # r0 to r2
_LONG_AGO = -2  # a cycle too early to cause a hazard
_R3 = Place(ACCUMULATOR, Mux.R3)


def place_of(reg: Reg) -> Place:
    assert reg.physical is not None
    return Place(*divmod(reg.physical, FILE_SIZE))


def schedule(tasks: list[Task], just_written: set[Place]) -> list[Bundle | Op]:
    """``just_written`` is what the instruction before the region wrote."""
    items: list[Bundle | Op] = [*_Scheduler(tasks, just_written).run()]
    for task in reversed(tasks):
        if task.fence and task.cycle is not None:
            items.insert(task.cycle - DELAY_SLOTS, task.op)
    origin = next((item.origin for item in items if item.origin), UNKNOWN)
    for item in items:  # a nop belongs to what it waits behind
        item.origin = origin = item.origin or origin
    return items


class _Scheduler:
    def __init__(self, tasks: list[Task], just_written: set[Place]) -> None:
        self._tasks = tasks
        self._unreadable = just_written
        self._bundles: list[Bundle] = []
        self._admitted = 0  # the tasks before this one have come into the window
        self._ready: list[Task] = []  # the most urgent first
        self._fence: Task | None = None  # one that is ready
        self._held: list[Web | None] = [None] * _ACCUMULATORS  # by the accumulators
        self._left: dict[Web, int] = {}  # uses of each value in an accumulator
        self._in_r3: Web | Port | None = None
        self._r3_written = _LONG_AGO
        self._r3_for: Task | None = None  # which has yet to read it
        self._rotations = deque(task for task in tasks if task.op.rotation)  # still to come
        self._stalled = 0  # cycles that pops have probably waited so far
        self._arrival: dict[Task | None, int] = {}  # of each request's result

    @property
    def _cycle(self) -> int:
        return len(self._bundles)

    def run(self) -> list[Bundle]:
        tasks, oldest = self._tasks, 0
        while oldest < len(tasks):
            for task in tasks[self._admitted : oldest + _WINDOW]:
                self._admitted += 1
                self._offer(task)
            if self._fence and max(self._fence.earliest, DELAY_SLOTS) <= self._cycle:
                fence, self._fence = self._fence, None
                self._issue(fence)
            else:
                bundle, refused = Bundle(), set[Task]()
                while not bundle.full and (chosen := self._fill(bundle, refused)):
                    self._ready.remove(chosen)
                    self._issue(chosen)
                self._prepare_rotation(bundle)
                self._unreadable = bundle.files_written()
                self._bundles.append(bundle)
            while oldest < len(tasks) and tasks[oldest].cycle is not None:
                oldest += 1
        return self._bundles

    def _offer(self, task: Task) -> None:
        if task.waiting or task.index >= self._admitted:
            return
        if task.fence:
            self._fence = task
        else:
            insort(self._ready, task, key=lambda task: (-task.priority, task.index))

    def _issue(self, task: Task) -> None:
        task.cycle = cycle = self._cycle
        for follower, distance in task.followers:
            follower.earliest = max(follower.earliest, cycle + distance)
            follower.waiting -= 1
            self._offer(follower)

    def _fill(self, bundle: Bundle, refused: set[Task]) -> Task | None:
        """Put the most urgent task that fits into the bundle."""
        ready, cycle = self._ready, self._cycle
        only_pops = all(task.request for task in ready)
        now = cycle + self._stalled
        due = [
            task
            for task in ([self._r3_for, *ready] if self._r3_for else ready)
            if task.earliest <= cycle
            and task not in refused
            and bundle.has_room_for(task.op)
            and (only_pops or self._arrival.get(task.request, 0) <= now)
        ]
        for task in due[:_TRIES]:
            if self._place(bundle, task):
                self._stalled += max(self._arrival.get(task.request, 0) - now, 0)
                self._arrival[task] = now + TMU_LATENCY
                return task
            refused.add(task)
        return None

    def _place(self, bundle: Bundle, task: Task) -> bool:
        op = task.op
        operands = task.srcs[:1] if op.rotation else task.srcs
        srcs = [self._source(operand) for operand in operands]
        if op.opcode.unpack:  # even if r3 has a copy
            srcs = [place_of(reg) for reg in op.srcs if isinstance(reg, Reg)]
        if any(src in self._unreadable for src in srcs):
            return False
        if op.rotation and srcs[0].where == ACCUMULATOR and srcs[0].number <= Mux.R3:
            written = operands[0].written if isinstance(operands[0], Web) else 0
            if (self._r3_written if srcs[0] == _R3 else written) >= self._cycle - 1:
                return False
        elif op.rotation or not readable_together(srcs):
            index = srcs[0].where == IMMEDIATE
            self._move_to_r3(bundle, task, operands[index], srcs[index])
            return False
        if _R3 in srcs and self._r3_written == self._cycle:
            return False

        web, taken = task.dst, self._accumulator_for(task)
        if isinstance(op.dst, Port):
            dst = Place(EITHER if op.dst.file is None else op.dst.file, op.dst.address)
        elif web is None:
            dst = NOWHERE
        else:
            dst = place_of(web.reg) if taken is None else Place(ACCUMULATOR, taken)
        if not bundle.add(Half(op, dst, srcs), task.peripheral):
            return False

        if web and taken is not None and web.accumulator is None:
            self._left[web] = len(web.users)
        for used in (*task.srcs, web):
            if isinstance(used, Web) and used in self._left:
                self._left[used] -= 1
        if web:
            web.accumulator, web.written = taken, self._cycle
            if taken is not None:
                self._held[taken] = web
            if self._in_r3 is web:
                self._in_r3 = None
        if self._r3_for is task:
            self._r3_for = None
        return True

    def _source(self, operand: Web | Port | int) -> Place:
        if isinstance(operand, int):
            return Place(IMMEDIATE, operand)
        if operand is self._in_r3:
            return _R3
        if isinstance(operand, Web):
            return (
                place_of(operand.reg)
                if operand.accumulator is None
                else Place(ACCUMULATOR, operand.accumulator)
            )
        if operand in (R4, R5):
            return Place(ACCUMULATOR, Mux.R4 if operand is R4 else Mux.R5)
        return Place(EITHER if operand.file is None else operand.file, operand.address)

    def _move_to_r3(
        self, bundle: Bundle, task: Task, operand: Web | Port | int, src: Place
    ) -> None:
        assert not isinstance(operand, int)
        move = Half(Op(opcodes.MOV, origin=task.op.origin), _R3, [src])
        if self._r3_for is None and bundle.add(move, peripheral=False):
            self._in_r3, self._r3_for, self._r3_written = operand, task, self._cycle

    def _prepare_rotation(self, bundle: Bundle) -> None:
        """Use a spare ALU to put the next rotation's operand in r3, before that is ready to go."""
        while self._rotations and self._rotations[0].cycle is not None:
            self._rotations.popleft()
        if not self._rotations or self._r3_for or self._r3_written == self._cycle:
            return
        task = self._rotations[0]
        web = task.srcs[0]
        if not isinstance(web, Web) or task.index >= self._admitted or web.written >= self._cycle:
            return
        made = all(user.cycle is not None for user in web.users if user.dst is web)
        src = self._source(web)
        if made and src.where != ACCUMULATOR and src not in self._unreadable:
            move = Half(Op(opcodes.MOV, origin=task.op.origin), _R3, [src])
            if bundle.add(move, peripheral=False):
                self._in_r3, self._r3_written = web, self._cycle

    def _accumulator_for(self, task: Task) -> int | None:
        web = task.dst
        if web is None or not web.local or web.users[0] is not task:
            return web.accumulator if web else None
        # One whose last use is this very operation is free too.
        free = [
            number
            for number, held in enumerate(self._held)
            if held is None
            or (self._left[held] == task.srcs.count(held) and held.written < self._cycle)
        ]
        if not free or len(web.users) == 1:
            return None
        dense = web.users[-1].index - task.index <= _NEAR + _NEAR_PER_USE * len(web.users)
        soon = web.users[1].waiting <= 1 + (web.users[1].index - task.index <= _ADJACENT)
        rotated = any(user.op.rotation for user in web.users) and (dense or len(free) > 2)
        return free[0] if rotated or (dense and (soon or len(free) > 1)) else None
