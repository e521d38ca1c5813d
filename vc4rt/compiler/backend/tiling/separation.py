"""Finds whether the parts of a tile may run some nodes one after another."""

from __future__ import annotations

from collections.abc import Iterator

from vc4rt.compiler.backend.ir import AFTER_STORES, READ_ONLY, Guard, Loop, Node, Value, walk
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import EFFECTS
from vc4rt.qpu.claims import OWN_MEMORY


def values_in(body: list[Node]) -> Iterator[Value]:
    return (node for node in walk(body) if isinstance(node, Value))


def defined_in(body: list[Node]) -> set[Value]:
    nests = (node for node in walk(body) if isinstance(node, Loop | Guard))
    return {*values_in(body), *(phi.value for node in nests for phi in node.phis)}


def is_separable(b: TileBuilder, body: list[Node]) -> bool:
    """Whether work-items pass nothing to each other in a body, but by `update` and atomics."""
    inside, reached = defined_in(body), ""
    arrays = {value for value in inside if b.facts[value].is_memory}
    for node in walk(body):
        if (
            isinstance(node, Loop)
            and has_barrier(node.body)
            and any(map(is_shared, values_in(node.body)))
        ):
            return False
        if isinstance(node, Loop | Guard):
            afters = (phi.after for phi in node.phis if phi.value in arrays)
            if not arrays.issuperset(afters):
                return False
        elif isinstance(node, Value):
            indexed = node.op in ("pick", "update", "previous")
            if node.op == "shuffle" and not inside.isdisjoint(node.args):
                return False
            if indexed and node.args[0] in inside - arrays:
                return False
            if not arrays.isdisjoint(node.args[indexed:]):
                return False
            if node.op == "barrier" and reached:
                reached = "barrier"
            elif is_shared(node):
                if reached == "barrier":
                    return False
                reached = "memory"
    return True


def has_barrier(body: list[Node]) -> bool:
    return any(value.op == "barrier" for value in values_in(body))


def is_shared(value: Value) -> bool:
    """Whether it touches memory that another work-item might store to or read."""
    if value.op == "gather":
        return value.attr != READ_ONLY
    return value.op in {*EFFECTS, "load", "pick", "update"} - {"barrier"}


def unsteady_reads(b: TileBuilder, body: list[Node]) -> set[Value]:
    """Return the uniform reads of memory that a body may also write.

    They have no mask, so each part of the tile repeats them. If they are meant for one work-item,
    the other parts see the word from before or after that work-item's stores.
    """

    def memory(access: Value) -> int | None:
        return None if access.op in ("pick", "update") else access.claim.reach & OWN_MEMORY

    shared = [value for value in values_in(body) if is_shared(value)]
    written = {memory(value) for value in shared if value.op in ("store", "atomic", "update")}
    reads = (v for v in shared if v.op in ("gather", "load", "pick") and v.attr != AFTER_STORES)
    return {read for read in reads if not b.width(read) and memory(read) in written}
