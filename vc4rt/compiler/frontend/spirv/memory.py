"""Instructions that address, read, write and order memory."""

from __future__ import annotations

from collections.abc import Sequence

from vc4rt.compiler.frontend.spirv.body import Body, Handlers
from vc4rt.compiler.frontend.spirv.module import ACCESS_CHAINS
from vc4rt.compiler.frontend.spirv.values import (
    BOOL,
    EVENT,
    INT,
    UINT,
    VOID,
    Reference,
    Value,
    pointer,
)
from vc4rt.compiler.frontend.spirv.words import Instruction, unsupported

handles = Handlers()

_VOLATILE, _ALIGNED = 1, 2
_WORK_GROUP = 2  # the scope
_LOCAL = 3  # the address space
_ATOMICS = {
    "AtomicExchange": "xchg",
    "AtomicIIncrement": "inc",
    "AtomicIDecrement": "dec",
    "AtomicIAdd": "add",
    "AtomicISub": "sub",
    "AtomicAnd": "and",
    "AtomicOr": "or",
    "AtomicSMin": "min",
    "AtomicUMin": "min",
    "AtomicSMax": "max",
    "AtomicUMax": "max",
    "AtomicXor": "xor",
    "AtomicCompareExchange": "cmpxchg",
    "AtomicCompareExchangeWeak": "cmpxchg",
}


@handles("Variable")
def _variable(body: Body, instruction: Instruction) -> None:
    id, module = instruction.take(3)[1], body.module
    variable = body.value(id)
    content = module.pointee(variable.type)
    body.preamble.insert(0, f"{variable.text} = alloca {content}{module.alignment(id)}")
    for initialiser in instruction.operands[3:4]:
        body.lines.append(f"store {body.value(initialiser)}, {variable}")


@handles(*ACCESS_CHAINS)
def _access_chain(body: Body, instruction: Instruction) -> Value:
    (base,) = body.arguments(instruction, 1)
    indices = list(map(body.value, instruction.operands[3:]))
    promise = "inbounds " * instruction.name.startswith("InBounds")
    address = body.module.address(instruction.name, base, indices)
    return body.emit(base.type, f"getelementptr {promise}{address}")


def _access(operands: Sequence[int]) -> tuple[str, str]:
    """Return the words that stand before and after the operands of a load or store."""
    flags, *values = operands or (0,)
    alignment = f", align {values[0]}" if flags & _ALIGNED and values else ""
    return "volatile " * (flags & _VOLATILE), alignment


@handles("Load", "AtomicLoad")
def _load(body: Body, instruction: Instruction) -> Value:
    (address,), kind = body.arguments(instruction, 1), body.result_type(instruction)
    volatile, alignment = _access(instruction.operands[3:] if instruction.name == "Load" else [1])
    return body.emit(kind, f"load {volatile}{kind}, {address}{alignment}")


@handles("Store")
def _store(body: Body, instruction: Instruction) -> None:
    address, value = map(body.value, instruction.take(2))
    volatile, alignment = _access(instruction.operands[2:])
    body.lines.append(f"store {volatile}{value}, {address}{alignment}")


@handles("AtomicStore")
def _atomic_store(body: Body, instruction: Instruction) -> None:
    address, _, _, value = map(body.value, instruction.take(4))
    body.lines.append(f"store volatile {value}, {address}")


@handles("CopyMemory", "CopyMemorySized")
def _copy(body: Body, instruction: Instruction) -> None:
    count = 2 if instruction.name == "CopyMemory" else 3
    target, source, *sizes = map(body.value, instruction.take(count))
    if sizes:
        size = body.resize(sizes[0], UINT)
    else:
        end = f"getelementptr ({body.module.pointee(target.type)}, ptr null, i32 1)"
        size = Value(UINT, f"ptrtoint (ptr {end} to i32)")
    access = instruction.operands[count:]
    volatile, alignment = _access(access)
    hint = alignment.removeprefix(",") if len(access) == 2 else ""  # more would be the source's own
    ends = [Value(each.type, f"{hint} {each.text}") for each in (target, source)]
    name = f"llvm.memcpy.p{target.type.space}.p{source.type.space}.i32"
    body.call(VOID, name, [*ends, size, Value(BOOL, "true" if volatile else "false")])


@handles(*_ATOMICS)
def _atomic(body: Body, instruction: Instruction) -> Value:
    operation, kind = _ATOMICS[instruction.name], body.result_type(instruction)
    address, *rest = body.arguments(
        instruction, {"inc": 3, "dec": 3, "cmpxchg": 6}.get(operation, 4)
    )
    if kind.bits != 32 or address.type.space not in (1, _LOCAL):
        unsupported("an atomic operation on other than 32 bits of global or local memory")
    operands = [rest[4], rest[3]] if operation == "cmpxchg" else rest[2:]
    kind = kind.with_sign(instruction.name.startswith("AtomicS"))
    target = Reference(address.type.space, kind, "V")
    name = f"atomic_{operation}"
    return body.built_in(kind, name, [address, *operands], [target, *(kind for _ in operands)])


@handles("ControlBarrier")
def _barrier(body: Body, instruction: Instruction) -> None:
    scope, _, semantics = map(body.value, instruction.take(3))
    if scope.number != _WORK_GROUP:
        unsupported("a barrier for other than the work-group")
    body.built_in(VOID, "barrier", [_fence_flags(semantics)])


@handles("MemoryBarrier")
def _fence(body: Body, instruction: Instruction) -> None:
    body.built_in(VOID, "mem_fence", [_fence_flags(body.value(instruction.take(2)[1]))])


def _fence_flags(semantics: Value) -> Value:
    """Bits 8 and 9 are CLK_LOCAL_MEM_FENCE and CLK_GLOBAL_MEM_FENCE."""
    return Value(UINT, "3" if semantics.number is None else str(semantics.number >> 8 & 3))


@handles("GroupAsyncCopy")
def _async_copy(body: Body, instruction: Instruction) -> Value:
    _, target, source, count, stride, event = body.arguments(instruction, 6)
    element = body.module.pointee(target.type)
    # LLVM 22 may pass a whole array for its first element, or declare an array as one element.
    for end in target, source:
        is_single = end.text.startswith("@") and body.module.pointee(end.type).scalar.bits
        if is_single and count.number != 1:
            unsupported("an asynchronous copy of several elements with a variable of one")
    while element.kind == "array":
        element = element.member(0)
    ends = [Reference(target.type.space, element), Reference(source.type.space, element, "K")]
    arguments = [target, source, body.resize(count, UINT), body.resize(stride, UINT), event]
    name = "async_work_group_strided_copy"
    return body.built_in(EVENT, name, arguments, [*ends, UINT, UINT, EVENT])


@handles("GroupWaitEvents")
def _wait(body: Body, instruction: Instruction) -> None:
    _, count, events = map(body.value, instruction.take(3))
    if events.type.space:
        events = body.cast("addrspacecast", events, pointer(0))
    body.built_in(VOID, "wait_group_events", [count, events], [INT, Reference(0, EVENT)])
