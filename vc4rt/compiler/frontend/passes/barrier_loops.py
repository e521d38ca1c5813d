"""Keep a loop that holds a barrier apart from the loops inside it.

LLVM folds two loops into one where they start at the same place. Lanes that are done with the inner
loop would then go on to the barrier while the others still go round. So each inner loop gets a
way in of its own, which LLVM can neither remove nor copy.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.listing import SYMBOL, Function, Listing
from vc4rt.compiler.llvm.module import Block, Instruction, Kernel
from vc4rt.compiler.primitives import source_name

_LABEL = re.compile(rf"({SYMBOL}):")
_TARGET = re.compile(rf"label %({SYMBOL})")
_PHI = re.compile(rf"  (%(?:{SYMBOL})) = (phi .*?) (\[ .* \])")
_INCOMING = re.compile(rf"\[ (.*?), %({SYMBOL}) \]")

Blocks = dict[str, list[str]]  # the lines under each label


def with_inner_loops_apart(listing: Listing) -> str:
    """Return the text of a module whose calls are inlined."""
    text = listing.text
    for function in listing.functions.values():
        if barriers := {line for name, line in function.calls if source_name(name) == "barrier"}:
            blocks = _blocks(function)
            waiting = {name for name, lines in blocks.items() if not barriers.isdisjoint(lines)}
            for number, shared in enumerate(_shared_latches(_flow(blocks), blocks, waiting)):
                _copy_latch(blocks, f"vc4.latch{number}", *shared)
            if entries := list(_inner_loops(_flow(blocks), waiting)):
                for number, (header, sources) in enumerate(entries):
                    _add_way_in(blocks, f"vc4.loop{number}", header, sources)
                body = "\n".join("\n".join([f"{name}:", *lines]) for name, lines in blocks.items())
                old = "\n".join([f"{function.header} {{", *function.lines])
                text = text.replace(old, f"{function.header} {{\n{body}")
    return text


def _blocks(function: Function) -> Blocks:
    blocks: Blocks = {}
    if not _LABEL.match(function.lines[0]):  # then the entry takes the first free number
        lines = blocks[str(len(re.findall(r" %\d+[,)]", function.header)))] = []
    for line in function.lines:
        if label := _LABEL.match(line):
            lines = blocks[label[1]] = []
        else:
            lines.append(line)
    return blocks


def _flow(blocks: Blocks) -> Flow:
    outline = {
        name: Block(name, body=[Instruction("br", blocks=_TARGET.findall("\n".join(lines)))])
        for name, lines in blocks.items()
    }
    return Flow(Kernel("", [], {}, outline))


def _shared_latches(
    flow: Flow, blocks: Blocks, waiting: set[str]
) -> Iterator[tuple[str, str, set[str]]]:
    """Yield each empty latch that folded loops share, their header, and the inner one's ends."""
    for loop in flow.loops:
        header, after = loop.headers[0], _after_barriers(loop, waiting)
        for latch in flow.predecessors[header]:
            code = [line for line in blocks[latch] if line and not _PHI.match(line)]
            ends = set(flow.predecessors[latch]) - after
            is_empty = len(code) == 1 and flow.blocks[latch].successors == [header]
            if latch in after and is_empty and ends and len(loop.headers) == 1:
                yield latch, header, ends


def _inner_loops(flow: Flow, waiting: set[str]) -> Iterator[tuple[str, set[str]]]:
    """Yield the header of each, with the blocks that enter it."""
    for loop in flow.loops:
        if len(loop.headers) > 1:
            continue
        sources = set(flow.predecessors[loop.headers[0]])
        inner_latches = (sources & loop.blocks.keys()) - _after_barriers(loop, waiting)
        # With a barrier and such a latch, it is two loops that another compiler has folded.
        around = [each for each in (loop, loop.parent) if each and each is not flow.top]
        if inner_latches and any(not waiting.isdisjoint(each.blocks) for each in around):
            yield loop.headers[0], sources - inner_latches


def _after_barriers(loop: Loop, waiting: set[str]) -> set[str]:
    """Return the blocks that may follow a barrier in one turn of the loop."""
    found = waiting & loop.blocks.keys()
    pending = list(found)
    while pending:
        fresh = (loop.blocks.keys() & loop.blocks[pending.pop()].successors) - found
        fresh -= {*loop.headers}
        found |= fresh
        pending += fresh
    return found


def _copy_latch(blocks: Blocks, name: str, latch: str, header: str, sources: set[str]) -> None:
    copies = _divert(blocks, name, latch, sources)
    blocks[name].append(f"  br label %{header}")
    for index, phi in _phis(blocks[header]):
        value = next(value for value, source in _INCOMING.findall(phi[3]) if source == latch)
        blocks[header][index] = f"{phi[0]}, [ {copies.get(value, value)}, %{name} ]"


def _add_way_in(blocks: Blocks, name: str, header: str, sources: set[str]) -> None:
    copies = _divert(blocks, name, header, sources)
    blocks[name] += ["  call void @llvm.sideeffect() convergent", f"  br label %{header}"]
    for index, phi in _phis(blocks[header]):
        blocks[header][index] = f"{phi[0]}, [ {copies[phi[1]]}, %{name} ]"


def _divert(blocks: Blocks, name: str, target: str, sources: set[str]) -> dict[str, str]:
    """Send the sources to a new block in the target's place. Return the new name of each phi."""
    for source in sources:
        blocks[source] = [
            _TARGET.sub(lambda to: f"label %{name}" if to[1] == target else to[0], line)
            for line in blocks[source]
        ]
    copies, blocks[name] = {}, []
    for index, phi in _phis(blocks[target]):
        incoming = list(_INCOMING.finditer(phi[3]))
        moved = ", ".join(pair[0] for pair in incoming if pair[2] in sources)
        left = ", ".join(pair[0] for pair in incoming if pair[2] not in sources)
        copies[phi[1]] = f"%{name}.{index}"
        blocks[name].append(f"  {copies[phi[1]]} = {phi[2]} {moved}")
        blocks[target][index] = f"  {phi[1]} = {phi[2]} {left}"
    return copies


def _phis(lines: list[str]) -> list[tuple[int, re.Match[str]]]:
    return [(index, phi) for index, line in enumerate(lines) if (phi := _PHI.match(line))]
