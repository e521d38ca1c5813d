"""The public objects on the real compiler and simulator: bad input, arguments and queries."""

import traceback

import numpy as np
import pytest
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from tests.runtime.rig import raises
from vc4rt import BinaryType, BuildStatus, Local, MemFlags, Status, queries

SOURCE = """
typedef struct { char tag; float4 position; short counts[3]; } body;

kernel void add(global int *x, int amount) { x[get_global_id(0)] += amount; }
kernel void poke(global int *x, int index) { x[index] = 1; }
kernel void peek(global int *x, int index) { x[0] = x[index]; }
kernel void endless(volatile global int *x) { while (x[0] >= 0) x[1]++; }
kernel void greet(int n) { printf("n = %d\\n", n); }
kernel void unpack(global float *out, char c, uint u, long l, float3 v, uchar2 w, body b) {
    out[0] = c; out[1] = u >> 24; out[2] = (int)(l >> 32); out[3] = v.z; out[4] = w.y;
    out[5] = b.tag; out[6] = b.position.w; out[7] = b.counts[2];
}
kernel void place(global int *out) {
    int x = get_global_id(0) - get_global_offset(0), y = get_global_id(1) - get_global_offset(1);
    out[y * get_global_size(0) + x] = get_global_id(0) + 100 * get_global_id(1);
}
kernel __attribute__((reqd_work_group_size(4, 1, 1)))
void reverse(global const int *restrict in, global int *out, local int *tile, constant int *k) {
    int i = get_local_id(0);
    tile[i] = in[i] * k[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = tile[3 - i];
}
"""


@pytest.fixture
async def ctx():
    async with vc4rt.open_context("qpu_sim", kernel_timeout=None) as ctx:
        yield ctx


@pytest.fixture
async def program(ctx):
    return await ctx.build(SOURCE)


@pytest.fixture
def queue(ctx):
    return ctx.create_queue(profiling=True)


@pytest.fixture
async def x(ctx):
    return await ctx.create_buffer(np.zeros(4, np.int32))


async def assert_still_works(program, queue):
    buffer = await queue.context.create_buffer(np.arange(3, dtype=np.int32))
    await queue.run(program.kernel("add"), (buffer, 5), 3)
    assert (await queue.read(buffer)).tolist() == [5, 6, 7]


async def test_a_syntax_error_has_the_file_the_line_and_the_message(ctx, program, queue):
    broken = ctx.create_program("kernel void k() {\n  int a = b;\n}", name="mine.cl")
    with raises("BUILD_PROGRAM_FAILURE", r"mine.cl:2:\d+.*undeclared identifier 'b'") as caught:
        await broken.build()
    assert (broken.build_status, broken.log) == (BuildStatus.ERROR, caught.value.log)
    await assert_still_works(program, queue)


async def test_a_wrong_argument_names_the_parameter(program, queue, x):
    with raises("INVALID_ARG_VALUE", r"\(int amount\) of add cannot hold 2147483648"):
        queue.enqueue_kernel(program.kernel("add"), (x, 1 << 31), 4)
    with raises("INVALID_MEM_OBJECT", r"\(int\* x\) of add"):
        queue.enqueue_kernel(program.kernel("add"), (np.zeros(4), 1), 4)
    await assert_still_works(program, queue)


@pytest.mark.parametrize("name", ["poke", "peek"])
async def test_an_access_outside_the_buffers_changes_no_other(ctx, program, queue, x, name):
    neighbour = await ctx.create_buffer(np.full(4, 9, np.int32))
    for buffer, base, address in [(x, x.address, neighbour.address), (None, 0, 64)]:
        with raises("OUT_OF_RESOURCES", f"kernel {name}.*0x0*{address:x}"):
            await queue.run(program.kernel(name), (buffer, (address - base) // 4), 1)
    assert (await queue.read(neighbour)).tolist() == [9] * 4
    await assert_still_works(program, queue)


@pytest.mark.parametrize("limit", ["timeout", "kernel_timeout"])
async def test_an_endless_kernel_ends_at_its_deadline(ctx, program, queue, x, limit):
    ctx.kernel_timeout, timeout = (None, 0.05) if limit == "timeout" else (0.05, None)
    with raises("OUT_OF_RESOURCES", f"endless.* {limit} of 0.05 s", vc4rt.DeadlineError):
        await queue.run(program.kernel("endless"), (x,), 1, timeout=timeout)
    ctx.kernel_timeout = None
    await assert_still_works(program, queue)


async def test_an_endless_kernel_shares_the_device_and_stops_with_its_context():
    async with vc4rt.open_context("qpu_sim", kernel_timeout=None) as ctx:
        program, x = await ctx.build(SOURCE), await ctx.create_buffer(8)
        event = ctx.create_queue().enqueue_task(program.kernel("endless"), (x,))
        await assert_still_works(program, ctx.create_queue())
        assert event.status == Status.RUNNING
    assert isinstance(event.error, vc4rt.CommandCancelledError)


async def test_running_out_of_memory_says_how_much_is_free(ctx, program, queue):
    size, held = ctx.device.max_mem_alloc_size, []
    with raises("MEM_OBJECT_ALLOCATION_FAILURE", f"({size}|{size:,}).*[0-9].* free"):
        while True:
            held.append(await ctx.create_buffer(size, timeout=0))
    await assert_still_works(program, queue)


@pytest.mark.parametrize("size", [100, 1 << 21])
async def test_a_new_buffer_never_shows_earlier_data(ctx, queue, size):
    with await ctx.create_buffer(np.full(size, 255, np.uint8)) as earlier:
        address = earlier.address
    buffer = await ctx.create_buffer(size)
    assert buffer.address == address and not (await queue.read(buffer)).any()


async def test_scalars_vectors_and_structs_go_by_value(ctx, program, queue):
    body = np.zeros((), vc4rt.dtype(tag="char", position="float4", counts=("short", 3)))
    body["tag"], body["position"]["w"], body["counts"][2] = -6, 7.5, 8
    out = await ctx.create_buffer(32, dtype=np.float32)
    for vectors in [((0, 0, 4), [0, 5]), (np.array((0, 0, 4), vc4rt.dtype("float3")), b"\0\5")]:
        queue.enqueue_fill(out, 0)
        args = (out, np.int64(-1), np.uint32(255 << 24), -3 << 32, *vectors, body)
        queue.enqueue_task(program.kernel("unpack"), args)
        assert (await queue.read(out)).tolist() == [-1, 255, -3, 4, 5, -6, 7.5, 8]


async def test_offsets_local_memory_and_sub_buffers(ctx, program, queue, x):
    grid = await ctx.create_buffer(np.zeros((32, 2), np.int32))
    await queue.run(program.kernel("place"), (grid,), (2, 32), global_offset=(5, 1))
    rows, factor = grid.create_sub_buffer(128, 16), await ctx.create_buffer(np.int32([-1]))
    await queue.run(program.kernel("reverse"), (rows, x, Local(16), factor), 4)  # as it requires
    assert (await queue.read(x)).tolist() == [-1806, -1805, -1706, -1705]


async def test_printf_goes_to_the_event_and_to_stdout(program, queue, capsys):
    event = await queue.run(program.kernel("greet"), (7,), 1)
    assert event.output == capsys.readouterr().out == "n = 7\n"
    assert event.counters.instructions > 0


async def test_binaries_objects_and_libraries(ctx, program, queue):
    await assert_still_works(await ctx.load(program.binary), queue)
    helper = await ctx.compile("int sum(int a, int b) { return a + b; }")
    library = await ctx.link([helper], "-create-library")
    main = await ctx.compile(
        '#include "sum.h"\nkernel void add(global int *x, int n)'
        "{ x[get_global_id(0)] = sum(x[get_global_id(0)], n); }",
        headers={"sum.h": "int sum(int, int);"},
    )
    assert (main.binary_type, library.binary_type) == (
        BinaryType.COMPILED_OBJECT,
        BinaryType.LIBRARY,
    )
    await assert_still_works(await ctx.link([main, library]), queue)


async def test_hand_written_code_is_checked(queue):
    with raises("INVALID_BINARY", "7 bytes"):
        queue.enqueue_qpu_code(bytes(7), [[0]])
    for uniforms in ([], [1], [[1 << 32]], [[0.5]]):
        with raises("INVALID_VALUE", "uniform"):
            queue.enqueue_qpu_code(bytes(8), uniforms)


async def test_the_vc4cl_profile_is_reported_and_enforced():
    async with vc4rt.open_context("qpu_sim", profile="vc4cl") as ctx:
        assert ctx.device.max_work_group_size == 12
        assert "cles_khr_int64" not in ctx.device.extensions
        with raises("BUILD_PROGRAM_FAILURE"):
            await ctx.build(SOURCE)
        kernel = (await ctx.build("kernel void k() {}")).kernel("k")
        await ctx.create_queue().run(kernel, (), 12, 12)
        with raises("INVALID_WORK_GROUP_SIZE", "limit of 12"):
            await ctx.create_queue().run(kernel, (), 13, 13)


def fits(ctype, value):
    if ctype in ("char[]", "uchar[]", "binary"):
        return isinstance(value, str if ctype == "char[]" else bytes)
    if ctype.endswith("[]"):
        return isinstance(value, tuple) and all(fits(ctype[:-2], item) for item in value)
    if ctype == "handle":
        return value is None or hasattr(value, "get_info")
    return isinstance(value, int) and (value >= 0 or ctype == "int")


async def test_every_query_of_every_table_has_an_answer_of_its_type(ctx, program, queue, x):
    kernel, event = program.kernel("reverse"), await queue.run(program.kernel("add"), (x, 1), 4)
    image, sampler = await ctx.create_image(np.zeros((2, 2), np.uint8)), ctx.create_sampler()
    askers = {
        queries.PLATFORM: ctx.platform.get_info,
        queries.DEVICE: ctx.device.get_info,
        queries.CONTEXT: ctx.get_info,
        queries.QUEUE: queue.get_info,
        queries.MEM: x.get_info,
        queries.IMAGE: image.get_image_info,
        queries.SAMPLER: sampler.get_info,
        queries.PROGRAM: program.get_info,
        queries.PROGRAM_BUILD: program.get_build_info,
        queries.KERNEL: kernel.get_info,
        queries.KERNEL_WORK_GROUP: kernel.get_work_group_info,
        queries.KERNEL_ARG: lambda query: kernel.get_arg_info(0, query),
        queries.EVENT: event.get_info,
        queries.PROFILING: event.get_profiling_info,
    }
    assert set(askers) == {t for t in vars(queries).values() if isinstance(t, queries.Table)}
    offered = {"IL_VERSION", "SPIR_VERSIONS", "CORE_TEMPERATURE_ALTERA"}
    for table, ask in askers.items():
        for query in table:
            if query in queries.DEVICE_EXTENSIONS and query.name not in offered:
                with raises("INVALID_VALUE"):
                    ask(query.number)
            else:
                assert ask(query.number) == ask(query.name)
                assert fits(query.ctype, ask(query.name)), query


async def test_the_answers_are_true(ctx, program, x):
    kernel = program.kernel("reverse")
    kernel.set_arg(2, Local(64))
    assert [[kernel.get_arg_info(i, q.name) for q in queries.KERNEL_ARG] for i in range(4)] == [
        [0x119B, 0x11A3, "int*", 3, "in"],
        [0x119B, 0x11A3, "int*", 0, "out"],
        [0x119C, 0x11A3, "int*", 0, "tile"],
        [0x119D, 0x11A3, "int*", 1, "k"],
    ]
    assert "reqd_work_group_size(4,1,1)" in kernel.get_info("ATTRIBUTES")
    assert kernel.get_work_group_info("COMPILE_WORK_GROUP_SIZE") == (4, 1, 1)
    assert kernel.get_work_group_info("LOCAL_MEM_SIZE") == 64
    assert program.get_info("KERNEL_NAMES").split(";") == [k.name for k in program.kernels()]
    assert (program.get_info("SOURCE"), program.get_info("NUM_KERNELS")) == (SOURCE, 8)
    host = np.zeros(256, np.uint8)
    parent = await ctx.create_buffer(host, MemFlags.USE_HOST_PTR | MemFlags.READ_ONLY)
    part = parent.create_sub_buffer(128, 8)
    assert [part.get_info(query.name) for query in queries.MEM] == [
        *(0x10F0, parent.flags, 8, host.ctypes.data + 128, 0, 1, ctx, parent, 128)
    ]
    types = vc4rt.DeviceType
    for wanted in (types.GPU, types.DEFAULT, types.ALL, types.CPU | types.GPU):
        assert ctx.platform.get_devices(wanted) == [ctx.device]


async def test_numpys_default_types_are_not_taken_for_other_numbers(ctx):
    pointees = ["uchar", "int", "uint", "float4", "long", "ulong", "void"]
    program = await ctx.build("".join(f"kernel void of_{t}(global {t} *x) {{}}" for t in pointees))
    integers, floats = await ctx.create_buffer(np.arange(2)), await ctx.create_buffer(np.ones(2))
    for pointee in pointees:
        kernel = program.kernel(f"of_{pointee}")
        for buffer, takers in (integers, ("long", "ulong", "void")), (floats, ("void",)):
            if pointee in takers:
                kernel.set_args(buffer)
            else:
                with pytest.raises(vc4rt.Error, match=rf"{pointee}\* x.*{buffer.dtype}.*astype"):
                    kernel.set_args(buffer)
        kernel.set_args(await ctx.create_buffer(np.ones(2).view(np.int32)))


async def test_an_uncaught_build_error_shows_the_whole_log_and_few_frames(ctx):
    with pytest.raises(vc4rt.BuildError) as caught:
        await ctx.build("kernel void k() { first = 1; second = 2; }")
    assert "second = 2" in "".join(traceback.format_exception_only(caught.value))
    assert len(caught.traceback) < 8


@pytest.mark.parametrize("engine", ["fast", "checked"])
async def test_a_stray_address_names_the_line_and_the_argument(engine):
    source = """kernel void move(global const int *from, global int *to, int i, int j) {
        int value = from[i];
        to[j] = value;
    }"""
    async with vc4rt.open_context(QpuSimulator(engine)) as ctx:
        move, queue = (await ctx.build(source)).kernel("move"), ctx.create_queue()
        a, b = await ctx.create_buffer(256), await ctx.create_buffer(512)
        for args, words in (
            ((a, b, 64, 0), "line 2: .* byte 256 of the nearest argument, from, which has 256"),
            ((a, b, 0, -1), "line 3: .* byte -4 of the nearest argument, to, which has 512"),
            ((a, None, 0, 5), "line 3: .* to, is null"),
        ):
            with raises("OUT_OF_RESOURCES", f"kernel move: {words}"):
                await queue.run(move, args, 1)
