"""Our program binary: a checked header, a JSON description, then the byte strings it names.

The description mirrors the dataclasses, field by field, with each byte string replaced by its
length. Renaming or removing a field therefore changes the format.
docs/reference/binaries.md has the layout.
"""

from __future__ import annotations

import dataclasses
import functools
import io
import json
import struct
import types
import typing
import zlib
from dataclasses import dataclass
from enum import Enum
from typing import Any

from vc4rt.errors import Error, ErrorCode
from vc4rt.qpu import claims
from vc4rt.qpu.executable import MAX_VARIABLE_ALIGNMENT, Code, Executable, Kernel, Uniform, Version
from vc4rt.qpu.images import lowered_parameters
from vc4rt.qpu.isa import INSTRUCTION_BYTES
from vc4rt.qpu.shape import Bits
from vc4rt.signature import AddressSpace, BinaryType

MAGIC = b"\x89VC4RT\r\n"
VERSION = 2  # it only adds fields to version 1, and they have defaults
MAX_BYTES = 128 << 20
MAX_DESCRIPTION_BYTES = 8 << 20
MAX_UNIFORMS = 1 << 16

_PREFIX = struct.Struct("<8sII")  # magic, version, CRC-32 of all that follows
_SIZES = struct.Struct("<II")  # of the description and of the byte strings
_TAKE_DIMENSION = frozenset(
    {
        Uniform.GLOBAL_SIZE,
        Uniform.GLOBAL_OFFSET,
        Uniform.LOCAL_SIZE,
        Uniform.NUM_GROUPS,
        Uniform.LOCAL_RECIPROCAL,
        Uniform.UNIT_FIRST,
        Uniform.UNIT_STEP,
        Uniform.UNIT_EXTENT,
    }
)


@dataclass(frozen=True)
class Bitcode:
    """A compiled object or a library. Only the compiler looks inside the payload."""

    binary_type: BinaryType
    payload: bytes


_FORMS: dict[str, type] = {"executable": Executable, "bitcode": Bitcode}


def is_binary(data: bytes) -> bool:
    return data.startswith(MAGIC)


def dump(program: Executable | Bitcode) -> bytes:
    strings = io.BytesIO()

    def describe(value: Any) -> object:
        if isinstance(value, bytes):
            return strings.write(value)
        return {name: getattr(value, name) for name in _fields(value.__class__)}

    form = "executable" if isinstance(program, Executable) else "bitcode"
    description = json.dumps({form: program}, default=describe, separators=(",", ":")).encode()
    body = _SIZES.pack(len(description), strings.tell()) + description + strings.getvalue()
    return _PREFIX.pack(MAGIC, VERSION, zlib.crc32(body)) + body


def load(data: bytes) -> Executable | Bitcode:
    """Read a binary, or raise INVALID_BINARY. What comes back is safe for the host to launch."""
    try:
        description, strings = _open(data)
        _require(isinstance(description, dict) and len(description) == 1, "it names no one form")
        ((form, fields),) = description.items()
        _require(form in _FORMS, "its form is unknown")
        program: Executable | Bitcode = _read(_FORMS[form], fields, strings, form)
        _require(not strings.read(1), "it has bytes that nothing refers to")
        _check(program)
    except (ValueError, RecursionError) as error:
        raise Error(ErrorCode.INVALID_BINARY, f"not a valid vc4rt binary: {error}") from None
    return program


def dump_version(version: Version) -> bytes:
    """Return a binary that holds one version, which also stands in for its general kernel."""
    return dump(Executable((version.kernel,), versions=(version,)))


def load_version(data: bytes) -> Version:
    program = load(data)
    if not (isinstance(program, Executable) and program.versions):
        raise Error(ErrorCode.INVALID_BINARY, "the binary holds no specialised version")
    return program.versions[0]


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _open(data: bytes) -> tuple[Any, io.BytesIO]:
    start = _PREFIX.size + _SIZES.size
    _require(is_binary(data), "it does not start with the magic number")
    _require(len(data) >= start, "it is truncated")
    _require(len(data) <= MAX_BYTES, f"it is larger than {MAX_BYTES:,} bytes")
    _, version, checksum = _PREFIX.unpack_from(data)
    _require(0 < version <= VERSION, f"it has format version {version}; we read up to {VERSION}")
    described, stored = _SIZES.unpack_from(data, _PREFIX.size)
    size = start + described + stored
    _require(len(data) == size, f"it has {len(data):,} bytes, and its header says {size:,}")
    _require(zlib.crc32(memoryview(data)[_PREFIX.size :]) == checksum, "its checksum is wrong")
    _require(
        described <= MAX_DESCRIPTION_BYTES,
        f"its description is larger than {MAX_DESCRIPTION_BYTES:,} bytes",
    )
    return json.loads(data[start : start + described]), io.BytesIO(data[start + described :])


@functools.cache
def _fields(record: type) -> dict[str, Any]:
    return typing.get_type_hints(record)


def _read(kind: Any, value: Any, strings: io.BytesIO, where: str) -> Any:
    """Rebuild a value of the annotated type ``kind`` from its JSON form."""
    if kind is int:
        if type(value) is int and 0 <= value < 1 << 32:
            return value
    elif kind is Bits:
        if type(value) is int and 0 <= value < 1 << 64:
            return value
    elif kind is bool:
        if type(value) is bool:
            return value
    elif kind is str:
        if type(value) is str and b"\0" not in value.encode():
            return value
    elif kind is bytes:
        if len(string := strings.read(_read(int, value, strings, where))) == value:
            return string
    elif typing.get_origin(kind) in (types.UnionType, typing.Union):  # always "X | None"
        return None if value is None else _read(kind.__args__[0], value, strings, where)
    elif isinstance(kind, types.GenericAlias):  # always a tuple
        if type(value) is list:
            items = kind.__args__[:1] * len(value) if ... in kind.__args__ else kind.__args__
            if len(items) == len(value):
                pairs = zip(items, value, strict=True)
                return tuple([_read(item, part, strings, where) for item, part in pairs])
    elif issubclass(kind, Enum):
        if type(value) in (int, str):
            return kind(value)
    elif type(value) is dict:
        fields = _fields(kind)
        needed = {f.name for f in dataclasses.fields(kind) if f.default is dataclasses.MISSING}
        if needed <= value.keys() <= fields.keys():
            return kind(**{key: _read(fields[key], value[key], strings, key) for key in value})
    raise ValueError(f"its field '{where}' is malformed")


def _check(program: Executable | Bitcode) -> None:
    if isinstance(program, Bitcode):
        linkable = (BinaryType.COMPILED_OBJECT, BinaryType.LIBRARY)
        _require(program.binary_type in linkable, "its bitcode is neither object nor library")
        return
    _check_alignment(program.data_alignment)
    kernels = {kernel.signature.name: kernel for kernel in program.kernels}
    _require(len(kernels) == len(program.kernels), "two kernels have the same name")
    _require(
        all(offset + 4 <= len(program.data) for offset in program.relocations),
        "a relocation lies outside the data",
    )
    for kernel in program.kernels:
        _check_kernel(kernel)
    for version in program.versions:
        _check_version(version, kernels.get(version.kernel.signature.name))


def _check_alignment(alignment: int) -> None:
    valid = alignment.bit_count() == 1 and alignment <= MAX_VARIABLE_ALIGNMENT
    _require(valid, "an alignment is out of range")


def _check_version(version: Version, general: Kernel | None) -> None:
    shape, parameters = version.shape, version.kernel.signature.parameters
    _require(general and general.signature.parameters == parameters, "a version fits no kernel")
    lengths = {len(shape.local_bytes), len(shape.alignments), len(shape.values)}
    _require(
        lengths == {len(lowered_parameters(parameters))},
        "a version's shape does not fit its kernel",
    )
    _check_kernel(version.kernel)


def _check_kernel(kernel: Kernel) -> None:
    signature = kernel.signature
    sizes = (signature.max_work_group_size, *(signature.required_work_group_size or ()))
    _require(signature.name, "a kernel has no name")
    _require(all(sizes) and signature.preferred_multiple, "a work-group size is zero")
    for parameter in signature.parameters:
        _require(
            parameter.space is AddressSpace.PRIVATE or parameter.size == 4,
            "a pointer is not 4 bytes long",
        )
        _require(parameter.size == 4 or not parameter.sampler, "a sampler is not 4 bytes long")
        _require(
            parameter.space is AddressSpace.GLOBAL or not parameter.image, "an image is not global"
        )
    _require(all((*(kernel.tile or ()), *(kernel.busy_size or ()))), "a tile's size is zero")
    _require(signature.local_bytes or not kernel.fresh_local, "a kernel's local sizes disagree")
    _check_alignment(kernel.local_alignment)
    _require(kernel.ram_local_bytes <= signature.local_bytes, "a kernel's local sizes disagree")
    parameters = lowered_parameters(signature.parameters)
    roles = kernel.hints.roles if kernel.hints else parameters
    _require(len(roles) == len(parameters), "a kernel's hints do not fit it")
    words = sum(-(-parameter.size // 4) for parameter in parameters)
    _require(words <= MAX_UNIFORMS, f"a kernel takes more than {MAX_UNIFORMS:,} words")
    for code in filter(None, (kernel.code, kernel.aliased_code)):
        _check_code(code, words)


def _check_code(code: Code, argument_words: int) -> None:
    count, rest = divmod(len(code.instructions), INSTRUCTION_BYTES)
    _require(count and not rest, "a kernel's code is not a whole number of instructions")
    _require(len(code.lines) in (0, count), "a kernel's line table does not fit its code")
    _require(claims.is_well_formed(code.claims, count), "a kernel's claims do not fit its code")
    _require(len(code.uniforms) <= MAX_UNIFORMS, f"a kernel has over {MAX_UNIFORMS:,} uniforms")
    for kind, index in code.uniforms:
        limits = {Uniform.ARGUMENT: argument_words, Uniform.LOCAL: 2}
        limit = limits.get(kind, 3 if kind in _TAKE_DIMENSION else 1)
        _require(index < limit, "a uniform's index is out of range")
