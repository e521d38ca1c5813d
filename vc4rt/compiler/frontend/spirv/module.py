"""What stands outside a module's functions: decorations, types, constants and variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from vc4rt.compiler.frontend.spirv import values
from vc4rt.compiler.frontend.spirv.grammar import (
    ACCESS_QUALIFIERS,
    ADDRESS_SPACES,
    BUILT_IN_VARIABLES,
    IMAGE_TYPES,
    OPCODES,
    Decoration,
)
from vc4rt.compiler.frontend.spirv.values import Type, Value, quoted
from vc4rt.compiler.frontend.spirv.words import Instruction, string, unsupported

_PHYSICAL_32, _OPENCL, _KERNEL = 1, 2, 6
_MAX_TYPE_TEXT = 4096  # bounds the nesting of arrays
_MAX_CONSTANT_TEXT = 128 << 20  # in all; nested constants can double at each level
_BRACKETS = {"vector": "<>", "array": "[]", "struct": "{}"}
_PARAMETER_ATTRIBUTES = {0: "zeroext", 1: "signext", 4: "noalias"}
_BY_VALUE = 2
POINTER_CASTS = {
    "Bitcast": "bitcast",
    "ConvertPtrToU": "ptrtoint",
    "ConvertUToPtr": "inttoptr",
    "PtrCastToGeneric": "addrspacecast",
    "GenericCastToPtr": "addrspacecast",
}
ACCESS_CHAINS = ("AccessChain", "InBoundsAccessChain", "PtrAccessChain", "InBoundsPtrAccessChain")


@dataclass
class Function:
    id: int
    result: Type
    symbol: str
    parameters: dict[int, Type] = field(default_factory=dict)
    body: list[Instruction] = field(default_factory=list)


class Module:
    def __init__(self, instructions: Iterator[Instruction], faulty_writer: bool) -> None:
        self.faulty_writer = faulty_writer  # LLVM's own, up to version 22
        self.lines: list[str] = []
        self.functions: dict[int, Function] = {}
        self.entry_points: dict[str, int] = {}
        self.names: dict[int, str] = {}
        self.modes: dict[int, list[Instruction]] = defaultdict(list)
        self.instruction_sets: dict[int, str] = {}
        self.built_ins: dict[int, str] = {}  # the function that gives each input variable
        self.called: dict[str, str] = {}  # the declaration of each built-in in use
        self.internal: set[str] = set()  # the symbols that other modules cannot link to
        self._decorations: dict[int, list[tuple[int, ...]]] = defaultdict(list)
        self._types: dict[int, Type] = {}
        self._values: dict[int, Value] = {}
        self._constant_text = 0
        self._nodes = 0
        self._has_memory_model = False
        for instruction in instructions:
            if instruction.name == "Function":
                self._read_function(instruction, instructions)
            else:
                self._read(instruction)
        self._check_complete()

    def type(self, id: int) -> Type:
        if id not in self._types:
            raise ValueError(f"%{id} is not a type")
        return self._types[id]

    def value(self, id: int) -> Value:
        if id not in self._values:
            raise ValueError(f"%{id} is not a value")
        return self._values[id]

    def function(self, id: int) -> Function:
        if id not in self.functions:
            raise ValueError(f"%{id} is not a function")
        return self.functions[id]

    def pointee(self, kind: Type) -> Type:
        if kind.kind != "pointer":
            raise ValueError(f"a value of type {kind} is used as a pointer")
        return self.type(kind.pointee)

    def decorations(self, id: int, kind: Decoration) -> list[tuple[int, ...]]:
        """Return the operands of each such decoration."""
        return [each[1:] for each in self._decorations.get(id, ()) if each[0] == kind]

    def literals(self, id: int, kind: Decoration) -> list[int]:
        return [word for each in self.decorations(id, kind) for word in each[:1]]

    def alignment(self, id: int) -> str:
        # LLVM 22 writes an alignment of 128 with its sign extended, so take the lowest bit.
        return "".join(f", align {n & -n}" for n in self.literals(id, Decoration.ALIGNMENT)[:1])

    def parameter(self, id: int, kind: Type) -> str:
        """Return a parameter's type with its attributes."""
        attributes = self.literals(id, Decoration.PARAMETER_ATTRIBUTE)
        words = [text for number, text in _PARAMETER_ATTRIBUTES.items() if number in attributes]
        if _BY_VALUE in attributes:
            words.append(f"byval({self.pointee(kind)}){self.alignment(id).removeprefix(',')}")
        return " ".join([kind.text, *words])

    def address(self, operation: str, base: Value, indices: Sequence[Value]) -> str:
        """Return the operands of the getelementptr for an access chain."""
        if "Ptr" not in operation:
            indices = [Value(values.UINT, "0"), *indices]
        inner = outer = self.pointee(base.type)
        operands = [outer, base, *indices[:1]]
        for index in indices[1:]:
            operands.append(f"i32 {index.number}" if inner.kind == "struct" else index)
            inner = inner.member(index.number)
        return ", ".join(map(str, operands))

    def node(self, operands: str) -> str:
        """Add a metadata node, in which "!self" stands for the node, and return its name."""
        name = f"!{self._nodes}"
        self._nodes += 1
        self.lines.append(f"{name} = !{{{operands.replace('!self', name)}}}")
        return name

    def declarations(self) -> list[str]:
        own = {function.symbol for function in self.functions.values()}
        return [text for symbol, text in self.called.items() if symbol not in own]

    def _read(self, instruction: Instruction) -> None:
        name, operands = instruction
        match name:
            case "MemoryModel":
                if instruction.take(2)[1] != _OPENCL:
                    unsupported("a shader's memory model")
                if operands[0] != _PHYSICAL_32:
                    unsupported("addresses that are not 32 bits wide (compile it for spirv32)")
                self._has_memory_model = True
            case "EntryPoint":
                if instruction.take(2)[0] != _KERNEL:
                    unsupported("a shader as an entry point")
                self.entry_points[string(operands[2:])] = operands[1]
            case "ExecutionMode" | "ExecutionModeId":
                self.modes[instruction.take(2)[0]].append(instruction)
            case "ExtInstImport":
                self.instruction_sets[instruction.take(1)[0]] = string(operands[1:])
            case "Name":
                self.names[instruction.take(1)[0]] = string(operands[1:])
            case "Decorate":
                self._decorations[instruction.take(2)[0]].append(operands[1:])
            case "GroupDecorate":
                group = self._decorations[instruction.take(1)[0]][:]
                for target in operands[1:]:
                    self._decorations[target] = [*dict.fromkeys(self._decorations[target] + group)]
            case "ExtInst":
                pass  # only debug information may stand here
            case "Variable":
                self._read_variable(instruction)
            case _ if name.startswith("Type"):
                self._types[instruction.take(1)[0]] = self._read_type(instruction)
            case _ if name == "Undef" or "Constant" in name:
                kind, id = instruction.take(2)
                self._values[id] = self._read_constant(instruction, self.type(kind))
            case _:
                raise ValueError(f"Op{name} cannot stand outside a function")

    def _read_type(self, instruction: Instruction) -> Type:
        match instruction.name.removeprefix("Type"), instruction.operands:
            case "Void", _:
                return values.VOID
            case "Bool", _:
                return values.BOOL
            case "Event", _:
                return values.EVENT
            case "Int", (_, bits, _) if 0 < bits <= 64:
                return values.integer(bits)
            case "Float", (_, bits) if bits in values.FLOATS:
                return values.FLOATS[bits]
            case "Vector", (_, element, count) if 1 < count <= 16 and self.type(element).bits:
                return values.vector(self.type(element), count)
            case "Array", (_, element, length):
                member, count = self.type(element), self.value(length).number or 0
                if len(member.text) > _MAX_TYPE_TEXT:
                    unsupported("arrays nested hundreds deep")
                return Type("array", f"[{count} x {member}]", members=(member,), count=count)
            case "Struct", (id, *fields):
                members = tuple(map(self.type, fields))
                body = self._packed(id, f"{{{', '.join(map(str, members))}}}")
                self.lines.append(f"%struct.{id} = type {body}")
                return Type("struct", f"%struct.{id}", members=members)
            case "Opaque", (id, *_):
                self.lines.append(f"%struct.{id} = type opaque")
                return Type("struct", f"%struct.{id}")
            case "Pointer" | "ForwardPointer", (_, storage, *pointee):
                if storage not in ADDRESS_SPACES:
                    unsupported(f"storage class {storage}")
                return values.pointer(ADDRESS_SPACES[storage], *pointee[:1])
            case "Function", _:
                return Type("function", "")
            case "Sampler", _:
                return values.SAMPLER
            case "SampledImage", (_, image):
                return Type("struct", "{ptr, i32}", members=(self.type(image), values.SAMPLER))
            case "Image", (_, _, dim, 0 | 2, arrayed, 0, _, _, *given) if (
                dim,
                arrayed,
            ) in IMAGE_TYPES:
                access = ACCESS_QUALIFIERS.get(given[0] if given else 0, "read_write")
                return Type("image", "ptr", image=IMAGE_TYPES[dim, arrayed], access=access)
            case "Image", _:
                feature = "a depth, multisample or shader's image"
            case "Int" | "Float" | "Vector" | "Array" | "Pointer" | "ForwardPointer", _:
                raise ValueError(f"an Op{instruction.name} has bad operands")
            case _:
                feature = f"Op{instruction.name}"
        return unsupported(feature)

    def _packed(self, struct: int, body: str) -> str:
        return f"<{body}>" if self.decorations(struct, Decoration.PACKED) else body

    def _read_constant(self, instruction: Instruction, kind: Type) -> Value:
        words = instruction.operands[2:]
        match instruction.name.removeprefix("Spec"):  # those that could be specialised never are
            case "Undef":
                return Value(kind, "undef")
            case "ConstantNull":
                return Value(kind, "zeroinitializer", 0)
            case "ConstantTrue" | "ConstantFalse" as name:
                return Value(kind, name.removeprefix("Constant").lower())
            case "Constant":
                return _number(kind, words)
            case "ConstantSampler":
                addressing, normalized, linear = instruction.take(5)[2:]
                word = (addressing & 7) << 1 | bool(normalized) | (0x20 if linear else 0x10)
                return Value(kind, str(word))
            case "ConstantComposite" if kind.kind in _BRACKETS:
                text = self._joined(words).join(_BRACKETS[kind.kind])
                return Value(kind, self._packed(instruction.operands[0], text))
            case "ConstantOp":
                operation = OPCODES.get(instruction.take(4)[2], "code")
                first = self._joined(words[1:2])
                if operation in POINTER_CASTS:
                    return Value(kind, f"{POINTER_CASTS[operation]} ({first} to {kind})")
                if operation not in ACCESS_CHAINS:
                    unsupported(f"Op{operation} in a constant expression")
                self._joined(words[2:])
                base, *indices = map(self.value, words[1:])
                if self._counts_bytes(kind, base, indices):
                    return Value(kind, f"getelementptr (i8, {base}, {indices[1]})")
                return Value(kind, f"getelementptr ({self.address(operation, base, indices)})")
        raise ValueError(f"an Op{instruction.name} has the wrong type")

    def _counts_bytes(self, result: Type, base: Value, indices: Sequence[Value]) -> bool:
        """LLVM 22 writes a constant offset in bytes as an index. Only the result's type tells."""
        if self.pointee(result).text != "i8" or len(indices) != 2 or indices[0].number != 0:
            return False
        whole = self.pointee(base.type)
        index = (indices[1].number or 0) if whole.kind == "struct" else 0
        return [member.text for member in whole.members[index : index + 1]] != ["i8"]

    def _joined(self, ids: Sequence[int]) -> str:
        parts = list(map(self.value, ids))
        self._constant_text += sum(len(part.text) + len(part.type.text) for part in parts)
        if self._constant_text > _MAX_CONSTANT_TEXT:
            unsupported(f"constants that pass the limit of {_MAX_CONSTANT_TEXT >> 20} MiB as text")
        return ", ".join(map(str, parts))

    def _read_variable(self, instruction: Instruction) -> None:
        type_id, id, _ = instruction.take(3)
        kind = self.type(type_id)
        content = self.pointee(kind)
        if built_in := self.literals(id, Decoration.BUILT_IN):
            if built_in[0] not in BUILT_IN_VARIABLES:
                unsupported(f"the built-in variable {self.names.get(id, built_in[0])}")
            self.built_ins[id] = BUILT_IN_VARIABLES[built_in[0]]
            self._values[id] = Value(kind, f"%v{id}")
            return
        if kind.space == 1 and not self.decorations(id, Decoration.CONSTANT):
            unsupported("a program-scope variable in global memory")
        symbol, initialiser = self._symbol(id), instruction.operands[3:4]
        linkage = "internal" if symbol in self.internal else "" if initialiser else "external"
        text = self._joined(initialiser) or f"{content} {'undef' * (linkage == 'internal')}"
        form = "global" if kind.space == 3 else "constant"
        self.lines.append(
            f"{symbol} = {linkage} addrspace({kind.space}) {form} {text}{self.alignment(id)}"
        )
        self._values[id] = Value(kind, symbol)

    def _symbol(self, id: int) -> str:
        for linkage in self.decorations(id, Decoration.LINKAGE):
            # An entry point takes its name for the kernel that wraps it.
            if (name := string(linkage)) not in self.entry_points:
                return f"@{quoted(name)}"
        symbol = "@" + quoted(f"{self.names.get(id, '')}(%{id})")
        self.internal.add(symbol)
        return symbol

    def _read_function(self, header: Instruction, rest: Iterator[Instruction]) -> None:
        result, id = header.take(2)
        function = self.functions[id] = Function(id, self.type(result), self._symbol(id))
        for instruction in rest:
            if instruction.name == "FunctionEnd":
                return
            if instruction.name == "FunctionParameter":
                kind, parameter = instruction.take(2)
                function.parameters[parameter] = self.type(kind)
            else:
                function.body.append(instruction)
        raise ValueError("it is truncated in the middle of a function")

    def _check_complete(self) -> None:
        linked = {id for id in self._decorations if self.decorations(id, Decoration.LINKAGE)}
        named = linked - self._values.keys() | set(self.entry_points.values())
        if not self._has_memory_model or not self.functions or named - self.functions.keys():
            raise ValueError("it is truncated, or lacks a definition")


def _number(kind: Type, words: Sequence[int]) -> Value:
    if len(words) != (kind.bits + 31) // 32 or not words:
        raise ValueError("a constant does not fit its type")
    bits = sum(word << 32 * place for place, word in enumerate(words)) % (1 << kind.bits)
    if kind.kind == "int":
        return Value(kind, str(bits), bits)
    return Value(kind, f"bitcast (i{kind.bits} {bits} to {kind})")
