"""Writes the function that carries a built-in's symbol, deriving vector forms from scalar ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from vc4rt.compiler.frontend.builtins.catalogue import Definition, overloads
from vc4rt.compiler.frontend.builtins.symbols import Type, demangle


class Export(NamedTuple):
    text: str
    function: Definition  # the one that it calls


def export(symbol: str, c_name: str) -> Export | None:
    """Return a function `c_name` whose symbol is `symbol`, or None if that is no built-in."""
    if not (signature := demangle(symbol)):
        return None
    name, parameters = signature
    if function := _find(name, parameters):
        # A `bool` result is OpenCL's truth value: 1 for a scalar, -1 in a vector.
        result = function.result.replace("bool", "bool" if name.startswith("atomic_") else "int")
        arguments = ", ".join(f"a{i}" for i in range(len(parameters)))
        body = f"{'return ' * (result != 'void')}{name}({arguments});"
    else:
        width = max((parameter.width for parameter in parameters), default=1)
        if name.startswith("convert_"):  # the only ones whose name has the width
            name = name.replace(str(width), "", 1) if str(width) in name else ""
        elements = [Type(each.scalar, space=each.space and "private") for each in parameters]
        function = _find(name, elements)
        if not function or function.whole_vectors or width == 1:
            return None
        if any(each.width != width and (each.space or each.width > 1) for each in parameters):
            return None
        result = f"{function.result.replace('bool', 'int')}{width}"
        body = f"{result} result = 0; {_elementwise(function, parameters, width)} return result;"
    declarations = ", ".join(f"{parameter} a{i}" for i, parameter in enumerate(parameters))
    header = f"{result} {c_name}({declarations})"
    return Export(f'{header} __asm__("{symbol}");\n{header} {{ {body} }}', function)


def _find(name: str, parameters: Sequence[Type]) -> Definition | None:
    wanted = tuple(map(str, parameters))
    public = (function for function in overloads(name) if not function.static)
    return next((function for function in public if function.parameters == wanted), None)


def _elementwise(function: Definition, parameters: Sequence[Type], width: int) -> str:
    """Return statements that fill `result`, and any vector behind a pointer, element by element."""
    before, after, arguments, vectors = [], [], [], ["result"]
    keep = ""
    for i, parameter in enumerate(parameters):
        if parameter.space:
            before.append(f"{parameter.value} output = 0; {parameter.scalar} element;")
            after.append(f"*a{i} = output;")
            arguments.append("&element")
            vectors.append("output")
            keep = "output[i] = element;"
        elif parameter.width > 1:
            arguments.append(f"a{i}[i]")
            vectors.append(f"a{i}")
        else:
            arguments.append(f"a{i}")
    sign = "-" * (function.result == "bool")
    step = f"result[i] = {sign}{function.name}({', '.join(arguments)}); {keep}"
    if function.heavy:
        # Rotating the vectors keeps them in registers, which a run-time index would not.
        rotation = "".join(f"{(i + 1) % width:x}" for i in range(width))
        rotate = " ".join(f"{vector} = {vector}.s{rotation};" for vector in vectors)
        steps = (
            f'_Pragma("nounroll") for (int left = {width}; left; left--) '
            f"{{ enum {{ i = 0 }}; {step} {rotate} }}"
        )
    else:
        steps = f"EACH{width}({step})"
    return " ".join([*before, steps, *after])
