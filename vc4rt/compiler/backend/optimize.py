"""Passes over the IR. LLVM has done the classic ones; these clean up after the lowering."""

from __future__ import annotations

from collections import defaultdict

from vc4rt.compiler.backend import pressure
from vc4rt.compiler.backend.ir import (
    EFFECTS,
    LEAVES,
    PURE,
    READ_ONLY,
    UNPACKS,
    WORD,
    Batches,
    Block,
    Guard,
    Loop,
    Node,
    Phi,
    Transfer,
    Value,
    operands,
    walk,
)

_HOISTED_PER_LOOP = 16  # each holds a register for the whole loop
# 1.0f / 255. Its truncated product with any byte is the float nearest to byte / 255.
_BYTE_UNIT = 0x3B808081
_REGISTERS = 44  # that values may have, beside those of uniforms, constants and routines


def remove_dead_code(body: list[Node], effects: frozenset[str] = EFFECTS) -> None:
    """Keep what an effect or a loop needs; a loop may be endless. Cycles of dead phis go."""
    parent: dict[Node, Node] = {}
    phis: dict[Node, Phi] = {}
    for node in walk(body):
        if not isinstance(node, Value):
            parent.update(dict.fromkeys(node.body, node))
        if isinstance(node, Loop | Guard):
            phis.update((phi.value, phi) for phi in node.phis)
            parent.update((phi.value, node) for phi in node.phis)

    live: set[Node] = set()
    pending: list[Node] = [
        n for n in walk(body) if _may_not_end(n) or (isinstance(n, Value) and n.op in effects)
    ]
    while pending:
        if (node := pending.pop()) in live:
            continue
        live.add(node)
        if node in parent:
            pending.append(parent[node])
        if node in phis:
            pending += phis[node].before, phis[node].after
        elif isinstance(node, Value):
            pending += node.args
        elif not isinstance(node, Batches):
            pending.append(node.condition)

    for nodes in (body, *(n.body for n in live if not isinstance(n, Value))):
        nodes[:] = [node for node in nodes if node in live]
    for node in live:
        if isinstance(node, Loop | Guard):
            node.phis = [phi for phi in node.phis if phi.value in live]


def _may_not_end(node: Node) -> bool:
    return isinstance(node, Loop) and not node.trips and node.condition.constant != 0


def drop_needless_masks(body: list[Node]) -> None:
    """Narrow integers are masked after every step. Skip that where nothing looks at those bits."""
    nodes = list(walk(body))
    demanded: dict[Value, int] = defaultdict(int)
    for node in nodes:
        if not isinstance(node, Value):
            demanded.update(dict.fromkeys(operands(node), WORD))
    for node in reversed(nodes):
        if isinstance(node, Value):
            wanted = _demands(node, demanded[node])
            node.args = tuple(map(_unmasked, node.args, wanted))
            for arg, bits in zip(node.args, wanted, strict=True):
                demanded[arg] |= bits


def _demands(value: Value, bits: int) -> list[int]:
    """Return the bits of each operand that can affect these bits of the result."""
    up_to, n = (1 << bits.bit_length()) - 1, value.args[-1].constant if value.args else None
    match value.op, value.attr:
        case "and", _ if n is not None:
            return [bits & n, WORD]
        case "and" | "or" | "xor" | "not", _:
            return [bits] * len(value.args)
        case "add" | "sub", _:
            return [up_to] * 2
        case "mul24", _:
            return [up_to & 0xFFFFFF] * 2
        case "shl", _:
            return [up_to if n is None else bits >> n % 32, 31]
        case "shr", _ if n is not None:
            return [bits << n % 32 & WORD, 31]
        case "shr" | "asr" | "ror", _:
            return [WORD, 31]
        case "select", _:
            return [WORD, bits, bits]
        case "rotate" | "broadcast", _:
            return [bits, WORD]
        case "store_block", Block(item_bytes=size):
            return [WORD] + [256**size - 1] * (len(value.args) - 1)
        case "store", Transfer(item_bytes=1 | 2 as size, items=1):
            return [WORD, 256**size - 1]
    return [WORD] * len(value.args)


def _unmasked(value: Value, bits: int) -> Value:
    mask = value.args[1].constant if value.op == "and" else None
    return value if mask is None or bits & ~mask else _unmasked(value.args[0], bits)


def unpack_bytes(body: list[Node]) -> None:
    """Have the QPU's unpacking make a byte into a fraction, in place of up to four operations."""
    for node in walk(body):
        if isinstance(node, Value) and node.op == "fmul" and node.args[1].constant == _BYTE_UNIT:
            whole = node.args[0]
            if whole.op == "itof" and whole.args[0].nonzero_bits <= 0xFF:
                word, byte = _unmasked(whole.args[0], 0xFF), 0
                if word.op == "shr" and word.args[1].constant in (8, 16, 24):
                    word, byte = word.args[0], word.args[1].number // 8
                if word.op not in LEAVES:
                    node.op, node.args = UNPACKS[byte], (word,)


def hoist_invariants(body: list[Node]) -> None:
    """Move what a loop does not change out of it, the costliest first, innermost loops first."""
    result: list[Node] = []
    for node in body:
        if not isinstance(node, Value):
            hoist_invariants(node.body)
        if isinstance(node, Loop | Batches):
            result += _take_invariants(node)
        result.append(node)
    body[:] = result


def _take_invariants(loop: Loop | Batches) -> list[Value]:
    nodes = list(walk([loop]))
    inside = {n for n in nodes if isinstance(n, Value)}
    inside |= {m.value for n in nodes if isinstance(n, Loop | Guard) for m in n.phis}

    def changes(value: Value) -> bool:
        if value.op in LEAVES:
            return value.op in ("batch", "frame") and any_batches
        return value in inside and value not in cost

    def movable(value: Value) -> bool:
        # A load may leave the loop only if it is sure to run, or its address could be anything.
        return value.op in PURE or (value.attr == READ_ONLY and value in unconditional)

    unconditional = set(loop.body)
    any_batches = any(isinstance(node, Batches) for node in nodes)
    cost: dict[Value, int] = {}  # of each invariant value, with all that it is made from
    for node in nodes:
        if isinstance(node, Value) and movable(node) and not any(map(changes, node.args)):
            cost[node] = min(1 + sum(cost.get(arg, 0) for arg in node.args), 1000)

    wanted = dict.fromkeys(v for n in nodes if n not in cost for v in operands(n) if v in cost)
    room = max(min(_HOISTED_PER_LOOP, _REGISTERS - pressure.estimate([loop], set())), 0)
    pending = sorted(wanted, key=cost.__getitem__, reverse=True)[:room]
    moved: set[Node] = set()
    while pending:
        if (value := pending.pop()) in cost and value not in moved:
            moved.add(value)
            pending += value.args
    for node in nodes:
        if not isinstance(node, Value):
            node.body[:] = [inner for inner in node.body if inner not in moved]
    return [value for value in cost if value in moved]
