"""Modules written here field by field. tests/sim runs ones that VC4C itself made."""

import random
import struct

import pytest

from tests.videocore.recording import Rig
from vc4rt.errors import Error, ErrorCode
from vc4rt.qpu import vc4c
from vc4rt.signature import AddressSpace

POINTER, SIGNED, BY_VALUE, LOWERED, CONST = (1 << bit for bit in (60, 62, 49, 54, 46))
GLOBAL, LOCAL = POINTER | 2 << 55, POINTER | 4 << 55
DATA = b"constant"


def words(*numbers):
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def string(text):
    return text + bytes(-len(text) % 8)


def parameter(size, elements=1, flags=0):
    return words(size | elements << 13 | 1 << 18 | 3 << 30 | flags) + string(b"p") + string(b"int")


def entry(kind, payload):
    return string(struct.pack("<HB", 3 + len(payload), kind) + payload)


def module(*parameters, mask=0, required=0, entries=()):
    tail = string(b"k") + b"".join([*parameters, *entries])
    data_offset = 5 + len(tail) // 8 + 1
    header = words(
        0xDEADBEAFDEADBEAF,
        1 | data_offset << 10 | 1 << 26,
        data_offset + 2 | 1 << 24 | 1 << 46 | len(parameters) << 56,
        required,
        mask | len(entries) << 32,
    )
    return header + tail + words(0) + DATA + words(0) + b"codecode"


EVERY_KIND = module(
    parameter(1, flags=SIGNED),
    parameter(8, 3),
    parameter(8),
    parameter(4, flags=GLOBAL | CONST),
    parameter(4, flags=LOCAL),
    parameter(4, flags=LOCAL | LOWERED),
    parameter(12, flags=POINTER | BY_VALUE),
    mask=1 << 12,
    entries=[
        entry(1, struct.pack("<x3I", 4, 2, 1)),
        entry(2, b"float4"),
        entry(3, b"\0\x48\0\0\0"),
    ],
)


def test_the_signature():
    signature = vc4c.load(EVERY_KIND).kernels[0].signature
    assert [p.size for p in signature.parameters] == [1, 8, 8, 4, 4, 4, 12]
    assert [p.space for p in signature.parameters[3:]] == [1, 3, 3, AddressSpace.PRIVATE]
    assert not signature.parameters[3].writes
    assert signature.attributes == "work_group_size_hint(4,2,1) vec_type_hint(float4)"
    assert (signature.local_bytes, signature.max_work_group_size) == (72, 12)


def test_every_kind_of_argument():
    rig = Rig()
    span = rig.span(8)
    values = b"\xfe", struct.pack("<4H", 1, 2, 65535, 9), struct.pack("<Q", 7 << 32 | 6)
    rig.run(rig.load(EVERY_KIND), (*values, span, 100, 100, struct.pack("<3I", 3, 4, 5)), (2,))
    first, second = rig.machine.streams[0]
    data, *numbers, local, lowered, record = first[:11]
    assert first == second
    assert numbers == [0xFFFFFFFE, 1, 2, 65535, 6, 7, span.memory.address]
    assert rig.machine.words(data, 2) == list(struct.unpack("<2I", DATA))
    assert rig.machine.words(record, 3) == [3, 4, 5]
    assert lowered == 0 and data < local <= record - 100


def test_without_the_group_loop_each_group_is_a_dispatch():
    rig = Rig()
    job = rig.run(rig.load(module(mask=0b0_1111_1111)), (), (4, 9), (2, 3))
    assert [[stream[:8] for stream in streams] for streams in rig.machine.streams] == [
        [[2, 0x010302, x | y << 8, 2, 3, 1, column, row] for y in range(3) for x in range(2)]
        for row in range(3)
        for column in range(2)
    ]
    assert job.counters.instructions == 60


def test_with_the_loop_one_dispatch_fills_the_qpus():
    rig = Rig(preemptible=False)
    rig.run(rig.load(module(mask=0x1E002)), (), (8, 9))
    (dispatch,) = rig.machine.dispatches
    assert [stream[:5] for stream in rig.machine.streams[0]] == [
        [0x010304, address, 2, 3, 1] for address in dispatch.uniforms_addresses
    ]


def test_too_many_groups_for_a_24_bit_multiply():
    rig = Rig()
    with pytest.raises(Error, match="16,777,216 work-groups"):
        rig.run(rig.load(module(mask=0x1E002)), (), (1 << 25,), (1,))


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (module(parameter(4, flags=GLOBAL | 1 << 59)), "image"),
        (module(parameter(6, 4)), "4 elements in 6 bytes"),
        (module(required=13), "more than 12"),
        (module(required=4 << 48), "version of VC4C"),
        (module(entries=[words(0)]), "too short"),
    ],
)
def test_what_cannot_run_is_named(data, problem):
    with pytest.raises(Error, match=problem) as caught:
        vc4c.load(data)
    assert caught.value.code == ErrorCode.INVALID_BINARY


def test_every_truncation_is_noticed():
    for size in range(len(EVERY_KIND)):
        with pytest.raises(Error):
            vc4c.load(EVERY_KIND[:size])


def test_whatever_loads_can_be_launched():
    rng = random.Random(0)
    rig = Rig()
    pointers = {AddressSpace.LOCAL: 64, AddressSpace.PRIVATE: None}
    span, launched = rig.span(64), 0
    for _ in range(2000):
        data = bytearray(EVERY_KIND)
        for _ in range(rng.randint(1, 4)):
            data[rng.randrange(4, len(data))] ^= 1 << rng.randrange(8)
        try:
            program = rig.load(bytes(data))
            for signature in program.kernels.values():
                given = [pointers.get(p.space, span) or bytes(p.size) for p in signature.parameters]
                rig.run(program, tuple(given), signature.required_work_group_size or (2,))
                launched += 1
            program.free()
        except Error:
            pass
    assert launched > 500
