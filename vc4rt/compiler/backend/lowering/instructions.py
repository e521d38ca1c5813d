"""Lowers one LLVM instruction at a time. A value becomes a flat list of 32-bit limbs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

from vc4rt.compiler import primitives
from vc4rt.compiler.backend.builder import split_offset
from vc4rt.compiler.backend.ir import Value, signed
from vc4rt.compiler.backend.lowering import arithmetic, integers
from vc4rt.compiler.backend.lowering.integers import Limbs
from vc4rt.compiler.backend.lowering.lanes import Lanes
from vc4rt.compiler.backend.lowering.memory import Memory, Place, pack, unpack
from vc4rt.compiler.backend.lowering.work_items import WorkItemFunctions
from vc4rt.compiler.llvm.module import Instruction, Operand, UnsupportedError
from vc4rt.compiler.llvm.types import Type
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.launch import PRINTF_BYTES
from vc4rt.signature import AddressSpace

_NO_CODE = (
    *("llvm.assume", "llvm.dbg.", "llvm.donothing", "llvm.experimental.noalias."),
    *("llvm.invariant.", "llvm.lifetime.", "llvm.prefetch", "llvm.sideeffect", "llvm.trap"),
    *primitives.FENCES,  # every store has reached memory before the next instruction runs
)
_ATOMICS = ("add", "sub", "xchg", "cmpxchg", "min", "max", "umin", "umax", "and", "or", "xor")


@dataclass
class Instructions:
    lanes: Lanes
    memory: Memory
    work_items: WorkItemFunctions
    lookup: Callable[[str, Type], Limbs]
    # The place that an instruction reaches through a pointer, given its value and alignment.
    locate: Callable[[Instruction, Operand, Value, int], Place]
    joined_stores: dict[Instruction, list[Instruction]]

    def value(self, operand: Operand) -> Limbs:
        b, type_ = self.lanes.b, operand.type
        match operand.value:
            case str(name):
                return self.lookup(name, type_)
            case int(bits):
                return [b.const(bits >> offset) for offset, _ in type_.limbs]
            case tuple(members):
                return [limb for member in members for limb in self.value(member)]
            case Instruction() as expression:
                return self.lower(expression)
        return [b.undef] * len(type_.limbs)

    def lower(self, made: Instruction) -> Limbs:
        b = self.lanes.b
        args = [self.value(operand) for operand in made.operands]
        types = [operand.type for operand in made.operands]
        match made.opcode:
            case "call":
                return self._call(made, args)
            case "load":
                place = self._place(made, 0, made.alignments[0])
                return unpack(b, made.type, self.memory.load(place, made.type.stored_bytes))
            case "store":
                if stores := self.joined_stores.get(made, [made]):
                    self._store(stores)
                return []
            case "atomicrmw":
                (operation,) = made.flags - {"atomicrmw", "volatile"}
                return [self._atomic(made, operation, args[1])]
            case "cmpxchg":
                old = self._atomic(made, "cmpxchg", args[1] + args[2])
                return [old, b("eq", old, args[1][0])]
            case "fence":
                return []
            case "getelementptr" if made.type.kind == "pointer":
                return [self._element_address(made, args)]
            case "bitcast":
                return unpack(b, made.type, pack(b, types[0], args[0]))
            case "freeze":
                return [b.false if limb is b.undef else limb for limb in args[0]]
            case "select":
                width = len(args[1]) // len(args[0])
                tests = (test for test in args[0] for _ in range(width))
                return list(map(b.select, tests, args[1], args[2]))
            case "extractelement":
                chosen = [b.undef] * len(made.type.limbs)
                for i, element in enumerate(_elements(types[0], args[0])):
                    chosen = integers.select(b, b("eq", args[1][0], i), element, chosen)
                return chosen
            case "insertelement":
                return [
                    limb
                    for i, element in enumerate(_elements(made.type, args[0]))
                    for limb in integers.select(b, b("eq", args[2][0], i), args[1], element)
                ]
            case "shufflevector":
                pool = _elements(types[0], args[0]) + _elements(types[1], args[1])
                blank = [b.undef] * len(pool[0])
                picks = (blank if index is b.undef else pool[index.number] for index in args[2])
                return [limb for pick in picks for limb in pick]
            case "extractvalue":
                return args[0][_member_limbs(types[0], made.indices)]
            case "insertvalue":
                whole = args[0].copy()
                whole[_member_limbs(types[0], made.indices)] = args[1]
                return whole
            case "addrspacecast" if made.operands[0].value == 0:  # null is 0 in every space
                return args[0]
            case "addrspacecast":
                raise UnsupportedError("a cast between address spaces")
        return self._elementwise(made.opcode, made, args)

    def _store(self, stores: list[Instruction]) -> None:
        """Store values that lie end to end."""
        place, values = (
            self._place(stores[0], 1, stores[0].alignments[0]),
            [s.operands[0] for s in stores],
        )
        type_ = values[0].type
        if len(stores) > 1:
            place = replace(place, uniform=False)
            type_ = Type("struct", members=tuple(value.type for value in values), packed=True)
        limbs = [limb for value in values for limb in self.value(value)]
        self.memory.store(place, pack(self.lanes.b, type_, limbs), type_.stored_bytes)

    def _elementwise(self, name: str, made: Instruction, args: list[Limbs]) -> Limbs:
        count = made.operands[0].type.count or 1
        columns = [
            _elements(operand.type, arg) if operand.type.kind == "vector" else [arg] * count
            for operand, arg in zip(made.operands, args, strict=True)
        ]
        rows = zip(*columns, strict=True)
        results = [arithmetic.apply(self.lanes.b, name, made, list(row)) for row in rows]
        if made.type.kind == "struct":  # all the results, and then all the overflow bits
            results = [r[:-1] for r in results] + [r[-1:] for r in results]
        return [limb for result in results for limb in result]

    def _element_address(self, made: Instruction, args: list[Limbs]) -> Value:
        b = self.lanes.b
        address, inner, offset = args[0][0], Type("array", members=(made.element,)), 0
        terms = [(address, 1)]
        for operand, limbs in zip(made.operands[1:], args[1:], strict=True):
            index = integers.sign_filled(b, limbs, operand.type.bits)[0]
            if index.op == "const":
                inner, step = inner.member(signed(index.number))
                offset += step
            else:
                inner = inner.members[0]
                terms.append((index, inner.size))
        # Constants are added last, so that neighbouring accesses share all the rest.
        address = b.false
        for term, scale in terms:
            base, added = split_offset(term)
            address, offset = (
                b("add", address, integers.product(b, base, scale)),
                offset + added * scale,
            )
        return b("add", address, offset)

    def _place(self, made: Instruction, index: int, alignment: int) -> Place:
        pointer = made.operands[index]
        if pointer.type.space not in tuple(AddressSpace):
            raise UnsupportedError(f"address space {pointer.type.space}")
        return self.locate(made, pointer, self.value(pointer)[0], alignment)

    def _call(self, made: Instruction, args: list[Limbs]) -> Limbs:
        b, callee = self.lanes.b, made.detail
        if made.callee:
            from vc4rt.compiler.backend.lowering import subroutines  # which lowers with this class

            return [subroutines.call(self, made.callee, [arg[0] for arg in args])]
        if callee.startswith(_NO_CODE):
            return [b.false] * len(made.type.limbs)
        if callee.startswith(primitives.ANY_VALUE):
            return [b.undef] * len(made.type.limbs)
        if callee in primitives.HARDWARE:
            return [b(callee.removeprefix("__vc4_"), *(arg[0] for arg in args))]
        if callee in primitives.WORK_ITEM:
            answer = self.work_items.query(callee, args[0][0] if args else b.false)
            return integers.resize(b, [answer], made.type.bits)
        if callee in primitives.ATOMICS:
            operation = callee.partition("_")[2]
            if operation in ("inc", "dec"):
                return [self._atomic(made, "add", [b.const(1 if operation == "inc" else -1)])]
            unsigned = operation in ("min", "max") and made.symbol.endswith("j")
            operands = [limb for arg in args[1:] for limb in arg]
            return [self._atomic(made, "u" * unsigned + operation, operands)]
        if callee == "barrier":
            b.effect("barrier")
            return []
        if callee == "printf":
            return [self._printf(args)]
        if callee.startswith("llvm."):
            return self._intrinsic(made, args)
        raise UnsupportedError(f"a call of the undefined function {callee}")

    def _intrinsic(self, made: Instruction, args: list[Limbs]) -> Limbs:
        words = made.detail.split(".")[1:]
        name = ".".join(word for word in words if word.isalpha())
        if words[0] in ("memcpy", "memmove", "memset"):
            target = self._place(made, 0, made.alignments[0])
            source = (
                args[1][0] if words[0] == "memset" else self._place(made, 1, made.alignments[1])
            )
            self.memory.copy(target, source, args[2][0], overlap=words[0] == "memmove")
            return []
        if name.startswith("vector.reduce."):
            elements = args[:-1] + _elements(made.operands[-1].type, args[-1])
            return reduce(
                lambda *pair: arithmetic.apply(self.lanes.b, words[2], made, [*pair]), elements
            )
        if not args:
            raise UnsupportedError(f"the intrinsic {made.detail}")
        return self._elementwise(name, made, args)

    def _atomic(self, made: Instruction, operation: str, operands: Limbs) -> Value:
        place = self._place(made, 0, 4)
        if made.type.limbs[0] != (0, 32) or made.operands[-1].type.bits != 32:
            raise UnsupportedError("an atomic operation on other than 32 bits")
        if operation not in _ATOMICS or place.space == AddressSpace.PRIVATE:
            raise UnsupportedError(f"the atomic operation {operation} in this address space")
        if operation == "sub":
            operation, operands = "add", [self.lanes.b("sub", 0, operands[0])]
        return self.memory.atomic(operation, place, *operands)

    def _printf(self, args: list[Limbs]) -> Value:
        """Append a record, in the format that `vc4rt.qpu.printf` reads."""
        b, lanes = self.lanes.b, self.lanes
        record = args[0] + [word for arg in args[1:] for word in (b.const(len(arg)), *arg)]
        record.insert(0, b.const(len(record) + 1))
        size, buffer = 4 * len(record), b.uniform(Uniform.PRINTF)
        counter = Place(buffer, AddressSpace.GLOBAL, 4, uniform=True)
        used = self.memory.atomic("add", counter, b.const(size))
        fits = b("ltu", used, PRINTF_BYTES - size - 3)
        with lanes.only(b("and", lanes.mask, fits)):
            start = b("add", b("add", buffer, used), 4)
            self.memory.store(Place(start, AddressSpace.GLOBAL, 4), record, size)
        return b.select(fits, 0, -1)


def _elements(vector: Type, limbs: Limbs) -> list[Limbs]:
    width = len(limbs) // vector.count
    return [limbs[start : start + width] for start in range(0, len(limbs), width)]


def _member_limbs(aggregate: Type, indices: list[int]) -> slice:
    start = 0
    for index in indices:
        start += sum(len(aggregate.member(i)[0].limbs) for i in range(index))
        aggregate = aggregate.member(index)[0]
    return slice(start, start + len(aggregate.limbs))
