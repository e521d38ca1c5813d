"""Each error code that a call can give, with words that its message must hold."""

import asyncio
import inspect
import pickle
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from vc4rt_fake_thermal import FakeThermal

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import open_rig, raises
from vc4rt import ErrorCode, Local, MemFlags

# Each line is code, words and an expression over the names that `namespace` makes.
CASES = """
DEVICE_NOT_FOUND | type CPU | ctx.platform.get_devices(vc4rt.DeviceType.CPU)
INVALID_DEVICE_TYPE | unknown bits | ctx.platform.get_devices(64)
INVALID_DEVICE_TYPE | device_type is 0 | ctx.platform.get_devices(0)
INVALID_VALUE | 0x1 is no platform query | ctx.platform.get_info(1)
INVALID_VALUE | WARP_SIZE_NV | ctx.device.get_info(0x4003)
INVALID_VALUE | partition | ctx.device.create_sub_devices()

DEVICE_NOT_FOUND | qpu_sim | opening("no_such_backend")
INVALID_DEVICE | vc4rt.Device | opening(device=1)
INVALID_VALUE | already has | opening("qpu_sim", device=ctx.device)
INVALID_VALUE | default, vc4cl | opening(profile="other")
INVALID_VALUE | must be a list | opening(plugins="fake_thermal")
INVALID_VALUE | must be a list | opening(plugins=None)
INVALID_VALUE | no method marked | opening(plugins=[object()])
INVALID_VALUE | not a backend | opening("fake_thermal")
INVALID_VALUE | backend= | opening(PythonBackend(), plugins=[PythonBackend()])
INVALID_VALUE | instance | opening(PythonBackend)
INVALID_VALUE | kernel_timeout | opening(kernel_timeout=float("nan"))
INVALID_VALUE | on_error | opening(on_error=1)
INVALID_VALUE | Governor | opening(governor=80)
INVALID_VALUE | resume_below | vc4rt.Governor(60, 70)
INVALID_VALUE | interval | vc4rt.Governor(interval=0)
INVALID_VALUE | hold_above | vc4rt.Governor("80")
INVALID_VALUE | limit is 'a.json' | vc4rt.Trace("a.json")
INVALID_VALUE | takes numbers | FakeThermal("hot")
INVALID_VALUE | seconds, degrees | FakeThermal(script=[1, 90])
INVALID_VALUE | member a is <class 'float'> | vc4rt.dtype(a=float)
INVALID_VALUE | member a is .'int', -1. | vc4rt.dtype(a=("int", -1))
INVALID_VALUE | no context query | ctx.get_info("SIZE")
INVALID_CONTEXT | released | gone(ctx).create_queue()
INVALID_CONTEXT | released | gone(ctx).create_buffer(4)
INVALID_CONTEXT | released | gone(ctx).create_user_event()
INVALID_CONTEXT | released | gone(ctx).build("nothing")
INVALID_CONTEXT | released | gone(ctx).release()
INVALID_OPERATION | live_objects | ctx.live_objects()

INVALID_VALUE | unknown bits 0x4 | ctx.create_queue(4)
INVALID_VALUE | max_pending | ctx.create_queue(max_pending=0)
INVALID_VALUE | no queue query | queue.get_info(0)
INVALID_COMMAND_QUEUE | released | gone(queue).flush()
INVALID_COMMAND_QUEUE | released | gone(queue).finish()
INVALID_COMMAND_QUEUE | released | gone(queue).retain()
INVALID_COMMAND_QUEUE | released | gone(queue).get_info("CONTEXT")

INVALID_BUFFER_SIZE | size of a buffer is 0 | ctx.create_buffer(0)
INVALID_BUFFER_SIZE | size of a buffer is 0 | ctx.create_buffer(np.zeros(0))
INVALID_BUFFER_SIZE | up to 67,108,864 | ctx.create_buffer(1 << 70)
MEM_OBJECT_ALLOCATION_FAILURE | 67108864 bytes, and 67...... are free | ctx.create_buffer(64 << 20)
INVALID_HOST_PTR | pass an array | ctx.create_buffer(4, MemFlags.COPY_HOST_PTR)
INVALID_HOST_PTR | contiguous | ctx.create_buffer(host[::2], MemFlags.USE_HOST_PTR)
INVALID_VALUE | unknown bits 0x40 | ctx.create_buffer(4, 64)
INVALID_VALUE | exclude | ctx.create_buffer(4, MemFlags.READ_ONLY + MemFlags.WRITE_ONLY)
INVALID_VALUE | exclude | ctx.create_buffer(4, MemFlags.HOST_NO_ACCESS + MemFlags.HOST_READ_ONLY)
INVALID_VALUE | exclude | ctx.create_buffer(host, MemFlags.USE_HOST_PTR + MemFlags.COPY_HOST_PTR)
INVALID_VALUE | exclude | ctx.create_buffer(host, MemFlags.USE_HOST_PTR + MemFlags.ALLOC_HOST_PTR)
INVALID_VALUE | not list | ctx.create_buffer([1, 2])
INVALID_VALUE | a tuple for a shape, not list | ctx.create_buffer([4, 4], dtype="f4")
INVALID_BUFFER_SIZE | length of a shape is 0 | ctx.create_buffer((4, 0), dtype="f4")
INVALID_BUFFER_SIZE | length of a shape is -2 | ctx.create_buffer((-2, -2))
INVALID_BUFFER_SIZE | must be an integer, not float | ctx.create_buffer((1.5, 2.5))
INVALID_BUFFER_SIZE | a buffer holds up to | ctx.create_buffer((1 << 40, 1 << 40))
INVALID_VALUE | 33 axes | ctx.create_buffer((1,) * 33)
INVALID_HOST_PTR | pass an array | ctx.create_buffer((4,), MemFlags.USE_HOST_PTR)
INVALID_VALUE | count is 0 | ctx.create_pool(4, count=0)
INVALID_VALUE | USE_HOST_PTR | ctx.create_pool(np.zeros(4), MemFlags.USE_HOST_PTR, count=2)
MEM_OBJECT_ALLOCATION_FAILURE | 1,000,000,000 x 4 bytes | ctx.create_pool(4, count=10**9)
INVALID_VALUE | not converted to float32 | ctx.create_buffer(np.ones(4), dtype="f4")
INVALID_VALUE | not converted to int32 | ctx.create_buffer(np.ones(4), dtype=vc4rt.dtype("int4"))
INVALID_VALUE | dtype object | ctx.create_buffer(np.array([None]))
INVALID_VALUE | dtype >f4 | ctx.create_buffer(np.ones(2, ">f4"))
INVALID_VALUE | whole number | ctx.create_buffer(6, dtype="f4")
INVALID_VALUE | no dtype | ctx.create_buffer(4, dtype="flaot")
INVALID_MEM_OBJECT | itself a sub-buffer | buffer.create_sub_buffer(0, 16).create_sub_buffer(0, 4)
INVALID_MEM_OBJECT | released | gone(buffer).create_sub_buffer(0, 4)
INVALID_BUFFER_SIZE | size is 0 | buffer.create_sub_buffer(0, 0)
INVALID_VALUE | pass the end | buffer.create_sub_buffer(48, 17)
INVALID_VALUE | inherits | buffer.create_sub_buffer(0, 4, MemFlags.USE_HOST_PTR)
MISALIGNED_SUB_BUFFER_OFFSET | multiple of 16 | buffer.create_sub_buffer(8, 8)
INVALID_VALUE | no buffer query | buffer.get_info(0)
INVALID_VALUE | callback | buffer.add_destructor_callback(None)
INVALID_MEM_OBJECT | released | gone(buffer).add_destructor_callback(print)
INVALID_MEM_OBJECT | released | gone(buffer).retain()
INVALID_OPERATION | no addresses | buffer.address

INVALID_VALUE | 64 bytes at offset 1 pass the end | queue.read(buffer, host, offset=1)
INVALID_VALUE | offset is -1 | queue.read(buffer, offset=-1)
INVALID_VALUE | size is 0 | queue.read(buffer, size=0)
INVALID_VALUE | out has 64 | queue.read(buffer, host, size=4)
INVALID_VALUE | out is read-only | queue.read(buffer, bytes(4))
INVALID_VALUE | pass the end | queue.write(buffer, bytes(65))
INVALID_VALUE | data must be | queue.write(buffer, None)
INVALID_VALUE | data holds int64 | queue.write(words, np.arange(4))
INVALID_VALUE | out holds float64 | queue.read(words, np.empty(4))
INVALID_VALUE | data holds float64 | queue.enqueue_write_rect(words, np.ones(4), region=[8])
INVALID_VALUE | out holds float64 | queue.enqueue_read_rect(words, np.ones(4), region=[8])
INVALID_OPERATION | may not read | queue.read(hidden)
INVALID_OPERATION | may not write | queue.write(hidden, host)
INVALID_OPERATION | may not read | queue.enqueue_read_rect(hidden, host, region=[4])
INVALID_OPERATION | may not write | queue.enqueue_write_rect(hidden, host, region=[4])
INVALID_OPERATION | may not read | queue.enqueue_map(hidden, "r")
INVALID_OPERATION | may not write | queue.enqueue_map(hidden, "w")
INVALID_VALUE | region is 0 | queue.enqueue_read_rect(buffer, host, region=[4, 0])
INVALID_VALUE | region must be | queue.enqueue_read_rect(buffer, host, region=4)
INVALID_VALUE | ends at byte 80 | queue.enqueue_read_rect(buffer, bytearray(99), region=[8, 10])
INVALID_VALUE | the array has 4 | queue.enqueue_write_rect(buffer, bytes(4), region=[8])
INVALID_VALUE | row pitch | queue.enqueue_write_rect(buffer, host, region=[8], host_pitches=[4])
INVALID_VALUE | slice pitch | queue.enqueue_read_rect(buffer, host, region=[4], host_pitches=[4, 6])
MEM_COPY_OVERLAP | overlaps | queue.enqueue_copy(buffer, buffer, target_offset=7, size=8)
MEM_COPY_OVERLAP | overlaps | queue.enqueue_copy(buffer.create_sub_buffer(0, 16), buffer)
MEM_COPY_OVERLAP | overlaps | queue.enqueue_copy_rect(buffer, buffer, region=[4, 2])
INVALID_VALUE | differ | queue.enqueue_copy_rect(buffer, buffer, region=[4], source_pitches=[8])
INVALID_VALUE | target_offset | queue.enqueue_copy(buffer, hidden, target_offset=1)
INVALID_VALUE | power of two | queue.enqueue_fill(buffer, b"abc")
INVALID_VALUE | power of two | queue.enqueue_fill(buffer, b"")
INVALID_VALUE | divides the offset | queue.enqueue_fill(buffer, b"ab", offset=1, size=2)
INVALID_VALUE | pattern holds int64 | queue.enqueue_fill(words, np.int64(1))
INVALID_VALUE | cannot hold | queue.enqueue_fill(buffer, 256)
INVALID_VALUE | 'r', 'w' or 'rw' | queue.enqueue_map(buffer, "x")
INVALID_VALUE | unknown bits | queue.enqueue_map(buffer, 8)
INVALID_VALUE | offset is 64, and buffer .* has only 64 | queue.enqueue_map(buffer, offset=64)
INVALID_VALUE | no live map | queue.enqueue_unmap(buffer, host)
INVALID_VALUE | empty | queue.enqueue_migrate([])
INVALID_VALUE | must be a list | queue.enqueue_migrate(buffer)
INVALID_VALUE | unknown bits | queue.enqueue_migrate([buffer], 4)

INVALID_OPERATION | no images | ctx.create_image((4, 4))
INVALID_OPERATION | no images | queue.enqueue_read_image(buffer)
INVALID_MEM_OBJECT | no image | buffer.get_image_info("WIDTH")
INVALID_OPERATION | no samplers | ctx.create_sampler()
INVALID_OPERATION | native | queue.enqueue_native_kernel(print)
INVALID_VALUE | built-in | ctx.create_program_with_built_in_kernels("a")

INVALID_VALUE | source must be | ctx.create_program(None)
INVALID_VALUE | not its path | ctx.build(Path("blur.cl"))
INVALID_VALUE | binary is empty | ctx.load(b"")
INVALID_BINARY | no binary | ctx.load(b"rubbish")
INVALID_VALUE | no IL | ctx.create_program_with_il(b"rubbish")
BUILD_PROGRAM_FAILURE | rubbish | ctx.build("rubbish")
INVALID_BUILD_OPTIONS | unknown option | ctx.build("nothing", "-bad")
INVALID_BUILD_OPTIONS | must be a str | ctx.build("nothing", ["-DX"])
INVALID_VALUE | headers | ctx.build("nothing", headers=["a.h"])
INVALID_VALUE | name of a header | ctx.build("nothing", headers={1: ""})
INVALID_VALUE | callback | unbuilt.build(callback=1)
INVALID_PROGRAM | released | gone(unbuilt).build()
COMPILE_PROGRAM_FAILURE | rubbish | ctx.compile("rubbish")
INVALID_COMPILER_OPTIONS | unknown option | ctx.compile("nothing", "-bad")
INVALID_OPERATION | no source | loaded.compile()
INVALID_OPERATION | from a link | linked.build()
LINK_PROGRAM_FAILURE | cannot build | ctx.link([compiled, compiled])
INVALID_LINKER_OPTIONS | unknown option | ctx.link([compiled], "-bad")
INVALID_VALUE | empty | ctx.link([])
INVALID_VALUE | must be a list | ctx.link(compiled)
INVALID_PROGRAM | not Buffer | ctx.link([buffer])
INVALID_OPERATION | neither | ctx.link([unbuilt])
INVALID_VALUE | no program query | unbuilt.get_info(0)
INVALID_VALUE | no program build query | unbuilt.get_build_info(0)
INVALID_PROGRAM_EXECUTABLE | not been built | unbuilt.get_info("KERNEL_NAMES")
INVALID_PROGRAM_EXECUTABLE | not been built | unbuilt.kernel("nothing")
INVALID_PROGRAM_EXECUTABLE | not been built | compiled.kernels()
INVALID_KERNEL_NAME | it has nothing | linked.kernel("other")
INVALID_VALUE | name must be | linked.kernel(None)
INVALID_PROGRAM | released | gone(linked).kernel("nothing")

INVALID_KERNEL | released | gone(mixed).set_arg(0, 1)
INVALID_ARG_INDEX | has 7 parameters | mixed.set_arg(7, 1)
INVALID_ARG_INDEX | has 7 parameters | mixed.get_arg_info(7, "NAME")
INVALID_ARG_VALUE | char c. of mixed cannot hold 128 | mixed.set_arg(0, 128)
INVALID_ARG_VALUE | uint u. of mixed cannot hold -1 | mixed.set_arg(1, np.int32(-1))
INVALID_ARG_VALUE | cannot hold 1.5 | mixed.set_arg(2, 1.5)
INVALID_ARG_VALUE | cannot hold '1' | mixed.set_arg(2, "1")
INVALID_ARG_VALUE | cannot hold | mixed.set_arg(2, buffer)
INVALID_ARG_VALUE | cannot hold | mixed.set_arg(3, (1e39, 0, 0))
INVALID_ARG_VALUE | numpy struct | mixed.set_arg(4, 1)
INVALID_ARG_VALUE | vc4rt.Local | mixed.set_arg(5, buffer)
INVALID_ARG_SIZE | 4 bytes, not 2 | mixed.set_arg(1, b"ab")
INVALID_ARG_SIZE | 3 numbers, not 2 | mixed.set_arg(3, (1, 2))
INVALID_ARG_SIZE | 32 bytes, not 64 | mixed.set_arg(4, host)
INVALID_ARG_SIZE | scratch | mixed.set_arg(5, Local(0))
INVALID_MEM_OBJECT | table.* not ndarray | mixed.set_arg(6, host)
INVALID_MEM_OBJECT | released | mixed.set_arg(6, gone(buffer))
INVALID_CONTEXT | another context | mixed.set_arg(6, other.log)
OUT_OF_RESOURCES | constant buffer holds 1024 | mixed.set_arg(6, large)
INVALID_VALUE | no kernel query | mixed.get_info(0)
INVALID_VALUE | no work-group query | mixed.get_work_group_info(0x11B5)
INVALID_VALUE | no kernel argument query | mixed.get_arg_info(0, 0)
KERNEL_ARG_INFO_NOT_AVAILABLE | does not describe | kernel("nameless").get_arg_info(0, "NAME")

INVALID_KERNEL | not str | queue.run("nothing", (), 1)
INVALID_KERNEL | released | queue.run(gone(nothing), (), 1)
INVALID_CONTEXT | another context | other.queue.run(nothing, (), 1)
INVALID_KERNEL_ARGS | char c.* has not been set | queue.enqueue_task(mixed)
INVALID_KERNEL_ARGS | 3 arguments .a, x, y., not 1 | queue.run(kernel("saxpy"), [1], 1)
INVALID_KERNEL_ARGS | tuple or a list | queue.run(kernel("spin"), 1, 1)
INVALID_WORK_DIMENSION | 0 dimensions | queue.run(nothing, ())
INVALID_WORK_DIMENSION | 4 dimensions | queue.run(nothing, (), (1, 1, 1, 1))
INVALID_WORK_DIMENSION | local_size has 2 | queue.run(nothing, (), 4, (2, 2))
INVALID_GLOBAL_WORK_SIZE | global_size is 0 | queue.run(nothing, (), (1, 0))
INVALID_GLOBAL_WORK_SIZE | not float | queue.run(nothing, (), 4.0)
INVALID_GLOBAL_WORK_SIZE | 4294967295 | queue.run(nothing, (), 1 << 32)
INVALID_GLOBAL_OFFSET | 4294967295 | queue.run(nothing, (), 2, global_offset=(1 << 32) - 2)
INVALID_WORK_GROUP_SIZE | does not divide | queue.run(nothing, (), 10, 3)
INVALID_WORK_GROUP_SIZE | limit of 256 | queue.run(nothing, (), (32, 32), (32, 16))
INVALID_WORK_GROUP_SIZE | requires | queue.run(kernel("fixed"), (), (8, 8), (2, 4))
INVALID_WORK_GROUP_SIZE | requires | queue.run(kernel("fixed"), (), 8)
INVALID_WORK_GROUP_SIZE | does not divide | queue.run(kernel("fixed"), (), (6, 2))
INVALID_WORK_GROUP_SIZE | requires | queue.enqueue_task(kernel("fixed"))
INVALID_WORK_ITEM_SIZE | 256, 256, 16 | queue.run(nothing, (), (1, 1, 32), (1, 1, 32))
OUT_OF_RESOURCES | 1100 bytes of local | queue.run(mixed, (*values, Local(1000), None), 1)
OUT_OF_RESOURCES | ZeroDivisionError | queue.run(kernel("bug"), (), 1)
OUT_OF_HOST_MEMORY | MemoryError | queue.run(kernel("starve"), (), 1)
INVALID_OPERATION | no QPUs | queue.enqueue_qpu_code(bytes(8), [[0]])

INVALID_VALUE | empty | vc4rt.wait_for_events([])
INVALID_VALUE | must be a list | vc4rt.wait_for_events(gate)
INVALID_EVENT | not int | vc4rt.wait_for_events([1])
INVALID_EVENT | not int | vc4rt.wait_for_events([gate, 1])
INVALID_EVENT | released | gone(gate).wait()
INVALID_EVENT | released | gone(gate).complete()
INVALID_EVENT | released | gone(gate).add_callback(print)
INVALID_VALUE | must be negative | gate.fail(0)
INVALID_VALUE | SUBMITTED, RUNNING or COMPLETE | gate.add_callback(print, vc4rt.Status.QUEUED)
INVALID_VALUE | callback | gate.add_callback(None)
INVALID_VALUE | no event query | gate.get_info(0)
INVALID_VALUE | no profiling query | gate.get_profiling_info(0)
PROFILING_INFO_NOT_AVAILABLE | user event | gate.times
INVALID_OPERATION | no read or map | gate.array
INVALID_VALUE | float5 | vc4rt.dtype("float5")
"""

# Every command, as a call on a queue `q` and a buffer `b`, with room for more arguments.
COMMANDS = [
    "q.enqueue_read(b, {})",
    "q.enqueue_write(b, host, {})",
    "q.enqueue_fill(b, 0, {})",
    "q.enqueue_copy(b, hidden, {})",
    "q.enqueue_copy(hidden, b, {})",
    "q.enqueue_read_rect(b, host, region=[4], {})",
    "q.enqueue_write_rect(b, host, region=[4], {})",
    "q.enqueue_copy_rect(b, hidden, region=[4], {})",
    "q.enqueue_map(b, {})",
    "q.enqueue_unmap(b, view, {})",
    "q.enqueue_migrate([b], {})",
    "q.enqueue_kernel(kernel('append'), (b, 1), 1, {})",
    "q.enqueue_task(kernel('append'), (b, 1), {})",
    "q.enqueue_marker({})",
    "q.enqueue_barrier({})",
]


def gone(resource):
    resource.release()
    return resource


async def opening(*args, **options):
    async with vc4rt.open_context(*args, **options):
        pass


@pytest.fixture
async def namespace(rig, ctx, queue, gate):
    async with open_rig() as other:
        compiled = await ctx.compile("nothing")
        yield {
            "vc4rt": vc4rt, "np": np, "Local": Local, "MemFlags": MemFlags, "gone": gone,
            "opening": opening, "PythonBackend": PythonBackend, "Path": Path,
            "FakeThermal": FakeThermal,
            "ctx": ctx, "queue": queue, "gate": gate, "other": other,
            "host": np.zeros(64, np.uint8),
            "buffer": await ctx.create_buffer(64),
            "words": await ctx.create_buffer(64, dtype=np.int32),
            "large": await ctx.create_buffer(1025),
            "hidden": await ctx.create_buffer(64, MemFlags.HOST_NO_ACCESS),
            "unbuilt": ctx.create_program("nothing"),
            "compiled": compiled,
            "linked": await ctx.link([compiled]),
            "loaded": await ctx.load(rig.program.binary),
            "kernel": rig.program.kernel,
            "mixed": rig.program.kernel("mixed"),
            "nothing": rig.program.kernel("nothing"),
            "values": (0, 0, 0, (0, 0, 0), bytes(32)),
        }  # fmt: skip


@pytest.mark.parametrize("case", [line for line in CASES.splitlines() if line])
async def test_a_bad_call_names_its_cause_and_harms_nothing(rig, namespace, case):
    code, words, expression = case.split(" | ")
    survivor = rig.ctx.create_queue()
    with raises(code, words):
        if inspect.isawaitable(result := eval(expression, namespace)):
            await result
    await rig.append(1, on=survivor).wait()
    assert rig.appended == [1]


@pytest.mark.parametrize("command", COMMANDS)
async def test_the_errors_that_all_commands_share(rig, namespace, command):
    queue, buffer, other = rig.queue, namespace["buffer"], namespace["other"]
    view = queue.enqueue_map(buffer).array if "unmap" in command else None
    await queue.finish()

    def enqueue(more="", q=queue, b=buffer):
        return eval(command.format(more), namespace | {"q": q, "b": b, "view": view})

    with raises("INVALID_COMMAND_QUEUE", "released"):
        enqueue(q=gone(rig.ctx.create_queue()))
    with raises("INVALID_EVENT_WAIT_LIST", "wait_for"):
        enqueue("wait_for=[1]")
    with raises("INVALID_CONTEXT", "wait_for"):
        enqueue("wait_for=[other.queue.enqueue_marker()]")
    with raises("INVALID_VALUE", "timeout"):
        enqueue("timeout=-1")
    if "marker" not in command and "barrier" not in command:
        with raises("INVALID_CONTEXT", "another context"):
            enqueue(b=other.log)
        for bad in ("text", gone(namespace["large"])):
            with raises("INVALID_MEM_OBJECT"):
                enqueue(b=bad)
    assert queue.pending == 0
    await enqueue().wait()


async def test_a_backend_that_builds_nothing():
    class NoCompiler(PythonBackend):
        vc4rt_build = None

    async with vc4rt.open_context(NoCompiler()) as ctx:
        with raises("COMPILER_NOT_AVAILABLE"):
            await ctx.build("nothing")


async def test_a_forgotten_await_is_named(ctx, queue):
    with closing(ctx.create_buffer(4)) as unawaited, raises("INVALID_MEM_OBJECT", "await missing"):
        queue.enqueue_fill(unawaited, 0)


async def test_a_handle_of_another_flavour_is_named():
    with (
        vc4rt.sync.open_context(PythonBackend()) as blocking,
        raises("INVALID_EVENT", "not vc4rt.sync.UserEvent"),
    ):
        await vc4rt.wait_for_events([blocking.create_user_event()])


def test_under_asyncio_the_error_names_the_right_call():
    with raises("INVALID_OPERATION", "vc4rt.aio.open_context"):
        asyncio.run(opening())


def test_an_error_survives_pickling():
    error = pickle.loads(pickle.dumps(vc4rt.BuildError(-11, "it failed", "the log")))
    assert (error.code, error.log) == (ErrorCode.BUILD_PROGRAM_FAILURE, "the log")
    assert str(error) == "it failed (BUILD_PROGRAM_FAILURE)"
