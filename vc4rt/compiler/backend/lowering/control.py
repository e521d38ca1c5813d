"""Turns any control flow into one path that all lanes follow, under masks.

Blocks run in topological order, each for the lanes that wait for it. A branch adds its lanes to
those waiting for each target. A loop repeats while any lane waits for one of its headers. A costly
stretch is skipped when no lane wants it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import reduce
from typing import Literal

from vc4rt.compiler.backend.analysis.accesses import accesses_of
from vc4rt.compiler.backend.analysis.uniformity import Uniformity
from vc4rt.compiler.backend.ir import Value
from vc4rt.compiler.backend.lowering import integers
from vc4rt.compiler.backend.lowering.causes import cause_of
from vc4rt.compiler.backend.lowering.instructions import Instructions
from vc4rt.compiler.backend.lowering.integers import Limbs
from vc4rt.compiler.backend.lowering.lanes import Lanes, Variable, waiting
from vc4rt.compiler.llvm.flow import Flow, Loop, Node
from vc4rt.compiler.llvm.module import Block, Instruction, UnsupportedError
from vc4rt.compiler.llvm.types import Type
from vc4rt.qpu.origins import Cause

_SKIP_THRESHOLD = 16  # LLVM instructions; a skip costs about five of the QPU's


class ControlFlow:
    RESULT = Variable("kept", "return")  # of a subroutine

    def __init__(
        self,
        lanes: Lanes,
        flow: Flow,
        uniformity: Uniformity,
        values: dict[str, Limbs],
        private_changes: Callable[[Loop], Iterable[Variable]],
        yielding: frozenset[Loop] = frozenset(),
    ) -> None:
        self._yielding = yielding
        self._lanes = lanes
        self._b = lanes.b
        self._flow = flow
        self._uniformity = uniformity
        self._values = values
        self._private_changes = private_changes
        self.block = flow.top.headers[0]
        self._costs: dict[Node, int] = {}
        # Lanes that have left a loop go on computing with the others. So a value that is wanted
        # after the loop is also kept in a variable, which only running lanes set.
        self._kept: set[str] = set()
        self._kept_by: dict[Loop, list[Variable]] = {loop: [] for loop in flow.loops}
        for name, type_, user in self._uses():
            if self._is_kept_for(name, user):
                self._kept.add(name)
                for loop in flow.loops_left(flow.defined_in[name], user):
                    self._kept_by[loop] += variables_of("kept", name, type_)

    def lookup(self, name: str, type_: Type) -> Limbs:
        if name in self._kept and self._is_kept_for(name, self.block):
            return [self._lanes.get(variable) for variable in variables_of("kept", name, type_)]
        if name not in self._values:
            raise UnsupportedError(f"the use of {name[1:]}, an undefined or writable global,")
        return self._values[name]

    def lower(self, instructions: Instructions) -> None:
        self._instructions = instructions
        self._run(self._flow.top.roots[0], self._lanes.mask)

    def _uses(self) -> Iterator[tuple[str, Type, str]]:
        for name, block in self._flow.blocks.items():
            for made in (*block.phis, *block.body):
                for index, operand in enumerate(made.operands):
                    user = made.blocks[index] if made.opcode == "phi" else name
                    if isinstance(operand.value, str) and user in self._flow.blocks:
                        yield operand.value, operand.type, user

    def _is_kept_for(self, name: str, user: str) -> bool:
        source = self._flow.defined_in.get(name)
        return source is not None and self._uniformity.diverges(source, user)

    def _cost(self, node: Node) -> int:
        if node not in self._costs:
            self._costs[node] = self._find_cost(node)
        return self._costs[node]

    def _find_cost(self, node: Node) -> int:
        """Memory and loops always count as costly: they must never run with no lane at all."""
        if isinstance(node.content, Loop):
            return _SKIP_THRESHOLD
        cost = 0
        for made in node.content.body[:-1]:
            if any(accesses_of(made)) or made.callee or made.detail in ("barrier", "printf"):
                return _SKIP_THRESHOLD
            cost += (made.type.count or 1) * (16 if made.opcode.endswith(("div", "rem")) else 1)
        for inner in node.dominated if cost < _SKIP_THRESHOLD else ():
            cost += self._cost(inner)
        return cost

    def _run(self, node: Node, known_mask: Value | None, mask_if_run: Value | None = None) -> None:
        """Lower a node and all that it dominates."""
        lanes, b, content = self._lanes, self._b, node.content
        entries = content.headers if isinstance(content, Loop) else [content.name]
        masks = [lanes.take(waiting(entry)) for entry in entries]
        mask = known_mask or reduce(lambda x, y: b("or", x, y), masks)
        if isinstance(content, Block):
            self._take_phis(content)
        with ExitStack() as stack:
            if not known_mask and self._cost(node) >= _SKIP_THRESHOLD:
                stack.enter_context(lanes.skipping_unless(mask))
                mask = mask_if_run or mask
            if isinstance(content, Block):
                self._run_block(content, mask)
            else:
                self._run_loop(content, mask, masks if len(masks) > 1 else [mask])
            for inner in node.dominated:
                together = self._is_entered_by_all_or_none(inner.content, node)
                self._run(inner, mask if inner.inevitable else None, mask if together else None)

    def _is_entered_by_all_or_none(self, content: Block | Loop, dominator: Node) -> bool:
        """Whether the only way here is a uniform branch at the end of the dominator."""
        inside = content.blocks if isinstance(content, Loop) else {content.name: content}
        sources = [s for name in inside for s in self._flow.predecessors[name] if s not in inside]
        above = dominator.content
        return (
            isinstance(above, Block)
            and sources == [above.name]
            and all(self._uniformity.is_uniform(o, above.name) for o in above.body[-1].operands)
        )

    def _take_phis(self, block: Block) -> None:
        for phi in block.phis:
            variables = variables_of("phi", phi.name, phi.type)
            self._values[phi.name] = [self._lanes.take(variable) for variable in variables]

    def _run_block(self, block: Block, mask: Value) -> None:
        lanes = self._lanes
        self.block, lanes.mask = block.name, mask
        for made in (*block.phis, *block.body[:-1]):
            self._b.move_to(made.location)
            if made.opcode not in ("phi", "alloca"):
                try:
                    with self._b.because(cause_of(made)):
                        self._values[made.name] = self._instructions.lower(made)
                except UnsupportedError as error:
                    raise UnsupportedError(str(error), made.location) from None
            if made.name in self._kept:
                variables = variables_of("kept", made.name, made.type)
                for variable, limb in zip(variables, self._values[made.name], strict=True):
                    lanes.assign(variable, limb)
        loop = self._flow.loop_of[block.name]
        self._b.move_to(block.body[-1].location)
        if block.body[-1].opcode == "ret":
            for result in block.body[-1].operands:
                lanes.assign(self.RESULT, self._instructions.value(result)[0])
            return
        if self._uniformity.latch(loop) == block.name:
            self._set_phis(loop.headers[0])
            return
        for target, taken in self._targets(block.body[-1]).items():
            self._go_to(target, taken)

    def _targets(self, branch: Instruction) -> dict[str, Value]:
        """Return the test for going to each of a terminator's targets."""
        b = self._b
        if not branch.operands:
            return dict.fromkeys(branch.blocks, b.true)
        selector = self._instructions.value(branch.operands[0])
        tests = [selector[0], b.negate(selector[0])]
        if branch.opcode == "switch":
            bits = branch.operands[0].type.bits
            tests = [
                integers.equal(b, selector, integers.constant(b, n, bits)) for n in branch.indices
            ]
            tests.insert(0, b.negate(reduce(lambda x, y: b("or", x, y), tests, b.false)))
        targets = dict.fromkeys(branch.blocks, b.false)
        for target, test in zip(branch.blocks, tests, strict=True):
            targets[target] = b("or", targets[target], test)
        return targets

    def _go_to(self, target: str, taken: Value) -> None:
        lanes, key = self._lanes, waiting(target)
        lanes.variables[key] = self._b("or", lanes.get(key), self._b("and", lanes.mask, taken))
        self._set_phis(target)

    def _set_phis(self, target: str) -> None:
        # All running lanes set them: one that goes elsewhere now sets them again as it enters.
        for phi in self._flow.blocks[target].phis:
            incoming = phi.operands[phi.blocks.index(self.block)]
            limbs = self._instructions.value(incoming)
            for variable, limb in zip(variables_of("phi", phi.name, phi.type), limbs, strict=True):
                self._lanes.assign(variable, limb)

    def _run_loop(self, loop: Loop, mask: Value, header_masks: list[Value]) -> None:
        lanes, b = self._lanes, self._b
        latch, exits = self._uniformity.latch(loop), [target for _, target in loop.exits()]
        changed = [*self._kept_by[loop], *self._private_changes(loop)]
        for name in loop.headers if latch else loop.headers + exits:
            changed += [] if latch else [waiting(name)]
            for phi in self._flow.blocks[name].phis:
                changed += variables_of("phi", phi.name, phi.type)
        if not latch:
            lanes.variables.update(zip(map(waiting, loop.headers), header_masks, strict=True))

        with lanes.repeating(changed) as repeat:
            for root in loop.roots:
                self._run_root(loop, root, mask if latch else None)
            if latch:
                self.block = latch
                repeat.condition = self._targets(loop.blocks[latch].body[-1])[loop.headers[0]]
            else:
                again = (lanes.get(waiting(header)) for header in loop.headers)
                repeat.condition = reduce(lambda x, y: b("or", x, y), again)
            if loop in self._yielding:
                with lanes.skipping_unless(repeat.condition), b.because(Cause.BARRIER):
                    b.effect("barrier")

        for header in loop.headers:
            lanes.take(waiting(header))
            self._forget_phis(header)
        if latch:
            lanes.mask = mask
            self._go_to(exits[0], b.true)

    def _run_root(self, loop: Loop, root: Node, mask: Value | None) -> None:
        if len(loop.headers) == 1:  # then some lane waits for it, or the loop would have ended
            mask = mask or self._lanes.get(waiting(loop.headers[0]))
        self._run(root, mask)

    def _forget_phis(self, header: str) -> None:
        for phi in self._flow.blocks[header].phis:
            for variable in variables_of("phi", phi.name, phi.type):
                self._lanes.take(variable)


def variables_of(kind: Literal["phi", "kept"], name: str, type_: Type) -> list[Variable]:
    return [Variable(kind, name, index, bits) for index, (_, bits) in enumerate(type_.limbs)]
