"""Images and samplers in every form of program, and what is refused."""

import numpy as np
import pytest

import vc4rt.sync
from tests.frontend.producers import PRODUCERS, produce
from vc4rt import BuildError
from vc4rt.compiler import frontend
from vc4rt.compiler.frontend import modes, passes, program
from vc4rt.compiler.frontend.options import Options
from vc4rt.compiler.job import Input, Language
from vc4rt.compiler.llvm.parser import parse
from vc4rt.images import ChannelOrder, ChannelType, ImageType
from vc4rt.profiles import DEFAULT
from vc4rt.signature import AccessQualifier

TOUR = """
constant sampler_t smooth = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR;
typedef struct { int x, y; } Shift;

__attribute__((noinline)) float4 tap(read_only image2d_t from, sampler_t how, float2 at) {
    return read_imagef(from, how, at);
}

kernel void k(read_only image2d_t in, sampler_t given, Shift shift, image3d_t volume,
              write_only image2d_t out, global int4 *facts) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float2 moved = convert_float2(at + (int2)(shift.x, shift.y));
    float4 sum = tap(in, given, moved) + tap(in, smooth, moved * 0.25f) + read_imagef(in, at);
    write_imagef(out, at, sum + convert_float4(read_imagei(volume, given, (int4)(at, 1, 0))));
    facts[0] = get_image_dim(volume);
    facts[1] = (int4)(get_image_dim(out), get_image_channel_order(in),
                      get_image_channel_data_type(volume));
}"""


def tour(source):
    rng = np.random.default_rng(0)
    pixels, volume = rng.integers(0, 256, (4, 4, 4), "u1"), rng.integers(-9, 9, (2, 4, 4, 4), "i4")
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        kernel, queue = ctx.build(source).kernel("k"), ctx.create_queue()
        out, facts = (
            ctx.create_image(np.zeros((4, 4, 4), "f4")),
            ctx.create_buffer(np.zeros(8, "i4")),
        )
        given, shift = ctx.create_sampler(addressing="clamp"), np.int32([1, 0]).tobytes()
        inputs = ctx.create_image(pixels), given, shift, ctx.create_image(volume)
        queue.run(kernel, (*inputs, out, facts), (4, 4))
        result, parameters = queue.read(out), kernel.signature.parameters
        assert queue.read(facts).tolist() == [4, 4, 2, 0, 4, 4, 0x10B5, 0x10D9]
    colours = pixels / 255
    moved = np.pad(colours, [(0, 0), (0, 1), (0, 0)])[:, 1:]
    smoothed = sum(np.roll(colours, (y, x), (0, 1)) for y in (0, 1) for x in (0, -1)) / 4
    np.testing.assert_allclose(result, moved + smoothed + colours + volume[1], atol=1e-5)
    return parameters


def check_signature(parameters):
    kinds = [ImageType.IMAGE2D, None, None, ImageType.IMAGE3D, ImageType.IMAGE2D, None]
    assert [each.image for each in parameters] == kinds
    assert [each.sampler for each in parameters] == [False, True, False, False, False, False]
    access = [(each.access, each.reads, each.writes) for each in parameters if each.image]
    read = AccessQualifier.READ_ONLY, True, False
    assert access == [read, read, (AccessQualifier.WRITE_ONLY, False, True)]


def test_a_tour_in_opencl_c():
    parameters = tour(TOUR)
    check_signature(parameters)
    assert [each.name for each in parameters] == ["in", "given", "shift", "volume", "out", "facts"]


@pytest.mark.parametrize(
    ("form", "level"),
    [
        pytest.param(form, level, marks=() if (form, level) in quick else pytest.mark.long)
        for quick in [{("spirv15", "-O2"), ("bitcode15", "-O0")}]
        for form in PRODUCERS
        for level in ("-O0", "-O2")
        if (form, level) != ("spirv15", "-O0")  # llvm-spirv-15 aborts on it
    ],
)
def test_the_tour_from_other_compilers(form, level, require):
    check_signature(tour(produce(form, TOUR, level, require=require)))


# As SPIR 1.2 has it: a sampler is an int, and an image's symbol has no access qualifier.
SPIR = """
target triple = "spir-unknown-unknown"
%opencl.image2d_t = type opaque
define spir_kernel void @k(%opencl.image2d_t addrspace(1)* %in, <4 x float> addrspace(1)* %out) {
  %v = call spir_func <4 x float> @_Z11read_imagef11ocl_image2d11ocl_samplerDv2_i(
      %opencl.image2d_t addrspace(1)* %in, i32 18, <2 x i32> <i32 9, i32 0>)
  store <4 x float> %v, <4 x float> addrspace(1)* %out
  ret void
}
declare spir_func <4 x float> @_Z11read_imagef11ocl_image2d11ocl_samplerDv2_i(
    %opencl.image2d_t addrspace(1)*, i32, <2 x i32>)
!opencl.kernels = !{!0}
!0 = !{void (%opencl.image2d_t addrspace(1)*, <4 x float> addrspace(1)*)* @k, !1, !2}
!1 = !{!"kernel_arg_base_type", !"image2d_t", !"float4*"}
!2 = !{!"kernel_arg_access_qual", !"read_only", !"none"}
"""


def test_spir_1_2():
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        queue, out = ctx.create_queue(), ctx.create_buffer(np.zeros(4, "f4"))
        queue.run(ctx.build(SPIR).kernel("k"), (ctx.create_image(np.float32([[3, 5]])), out), 1)
        assert queue.read(out).tolist() == [5, 0, 0, 1]


def test_images_stay_in_registers_in_a_huge_kernel(monkeypatch):
    monkeypatch.setattr(passes, "_MOST_BLOCKS", 0)
    source = """kernel void k(image2d_t a, image2d_t b, global float4 *out) {
        *out = read_imagef(a, (int2)0) + read_imagef(b, (int2)0);
    }"""
    assert "alloca" not in frontend.source_to_ir(source)


def test_a_constant_table_keeps_its_place_when_the_format_is_bound(monkeypatch):
    """The general code needs both tables, and the code for one format only the second."""
    source = """
        constant float first[3] = {1, 2, 3}, second[5] = {4, 5, 6, 7, 8};
        kernel void k(image2d_t in, global float *out) {
            int i = read_imagei(in, (int2)(0, 0)).x;
            *out = get_image_channel_order(in) == CLK_R ? second[i] : first[i];
        }"""
    monkeypatch.setenv("VC4RT_SPECIALISE", "always")
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        queue, out = ctx.create_queue(), ctx.create_buffer(np.zeros(1, "f4"))
        queue.run(ctx.build(source).kernel("k"), (ctx.create_image(np.int32([[2]])), out), 1)
        assert queue.read(out).tolist() == [6]


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("kernel void k(read_write image2d_t i) {}", "-cl-std=CL3.0", "read_write"),
        ("kernel void k(image2d_t i) { write_imagef(i, (int2)0, 0.0f); }", "", "write_imagef"),
    ],
)
def test_what_is_refused_is_named(source, options, words):
    with vc4rt.sync.open_context("qpu_sim") as ctx, pytest.raises(BuildError, match=words):
        ctx.build(source, options)


def test_the_vc4cl_profile_has_no_images_in_any_form():
    source = "kernel void k(image2d_t in, global int *x) { *x = get_image_width(in); }"
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        binary = ctx.build(source).binary
    with vc4rt.sync.open_context("qpu_sim", profile="vc4cl") as ctx:
        assert not ctx.device.image_support
        for make, given in (ctx.build, source), (ctx.build, SPIR), (ctx.load, binary):
            with pytest.raises(BuildError, match=r"images .*profile"):
                make(given)


def run_on_a_ramp(source, options=""):
    """Run ``k`` from one image of 16 x 4 floats to another."""
    pixels = np.arange(64, dtype=np.float32).reshape(4, 16)
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        queue, images = ctx.create_queue(), [ctx.create_image(pixels), ctx.create_image(0 * pixels)]
        if isinstance(source, list):
            built = ctx.link([ctx.compile(each, options) for each in source])
        else:
            built = ctx.build(source, options)
        queue.run(built.kernel("k"), images, (16, 4), (16, 1))
        return pixels, queue.read(images[1])


AT = "int2 at = (int2)(get_global_id(0), get_global_id(1));"
HEAD = f"kernel void k(read_only image2d_t in, write_only image2d_t out) {{ {AT}"
MIRRORS = {
    "typedefs": f"""
        typedef read_only image2d_t Source; typedef write_only image2d_t Target;
        typedef sampler_t How;
        const How edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
        kernel void k(Source in, Target out) {{
            {AT} write_imagef(out, at, read_imagef(in, edge, (int2)(15 - at.x, at.y)));
        }}""",
    "a kernel that calls a kernel": f"""
        kernel void inner(image2d_t in, int last, write_only image2d_t out) {{
            {AT} write_imagef(out, at, read_imagef(in, (int2)(last - at.x, at.y)));
        }}
        {HEAD} inner(in, 15, out); }}""",
    "local memory": f"""{HEAD}
        local float row[16];
        row[at.x] = read_imagef(in, at).x;
        barrier(CLK_LOCAL_MEM_FENCE);
        write_imagef(out, at, row[15 - at.x]); }}""",
    "printf": f"""{HEAD}
        if (at.x > 99) printf(" !vc4.modes %d", at.x);
        write_imagef(out, (int2)(15 - at.x, at.y), read_imagef(in, at)); }}""",
    "linking": [
        "float4 at_x(image2d_t i, int x) { return read_imagef(i, (int2)(x, get_global_id(1))); }",
        f"float4 at_x(image2d_t, int); {HEAD} write_imagef(out, at, at_x(in, 15 - at.x)); }}",
    ],
}


@pytest.mark.long
@pytest.mark.parametrize("specialise", ["never", "always"])
@pytest.mark.parametrize("name", MIRRORS)
def test_images_go_with_the_rest_of_the_language(name, specialise, monkeypatch):
    monkeypatch.setenv("VC4RT_SPECIALISE", specialise)
    pixels, result = run_on_a_ramp(MIRRORS[name], "-cl-std=CL3.0" * (specialise == "never"))
    assert np.array_equal(result, pixels[:, ::-1])


def test_many_reads_get_the_full_optimiser_once_their_formats_are_known(monkeypatch):
    """Only the general code has too many blocks for it."""
    reads = " + ".join(f"read_imagef(in, at + {n})" for n in range(4))
    given = Input(Language.OPENCL_C, f"{HEAD} write_imagef(out, at, {reads}); }}".encode(), "k.cl")
    monkeypatch.setattr(passes, "_MOST_BLOCKS", 20)
    module = program.read(given, Options(), {}, DEFAULT).module
    _, template = program.lower(program.complete(module, DEFAULT))
    fields = [ChannelOrder.RGBA, ChannelType.UNORM_INT8, *[None] * 5]
    (kernel,) = parse(modes.bind(template, "k", [None, None, *fields, *fields])).kernels
    opcodes = [made.opcode for made in kernel.instructions()]
    assert (opcodes.count("load"), opcodes.count("store"), opcodes.count("phi")) == (4, 1, 0)
