"""numpy's names for OpenCL C's scalar and vector types."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import numpy as np

from vc4rt.errors import Error, ErrorCode

# As `struct` spells them.
SCALARS = {
    "char": "b",
    "uchar": "B",
    "short": "h",
    "ushort": "H",
    "int": "i",
    "uint": "I",
    "long": "q",
    "ulong": "Q",
    "half": "e",
    "float": "f",
    "double": "d",
}
_TYPE = re.compile(f"({'|'.join(SCALARS)})(2|3|4|8|16)?")


def parse(name: str) -> tuple[str, int] | None:
    """Return the element's code and the width, or None if this is no scalar or vector."""
    match = _TYPE.fullmatch(name)
    return (SCALARS[match[1]], int(match[2] or 1)) if match else None


def dtype(name: str | None = None, /, **members: Any) -> np.dtype[Any]:
    """Return the dtype of a type such as ``"float4"``, or of a struct with these members.

    A vector has the fields ``s0`` and up, and the first four are also ``x``, ``y``, ``z`` and
    ``w``. A member is a type's name, a dtype from here, or one of those with a count.
    """
    if members and name is None:
        return _struct(members)
    if members or not isinstance(name, str) or (parsed := parse(name)) is None:
        raise Error(ErrorCode.INVALID_VALUE, f"{name!r} is no OpenCL scalar or vector type")
    element, width = np.dtype(f"<{parsed[0]}"), parsed[1]
    if width == 1:
        return element
    size = element.itemsize * (4 if width == 3 else width)
    layout: Any = {
        "names": [f"s{i:x}" for i in range(width)],
        "titles": [*"xyzw", *[None] * 12][:width],
        "formats": [element] * width,
        "itemsize": size,
    }
    return _aligned(layout, size)


def _struct(members: dict[str, Any]) -> np.dtype[Any]:
    """Lay members out as OpenCL C does, which aligns a vector to its whole size."""
    formats, offsets, end, strictest = [], [], 0, 1
    for name, member in members.items():
        formats.append(_member(name, member))
        element = formats[-1].base
        alignment = element.metadata["alignment"] if element.metadata else element.alignment
        strictest = max(strictest, alignment)
        offsets.append(end + -end % alignment)
        end = offsets[-1] + formats[-1].itemsize
    size = end + -end % strictest
    layout: Any = {"names": [*members], "formats": formats, "offsets": offsets, "itemsize": size}
    return _aligned(layout, strictest)


def _member(name: str, member: Any) -> np.dtype[Any]:
    with suppress(TypeError, ValueError):
        kind, shape = member if isinstance(member, tuple) else (member, ())
        if not any(kind is wide for wide in (None, float, int)):  # numpy gives these 64 bits
            return np.dtype((dtype(kind) if isinstance(kind, str) else kind, shape))
    wanted = 'a name such as "float", a dtype, or one of those with a count'
    raise Error(ErrorCode.INVALID_VALUE, f"member {name} is {member!r}, and must be {wanted}")


def _aligned(layout: Any, alignment: int) -> np.dtype[Any]:
    result: np.dtype[Any] = np.dtype(layout, metadata={"alignment": alignment})
    return result
