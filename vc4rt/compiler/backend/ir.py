"""Our IR: structured SSA in which every value is 16 lanes of 32 bits.

All lanes run every node. Divergence is already gone: it shows only as selects, and as the masks
of memory operations. A truth value is 0 or 1 in each lane.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from vc4rt.qpu.claims import NO_CLAIM, Claim
from vc4rt.qpu.executable import Uniform, UniformKey
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.origins import UNKNOWN, Origin

WORD = 0xFFFFFFFF
SIGN = 0x80000000

# Values that stand in no body. The attribute is a constant's bits, a uniform's key or a subroutine.
# A pattern is a constant of two bits for each lane, packed as a load-immediate takes it.
LEAVES = frozenset({"const", "pattern", "undef", "uniform", "lane", "batch", "frame", "subroutine"})
# Each gives one byte of a word, from the lowest up, as the float nearest to byte / 255.
UNPACKS = ("unpack8a", "unpack8b", "unpack8c", "unpack8d")
ALU = frozenset(
    {"add", "sub", "and", "or", "xor", "not", "shl", "shr", "asr", "ror", "min", "max", "clz"}
    | {"mul24", "fadd", "fsub", "fmul", "fmin", "fmax", "fminabs", "fmaxabs", "ftoi", "itof"}
    | {*UNPACKS}
)
SFU = frozenset({"recip", "rsqrt", "exp2", "log2"})
# gt is signed and ltu unsigned. fgt orders NaNs as the QPU does, beyond the infinities.
COMPARISONS = frozenset({"eq", "gt", "ltu", "fgt"})
# rotate moves each lane up by a constant. broadcast copies to all lanes the one that a uniform
# value names. vector takes one of a block's results. call takes a subroutine first.
PURE = ALU | SFU | COMPARISONS | {"select", "rotate", "broadcast", "vector", "call"}

# Memory operations take an address first. The attribute of all but gather is a `Transfer`.
#   gather            a word, through the TMU; every lane needs a valid address
#   load              a word, coherently
#   store             address and values
#   atomic            address and operands
# In all but gather, a lane with the address IDLE does nothing.
# The attribute of load_block, store_block and atomic_block is a `Block`. They take one uniform
# address, and then their vectors.
IDLE = WORD
SELDOM = 0.1
READ_ONLY = 1  # the attribute of a gather from memory that nothing stores to during the launch
AFTER_STORES = 2  # that of one that must not be requested before the stores above it have ended
READS = frozenset({"gather", "load", "load_block"})
EFFECTS = frozenset({"store", "atomic", "barrier", "return", "store_block", "atomic_block"})
OPERATIONS = PURE | READS | EFFECTS
# The atomic operations whose order does not matter, each with the operand that changes nothing.
NEUTRAL = dict.fromkeys(("add", "or", "xor", "umax"), 0)
NEUTRAL |= {"and": WORD, "umin": WORD, "min": SIGN - 1, "max": SIGN}


def signed(bits: int) -> int:
    return bits - (bits & SIGN) * 2


# The result of each operation on constants, before it is cut to 32 bits.
FOLD: dict[str, Callable[..., int]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "not": lambda a: ~a,
    "shl": lambda a, b: a << b % 32,
    "shr": lambda a, b: a >> b % 32,
    "asr": lambda a, b: signed(a) >> b % 32,
    "ror": lambda a, b: (a << 32 | a) >> b % 32,
    "min": lambda a, b: min(a, b, key=signed),
    "max": lambda a, b: max(a, b, key=signed),
    "clz": lambda a: 32 - a.bit_length(),
    "mul24": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "eq": lambda a, b: a == b,
    "gt": lambda a, b: signed(a) > signed(b),
    "ltu": lambda a, b: a < b,
}


class Transfer(NamedTuple):
    local: bool = False  # it is local memory that may be in the VPM, so stores are of whole words
    uniform: bool = False  # no lane is idle, and all have the same operands
    item_bytes: int = 4
    items: int = 1  # for each lane, packed into the values
    operation: str = ""  # of an atomic

    def __str__(self) -> str:
        fields = self._asdict().items()
        return ", ".join(f"{k}={v}" for k, v in fields if v != self._field_defaults[k])

    scattered: bool = False  # a load's addresses come from data


@dataclass(frozen=True, eq=False)
class Subroutine:
    """A pure function. Its body reads each parameter as a uniform, and ends with a return."""

    name: str
    parameters: tuple[UniformKey, ...]
    body: list[Node]


class Rectangle(NamedTuple):
    offset: int  # of its first row, in bytes from the block's address
    rows: int
    pitch: int  # from the start of one row to the start of the next


class Block(NamedTuple):
    """Rows of memory that are moved to or from vectors under one hold of the mutex."""

    item_bytes: int
    items: int  # in each row
    vertical: bool  # vector n holds item n of each row; otherwise the vectors hold row after row
    rectangles: tuple[Rectangle, ...]
    operation: str = ""  # of an atomic

    @property
    def scatters(self) -> bool:
        """Whether it moves single items, each at the cost of a whole row."""
        return self.items == 1 and sum(rectangle.rows for rectangle in self.rectangles) > 1

    @property
    def vectors_per_row(self) -> int:
        return 1 if self.items <= LANES else 4 // self.item_bytes

    @property
    def vectors(self) -> int:
        rows = sum(rectangle.rows for rectangle in self.rectangles)
        return self.items if self.vertical else rows * self.vectors_per_row


Attribute = Subroutine | tuple[Hashable, ...] | int | None


@dataclass(eq=False, slots=True)
class Value:
    op: str
    args: tuple[Value, ...] = ()
    attr: Attribute = None
    nonzero_bits: int = WORD  # its known bits: all the others are zero
    origin: Origin = UNKNOWN
    claim: Claim = NO_CLAIM  # of a memory operation

    @property
    def constant(self) -> int | None:
        return self.nonzero_bits if self.op == "const" else None

    @property
    def key(self) -> UniformKey:
        """What a uniform holds."""
        assert isinstance(self.attr, tuple)
        kind, index = self.attr
        assert isinstance(kind, Uniform) and isinstance(index, int)
        return kind, index

    @property
    def number(self) -> int:
        """The bits of a value that must be a constant."""
        assert self.op == "const"
        return self.nonzero_bits


@dataclass(eq=False, slots=True)
class Phi:
    """A value with two sources: before a loop or guard, and the end of its body."""

    value: Value
    before: Value
    after: Value


@dataclass(eq=False)
class Loop:
    """Runs its body, and again while ``condition`` holds in any lane.

    The phis are in scope in the body, and the body's values stay in scope after the loop.
    """

    condition: Value
    body: list[Node] = field(default_factory=list)
    phis: list[Phi] = field(default_factory=list)
    trips: int = 0  # the most iterations that it can make, or 0 if there is no known limit


@dataclass(eq=False)
class Guard:
    """Runs its body if ``condition`` holds in any lane. Only the phis are in scope after it."""

    condition: Value
    body: list[Node] = field(default_factory=list)
    phis: list[Phi] = field(default_factory=list)
    chance: float | None = None  # that it runs, where that is known

    @property
    def cold(self) -> bool:
        return self.chance is not None and self.chance <= SELDOM


@dataclass(eq=False)
class Batches:
    """Runs its body once for each 16 of a group's work-items, changing over at every barrier."""

    body: list[Node] = field(default_factory=list)
    several: bool = False  # for certain; otherwise a group may turn out to be one batch


Node = Value | Loop | Guard | Batches


def walk(body: list[Node]) -> Iterator[Node]:
    """Yield every node, each before those of its own body."""
    stack = body[::-1]
    while stack:
        node = stack.pop()
        yield node
        if not isinstance(node, Value):
            stack += reversed(node.body)


def operands(node: Node) -> Iterator[Value]:
    """Yield what a node itself uses, leaving its body out."""
    if isinstance(node, Value):
        yield from node.args
    elif not isinstance(node, Batches):
        yield node.condition
        for phi in node.phis:
            yield phi.before
            yield phi.after


def verify(
    body: list[Node], operations: frozenset[str] = OPERATIONS, leaves: frozenset[str] = LEAVES
) -> None:
    """Raise `AssertionError` unless every operation is known and every use is in scope."""
    scope: set[Value] = set()

    def need(*values: Value) -> None:
        for value in values:
            assert value.op in leaves or value in scope, f"{value.op} is used out of scope"

    def check(nodes: list[Node], added: list[Value]) -> None:
        for node in nodes:
            if isinstance(node, Value):
                assert node.op in operations, f"unknown operation {node.op}"
                if node.op == "store" and isinstance(node.attr, Transfer) and node.attr.local:
                    assert node.attr.item_bytes == 4, "a narrow store to the VPM"
                need(*node.args)
                define([node], added)
            elif isinstance(node, Loop):
                need(*(phi.before for phi in node.phis))
                define([phi.value for phi in node.phis], added)
                check(node.body, added)
                need(node.condition, *(phi.after for phi in node.phis))
            else:
                phis = node.phis if isinstance(node, Guard) else []
                need(*(phi.before for phi in phis))
                inner: list[Value] = []
                check(node.body, inner)
                need(*operands(node))
                scope.difference_update(inner)
                define([phi.value for phi in phis], added)

    def define(values: list[Value], added: list[Value]) -> None:
        scope.update(values)
        added += values

    check(body, [])


def dump(body: list[Node]) -> str:
    numbers: dict[Value, int] = {}

    def name(value: Value) -> str:
        if value.op == "const":
            return f"{value.number:#x}"
        if value.op in ("pattern", "table"):
            return f"{value.op}[{value.attr:#x}]"
        if value.op in LEAVES:
            return "{}[{}]".format(*value.key) if value.op == "uniform" else value.op
        return f"v{numbers.setdefault(value, len(numbers))}"

    def lines(nodes: list[Node], indent: str) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, Value):
                attr = f"({node.attr})" if isinstance(node.attr, tuple) else ""
                yield f"{indent}{name(node)} = {node.op}{attr} {', '.join(map(name, node.args))}"
                continue
            if isinstance(node, Batches):
                yield f"{indent}batches:"
            else:
                yield f"{indent}{type(node).__name__.lower()} any {name(node.condition)}:"
                for m in node.phis:
                    yield f"{indent}| {name(m.value)} = {name(m.before)} then {name(m.after)}"
            yield from lines(node.body, indent + "  ")

    return "\n".join(lines(body, ""))
