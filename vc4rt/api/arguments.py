"""Turns Python values into kernel arguments of the declared types."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from vc4rt.api import dtypes
from vc4rt.api.resource import checked
from vc4rt.constants import MemFlags
from vc4rt.core import checks
from vc4rt.core.buffer import BufferState
from vc4rt.core.image import ImageState, SamplerState
from vc4rt.core.session import Session
from vc4rt.errors import Error, ErrorCode
from vc4rt.images import SamplerMode
from vc4rt.signature import AccessQualifier, AddressSpace, Parameter


@dataclass(frozen=True)
class Local:
    """The argument for a ``__local`` pointer: this many bytes for each work-group."""

    nbytes: int


# A value's bytes, a buffer, the size of a local array, an image, a sampler, or a null pointer.
Value = bytes | BufferState | int | ImageState | SamplerMode | None

_ADDRESS_QUALIFIERS = {
    AddressSpace.GLOBAL: 0x119B,
    AddressSpace.LOCAL: 0x119C,
    AddressSpace.CONSTANT: 0x119D,
    AddressSpace.PRIVATE: 0x119E,
}
_TYPE_QUALIFIERS = {"const": 1, "restrict": 2, "volatile": 4}
_UNFIT_FLAGS = {
    AccessQualifier.READ_ONLY: MemFlags.WRITE_ONLY,
    AccessQualifier.WRITE_ONLY: MemFlags.READ_ONLY,
    AccessQualifier.READ_WRITE: MemFlags.READ_ONLY | MemFlags.WRITE_ONLY,
}


class Converter:
    """Converts the arguments for one parameter of a kernel, and answers its queries."""

    def __init__(self, kernel: str, index: int, parameter: Parameter) -> None:
        self.parameter = parameter
        declared = f"{parameter.type_name} {parameter.name}".strip()
        self.title = f"argument {index} ({declared}) of {kernel}"
        base = "int" if parameter.base_type.startswith("enum ") else parameter.base_type
        self._code, self._width = dtypes.parse(base) or ("", 0)
        padding = parameter.size - struct.calcsize(f"<{self._code}") * self._width
        self._pack = struct.Struct(f"<{self._code * self._width}{max(padding, 0)}x").pack
        self._numpy_type = np.dtype(f"<{self._code}").type if self._width == 1 else None
        # SPIR-V's integers have no sign, so they take the unsigned range too.
        self._signless = parameter.type_name.startswith("signless ")
        self._pointee, _ = dtypes.parse(base.removesuffix("*")) or ("", 0)
        signed = self._pointee.lower()
        self._mistaken = {dtype for dtype in checks.NUMPY_DEFAULTS if signed and dtype != signed}
        self.convert = {
            AddressSpace.PRIVATE: self._sampler if parameter.sampler else self._by_value,
            AddressSpace.LOCAL: self._local,
        }.get(parameter.space, self._image if parameter.image else self._pointer)

    @property
    def address_qualifier(self) -> int:
        return _ADDRESS_QUALIFIERS[self.parameter.space]

    @property
    def type_qualifier(self) -> int:
        if self.parameter.space == AddressSpace.PRIVATE or self.parameter.image:
            return 0  # OpenCL reports qualifiers only for pointers
        constant = int(self.parameter.space == AddressSpace.CONSTANT)
        return constant | sum(_TYPE_QUALIFIERS[name] for name in set(self.parameter.qualifiers))

    def _pointer(self, value: Any, session: Session) -> Value:
        if value is None:
            return None
        buffer = checked(value, BufferState, self.title, session)
        if buffer.dtype in self._mistaken:
            given = checks.unconverted(buffer.dtype, np.dtype(self._pointee))
            raise Error(ErrorCode.INVALID_ARG_VALUE, f"{self.title} is given a buffer of {given}")
        if self.parameter.space is AddressSpace.CONSTANT:
            limit = session.limits["MAX_CONSTANT_BUFFER_SIZE"]
            if buffer.size > limit:
                message = f"{self.title} has {buffer.size} bytes; a constant buffer holds {limit}"
                raise Error(ErrorCode.OUT_OF_RESOURCES, message)
        return buffer

    def _image(self, value: Any, session: Session) -> Value:
        image = checked(value, ImageState, self.title, session)
        if image.layout.type is not self.parameter.image:
            message = f"{self.title} is given {image}, which is an {image.layout.type.type_name}"
            raise Error(ErrorCode.INVALID_MEM_OBJECT, message)
        access = self.parameter.access
        if unfit := image.flags & _UNFIT_FLAGS.get(access, 0):
            message = f"{self.title} is {access.name.lower()}, and {image} was made {unfit.name}"
            raise Error(ErrorCode.INVALID_ARG_VALUE, message)
        return image

    def _sampler(self, value: Any, session: Session) -> Value:
        return checked(value, SamplerState, self.title, session).mode

    def _local(self, value: Any, session: Session) -> Value:
        if not isinstance(value, Local):
            raise self._wrong_type("vc4rt.Local(nbytes)", value)
        size = f"the size of {self.title}"
        return checks.integer(value.nbytes, size, 1, ErrorCode.INVALID_ARG_SIZE)

    def _by_value(self, value: Any, session: Session) -> Value:
        if self._width == 1 and type(value) in (int, float):
            return self._packed([value])
        if type(value) is self._numpy_type:
            return bytes(memoryview(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return self._raw(bytes(value))
        if isinstance(value, np.ndarray | np.generic):
            if not self._width and not value.dtype.hasobject:
                return self._raw(value.tobytes())
            value = value.reshape(-1).tolist()
            if len(value) == 1 and isinstance(value[0], tuple):  # a vector's dtype
                value = value[0]
        if not self._width:
            raise self._wrong_type("a numpy struct or bytes", value)
        elements = list(value) if isinstance(value, list | tuple) else [value]
        if self._width == 3 and len(elements) == 4:
            elements.pop()
        if len(elements) != self._width:
            message = f"{self.title} takes {self._width} numbers, not {len(elements)}"
            raise Error(ErrorCode.INVALID_ARG_SIZE, message)
        return self._packed(elements)

    def _wrong_type(self, wanted: str, value: object) -> Error:
        return checks.wrong_type(self.title, wanted, value, ErrorCode.INVALID_ARG_VALUE)

    def _raw(self, data: bytes) -> bytes:
        if len(data) != self.parameter.size:
            message = f"{self.title} takes {self.parameter.size} bytes, not {len(data)}"
            raise Error(ErrorCode.INVALID_ARG_SIZE, message)
        return data

    def _packed(self, elements: list[Any]) -> bytes:
        try:
            if self._code not in "efd":
                elements = [int(e) if isinstance(e, float) and e % 1 == 0 else e for e in elements]
            if self._signless:
                span = 1 << 8 * struct.calcsize(self._code)
                elements = [e - span if span // 2 <= e < span else e for e in elements]
            return self._pack(*elements)
        except (struct.error, OverflowError, TypeError):
            shown = elements[0] if self._width == 1 else tuple(elements)
            raise Error(
                ErrorCode.INVALID_ARG_VALUE, f"{self.title} cannot hold {shown!r}"
            ) from None
