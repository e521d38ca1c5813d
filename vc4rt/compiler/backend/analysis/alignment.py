"""Proves addresses aligned from how they are computed, whatever a cast has promised."""

from __future__ import annotations

from vc4rt.compiler.llvm.module import Instruction, Kernel, Operand
from vc4rt.compiler.llvm.types import Type

_WORD = 4  # no greater alignment changes the code
_COMBINING = ("phi", "add", "sub", "or", "xor", "freeze", "bitcast", "ptrtoint", "inttoptr")
_RESIZING = ("zext", "sext", "trunc")


class Alignment:
    """Every value starts as a multiple of 4, and falls to 2 or 1 until nothing changes."""

    def __init__(self, kernel: Kernel) -> None:
        self._known = {a.name: 1 for a in kernel.arguments if a.type.kind != "pointer"}
        values = [made for made in kernel.instructions() if made.name]
        changed = True
        while changed:
            changed = False
            for made in values:
                if (found := self._derive(made)) < self._known.get(made.name, _WORD):
                    self._known[made.name], changed = found, True

    def of(self, operand: Operand) -> int:
        match operand.value:
            case str(name):
                return self._known.get(name, _WORD)
            case int(number):
                return _factor(number)
            case Instruction() as expression:
                return self._derive(expression)
        return _WORD if operand.value is None else 1

    def _derive(self, made: Instruction) -> int:
        operands = made.operands
        match made.opcode:
            case "alloca":
                return _WORD
            case "getelementptr" if made.type.kind == "pointer":
                return self._element(made)
            case "select":
                return min(map(self.of, operands[1:]))
            case "mul":
                return _factor(self.of(operands[0]) * self.of(operands[1]))
            case "shl":
                count = operands[1].value
                return _factor(
                    self.of(operands[0]) << (count % 32 if isinstance(count, int) else 0)
                )
            case "and":
                return max(map(self.of, operands))
            case opcode if opcode in _COMBINING + _RESIZING:
                return min(map(self.of, operands))
        return 1

    def _element(self, made: Instruction) -> int:
        found, inner, offset = self.of(made.operands[0]), Type("array", members=(made.element,)), 0
        for index in made.operands[1:]:
            if isinstance(index.value, int):
                inner, step = inner.member(index.value)
                offset += step
            else:
                inner = inner.members[0]
                found = min(found, _factor(inner.size * self.of(index)))
        return min(found, _factor(offset))


def _factor(number: int) -> int:
    number |= _WORD
    return number & -number
