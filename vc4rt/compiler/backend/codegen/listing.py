"""Machine operations as text. Names count up from 0 as they appear, so two listings compare."""

from __future__ import annotations

from collections.abc import Iterable

from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.machine import FILE_SIZE, Label, Op, Port, Reg, Source
from vc4rt.qpu.isa import ROTATE_BY_R5, BranchCond, Cond


def dump(ops: Iterable[Op]) -> str:
    numbers: dict[str, dict[object, int]] = {"v": {}, "slot": {}, "L": {}}

    def name(item: Source | Label | None) -> str:
        match item:
            case None:
                return "-"
            case int():
                return f"{item:#x}"
            case Port():
                return item.name
            case Reg(physical=int(number)):
                return f"r{'ab'[number // FILE_SIZE]}{number % FILE_SIZE}"
        prefix = "L" if isinstance(item, Label) else "slot" if item.in_frame else "v"
        return f"{prefix}{numbers[prefix].setdefault(item, len(numbers[prefix]))}"

    def line(op: Op) -> str:
        if op.opcode is opcodes.LABEL:
            return f"{name(op.target)}:"
        words = [op.opcode.name]
        words += [Cond(op.cond).name] * (op.cond != Cond.ALWAYS)
        words += [BranchCond(op.when).name] * (op.when != BranchCond.ALWAYS)
        words += ["sf"] * op.sets_flags
        has_result = op.dst or op.opcode.add or op.opcode.mul
        operands = [name(item) for item in ([op.dst] if has_result else []) + op.srcs]
        if op.uniform:
            operands.append("{}[{}]".format(*op.uniform))
        elif op.opcode.field:
            operands.append(name(getattr(op, op.opcode.field)))
        operands += map(name, op.saved)
        if op.rotation > ROTATE_BY_R5:
            operands.append(str(op.rotation - ROTATE_BY_R5))
        mnemonic = ".".join(words + ["rotate"] * bool(op.rotation)).lower()
        return f"  {mnemonic} {', '.join(operands)}".rstrip()

    return "\n".join(map(line, ops))
