"""Reads the Itanium-mangled names that clang gives to built-ins on the SPIR target."""

from __future__ import annotations

import re
from typing import NamedTuple

_SCALARS = {
    "c": "char",
    "a": "char",
    "h": "uchar",
    "s": "short",
    "t": "ushort",
    "i": "int",
    "j": "uint",
    "l": "long",
    "m": "ulong",
    "f": "float",
    "Dh": "half",
    "9ocl_event": "event_t",
    "5Image": "Image",  # the library's own, for which `passes/images.py` makes symbols
    "12memory_order": "int",
    "12memory_scope": "int",
}
_SPACES = ("private", "global", "constant", "local", "__attribute__((address_space(4)))")
_PARAMETER = re.compile(
    r"(?P<pointer>P[VK]*(?:U3AS(?P<space>[0-4]))?[VK]*)?"
    r"(?:S(?P<earlier>\d?)_|(?:Dv(?P<width>[2348]|16)_|(?P<atomic>U7_Atomic))?"
    rf"(?P<scalar>{'|'.join(_SCALARS)}))"
)


class Type(NamedTuple):
    scalar: str
    width: int = 1
    space: str = ""  # set for a pointer: the address space that it points into

    @property
    def value(self) -> str:
        """The type's name, or for a pointer that of its target."""
        return self.scalar if self.width == 1 else f"{self.scalar}{self.width}"

    def __str__(self) -> str:
        return f"{self.space} {self.value} *" if self.space else self.value


def demangle(symbol: str) -> tuple[str, tuple[Type, ...]] | None:
    """Return a function's name and parameters, or None if no built-in could have this symbol."""
    prefix = re.match(r"_Z(\d{1,2})", symbol)
    if not prefix:
        return None
    position = end = prefix.end() + int(prefix[1])
    parameters = []
    substitutions: list[Type] = []
    while symbol[position:] and symbol[end:] != "v":
        match = _PARAMETER.match(symbol, position)
        if not match:
            return None
        position = match.end()
        if match["scalar"]:
            parameter = Type(_SCALARS[match["scalar"]], int(match["width"] or 1))
            if match["width"] or match["atomic"] or match["scalar"][0].isdigit():
                substitutions.append(parameter)
        elif (index := int(match["earlier"] or -1) + 1) < len(substitutions):
            parameter = substitutions[index]
        else:
            return None
        if match["pointer"]:
            substitutions.append(parameter)  # the target with its address space, even if private
            parameter = parameter._replace(space=_SPACES[int(match["space"] or 0)])
            substitutions.append(parameter)
        parameters.append(parameter)
    return symbol[prefix.end() : end], tuple(parameters)
