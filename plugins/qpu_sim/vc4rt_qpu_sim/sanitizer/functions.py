"""Translates one function: its control flow, its variables and its values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from vc4rt.compiler.frontend.checks import KERNEL_BODY
from vc4rt.compiler.llvm.flow import postorder
from vc4rt.compiler.llvm.module import (
    Block,
    Function,
    Instruction,
    Module,
    Operand,
    UnsupportedError,
)
from vc4rt.compiler.llvm.types import BOOL, Type
from vc4rt_qpu_sim.sanitizer import calls, operations
from vc4rt_qpu_sim.sanitizer.bytecode import Op, Space
from vc4rt_qpu_sim.sanitizer.emitter import Cells, Emitter, halves, scalars
from vc4rt_qpu_sim.sanitizer.objects import Objects
from vc4rt_qpu_sim.sanitizer.sites import Sites
from vc4rt_qpu_sim.sanitizer.usage import Usage, shuffle_mask, subscripts
from vc4rt_qpu_sim.sanitizer.values import Values

_TARGET, _OTHER_TARGET = 5, 6  # the fields b and c of an instruction


@dataclass(frozen=True)
class Callee:
    entry: int
    link: int  # the cell with the way back
    parameters: list[Cells]
    result: Cells
    sites: Sites


class Program(Protocol):
    module: Module
    emitter: Emitter
    objects: Objects

    def callee(self, function: Function, in_library: bool) -> Callee: ...

    def variable(self, name: str) -> int: ...


class FunctionTranslator:
    """A built-in function does not *use* an unset argument by branching on it.

    Its result becomes unset, as that of an operator would. That is what ``in_library`` is for.
    """

    def __init__(self, program: Program, function: Function, in_library: bool) -> None:
        self._program, self._function, self._in_library = program, function, in_library
        self._e = e = program.emitter
        self._usage = Usage(function)
        self._values = Values(e, self._usage)
        self._sites = Sites()
        self._link, self._taint, self._result = e.new(), e.new(), e.new_value(function.result)
        branches = any(len(block.successors) > 1 for block in function.blocks.values())
        self._taints = in_library and branches and len(self._result) == 1
        self._jumps: list[tuple[list[int], int, str]] = []  # an instruction, a field and a block
        self._subscripts: set[Instruction] = set()
        self._whole: dict[str, Type] = {}  # the variables in memory, by name

    def run(self) -> Callee:
        e, function, values = self._e, self._function, self._values
        for made in function.instructions():
            if callee := self._body_of(made):
                self._program.callee(callee, self._in_library)
        entry, parameters = len(e.code), [e.new_value(each.type) for each in function.arguments]
        if self._taints:
            e.copy(self._taint, e.constant(0), 1)
        for argument, cells in zip(function.arguments, parameters, strict=True):
            if type_ := argument.by_value:
                own = self._pointer(self._new_variable(argument.name, type_, argument.alignment))
                site = self._sites.add(function.location)
                e.emit(Op.MOVE, 0, own, cells[0], e.constant(type_.size), site=site)
                cells = [own]
            values.define(argument.name, argument.type, cells)
        blocks = function.blocks
        order = postorder([next(iter(blocks))], lambda name: blocks[name].successors[::-1], set())
        for phi in (phi for name in order for phi in blocks[name].phis):
            values.define(phi.name, phi.type, e.new_value(phi.type))
        starts = {}
        while order:
            starts[name := order.pop()] = len(e.code)
            self._block(blocks[name], order[-1] if order else None)
        for instruction, field, target in self._jumps:
            instruction[field] = starts[target]
        return Callee(entry, self._link, parameters, self._result, self._sites)

    # Control flow

    def _block(self, block: Block, following: str | None) -> None:
        e, values = self._e, self._values
        self._subscripts = set(subscripts(block))
        *body, last = block.body
        for made in body:
            cells = self._instruction(made, self._operands(made))
            if made.name and made.name not in values.variables:
                values.define(made.name, made.type, cells)
        args = self._operands(last)
        values.end_block({cell for arg in args for cell in arg})
        if last.opcode in ("ret", "unreachable"):
            if args:
                e.copy_value(self._result, args[0], self._function.result)
            if self._taints:
                e.emit(
                    Op.TAINT, self._result[0], self._taint, bits=self._function.result.scalar.bits
                )
            e.emit(Op.RETURN, a=self._link)
        elif last.opcode == "br" and args:
            self._branch(last, block, args[0][0], *last.blocks)
        elif last.opcode in ("br", "switch"):
            for case, target in zip(last.indices, last.blocks[1:], strict=True):
                bits = last.operands[0].type.bits
                matches = e.integer(Op.EQ, bits, args[0][0], e.constant(case, bits))
                self._branch(last, block, matches, target, None)
            self._edge(block, last.blocks[0], following)
        else:
            raise UnsupportedError(f"a block that ends in {last.opcode}")

    def _branch(self, made: Instruction, block: Block, test: int, yes: str, no: str | None) -> None:
        """Without ``no``, go on with whatever is emitted next."""
        e, site = self._e, 0 if self._in_library else self._site(made)
        e.emit(Op.BRANCH, self._taint, test, mode=self._in_library, site=site)
        branch = e.code[-1]
        for field, target in ((_TARGET, yes), (_OTHER_TARGET, no)):
            branch[field] = len(e.code)
            if target and self._function.blocks[target].phis:
                self._edge(block, target, None)
            elif target:
                self._jumps.append((branch, field, target))

    def _edge(self, source: Block, target: str, following: str | None) -> None:
        e, phis = self._e, self._function.blocks[target].phis
        incoming = [self._value(phi.operands[phi.blocks.index(source.name)]) for phi in phis]
        if sum(map(len, incoming)) > 1:  # they may be each other's
            pairs = zip(phis, incoming, strict=True)
            incoming = [e.copy_value(e.new_value(p.type), cells, p.type) for p, cells in pairs]
        for phi, cells in zip(phis, incoming, strict=True):
            e.copy_value(self._values.cells[phi.name], cells, phi.type)
        if target != following:
            e.emit(Op.JUMP)
            self._jumps.append((e.code[-1], _TARGET, target))

    def _body_of(self, made: Instruction) -> Function | None:
        function = self._program.module.functions.get(made.symbol)
        return function if function and function.blocks and not calls.is_special(function) else None

    def _call(self, made: Instruction, args: list[Cells]) -> Cells:
        e = self._e
        if made.symbol.startswith("llvm.lifetime."):
            if ".start" in made.symbol:
                self._unset(str(made.operands[-1].value))
            return []
        if (function := self._body_of(made)) is None:
            return calls.call(e, self._program.module, made, args, lambda: self._site(made))
        callee = self._program.callee(function, self._in_library)
        if calls.is_fenced_atomic(function):
            e.emit(Op.FENCE, a=e.constant(calls.BOTH_FENCES))
        for parameter, cells, argument in zip(
            callee.parameters, args, function.arguments, strict=True
        ):
            e.copy_value(parameter, cells, argument.type)
        is_stub = made.symbol.startswith(KERNEL_BODY) and self._function.is_kernel
        site = self._sites.add(None if is_stub else made.location, callee.sites)
        e.emit(Op.CALL, callee.link, b=callee.entry, site=site)
        return e.copy_value(e.new_value(made.type), callee.result, made.type)

    def _site(self, made: Instruction) -> int:
        return self._sites.add(made.location)

    # Values

    def _operands(self, made: Instruction) -> list[Cells]:
        variables = self._values.variables
        args = [[] if each.value in variables else self._value(each) for each in made.operands]
        self._values.use(made)
        return args

    def _value(self, operand: Operand) -> Cells:
        """``undef`` is only ever clang's filler here, and so counts as a defined zero."""
        match operand.value:
            case str(name) if name[0] == "@":
                return [self._pointer(self._program.variable(name))]
            case str(name):
                cells = self._values.cells[name]
            case tuple(members):
                cells = [cell for member in members for cell in self._value(member)]
            case Instruction() as expression:
                cells = self._instruction(expression, [*map(self._value, expression.operands)])
            case bits:
                cells = [self._e.constant(bits or 0, width) for _, width in scalars(operand.type)]
        if len(cells) != len(scalars(operand.type)):
            raise ValueError(f"{operand.value} does not have its type")
        return cells

    def _instruction(self, made: Instruction, args: list[Cells]) -> Cells:
        e, types = self._e, [operand.type for operand in made.operands]
        match made.opcode:
            case "call":
                return self._call(made, args)
            case "alloca":
                return self._alloca(made)
            case "load" | "store":
                return self._access(made, args)
            case "atomicrmw" | "cmpxchg" | "fence":
                return calls.atomic_instruction(e, made, args, self._site(made))
            case "getelementptr" if made.type.kind == "pointer":
                return [self._address(made, args)]
            case "bitcast":
                return operations.bitcast(e, args[0], types[0], made.type)
            case "freeze" | "addrspacecast":
                return args[0]
            case "select":
                tests = args[0] * (len(args[1]) // len(args[0]))
                widths = (bits for _, bits in scalars(made.type))
                return [*map(e.select, tests, args[1], args[2], widths)]
            case "extractelement":
                chosen = args[0][0]
                for index, test in self._choices(made, args):
                    element = args[0][index]
                    chosen = e.select(test, element, chosen, made.type.bits) if test else element
                return [chosen]
            case "insertelement":
                cells, (new,) = args[0].copy(), args[1]
                for index, test in self._choices(made, args):
                    cells[index] = e.select(test, new, cells[index], types[1].bits) if test else new
                return cells
            case "shufflevector":
                pool, blank = args[0] + args[1], e.constant(0, made.type.scalar.bits)
                return [blank if at is None else pool[at] for at in shuffle_mask(made.operands[2])]
            case "extractvalue":
                return args[0][_member_cells(types[0], made.indices)]
            case "insertvalue":
                cells = args[0].copy()
                cells[_member_cells(types[0], made.indices)] = args[1]
                return cells
        return calls.elementwise(e, made.opcode, made, args)

    def _choices(self, made: Instruction, args: list[Cells]) -> Iterator[tuple[int, int]]:
        """Yield each element that an index may name, with a cell that tests for it, or else 0."""
        index, (cell,), count = made.operands[-1], args[-1], len(args[0])
        if isinstance(index.value, int):
            yield index.value % count, 0
            return
        e, bits = self._e, index.type.bits
        if not self._in_library:
            site = self._site(made)
            e.emit(Op.BOUND, 0, e.constant(0), cell, count, bits=min(bits, 64), site=site)
        for each in range(count):
            yield each, e.integer(Op.EQ, bits, cell, e.constant(each, bits))

    # Memory

    def _new_variable(self, name: str, type_: Type, alignment: int) -> int:
        shown = name.strip('%"').partition(".")[0]
        return self._program.objects.place(shown, Space.PRIVATE, type_, alignment)

    def _pointer(self, tag: int) -> int:
        return self._e.constant(self._program.objects.all[tag].address, tag=tag)

    def _alloca(self, made: Instruction) -> Cells:
        type_ = made.element
        for count in (operand.value for operand in made.operands):
            if not isinstance(count, int):
                raise UnsupportedError("a private array of variable length")
            type_ = Type("array", members=(type_,), count=count)
        tag = self._new_variable(made.name, type_, made.alignments[0])
        if self._usage.can_promote(made):
            self._values.add_variable(made.name, type_, self._program.objects.all[tag].address)
            return []
        self._whole[made.name] = type_
        self._e.emit(Op.POISON, a=self._pointer(tag))
        return [self._pointer(tag)]

    def _unset(self, name: str) -> None:
        if variable := self._values.variables.get(name):
            self._values.unset(variable)
        elif name in self._whole:
            self._e.emit(Op.POISON, a=self._values.cells[name][0])

    def _access(self, made: Instruction, args: list[Cells]) -> Cells:
        e, loads = self._e, made.opcode == "load"
        if variable := self._values.variables.get(str(made.operands[-1].value)):
            if loads:
                return self._values.load(variable)
            self._values.store(variable, args[0])
            return []
        type_ = made.type if loads else made.operands[0].type
        if type_.kind == "vector" and type_.scalar == BOOL:
            raise UnsupportedError("a vector of bits in memory")
        cells = e.new_value(type_) if loads else args[0]
        wanted = self._usage.wanted_elements(made) if loads and type_.kind == "vector" else None
        site, alignment = self._site(made), calls.logarithm(made.alignments[0])
        for index, (offset, bits) in enumerate(scalars(type_)):
            for half, part in enumerate(halves(bits) if wanted is None or index in wanted else ()):
                cell, at = cells[index] + half, offset + 8 * half
                op, to, value = (Op.LOAD, cell, 0) if loads else (Op.STORE, 0, cell)
                e.emit(op, to, args[-1][0], value, at, bits=part, mode=alignment, site=site)
        return cells if loads else []

    def _address(self, made: Instruction, args: list[Cells]) -> int:
        e, (pointer,), offset = self._e, args[0], 0
        inner = Type("array", members=(made.element,))
        for depth, (operand, (cell,)) in enumerate(zip(made.operands[1:], args[1:], strict=True)):
            bits = min(operand.type.bits, 64)
            if made in self._subscripts and self._has_own_bounds(made, depth, inner):
                e.emit(Op.BOUND, 0, pointer, cell, inner.count, bits=bits, site=self._site(made))
            if isinstance(operand.value, int):
                sign = 1 << operand.type.bits - 1
                inner, step = inner.member((operand.value ^ sign) - sign)
                offset += step
            else:
                inner = inner.members[0]
                pointer = e.emit(Op.ADDRESS, e.new(), pointer, cell, inner.size, bits=bits)
        if offset:
            pointer = e.emit(Op.ADDRESS, e.new(), pointer, e.constant(offset), 1, bits=64)
        return pointer

    def _has_own_bounds(self, made: Instruction, depth: int, array: Type) -> bool:
        """A whole variable is left to its own check, and ``data[1]`` may be a flexible member."""
        base = str(made.operands[0].value)
        variable = self._program.module.variables.get(base)
        is_whole = depth == 1 and array == (variable.type if variable else self._whole.get(base))
        return array.kind == "array" and array.count > 1 and not is_whole


def _member_cells(aggregate: Type, indices: list[int]) -> slice:
    start = 0
    for index in indices:
        start += sum(len(scalars(aggregate.member(i)[0])) for i in range(index))
        aggregate = aggregate.member(index)[0]
    return slice(start, start + len(scalars(aggregate)))
