"""Calls of the module's functions, and OpenCL.std's instructions as calls of the built-ins."""

from __future__ import annotations

from vc4rt.compiler.frontend.spirv.body import Body, Handlers
from vc4rt.compiler.frontend.spirv.grammar import OPENCL_STD, ROUNDING_MODES
from vc4rt.compiler.frontend.spirv.values import (
    BOOL,
    FLOATS,
    INT,
    UINT,
    VOID,
    Reference,
    Type,
    Value,
)
from vc4rt.compiler.frontend.spirv.words import Instruction, unsupported

handles = Handlers()

_DEBUG_SETS = ("NonSemantic.", "OpenCL.DebugInfo.", "DebugInfo", "SPIRV.debug")
_RENAMED = {"fclamp": "clamp", "fmax_common": "max", "fmin_common": "min"}
_INTEGER_OUTPUT = ("frexp", "lgamma_r", "remquo")
_SIGNED = ("s_", "ldexp", "pown", "rootn")


@handles("FunctionCall")
def _call(body: Body, instruction: Instruction) -> Value:
    callee = body.module.function(instruction.take(3)[2])
    if len(instruction.operands) != 3 + len(callee.parameters):
        raise ValueError("a call has the wrong number of arguments")
    arguments = ", ".join(
        f"{body.module.parameter(*parameter)} {body.value(id).text}"
        for parameter, id in zip(callee.parameters.items(), instruction.operands[3:], strict=True)
    )
    return body.emit(callee.result, f"call {callee.result} {callee.symbol}({arguments})")


@handles("ExtInst")
def _extended(body: Body, instruction: Instruction) -> Value | None:
    _, _, set_id, number = instruction.take(4)
    instruction_set = body.module.instruction_sets.get(set_id, "")
    if instruction_set.startswith(_DEBUG_SETS):
        return None
    if instruction_set != "OpenCL.std" or number not in OPENCL_STD:
        unsupported(f"instruction {number} of the set '{instruction_set}'")
    name, result = OPENCL_STD[number], body.result_type(instruction)
    call = Instruction(f"ExtInst {name}", instruction.operands[4:])
    if name.startswith("vload"):
        return _vload(body, name, result, call)
    if name.startswith("vstore"):
        return _vstore(body, name, call)
    call.take(1)
    arguments = list(map(body.value, call.operands))
    match name:
        case "prefetch":
            return None
        case "printf":
            body.module.called['@"printf"'] = "declare i32 @printf(ptr addrspace(2), ...)"
            listed = ", ".join(map(str, arguments))
            return body.emit(UINT, f"call i32 (ptr addrspace(2), ...) @printf({listed})")
        case "ctz":  # OpenCL C 1.2 has no such function
            arguments = [arguments[0], Value(BOOL, "false")]
            return body.call(result, f"llvm.cttz.{result.overload}", arguments)
    parameters = [_parameter(name, result, each.type) for each in arguments]
    if name == "s_upsample":
        parameters[-1] = arguments[-1].type  # the low half is unsigned in both forms
    plain = name[2:] if name.startswith(("s_", "u_")) else _RENAMED.get(name, name)
    return body.built_in(result, plain, arguments, parameters)


def _parameter(name: str, result: Type, argument: Type) -> Type | Reference:
    if argument.kind == "pointer":
        return Reference(argument.space, result.of(INT) if name in _INTEGER_OUTPUT else result)
    return argument.with_sign(name.startswith(_SIGNED))


def _vload(body: Body, name: str, result: Type, call: Instruction) -> Value:
    offset, address = map(body.value, call.take(2))
    name, element = _vector_access(name, result)
    parameters = (UINT, Reference(address.type.space, element, "K"))
    return body.built_in(result, name, [body.resize(offset, UINT), address], parameters)


def _vstore(body: Body, name: str, call: Instruction) -> Value:
    data, offset, address = map(body.value, call.take(3))
    mode = ROUNDING_MODES.get(call.take(4)[3], "") if name.endswith("_r") else ""
    name, element = _vector_access(name.removesuffix("_r"), data.type)
    parameters = (data.type, UINT, Reference(address.type.space, element))
    return body.built_in(VOID, name + mode, [data, body.resize(offset, UINT), address], parameters)


def _vector_access(name: str, data: Type) -> tuple[str, Type]:
    """Return the function's name for this width, and the type that it has in memory."""
    name = name.removesuffix("n")
    name = f"{name}{data.count}" if data.kind == "vector" else name.replace("a_half", "_half")
    return name, FLOATS[16] if "half" in name else data.scalar
