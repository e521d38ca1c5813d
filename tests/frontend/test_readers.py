"""Damaged and unusual LLVM IR and SPIR-V."""

import random
import struct
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

from tests.frontend.producers import produce
from vc4rt import compiler
from vc4rt.compiler.diagnostics import MalformedError, ProgramError
from vc4rt.compiler.frontend import spirv
from vc4rt.compiler.job import Language, language_of
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import BuildRequest, ProgramInput
from vc4rt.profiles import DEFAULT
from vc4rt.qpu import binary
from vc4rt.signature import BinaryType

TOUR = Path(__file__).with_name("tour.cl").read_text()
SMALL = "kernel void k(global int *x) { *x = 1; }"

# The form of the SPIR 1.2 specification: typed pointers, old mangling, one list of kernels.
SPIR = """
target triple = "spir-unknown-unknown"
define spir_kernel void @old(<2 x float> addrspace(1)* %out, float addrspace(1)* %in, i32 %n) {
  %v = call spir_func <2 x float> @_Z6vload2jPKU3AS1f(i32 %n, float addrspace(1)* %in)
  store <2 x float> %v, <2 x float> addrspace(1)* %out
  ret void
}
declare spir_func <2 x float> @_Z6vload2jPKU3AS1f(i32, float addrspace(1)*)
!opencl.kernels = !{!0}
!0 = !{void (<2 x float> addrspace(1)*, float addrspace(1)*, i32)* @old, !1, !2, !3}
!1 = !{!"kernel_arg_base_type", !"float2*", !"float*", !"uint"}
!2 = !{!"kernel_arg_name", !"out", !"in", !"n"}
!3 = !{!"reqd_work_group_size", i32 4, i32 2, i32 1}
"""


def build(form, data, options=""):
    request = BuildRequest("build", (ProgramInput(form, data, "given.ll"),), options)
    return binary.load(compiler.build(request, DEFAULT).binary)


@pytest.fixture(scope="module")
def tour_spirv():
    return produce("spirv", TOUR, "-O0")


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (b"; ModuleID = 'a'\n\nsource_filename = \"a\"", Language.LLVM_TEXT),
        (b"\xef\xbb\xbf; caf\xe9\r\ndefine void @k() {", Language.LLVM_TEXT),
        (b"@table = constant i32 1", Language.LLVM_TEXT),
        (b";\nkernel void k() {}", Language.OPENCL_C),
        (b"/*\ndefine void @k()\n*/", Language.OPENCL_C),
        (b"", Language.OPENCL_C),
    ],
)
def test_text_is_told_apart_by_its_first_statement(text, language):
    assert language_of(text) is language


def test_spir_1_2_keeps_its_signature():
    bitcode = llvm.parse_assembly(SPIR).as_bitcode()
    assert compiler.identify(ProgramInput("binary", bitcode)) is BinaryType.INTERMEDIATE
    (kernel,) = build("binary", bitcode, "-x spir -spir-std=1.2").kernels
    described = [(each.name, each.base_type) for each in kernel.signature.parameters]
    assert described == [("out", "float2*"), ("in", "float*"), ("n", "uint")]
    assert kernel.signature.required_work_group_size == (4, 2, 1)


def test_an_error_in_llvm_text_has_its_line():
    with pytest.raises(Error, match=r"given\.ll:2:3: error"):
        build("source", b"define void @k() {\n  nonsense\n}")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (SPIR.replace("spir-unknown", "spir64-unknown").encode(), "'spir64'"),
        (b"define spir_kernel void @k(ptr %p) { store double 1.0, ptr %p ret void }", "'double'"),
    ],
)
def test_what_the_device_lacks_fails_the_build_and_not_the_reading(data, words):
    assert compiler.identify(ProgramInput("il", data)) is BinaryType.NONE
    with pytest.raises(Error, match=words) as caught:
        build("il", data)
    assert caught.value.code == ErrorCode.BUILD_PROGRAM_FAILURE


def test_spirv_names_what_the_device_lacks(require):
    image = "kernel void k(image2d_depth_t i, global int *x) { *x = get_image_width(i); }"
    with pytest.raises(ProgramError, match="a depth"):
        spirv.translate(produce("spirv15", image, "-cl-std=CL2.0", require=require))
    with pytest.raises(ProgramError, match="spirv32"):
        spirv.translate(produce("spirv15", SMALL, "-target", "spir64"))


def test_an_array_that_llvm_declares_as_one_element_is_refused():
    source = """kernel void k(global float *x, global const float4 *in, int n) {
        local float tile[32];
        event_t copied = async_work_group_copy(tile, (global const float *)in, 32, 0);
        wait_group_events(1, &copied);
        *x = vload4(n, tile).z;
    }"""
    with pytest.raises(ProgramError, match="variable of one"):
        spirv.translate(produce("spirv", source, "-O2"))


@pytest.mark.parametrize("producer", ["bitcode", "spirv"])
@pytest.mark.parametrize(
    ("form", "code"), [("il", ErrorCode.INVALID_VALUE), ("binary", ErrorCode.INVALID_BINARY)]
)
def test_truncated_programs_are_invalid(producer, form, code):
    data = produce(producer, SMALL)
    for damaged in b"", b"junk", data[: len(data) // 8 * 4]:
        with pytest.raises(Error) as caught:
            compiler.identify(ProgramInput(form, damaged))
        assert caught.value.code == code


@pytest.mark.parametrize("rounds", [6, pytest.param(300, marks=pytest.mark.long)])
def test_damaged_bitcode_never_harms_the_host(rounds):
    data, chance, codes = produce("bitcode", SMALL), random.Random(0), []
    for _ in range(rounds):
        damaged = bytearray(data)
        for _ in range(8):
            damaged[chance.randrange(4, len(data))] = chance.randrange(256)
        try:
            build("binary", bytes(damaged))
        except Error as error:
            codes.append(error.code)
    assert ErrorCode.INVALID_BINARY in codes
    assert set(codes) <= {ErrorCode.INVALID_BINARY, ErrorCode.BUILD_PROGRAM_FAILURE}


def test_spirv_is_read_in_either_byte_order(tour_spirv):
    swapped = np.frombuffer(tour_spirv, np.uint32).byteswap().tobytes()
    assert spirv.translate(swapped) == spirv.translate(tour_spirv)


def test_spirv_cut_anywhere_is_malformed():
    data = produce("spirv", SMALL)
    for length in range(len(data)):
        with pytest.raises(MalformedError):
            spirv.translate(data[:length])


@pytest.mark.parametrize("rounds", [200, pytest.param(20_000, marks=pytest.mark.long)])
def test_the_spirv_reader_raises_only_its_own_errors(tour_spirv, rounds):
    words, chance, refused = np.frombuffer(tour_spirv, np.uint32).tolist(), random.Random(0), 0
    parts, position = [], 5
    while position < len(words):
        parts.append(words[position : position + (words[position] >> 16)])
        position += len(parts[-1])
    for _ in range(rounds):
        damaged = parts[:]
        at = chance.randrange(len(parts))
        opcode, *operands = parts[at]
        match chance.randrange(4):
            case 0:
                opcode = chance.choice(parts)[0]
            case 1:
                operands = operands[: chance.randrange(len(operands) + 1)]
            case 2:
                opcode, *operands = chance.choice(parts)
            case _ if operands:
                choices = (0, 2**32 - 1, chance.randrange(words[3]), chance.choice(words))
                operands[chance.randrange(len(operands))] = chance.choice(choices)
        damaged[at] = [len(operands) + 1 << 16 | opcode & 0xFFFF, *operands]
        flat = words[:5] + [word for part in damaged for word in part]
        try:
            spirv.translate(struct.pack(f"<{len(flat)}I", *flat))
        except (MalformedError, ProgramError):
            refused += 1
    assert refused > rounds // 4
