"""Makes constant vectors and shuffles from what a QPU has: rotation, broadcast and masked moves."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from vc4rt.compiler.backend.builder import Builder
from vc4rt.compiler.backend.ir import Value
from vc4rt.compiler.backend.lowering import integers
from vc4rt.compiler.backend.tiling.ir import ANYTHING, Table
from vc4rt.qpu.isa import LANES

_BROADCAST_WORTH = 3  # lanes that want one element, for it to be broadcast and not rotated to each


def moves_for(which: Table, element: Table) -> int:
    """Estimate the instructions of a shuffle."""
    place = np.flatnonzero(which != ANYTHING)
    turn = (place - element[place]) % LANES
    source = which[place] << 16 | element[place] // LANES
    pieces = np.unique((place // LANES << 32 | source) << 4 | turn)
    return int(len(pieces) - len(np.unique(place // LANES)) + np.count_nonzero(pieces % LANES))


def shuffle(b: Builder, sources: Sequence[Value], which: Table, element: Table) -> Value:
    wanted = [
        (lane, sources[number], int(element[lane]))
        for lane, number in enumerate(which.tolist())
        if number != ANYTHING
    ]
    takers = Counter((source, index) for _, source, index in wanted)
    pieces: dict[tuple[str, Value, int], list[int]] = defaultdict(list)
    for lane, source, index in wanted:
        if takers[source, index] >= _BROADCAST_WORTH or len(which) == 1:
            pieces["broadcast", source, index].append(lane)
        else:
            pieces["rotate", source, (lane - index) % LANES].append(lane)
    result = b.undef
    for (op, source, amount), lanes in pieces.items():
        piece = source if (op, amount) == ("rotate", 0) else b(op, source, amount)
        mask = b.pattern([int(lane in lanes) for lane in range(LANES)])
        result = b.select(mask, piece, result)
    return result


def constant_vector(b: Builder, numbers: Table) -> Value | None:
    """Compute a vector of signed numbers in a few operations, if there is a way."""
    entries: list[int] = numbers.tolist()
    least, first = min(entries), entries[0]
    if least >= 0 and max(entries) < 4:
        return b.pattern(entries)
    # Ids and addresses are mostly sums of fields of the lane's number.
    weights = [entries[1 << bit] - first for bit in range(4)]
    bits = np.arange(LANES)[:, None] >> np.arange(4) & 1
    if (bits @ weights + first == numbers).all():
        total, lane = b.false, b.leaf("lane", nonzero_bits=LANES - 1)
        starts = [bit for bit in range(4) if not bit or weights[bit] != 2 * weights[bit - 1]]
        for low, high in zip(starts, [*starts[1:], 4], strict=True):
            field = b("and", b("shr", lane, low), (1 << high - low) - 1)
            if high - low <= 2:
                field = b.pattern([n >> low & (1 << high - low) - 1 for n in range(LANES)])
            total = b("add", total, integers.product(b, field, weights[low]))
        return b("add", total, first)
    step = int(np.gcd.reduce(numbers - least))
    digits = (numbers - least) // step
    if digits.max() >= 16:
        return None
    low_digits, high_digits = b.pattern((digits & 3).tolist()), b.pattern((digits >> 2).tolist())
    return b("add", integers.product(b, b("or", low_digits, b("shl", high_digits, 2)), step), least)
