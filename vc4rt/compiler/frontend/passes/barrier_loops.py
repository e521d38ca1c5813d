"""Keep a loop that holds a barrier apart from the loops inside it.

LLVM folds two loops into one where they start at the same place. Lanes that are done with the inner
loop would then go on to the barrier while the others still go round. So each inner loop gets a
preheader, which LLVM can neither remove nor copy.
"""

from __future__ import annotations

from collections.abc import Iterator

from vc4rt.compiler.llvm.editing import Editor, closure, declare
from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.module import Block, Function, Module
from vc4rt.compiler.llvm.types import VOID


def separate(module: Module) -> None:
    """Take a module whose calls are inlined."""
    for function in module.definitions:
        if waiting := blocks_with_barriers(function):
            editor = Editor(function)
            for latch, header, sources in list(_shared_latches(Flow(function), waiting)):
                _copy_latch(editor, latch, header, sources)
            for header, sources in list(_inner_loops(Flow(function), waiting)):
                preheader = editor.split_predecessors(header, sources)
                editor.call(declare(module, "llvm.sideeffect", VOID))
                editor.made[0].suffix = " convergent"
                preheader.body[:0] = editor.take()


def blocks_with_barriers(function: Function) -> set[str]:
    return {
        name
        for name, block in function.blocks.items()
        if any(made.detail == "barrier" for made in block.body)
    }


def _shared_latches(flow: Flow, waiting: set[str]) -> Iterator[tuple[Block, Block, set[str]]]:
    """Yield each empty latch that folded loops share, their header, and the inner one's ends."""
    for loop in flow.loops:
        header, after = loop.headers[0], _after_barriers(loop, waiting)
        for name in flow.predecessors[header]:
            latch, ends = flow.blocks[name], set(flow.predecessors[name]) - after
            is_empty = len(latch.body) == 1 and latch.successors == [header]
            if name in after and is_empty and ends and len(loop.headers) == 1:
                yield latch, flow.blocks[header], ends


def _inner_loops(flow: Flow, waiting: set[str]) -> Iterator[tuple[Block, set[str]]]:
    """Yield the header of each, with the blocks that enter it."""
    for loop in flow.loops:
        if len(loop.headers) > 1:
            continue
        sources = set(flow.predecessors[loop.headers[0]])
        inner_latches = (sources & loop.blocks.keys()) - _after_barriers(loop, waiting)
        # With a barrier and such a latch, it is two loops that another compiler has folded.
        around = [each for each in (loop, loop.parent) if each and each is not flow.top]
        if inner_latches and any(not waiting.isdisjoint(each.blocks) for each in around):
            yield flow.blocks[loop.headers[0]], sources - inner_latches


def _after_barriers(loop: Loop, waiting: set[str]) -> set[str]:
    """Return the blocks that may follow a barrier in one turn of the loop."""
    inside = loop.blocks.keys() - loop.headers
    return closure(
        waiting & loop.blocks.keys(), lambda name: inside.intersection(loop.blocks[name].successors)
    )


def _copy_latch(editor: Editor, latch: Block, header: Block, sources: set[str]) -> None:
    """Give the sources a latch of their own."""
    copy = editor.split_predecessors(latch, sources)
    copy.body[-1].blocks = [header.name]
    copied = {}
    for phi in latch.phis:
        index = phi.blocks.index(copy.name)
        copied[phi.result] = phi.operands.pop(index)
        del phi.blocks[index]
    for phi in header.phis:
        value = phi.operands[phi.blocks.index(latch.name)]
        phi.operands.append(copied.get(value, value))
        phi.blocks.append(copy.name)
