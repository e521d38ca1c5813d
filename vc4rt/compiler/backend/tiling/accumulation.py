"""Lets each QPU add up its global atomics in registers, and apply the totals once, at its end.

That cannot be seen if the atomics commute, their results are unused, and nothing else in the kernel
touches that buffer. A histogram or a counter then takes no mutex for each work-item.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from vc4rt.compiler.backend.ir import NEUTRAL, Node, Transfer, Value, operands, walk
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import LocalAccess
from vc4rt.compiler.backend.tiling.separation import values_in
from vc4rt.qpu.claims import OWN_MEMORY, Claim
from vc4rt.qpu.launch import ROW_BYTES, align_up

_MOST_BYTES = 20 * ROW_BYTES  # of all totals together


class Totals(NamedTuple):
    """They stand in local memory for a buffer's bytes from ``offset`` on."""

    local: LocalAccess
    buffer: Value
    offset: int
    claim: Claim
    atomics: list[Value]


def find_totals(b: TileBuilder, body: list[Node], first_free: int) -> list[Totals]:
    """``first_free`` is a local address. The launch's buffers must not overlap."""
    used = {value for node in walk(body) for value in operands(node)}
    accesses = [v for v in values_in(body) if v.op in ("gather", "load", "store", "atomic")]
    atomics: dict[Claim, list[Value]] = defaultdict(list)
    for access in (access for access in accesses if access.op == "atomic"):
        atomics[access.claim].append(access)
    found: list[Totals] = []
    start = lowest = align_up(first_free, ROW_BYTES)
    for claim, own in atomics.items():
        others = any(a.claim.reach & claim.reach and a not in own for a in accesses)
        kinds = {a.attr.operation for a in own if isinstance(a.attr, Transfer)}
        buffers = [atom for atom, _ in b.form(own[0].args[0]).terms if atom.op == "uniform"]
        if others or claim.reach & OWN_MEMORY or not used.isdisjoint(own) or len(buffers) != 1:
            continue
        take_back = b.mark()  # the offsets may be built from values that the body has dropped
        offsets = [b("sub", atomic.args[0], buffers[0]) for atomic in own]
        low, high = min(b.range(o)[0] for o in offsets), max(b.range(o)[1] for o in offsets)
        low, aligned = low & -4, all(b.alignment(offset) >= 4 for offset in offsets)
        take_back()
        end = start + (high & -4) + 4 - low
        if len(kinds) == 1 and kinds <= NEUTRAL.keys() and aligned and end - lowest <= _MOST_BYTES:
            local = LocalAccess(start, end, 4, kinds.pop())
            found.append(Totals(local, buffers[0], low, claim, own))
            start = align_up(end, ROW_BYTES)
    return found
