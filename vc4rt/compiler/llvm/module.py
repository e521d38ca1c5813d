"""A parsed LLVM module: just what the back end needs of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from vc4rt.compiler.llvm.types import VOID, Type
from vc4rt.qpu.location import Location


class UnsupportedError(Exception):
    """A construct that the back end cannot compile. ``line`` is 0 until someone knows it."""

    def __init__(self, construct: str, line: int = 0) -> None:
        super().__init__(construct)
        self.line = line


@dataclass(frozen=True, slots=True)
class Operand:
    """``value`` is one of:

    - a name, with its ``%`` or ``@``
    - the bits of a constant, where 0 also stands for an aggregate of zeros
    - the members of a constant aggregate
    - a constant expression
    - None, for undef and poison
    """

    type: Type
    value: str | int | tuple[Operand, ...] | Instruction | None


@dataclass(eq=False, slots=True)
class Instruction:
    opcode: str
    type: Type = VOID
    operands: list[Operand] = field(default_factory=list)
    name: str = ""
    flags: frozenset[str] = frozenset()  # bare words, such as "volatile" and "nnan"
    detail: str = ""  # a predicate, an atomic operation or a callee's name in OpenCL C
    symbol: str = ""  # a callee's own name
    element: Type = VOID  # what an alloca holds, or a getelementptr steps over
    alignments: list[int] = field(default_factory=list)  # of the access, or of each argument
    indices: list[int] = field(default_factory=list)  # into an aggregate; a switch's cases
    blocks: list[str] = field(default_factory=list)  # targets; a phi's predecessors
    location: Location | None = None

    @property
    def line(self) -> int:
        return self.location.in_program.line if self.location else 0

    def names(self) -> Iterator[str]:
        """The values and variables that this uses."""
        for operand in self.operands:
            if isinstance(operand.value, str):
                yield operand.value
            elif isinstance(operand.value, Instruction):
                yield from operand.value.names()


@dataclass(eq=False)
class Block:
    name: str
    phis: list[Instruction] = field(default_factory=list)
    body: list[Instruction] = field(default_factory=list)  # the terminator is last

    @property
    def successors(self) -> list[str]:
        return list(dict.fromkeys(self.body[-1].blocks))


@dataclass(frozen=True)
class Argument:
    name: str
    type: Type
    by_value: Type | None  # the struct behind a byval pointer
    restrict: bool


@dataclass
class Kernel:
    name: str
    arguments: list[Argument]
    metadata: dict[str, list[str | Operand]]
    blocks: dict[str, Block] = field(default_factory=dict)  # the entry is first

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks.values():
            yield from block.phis
            yield from block.body


@dataclass(frozen=True)
class Variable:
    type: Type
    space: int
    alignment: int
    initializer: Operand | None
    read_only: bool


@dataclass
class Module:
    variables: dict[str, Variable] = field(default_factory=dict)
    kernels: list[Kernel] = field(default_factory=list)
