"""Instructions that compute a value from values: arithmetic, conversions and composites."""

from __future__ import annotations

from collections.abc import Sequence

from vc4rt.compiler.frontend.spirv.body import Body, Handlers
from vc4rt.compiler.frontend.spirv.grammar import ROUNDING_MODES, Decoration
from vc4rt.compiler.frontend.spirv.module import POINTER_CASTS
from vc4rt.compiler.frontend.spirv.values import BOOL, INT, UINT, Type, Value, integer, splat
from vc4rt.compiler.frontend.spirv.words import Instruction

handles = Handlers()

_ORDERS = {"GreaterThan": "gt", "GreaterThanEqual": "ge", "LessThan": "lt", "LessThanEqual": "le"}
_BINARY = {
    "IAdd": "add",
    "ISub": "sub",
    "IMul": "mul",
    "UDiv": "udiv",
    "SDiv": "sdiv",
    "UMod": "urem",
    "SRem": "srem",
    "FAdd": "fadd",
    "FSub": "fsub",
    "FMul": "fmul",
    "FDiv": "fdiv",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "BitwiseAnd": "and",
    "LogicalOr": "or",
    "LogicalAnd": "and",
    "LogicalEqual": "icmp eq",
    "LogicalNotEqual": "icmp ne",
    "IEqual": "icmp eq",
    "INotEqual": "icmp ne",
    "PtrEqual": "icmp eq",
    "PtrNotEqual": "icmp ne",
    "LessOrGreater": "fcmp one",
    "Ordered": "fcmp ord",
    "Unordered": "fcmp uno",
    **{
        sign + name: f"icmp {sign.lower()}{code}" for sign in "US" for name, code in _ORDERS.items()
    },
    **{
        f"F{order}{name}": f"fcmp {order[0].lower()}{code}"
        for order in ("Ord", "Unord")
        for name, code in {**_ORDERS, "Equal": "eq", "NotEqual": "ne"}.items()
    },
}
_SHIFTS = {"ShiftRightLogical": "lshr", "ShiftRightArithmetic": "ashr", "ShiftLeftLogical": "shl"}
_CLASSES = {
    "IsNan": "isnan",
    "IsInf": "isinf",
    "IsFinite": "isfinite",
    "IsNormal": "isnormal",
    "SignBitSet": "signbit",
}
# LLVM's plain cast, and whether the operand and the result are signed.
_CONVERSIONS = {
    "ConvertFToU": ("fptoui", False, False),
    "ConvertFToS": ("fptosi", False, True),
    "ConvertSToF": ("sitofp", True, False),
    "ConvertUToF": ("uitofp", False, False),
    "UConvert": ("zext", False, False),
    "SConvert": ("sext", True, True),
    "SatConvertSToU": ("", True, False),
    "SatConvertUToS": ("", False, True),
}
_WIDE = {"IAddCarry": "add", "ISubBorrow": "sub", "UMulExtended": "mul", "SMulExtended": "mul"}
_UNDEFINED_COMPONENT = 0xFFFFFFFF


@handles(*_BINARY)
def _binary(body: Body, instruction: Instruction) -> Value:
    result = body.binary(_BINARY[instruction.name], *body.arguments(instruction, 2))
    return Value(body.result_type(instruction), result.text)


@handles(*_SHIFTS)
def _shift(body: Body, instruction: Instruction) -> Value:
    value, amount = body.arguments(instruction, 2)
    return body.binary(_SHIFTS[instruction.name], value, body.resize(amount, value.type))


@handles("SNegate", "FNegate", "Not", "LogicalNot")
def _negate(body: Body, instruction: Instruction) -> Value:
    (value,) = body.arguments(instruction, 1)
    if instruction.name == "FNegate":
        return body.emit(value.type, f"fneg {value}")
    if instruction.name == "SNegate":
        return body.binary("sub", splat(value.type, 0), value)
    return body.binary("xor", value, splat(value.type, -1))


@handles("SMod", "FMod", "FRem")
def _modulo(body: Body, instruction: Instruction) -> Value:
    left, right = body.arguments(instruction, 2)
    kind, real = left.type, instruction.name != "SMod"
    rest = body.built_in(kind, "fmod", [left, right]) if real else body.binary("srem", left, right)
    if instruction.name == "FRem":
        return rest
    # The other two take the sign of the divisor.
    less, differs = ("fcmp olt", "fcmp one") if real else ("icmp slt", "icmp ne")
    signs = [_against_zero(body, less, each) for each in (rest, right)]
    wrong = body.binary("and", body.binary("xor", *signs), _against_zero(body, differs, rest))
    moved = body.binary("fadd" if real else "add", rest, right)
    return body.emit(kind, f"select {wrong}, {moved}, {rest}")


def _against_zero(body: Body, comparison: str, value: Value) -> Value:
    return body.emit(value.type.of(BOOL), f"{comparison} {value}, zeroinitializer")


@handles(*_WIDE)
def _two_halves(body: Body, instruction: Instruction) -> Value:
    arguments = body.arguments(instruction, 2)
    kind = arguments[0].type
    wide = kind.of(integer(2 * kind.scalar.bits))
    extension = "sext" if instruction.name == "SMulExtended" else "zext"
    operands = (body.cast(extension, each, wide) for each in arguments)
    whole = body.binary(_WIDE[instruction.name], *operands)
    shift = wide.scalar.bits - 1 if instruction.name == "ISubBorrow" else kind.scalar.bits
    high = body.binary("lshr", whole, splat(wide, shift))
    halves = [body.cast("trunc", each, kind) for each in (whole, high)]
    return _assemble(body, body.result_type(instruction), halves)


@handles("VectorTimesScalar")
def _scale(body: Body, instruction: Instruction) -> Value:
    vector, scalar = body.arguments(instruction, 2)
    return body.binary(
        "fmul", vector, _assemble(body, vector.type, [scalar] * min(vector.type.count, 16))
    )


@handles("Dot", "Any", "All")
def _reduce(body: Body, instruction: Instruction) -> Value:
    if instruction.name == "Dot":
        vector, operation = body.binary("fmul", *body.arguments(instruction, 2)), "fadd"
    else:
        (vector,) = body.arguments(instruction, 1)
        operation = "or" if instruction.name == "Any" else "and"
        if vector.type.scalar.bits > 1:  # LLVM's own SPIR-V writer passes OpenCL C's integer mask
            vector = _against_zero(body, "icmp slt", vector)
    total, *others = _components(body, vector)
    for other in others:
        total = body.binary(operation, total, other)
    return total


@handles(*_CLASSES)
def _classify(body: Body, instruction: Instruction) -> Value:
    (value,) = body.arguments(instruction, 1)
    answer = body.built_in(value.type.of(INT), _CLASSES[instruction.name], [value])
    return _against_zero(body, "icmp ne", answer)


@handles("BitCount", "BitReverse")
def _bits(body: Body, instruction: Instruction) -> Value:
    (value,) = body.arguments(instruction, 1)
    name = "ctpop" if instruction.name == "BitCount" else "bitreverse"
    result = body.call(value.type, f"llvm.{name}.{value.type.overload}", [value])
    return body.resize(result, body.result_type(instruction))


@handles("Select")
def _select(body: Body, instruction: Instruction) -> Value:
    condition, chosen, other = body.arguments(instruction, 3)
    return body.emit(chosen.type, f"select {condition}, {chosen}, {other}")


@handles(*_CONVERSIONS)
def _convert(body: Body, instruction: Instruction) -> Value:
    (value,), kind = body.arguments(instruction, 1), body.result_type(instruction)
    cast, signed_operand, signed_result = _CONVERSIONS[instruction.name]
    id, to_integer = instruction.operands[1], kind.scalar.kind == "int"
    saturates = to_integer and (not cast or body.module.decorations(id, Decoration.SATURATED))
    modes = body.module.literals(id, Decoration.ROUNDING_MODE)[:1]
    suffix = "_sat" * bool(saturates) + "".join(ROUNDING_MODES.get(mode, "") for mode in modes)
    if suffix:
        name = f"convert_{kind.with_sign(signed_result).c_name}{suffix}"
        return body.built_in(kind, name, [value], [value.type.with_sign(signed_operand)])
    return body.resize(value, kind, cast) if cast.endswith("ext") else body.cast(cast, value, kind)


@handles("FConvert")
def _convert_float(body: Body, instruction: Instruction) -> Value:
    (value,), kind = body.arguments(instruction, 1), body.result_type(instruction)
    widens = kind.scalar.bits > value.type.scalar.bits
    return body.cast("fpext" if widens else "fptrunc", value, kind)


@handles(*POINTER_CASTS)
def _reinterpret(body: Body, instruction: Instruction) -> Value:
    (value,), kind = body.arguments(instruction, 1), body.result_type(instruction)
    if value.type.kind == kind.kind == "pointer":
        return body.cast(
            "bitcast" if value.type.space == kind.space else "addrspacecast", value, kind
        )
    if value.type.kind == "pointer":
        number = body.cast("ptrtoint", value, kind if kind.kind == "int" else UINT)
        return body.cast("bitcast", number, kind)
    if kind.kind == "pointer":
        number = value if value.type.kind == "int" else body.cast("bitcast", value, UINT)
        return body.cast("inttoptr", number, kind)
    return body.cast("bitcast", value, kind)


@handles("CopyObject", "ExpectKHR")
def _copy(body: Body, instruction: Instruction) -> Value:
    return body.arguments(instruction, 1)[0]


@handles("Undef")
def _undefined(body: Body, instruction: Instruction) -> Value:
    return Value(body.result_type(instruction), "undef")


@handles("VectorExtractDynamic")
def _extract_dynamic(body: Body, instruction: Instruction) -> Value:
    vector, index = body.arguments(instruction, 2)
    return body.emit(vector.type.scalar, f"extractelement {vector}, {index}")


@handles("VectorInsertDynamic")
def _insert_dynamic(body: Body, instruction: Instruction) -> Value:
    vector, component, index = body.arguments(instruction, 3)
    return body.emit(vector.type, f"insertelement {vector}, {component}, {index}")


@handles("VectorShuffle")
def _shuffle(body: Body, instruction: Instruction) -> Value:
    kind = body.result_type(instruction)
    pool = [part for each in body.arguments(instruction, 2) for part in _components(body, each)]
    choices = {**dict(enumerate(pool)), _UNDEFINED_COMPONENT: Value(kind.scalar, "undef")}
    indices = instruction.operands[4:]
    if len(indices) != kind.count or not choices.keys() >= set(indices):
        raise ValueError("an OpVectorShuffle has bad components")
    return _assemble(body, kind, [choices[index] for index in indices])


@handles("CompositeConstruct")
def _construct(body: Body, instruction: Instruction) -> Value:
    kind, parts = body.result_type(instruction), list(map(body.value, instruction.operands[2:]))
    if kind.kind == "vector":
        parts = [component for part in parts for component in _components(body, part)]
    return _assemble(body, kind, parts)


@handles("CompositeExtract")
def _extract_nested(body: Body, instruction: Instruction) -> Value:
    (value,) = body.arguments(instruction, 1)
    for index in instruction.operands[3:]:
        value = _extract(body, value, index)
    return value


@handles("CompositeInsert")
def _insert_nested(body: Body, instruction: Instruction) -> Value:
    part, whole = body.arguments(instruction, 2)
    indices, levels = instruction.operands[4:], [whole]
    for index in indices[:-1]:
        levels.append(_extract(body, levels[-1], index))
    for level, index in zip(reversed(levels), reversed(indices), strict=False):
        part = _insert(body, level, part, index)
    return part


def _extract(body: Body, whole: Value, index: int) -> Value:
    kind = whole.type.member(index)
    if whole.type.kind == "vector":
        return body.emit(kind, f"extractelement {whole}, i32 {index}")
    return body.emit(kind, f"extractvalue {whole}, {index}")


def _insert(body: Body, whole: Value, part: Value, index: int) -> Value:
    if whole.type.kind == "vector":
        return body.emit(whole.type, f"insertelement {whole}, {part}, i32 {index}")
    return body.emit(whole.type, f"insertvalue {whole}, {part}, {index}")


def _components(body: Body, value: Value) -> list[Value]:
    if value.type.kind != "vector":
        return [value]
    return [_extract(body, value, index) for index in range(value.type.count)]


def _assemble(body: Body, kind: Type, parts: Sequence[Value]) -> Value:
    whole = Value(kind, "undef")
    for index, part in enumerate(parts):
        whole = _insert(body, whole, part, index)
    return whole
