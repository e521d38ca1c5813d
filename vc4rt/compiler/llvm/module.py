"""An LLVM module in memory. It holds all that the text does but comments, so it prints back."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from vc4rt.compiler.llvm.metadata import Metadata
from vc4rt.compiler.llvm.types import VOID, Type
from vc4rt.compiler.primitives import MODES, source_name
from vc4rt.qpu.location import Location

BINARY = frozenset(
    {"add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or"}
    | {"xor", "fadd", "fsub", "fmul", "fdiv", "frem"}
)
CASTS = frozenset(
    {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
    | {"ptrtoint", "ptrtoaddr", "inttoptr", "bitcast", "addrspacecast"}
)
ACCESSES = frozenset({"load", "store", "atomicrmw", "cmpxchg"})

Attributes = tuple[str, ...]  # such as ("noundef", "align 4", "byval(%struct.s)")


class UnsupportedError(Exception):
    """A construct that cannot be compiled. ``location`` is None until someone knows it."""

    def __init__(self, construct: str, location: Location | None = None) -> None:
        super().__init__(construct)
        self.location = location


@dataclass(frozen=True, slots=True)
class Operand:
    """``value`` is one of:

    - a name, with its ``%`` or ``@``
    - the bits of a constant, where 0 also stands for an aggregate of zeros
    - the members of a constant aggregate
    - a constant expression
    - None, for undef and poison, and for metadata, whose type is void
    """

    type: Type
    value: str | int | tuple[Operand, ...] | Instruction | None
    text: str = field(default="", compare=False)  # how a constant was spelt, if it was read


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
    location: Location | None = None  # what its "dbg" attachment says
    callee: Function | None = field(default=None, repr=False)  # if it was read with its body

    # The back end needs none of these.
    attachments: dict[str, str] = field(default_factory=dict)  # metadata nodes, by their kind
    attributes: list[Attributes] = field(default_factory=list)  # a call's: result, then arguments
    variadic: str = ""  # the parameter types of a callee that is
    suffix: str = ""  # an atomic ordering, or a call's function attributes and operand bundles
    records: tuple[str, ...] = ()  # the debug records before it

    @property
    def line(self) -> int:
        return self.location.in_program.line if self.location else 0

    @property
    def result(self) -> Operand:
        return Operand(self.type, self.name)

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
    name: str  # empty in a declaration
    type: Type
    by_value: Type | None = None  # the struct behind a byval pointer
    attributes: Attributes = ()

    @property
    def restrict(self) -> bool:
        return "noalias" in self.attributes

    @property
    def alignment(self) -> int:
        """What LLVM has been told of a pointer."""
        return max((int(a[6:]) for a in self.attributes if a.startswith("align ")), default=1)


@dataclass(eq=False)
class Function:
    name: str
    arguments: list[Argument]
    metadata: dict[str, list[str | Operand]] = field(default_factory=dict)  # attached tuples
    blocks: dict[str, Block] = field(default_factory=dict)  # the entry is first; none if declared
    result: Type = VOID
    location: Location | None = None
    keywords: Attributes = ()  # linkage, calling convention and the result's attributes
    attributes: Attributes = ()  # the words after the arguments
    attachments: dict[str, str] = field(default_factory=dict)
    variadic: bool = False

    @property
    def is_kernel(self) -> bool:
        return "spir_kernel" in self.keywords

    @property
    def modes(self) -> list[int]:
        """The positions of the arguments that choose how a kernel works."""
        listed = (item.value for item in self.metadata.get(MODES, ()) if isinstance(item, Operand))
        return [n for n in listed if isinstance(n, int) and n < len(self.arguments)]

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks.values():
            yield from block.phis
            yield from block.body


Kernel = Function


@dataclass(frozen=True)
class Variable:
    type: Type
    space: int
    alignment: int
    read_only: bool
    definition: str  # its text, which no pass edits
    read_initializer: Callable[[], Operand | None]

    @cached_property
    def initializer(self) -> Operand | None:
        """A table may have millions of elements, and only the back end needs them."""
        return self.read_initializer()


@dataclass
class Module:
    variables: dict[str, Variable] = field(default_factory=dict)  # by name, with its "@"
    functions: dict[str, Function] = field(default_factory=dict)  # by symbol, without
    metadata: Metadata = field(default_factory=Metadata)
    # What stands before the variables (the target, named types) and after the functions
    # (attribute groups), by the text to the left of its "=".
    preamble: dict[str, str] = field(default_factory=dict)
    attribute_groups: dict[str, str] = field(default_factory=dict)

    @property
    def definitions(self) -> list[Function]:
        return [function for function in self.functions.values() if function.blocks]

    @property
    def kernels(self) -> list[Function]:
        return [function for function in self.definitions if function.is_kernel]

    def locate(self, made: Instruction) -> Location | None:
        node = made.attachments.get("dbg")
        return self.metadata.location(node) if node else None

    def calls(self, names: Container[str]) -> bool:
        """Whether it has a function with one of these names in OpenCL C."""
        return any(source_name(symbol) in names for symbol in self.functions)
