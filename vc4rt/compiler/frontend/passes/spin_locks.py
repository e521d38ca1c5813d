"""Let a lane that has taken a spin lock release it before the other lanes try again.

Lanes that leave a loop wait for the rest, so the lock's holder would never reach the release.
Careful programs release inside the loop, but the optimiser moves that code out again. This pass
makes the code from the loop's exit to the release a part of the loop. Each work-item still does the
same things in the same order. The method is that of ElTantawy and Aamodt, "MIMD synchronization on
SIMT architectures" (MICRO 2016).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from vc4rt.compiler.frontend.passes.barrier_loops import blocks_with_barriers
from vc4rt.compiler.llvm.editing import Editor, closure, constant, definitions, jump, redirect
from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.module import Block, Function, Instruction, Module, Operand
from vc4rt.compiler.llvm.types import INT, POINTER, Type
from vc4rt.compiler.primitives import ATOMICS
from vc4rt.signature import AddressSpace

_DERIVING = ("getelementptr", "phi", "select", "bitcast", "freeze")


def move_releases_inside(module: Module) -> bool:
    """Return whether there were any. If so, values are left in allocas, for SROA to take out."""
    moved = False
    for function in module.definitions:
        if any(map(_polls, function.instructions())) and (locks := _Finder(function).locks()):
            editor = Editor(function)
            _isolate(editor, {release for _, releases in locks for release in releases})
            _demote_values(editor)
            for poll, releases in reversed(locks):
                _extend_loop(editor, poll, releases)
            moved = True
    return moved


def _is_atomic(made: Instruction) -> bool:
    return made.opcode in ("atomicrmw", "cmpxchg") or made.detail in ATOMICS


def _polls(made: Instruction) -> bool:
    """Whether this can see what another work-item has just written."""
    if made.opcode == "load" and made.flags & {"volatile", "atomic"}:
        return made.operands[0].type.space != AddressSpace.PRIVATE
    return _is_atomic(made)


class _Finder:
    def __init__(self, function: Function) -> None:
        self._flow, self._made_by = Flow(function), definitions(function)
        self._waiting = blocks_with_barriers(function)

    def locks(self) -> list[tuple[Instruction, set[Instruction]]]:
        """Return the poll of each spinning loop, with the writes after it that could end it."""
        found = []
        for loop in self._flow.loops:
            for poll in self._spinning_polls(loop):
                word = self._roots(poll.operands[0])
                after = _after(self._flow, loop, set())
                code = (made for name in after for made in self._flow.blocks[name].body)
                if releases := {made for made in code if word & self._written(made)}:
                    found.append((poll, releases))
        return found

    def _spinning_polls(self, loop: Loop) -> Iterator[Instruction]:
        """Yield the polls that decide whether the loop ends, and ask the same on every turn.

        A lock-free update asks for the value that it has just seen, and some lane always succeeds.
        """
        if not self._waiting.isdisjoint(loop.blocks):
            return
        exits = [loop.blocks[source].body[-1] for source, _ in loop.exits()]
        changing = {phi for header in loop.headers for phi in loop.blocks[header].phis}
        for made in sorted(filter(_polls, self._sources(loop, exits)), key=lambda made: made.name):
            if self._flow.loop_of[self._flow.defined_in[made.name]] is loop:
                asked = made.operands[: 2 if "cmpxchg" in made.detail + made.opcode else 1]
                sources = self._sources(loop, [Instruction("", operands=asked)])
                word = self._roots(made.operands[0])
                reads = (each for each in sources if each.opcode == "load" or _is_atomic(each))
                rereads = any(word & self._roots(each.operands[0]) for each in reads)
                if sources.isdisjoint(changing) and not (rereads and len(asked) > 1):
                    yield made

    def _sources(self, loop: Loop, users: list[Instruction]) -> set[Instruction]:
        """Return the loop's instructions on whose values the users depend."""
        branches = [block.body[-1] for block in loop.blocks.values()]

        def step(made: Instruction) -> Iterable[Instruction]:
            home = self._flow.defined_in
            inputs = [self._made_by[name] for name in made.names() if home.get(name) in loop.blocks]
            merges = made.opcode == "phi" and home[made.name] not in loop.headers
            return inputs + branches * merges

        return closure(users, step)

    def _written(self, made: Instruction) -> set[object]:
        if made.opcode == "store":
            return self._roots(made.operands[1])
        return self._roots(made.operands[0]) if _is_atomic(made) else set()

    def _roots(self, pointer: Operand) -> set[object]:
        """Return the arguments and variables that a pointer may point into."""

        def bases(value: object) -> list[object]:
            made = value if isinstance(value, Instruction) else self._made_by.get(value)
            operands = made.operands if made and made.opcode in _DERIVING else []
            return [operand.value for operand in operands if operand.type.kind == "pointer"]

        start: list[object] = [pointer.value]
        return {value for value in closure(start, bases) if not bases(value)}


def _after(flow: Flow, loop: Loop, waiting: set[str]) -> set[str]:
    """Return the blocks that follow a loop in one turn of its parent, with no barrier between."""
    parent = loop.parent or flow.top
    allowed = parent.blocks.keys() - parent.headers - loop.blocks.keys()

    def onward(name: str) -> set[str]:
        return allowed.intersection(flow.blocks[name].successors)

    after = closure(loop.blocks, onward) & allowed
    return after - closure(after & waiting, onward)


def _isolate(editor: Editor, releases: set[Instruction]) -> None:
    """End a block after each release, so that no more code than is needed joins the loop."""
    for block in list(editor.function.blocks.values()):
        for index in reversed(range(len(block.body) - 1)):
            if block.body[index] in releases:
                editor.split(block, index + 1)


def _variable(editor: Editor, type_: Type) -> Operand:
    made = Instruction("alloca", POINTER, name=editor.name(), element=type_)
    next(iter(editor.function.blocks.values())).body.insert(0, made)
    return made.result


def _demote_values(editor: Editor) -> None:
    """Pass every value between blocks through a variable, so that edges can change freely."""
    blocks = editor.function.blocks
    for block in blocks.values():
        for phi in block.phis:
            variable = _variable(editor, phi.type)
            for source, value in dict(zip(phi.blocks, phi.operands, strict=True)).items():
                editor.store(value, variable)
                blocks[source].body[-1:-1] = editor.take()
            block.body.insert(block.phis.index(phi), _load_as(phi, variable))
        block.phis = []
    _, *others = blocks.values()  # the entry comes before every block, whatever the edges
    home = {made.name: block for block in others for made in block.body if made.name}
    variables: dict[str, Operand] = {}
    for block in others:
        body = []
        for made in block.body:
            for index, operand in enumerate(made.operands):
                if isinstance(name := operand.value, str) and home.get(name, block) is not block:
                    variables[name] = variables.get(name) or _variable(editor, operand.type)
                    made.operands[index] = editor.load(operand.type, variables[name])
            body += [*editor.take(), made]
        block.body = body
    for block in others:
        for made in block.body:
            if made.name in variables:
                editor.store(made.result, variables[made.name])
        block.body[-1:-1] = editor.take()


def _load_as(phi: Instruction, variable: Operand) -> Instruction:
    return Instruction("load", phi.type, [variable], phi.name, element=phi.type)


def _extend_loop(editor: Editor, poll: Instruction, releases: set[Instruction]) -> None:
    """Send the loop's back edges, and the ways on from the releases, through one new latch."""
    flow = Flow(editor.function)
    loop = flow.loop_of[flow.defined_in[poll.name]]
    after = _after(flow, loop, blocks_with_barriers(editor.function))
    releasing = {name for name in after if not releases.isdisjoint(flow.blocks[name].body)}
    if not releasing:
        return
    region = closure(releasing, lambda name: after.intersection(flow.predecessors[name]))
    region |= loop.blocks.keys()
    edges: list[tuple[Block, str]] = [
        (block, target)
        for block in flow.blocks.values()
        for target in block.successors
        if block.name in region and (target in loop.headers or target not in region)
    ]
    targets = list(dict.fromkeys(target for _, target in edges))
    way = _variable(editor, INT)
    switch = Instruction("switch", operands=[editor.load(INT, way)], blocks=targets)
    switch.indices = list(range(1, len(targets)))
    latch = editor.add_block(*editor.take(), switch)
    for block, target in edges:
        editor.store(constant(INT, targets.index(target)), way)
        redirect(block, target, editor.add_block(*editor.take(), jump(latch.name)).name)
