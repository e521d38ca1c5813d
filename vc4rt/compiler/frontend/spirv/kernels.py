"""An entry point becomes a kernel that calls its function."""

from __future__ import annotations

from vc4rt.compiler.frontend.spirv.module import Module
from vc4rt.compiler.frontend.spirv.values import Type, quoted

_SIZE_MODES = {
    17: "reqd_work_group_size",
    18: "work_group_size_hint",
    38: "reqd_work_group_size",  # these two name constants
    39: "work_group_size_hint",
}
_VECTOR_HINT = 30
_HINTED_TYPES = {0: "i8", 1: "i16", 2: "i32", 3: "i64", 5: "float"}


def kernel_text(module: Module, name: str, id: int) -> str:
    function = module.function(id)
    parameters = ", ".join(
        f"{module.parameter(id, kind)} %v{id}" for id, kind in function.parameters.items()
    )
    described = {
        "name": [module.names.get(id, "") for id in function.parameters],
        "type": [_type_name(kind) for kind in function.parameters.values()],
        "base_type": [_handle_name(kind) for kind in function.parameters.values()],
        "access_qual": [kind.access for kind in function.parameters.values()],
    }
    metadata = "".join(
        f" !kernel_arg_{tag} {module.node(', '.join(f'!{quoted(text)}' for text in texts))}"
        for tag, texts in described.items()
    )
    metadata += _attributes(module, id)
    return (
        f"define spir_kernel void @{quoted(name)}({parameters}){metadata} {{\n"
        f"  call void {function.symbol}({parameters})\n"
        "  ret void\n}"
    )


def _type_name(kind: Type) -> str:
    """Tell the host that an integer may be given with either sign. Other types name themselves."""
    return f"signless {kind.with_sign(True).c_name}" if kind.scalar.kind == "int" else ""


def _handle_name(kind: Type) -> str:
    return kind.image.type_name if kind.image else "sampler_t" * (kind.kind == "sampler")


def _attributes(module: Module, id: int) -> str:
    text = ""
    for instruction in module.modes.get(id, ()):
        mode = instruction.operands[1]
        if mode in _SIZE_MODES:
            sizes = list(instruction.take(5)[2:])
            if instruction.name == "ExecutionModeId":
                sizes = [module.value(size).number or 0 for size in sizes]
            if not all(sizes):
                raise ValueError("a work-group size is zero")
            text += f" !{_SIZE_MODES[mode]} {module.node(', '.join(f'i32 {n}' for n in sizes))}"
        elif mode == _VECTOR_HINT:
            count, code = divmod(instruction.take(3)[2], 1 << 16)
            if scalar := _HINTED_TYPES.get(code):
                kind = f"<{count} x {scalar}>" if count > 1 else scalar
                text += f" !vec_type_hint {module.node(f'{kind} poison, i32 {int(code < 4)}')}"
    return text
