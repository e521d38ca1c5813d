"""This backend's program binary: a checksum, a line of JSON, then the driver's own binary.

Drivers forget a binary's parameters and may crash on a damaged one, hence the wrapping. Objects
and libraries hold their sources instead, so that the link can still inspect their types.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import asdict, dataclass
from typing import Any

from vc4rt.errors import Error, ErrorCode
from vc4rt.images import ImageType
from vc4rt.signature import AccessQualifier, AddressSpace, BinaryType, Parameter, Signature

_MAGIC = b"\x89VC4RT-HOST 1\n"  # the digit is the format's version


@dataclass(frozen=True)
class TranslationUnit:
    """One source to compile. Its texts are bytes, decoded as Latin-1 for the sake of JSON."""

    source: str
    options: str
    headers: dict[str, str]


@dataclass(frozen=True)
class Container:
    binary_type: BinaryType
    device: str
    units: tuple[TranslationUnit, ...] = ()
    kernels: tuple[Signature, ...] = ()


def dump(container: Container, payload: bytes = b"") -> bytes:
    body = json.dumps(asdict(container)).encode() + b"\n" + payload
    return _MAGIC + _checksum(body) + body


def load(data: bytes, device: str) -> tuple[Container, bytes]:
    body = data[len(_MAGIC) + 4 :]
    description, _, payload = body.partition(b"\n")
    try:
        if not data.startswith(_MAGIC + _checksum(body)):
            raise ValueError("it is damaged, or is for another backend")
        fields = json.loads(description)
        if fields["device"] != device:
            raise ValueError(f"it was built for {fields['device']}")
        units = tuple(TranslationUnit(**unit) for unit in fields["units"])
        kernels = tuple(_signature(**kernel) for kernel in fields["kernels"])
        return Container(BinaryType(fields["binary_type"]), device, units, kernels), payload
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise Error(ErrorCode.INVALID_BINARY, f"not a binary for {device}: {error}") from None


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")


def _signature(parameters: Any, required_work_group_size: Any, **fields: Any) -> Signature:
    return Signature(
        parameters=tuple(_parameter(**parameter) for parameter in parameters),
        required_work_group_size=required_work_group_size and tuple(required_work_group_size),
        **fields,
    )


def _parameter(
    space: int,
    qualifiers: Any,
    image: int | None = None,
    access: int = AccessQualifier.NONE,
    **fields: Any,
) -> Parameter:
    return Parameter(
        space=AddressSpace(space),
        qualifiers=tuple(qualifiers),
        image=None if image is None else ImageType(image),
        access=AccessQualifier(access),
        **fields,
    )
