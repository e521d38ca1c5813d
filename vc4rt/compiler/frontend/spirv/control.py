"""Blocks, branches and phis."""

from __future__ import annotations

from vc4rt.compiler.frontend.spirv.body import Body, Handlers
from vc4rt.compiler.frontend.spirv.words import Instruction

handles = Handlers()

_LOOP_HINTS = {1: "llvm.loop.unroll.enable", 2: "llvm.loop.unroll.disable"}


@handles("Label")
def _label(body: Body, instruction: Instruction) -> None:
    (body.block,) = instruction.take(1)
    body.lines.append(f"block{body.block}:")


@handles("LoopMerge")
def _loop(body: Body, instruction: Instruction) -> None:
    if hint := _LOOP_HINTS.get(instruction.take(3)[2] & 3):
        property = body.module.node(f'!"{hint}"')
        body.loops[body.block] = f", !llvm.loop {body.module.node(f'!self, {property}')}"


def _edge(body: Body, target: int) -> str:
    body.edges[body.block, target] += 1
    return f"label %block{target}"


@handles("Branch", "BranchConditional")
def _branch(body: Body, instruction: Instruction) -> None:
    if instruction.name == "Branch":
        condition, targets = [], instruction.take(1)
    else:
        condition, targets = [str(body.value(instruction.take(3)[0]))], instruction.operands[1:3]
    operands = ", ".join([*condition, *(_edge(body, target) for target in targets)])
    hint = next((body.loops[target] for target in targets if target in body.loops), "")
    body.lines.append(f"br {operands}{hint}")


@handles("Switch")
def _switch(body: Body, instruction: Instruction) -> None:
    selector, default = instruction.take(2)
    value, words = body.value(selector), instruction.operands[2:]
    step = 3 if value.type.bits > 32 else 2
    cases = []
    for start in range(0, len(words), step):
        *literal, target = words[start : start + step]
        number = sum(word << 32 * place for place, word in enumerate(literal))
        cases.append(f"{value.type} {number % (1 << value.type.bits)}, {_edge(body, target)}")
    body.lines.append(f"switch {value}, {_edge(body, default)} [{' '.join(cases)}]")


@handles("Return", "ReturnValue", "Unreachable")
def _leave(body: Body, instruction: Instruction) -> None:
    if instruction.name == "ReturnValue":
        body.lines.append(f"ret {body.value(instruction.take(1)[0])}")
    else:
        body.lines.append("ret void" if instruction.name == "Return" else "unreachable")


@handles("Phi")
def _phi(body: Body, instruction: Instruction) -> None:
    result, block, line = body.value(instruction.operands[1]), body.block, len(body.lines)
    values = map(body.value, instruction.operands[2::2])
    incoming = dict(zip(instruction.operands[3::2], values, strict=False))
    body.lines.append("")

    def finish() -> None:
        # LLVM wants an entry for each edge, and SPIR-V gives one for each block.
        entries = (
            f"[{value.text}, %block{parent}]"
            for parent, value in incoming.items()
            for _ in range(body.edges[parent, block])
        )
        body.lines[line] = f"{result.text} = phi {result.type} {', '.join(entries)}"

    body.phis.append(finish)
