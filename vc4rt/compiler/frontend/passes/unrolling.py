"""Decide which loops LLVM is asked to unroll.

Once every index into a private array is a constant, its elements become registers. On a QPU that is
worth far more code than LLVM's own measure allows, as each access to memory takes a DMA transfer.
In the other direction, LLVM obeys a program's own hints however much code they make.
"""

from __future__ import annotations

from vc4rt.compiler.frontend.checks import refuse
from vc4rt.compiler.llvm.editing import closure, definitions
from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.metadata import Metadata
from vc4rt.compiler.llvm.module import Function, Instruction, Module, Operand
from vc4rt.compiler.llvm.types import Type

MAX_UNROLLED = 50_000  # LLVM instructions that one loop's hint may ask for

_MAX_ELEMENTS = 128
_MOST_TESTED_COPIES = 64  # of a loop whose trip count is not known, so that each copy tests it
_SCALING = ("shl", "lshr", "ashr", "mul", "udiv", "sdiv")
_RUNTIME_UNROLLING = 8  # copies that LLVM makes of a loop whose trip count it does not know
_HINT = "llvm.loop.unroll."


def mark_array_loops(module: Module) -> bool:
    """Ask for the loops that index small private arrays to be unrolled. Return whether any do."""
    metadata, marked = module.metadata, False
    for function in module.definitions:
        headers, above = _indexing_blocks(function), set()
        for name, block in function.blocks.items():
            above |= {name} & headers
            branch = block.body[-1]
            repeats = branch.opcode == "br" and not above.isdisjoint(branch.blocks)
            if repeats and not _hints(metadata, branch):
                _set_hint(metadata, branch, "full")
                marked = True
    return marked


def _indexing_blocks(function: Function) -> set[str]:
    """Return the blocks with a phi from which an index into a small private array is computed."""
    made_by, addresses = definitions(function), set()
    for made in function.instructions():
        is_small = made.opcode == "alloca" and _elements(made.element) <= _MAX_ELEMENTS
        if is_small or (made.opcode == "getelementptr" and made.operands[0].value in addresses):
            addresses.add(made.name)
    sources = closure(
        addresses,
        lambda name: made.names() if (made := made_by.get(name)) and made.opcode != "load" else (),
    )
    blocks = function.blocks.values()
    return {block.name for block in blocks if any(phi.name in sources for phi in block.phis)}


def _elements(type_: Type) -> int:
    return type_.count * _elements(type_.members[0]) if type_.kind == "array" else 1


def _hints(metadata: Metadata, branch: Instruction) -> dict[str, str]:
    properties = metadata.loop_properties(branch.attachments.get("llvm.loop", ""))
    return {name[len(_HINT) :]: node for name, node in properties.items() if _HINT in name}


def _set_hint(metadata: Metadata, branch: Instruction, hint: str) -> None:
    branch.attachments["llvm.loop"] = metadata.add_loop([metadata.add([f'!"{_HINT}{hint}"'])])


def has_hints(module: Module) -> bool:
    starts = tuple(f'!{{!"{_HINT}{hint}"' for hint in ("count", "full", "enable"))
    return any(text.startswith(starts) for text in module.metadata.nodes.values())


def limit_hints(module: Module) -> None:
    """Refuse a hint that asks for too much code. Take a module whose calls are inlined."""
    for function in module.definitions:
        flow, made_by = Flow(function), definitions(function)
        added = dict.fromkeys([flow.top, *flow.loops], 0)  # by unrolling the loops inside
        for loop in reversed(flow.loops):  # inner ones first
            rolled = sum(len(block.body) for block in loop.blocks.values())
            size = rolled + added[loop]
            for branch in _back_edges(loop):
                if hints := _hints(module.metadata, branch):
                    size *= _copies(module.metadata, branch, hints, _trips(loop, made_by), size)
                    if size > max(MAX_UNROLLED, rolled + added[loop]):
                        limit = f"the limit is {MAX_UNROLLED:,}"
                        message = f"'#pragma unroll' asks for {size:,} instructions, and {limit}"
                        refuse(module, function, branch, message)
                    break
            added[loop.parent or flow.top] += size - rolled


def copies_of_blocks(module: Module, function: Function) -> dict[str, int]:
    """Guess how many copies the program's hints will make of each block that is in such a loop."""
    branches = (block.body[-1] for block in function.blocks.values())
    hinted = {
        b for b in branches if _hints(module.metadata, b).keys() & {"count", "full", "enable"}
    }
    copies: dict[str, int] = {}
    made_by = definitions(function) if hinted else {}
    for loop in Flow(function).loops if hinted else ():
        if not hinted.isdisjoint(_back_edges(loop)):
            trips = _trips(loop, made_by) or _RUNTIME_UNROLLING
            copies |= {name: copies.get(name, 1) * trips for name in loop.blocks}
    return copies


def _back_edges(loop: Loop) -> list[Instruction]:
    branches = (block.body[-1] for block in loop.blocks.values())
    return [branch for branch in branches if loop.headers[0] in branch.blocks]


def _copies(
    metadata: Metadata, branch: Instruction, hints: dict[str, str], trips: int | None, size: int
) -> int:
    """Return how many copies of its body a loop is sure to get."""
    asked = trips if "full" in hints else None
    if "count" in hints:
        count = int(metadata.items(hints["count"])[-1].split()[-1]) % (1 << 32)
        asked = min(count, trips or count)
    if asked and (trips or asked <= _MOST_TESTED_COPIES or asked * size > MAX_UNROLLED):
        return asked
    if hints.keys() & {"count", "full"}:
        _set_hint(metadata, branch, "enable")  # to which LLVM sets a bound of its own
    elif "enable" in hints and trips and trips * size > MAX_UNROLLED:
        _set_hint(metadata, branch, "disable")  # or LLVM would unroll it in part, up to that bound
    return 1


def _trips(loop: Loop, made_by: dict[object, Instruction]) -> int | None:
    """Return about how often a loop runs, if it counts between constants, doubles or halves."""
    for source, _ in loop.exits():
        branch = loop.blocks[source].body[-1]
        test = made_by.get(branch.operands[0].value) if branch.operands else None
        if not test or test.opcode != "icmp":
            continue
        for phi in loop.blocks[loop.headers[0]].phis:
            starts = [
                o for o, at in zip(phi.operands, phi.blocks, strict=True) if at not in loop.blocks
            ]
            for step in filter(None, (made_by.get(operand.value) for operand in phi.operands)):
                is_tested = not {phi.name, step.name}.isdisjoint(test.names())
                if not is_tested or next(step.names(), None) != phi.name:
                    continue
                if step.opcode in _SCALING:
                    return phi.type.bits
                if step.opcode in ("add", "sub"):
                    start, end, by = map(_number, (starts[0], test.operands[1], step.operands[1]))
                    if start is not None and end is not None and by:
                        return abs(end - start) // abs(by) or 1
    return None


def _number(operand: Operand) -> int | None:
    bits, value = operand.type.bits, operand.value
    return value - (value >> bits - 1 << bits) if isinstance(value, int) and bits else None
