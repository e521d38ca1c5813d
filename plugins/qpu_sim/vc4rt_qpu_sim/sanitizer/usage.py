"""What the uses of a function's values say about its accesses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from vc4rt.compiler import primitives
from vc4rt.compiler.llvm.module import ACCESSES, Block, Function, Instruction, Operand

_MOST_PROMOTED_BYTES = 128


class Usage:
    def __init__(self, function: Function) -> None:
        self.users: defaultdict[str, list[Instruction]] = defaultdict(list)
        for made in function.instructions():
            for name in made.names():
                self.users[name].append(made)

    def can_promote(self, alloca: Instruction) -> bool:
        """Whether a variable can live in cells. LLVM's own pass would hide its unset values."""
        type_ = alloca.element

        def is_plain(user: Instruction) -> bool:
            if user.opcode == "store":
                return user.operands[0].type == type_ and user.operands[0].value != alloca.name
            is_marker = user.symbol.startswith("llvm.lifetime.")
            return is_marker or (user.opcode == "load" and user.type == type_)

        is_small = type_.kind not in ("array", "struct") and type_.size <= _MOST_PROMOTED_BYTES
        return is_small and not alloca.operands and all(map(is_plain, self.users[alloca.name]))

    def wanted_elements(self, vector: Instruction) -> set[int]:
        """clang loads a whole vector for ``p->x``, though the program reads only that element."""
        count, wanted = vector.type.count, set[int]()
        for user in self.users[vector.name]:
            last = user.operands[-1]
            if user.opcode == "extractelement" and isinstance(last.value, int):
                wanted.add(last.value)
            elif user.opcode == "insertelement" and isinstance(last.value, int):
                wanted |= self.wanted_elements(user) - {last.value}
            elif user.opcode == "shufflevector":
                mask = shuffle_mask(last)
                picks = (mask[i] for i in self.wanted_elements(user) if i < len(mask))
                wanted |= {
                    pick % count
                    for pick in picks
                    if pick is not None and user.operands[pick // count].value == vector.name
                }
            else:
                return set(range(count))
        return wanted


def shuffle_mask(mask: Operand) -> list[int | None]:
    values = [each.value for each in mask.value] if isinstance(mask.value, tuple) else None
    return [v if isinstance(v, int) else None for v in values or [mask.value] * mask.type.count]


def subscripts(block: Block) -> Iterator[Instruction]:
    """Yield each getelementptr that leads straight to an access, as in ``s.b[i][j] = 0``.

    Only these must keep to their own array. An address that is merely taken need not.
    """
    steps = {made.name: made for made in block.body if made.opcode == "getelementptr"}
    for made in block.body:
        if made.opcode in ACCESSES or made.detail in primitives.ATOMICS:
            pointers = made.operands[made.opcode == "store" :][:1]
        else:
            pointers = made.operands[:2] if made.symbol.startswith("llvm.memcpy") else []
        for pointer in pointers:
            step = steps.get(str(pointer.value))
            while step and len(step.operands) > 2 and step.operands[1].value == 0:
                yield step
                step = steps.get(str(step.operands[0].value))
