import json
import random
import struct
import zlib
from dataclasses import replace

import pytest

from tests.videocore.recording import Rig, executable, pointer, value
from vc4rt.errors import Error, ErrorCode
from vc4rt.qpu import binary
from vc4rt.qpu.executable import Code, Uniform
from vc4rt.signature import AddressSpace, BinaryType

RICH = executable(
    replace(pointer(), name="größe", qualifiers=("const", "restrict")),
    pointer(AddressSpace.LOCAL),
    value(6),
    extra=[(kind, 0) for kind in Uniform],
    required=(2, 4, 1),
    frame=128,
    data=bytes(range(16)),
    relocations=(0, 12),
    aliased_code=Code(bytes(16), ((Uniform.UNIT_STEP, 2),), 0, (3, 4)),
    cooperative=True,
)


def split(data):
    (size,) = struct.unpack_from("<I", data, 16)
    return data[24 : 24 + size], data[24 + size :]


def join(description, strings, version=binary.VERSION):
    body = struct.pack("<II", len(description), len(strings)) + description + strings
    return binary.MAGIC + struct.pack("<II", version, zlib.crc32(body)) + body


def refused(data, match=None):
    with pytest.raises(Error, match=match) as caught:
        binary.load(data)
    assert caught.value.code == ErrorCode.INVALID_BINARY


@pytest.mark.parametrize("program", [RICH, binary.Bitcode(BinaryType.LIBRARY, b"BC\xc0\xde")])
def test_round_trip(program):
    assert binary.load(binary.dump(program)) == program


def test_every_truncation_and_every_damaged_byte_is_noticed():
    data = binary.dump(RICH)
    refused(data + b"\0")
    for i in range(len(data)):
        refused(data[:i])
        refused(data[:i] + bytes([data[i] ^ 1 << i % 8]) + data[i + 1 :])


def test_a_later_version_is_named():
    refused(join(*split(binary.dump(RICH)), version=3), "format version 3")


@pytest.mark.parametrize(
    "description",
    [b"[" * 100_000, b"9" * 10_000, b"\xff\xfe\xfd", b"{}", b'{"x":1}', b" " * (8 << 20) + b"1"],
    ids=lambda description: repr(description[:4]),
)
def test_absurd_descriptions(description):
    refused(join(description, b""))


@pytest.mark.parametrize(
    ("program", "problem"),
    [
        (executable(extra=[(Uniform.ARGUMENT, 0)]), "out of range"),
        (executable(extra=[(Uniform.LOCAL_SIZE, 3)]), "out of range"),
        (executable(data=b"1234", relocations=(1,)), "relocation"),
        (executable(required=(0, 1, 1)), "zero"),
        (executable(aliased_code=Code(b"short", (), 0)), "whole number"),
        (replace(RICH, kernels=RICH.kernels * 2), "same name"),
        (binary.Bitcode(BinaryType.EXECUTABLE, b""), "neither"),
    ],
)
def test_what_makes_no_sense_is_refused(program, problem):
    refused(binary.dump(program), problem)


def slots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


def test_whatever_loads_can_be_launched():
    rng = random.Random(0)
    description, strings = split(binary.dump(RICH))
    odd = [0, 1, 2, 3, 8, 257, 2**31, 2**32 - 1, 2**32, -1, 1.5, True, None, "", "\ud800", [], {}]
    rig = Rig()
    span = rig.span(64)
    launched = 0
    for _ in range(1500):
        tree = json.loads(description)
        node, key = rng.choice(list(slots(tree)))
        if rng.random() < 0.1:
            del node[key]
        else:
            node[key] = rng.choice([*odd, *Uniform][: rng.choice([8, len(odd), 99])])
        try:
            program = rig.load(join(json.dumps(tree).encode(), strings))
            for signature in program.kernels.values():
                arguments = {AddressSpace.LOCAL: 64, AddressSpace.PRIVATE: None}
                rig.run(
                    program,
                    tuple(
                        arguments.get(p.space, span) or bytes(p.size) for p in signature.parameters
                    ),
                    signature.required_work_group_size or (64,),
                )
                launched += 1
            program.free()
        except Error:
            pass
    assert launched > 100
