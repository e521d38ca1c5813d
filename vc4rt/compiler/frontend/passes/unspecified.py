"""Keep a value that the language leaves open from spoiling anything but itself.

LLVM takes it that a program never branches on an undefined value, divides by zero or reaches a
dead end, and it deletes the paths that would. So the optimiser is given a program in which no
value is undef or poison, and no operation is undefined. What is added costs nothing on the QPU.
"""

from __future__ import annotations

from dataclasses import replace

from vc4rt.compiler.frontend.passes.attributes import PURE
from vc4rt.compiler.llvm.editing import (
    Editor,
    constant,
    declare,
    definitions,
    members,
    replace_uses,
)
from vc4rt.compiler.llvm.module import Function, Instruction, Module, Operand
from vc4rt.compiler.llvm.printer import FAST_MATH
from vc4rt.compiler.llvm.types import Type, vector
from vc4rt.compiler.primitives import ANY_VALUE
from vc4rt.signature import AddressSpace

# With any of these, an instruction gives poison for some operands.
_POISON_FLAGS = frozenset(
    {"nsw", "nuw", "nusw", "inbounds", "exact", "disjoint", "nneg", "samesign"}
    | {"nnan", "ninf", "fast"}
)
_PROMISES = ("llvm.assume", "llvm.trap", "llvm.debugtrap", "llvm.ubsantrap")
_POISON_IF_TOLD = ("llvm.abs.", "llvm.ctlz.", "llvm.cttz.")  # by their last argument


def confine(module: Module) -> None:
    # Global memory holds only defined values, unless unset ones are copied there.
    copies = any(name.startswith(("llvm.memcpy", "llvm.memmove")) for name in module.functions)
    for function in module.definitions:
        _Confiner(module, function, freeze_global_loads=copies).run()


def remove_freezes(module: Module) -> None:
    """Once the optimiser is done they only hide from the back end where a value comes from."""
    for function in module.definitions:
        frozen = {
            made.name: made.operands[0]
            for made in function.instructions()
            if made.opcode == "freeze" and isinstance(made.operands[0].value, str)
        }
        for block in function.blocks.values():
            block.body = [made for made in block.body if made.name not in frozen]
        replace_uses(function, frozen)


class _Confiner(Editor):
    def __init__(self, module: Module, function: Function, freeze_global_loads: bool) -> None:
        super().__init__(function)
        self._module = module
        self._freeze_global_loads = freeze_global_loads
        self._made_by = definitions(function)

    def run(self) -> None:
        for made in self.function.instructions():
            made.operands = list(map(_defined, made.operands))
            if made.flags & _POISON_FLAGS or made.opcode == "fcmp":
                made.flags = _harmless_flags(made)
            if loop := made.attachments.get("llvm.loop"):
                self._allow_endless(loop)
        self.rewrite(self._confine)

    def _allow_endless(self, loop: str) -> None:
        metadata = self._module.metadata
        if promise := metadata.loop_properties(loop).get("llvm.loop.mustprogress"):
            others = [item for item in metadata.items(loop) if item != promise]
            metadata.set_items(loop, others, distinct=True)

    def _confine(self, made: Instruction) -> list[Instruction] | None:
        match made.opcode:
            case "udiv" | "urem" | "sdiv" | "srem":
                self._guard_division(made)
            case "shl" | "lshr" | "ashr":
                if not self._is_below(made.operands[1], made.type.scalar.bits):
                    return self._frozen(made)
            case "extractelement":
                if not self._is_below(made.operands[1], made.operands[0].type.count):
                    return self._frozen(made)
            case "insertelement":
                if not self._is_below(made.operands[2], made.type.count):
                    return self._insert_by_comparing(made)
            case "fptosi" | "fptoui":
                return self._frozen(made)
            case "load":  # an unset element, or one past the end, may yet be folded to undef
                if made.operands[0].type.space != AddressSpace.GLOBAL or self._freeze_global_loads:
                    return self._frozen(made)
                made.attachments["noundef"] = self._module.metadata.add([])
            case "unreachable":
                result = self.function.result
                self.add(
                    Instruction("ret", operands=[Operand(result, 0)] * (result.kind != "void"))
                )
                return []
            case "call" if made.symbol in _PROMISES:
                return []
            case "call" if made.symbol.startswith(_POISON_IF_TOLD):
                made.operands[-1] = constant(made.operands[-1].type, 0)
        return None

    def _frozen(self, made: Instruction) -> list[Instruction]:
        self.op("freeze", made.type, self.add(replace(made, name="")), name=made.name)
        return []

    def _is_below(self, operand: Operand, limit: int) -> bool:
        """Whether this is a small constant, or masked by one as clang masks a shift's amount."""
        if made := self._made_by.get(operand.value):
            return made.opcode == "and" and _all_below(made.operands[1], limit)
        return _all_below(operand, limit)

    def _guard_division(self, made: Instruction) -> None:
        """In place of the operand that would make it undefined, give it an opaque 0 or 1."""
        type_, (dividend, divisor) = made.type, made.operands
        known = {each.value for each in _elements(divisor)}
        is_constant = all(isinstance(value, int) for value in known)
        if not is_constant or 0 in known:
            is_zero = self.equal(divisor, constant(type_, 0))
            made.operands[1] = self.op("select", type_, is_zero, self._any(type_), divisor)
        bits = type_.scalar.bits
        if made.opcode[0] == "s" and (not is_constant or (1 << bits) - 1 in known):
            lowest = self.equal(dividend, constant(type_, 1 << bits - 1))
            overflows = self.op(
                "and", lowest.type, lowest, self.equal(divisor, constant(type_, -1))
            )
            made.operands[0] = self.op("select", type_, overflows, self._any(type_), dividend)

    def _any(self, type_: Type) -> Operand:
        function = declare(self._module, f"{ANY_VALUE}{type_}", type_)
        # The range keeps what LLVM knows of the real operand's high bits.
        function.keywords = ("noundef", *[f"range({type_.scalar} 0, 2)"] * (type_.scalar.bits > 1))
        function.attributes = PURE
        return self.call(function)

    def _insert_by_comparing(self, made: Instruction) -> list[Instruction]:
        """An index past the end would make all the elements poison. This way it changes none."""
        whole, element, index = made.operands
        indices = vector(index.type, made.type.count)
        each = tuple(constant(index.type, n) for n in range(indices.count))
        chosen = self.equal(self.splat(index, indices.count), Operand(indices, each))
        elements = self.splat(element, indices.count)
        self.op("select", made.type, chosen, elements, whole, name=made.name)
        return []


def _defined(operand: Operand) -> Operand:
    """Return the operand with zero for each part that is undef or poison."""
    if operand.value is None and operand.type.kind != "void":
        return Operand(operand.type, 0)
    if isinstance(operand.value, tuple):
        return Operand(operand.type, tuple(map(_defined, operand.value)))
    if isinstance(expression := operand.value, Instruction):
        operands = list(map(_defined, expression.operands))
        return Operand(operand.type, replace(expression, operands=operands, flags=frozenset()))
    return operand


def _harmless_flags(made: Instruction) -> frozenset[str]:
    flags = made.flags.union(FAST_MATH) if "fast" in made.flags else made.flags
    if made.opcode == "fcmp":
        # The back end still wants to know that it need not test for NaN. On a comparison, "afn"
        # means nothing to LLVM, so it carries that through the optimiser.
        flags = flags | {"afn"} if "nnan" in flags else flags - {"afn"}
    return flags - _POISON_FLAGS


def _elements(operand: Operand) -> tuple[Operand, ...]:
    return members(operand) if operand.type.kind == "vector" else (operand,)


def _all_below(operand: Operand, limit: int) -> bool:
    return all(isinstance(each.value, int) and each.value < limit for each in _elements(operand))
