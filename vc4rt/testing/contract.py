"""The contract suite: what the runtime relies on, checked on any backend.

Each check takes a backend, or its name. It raises `AssertionError` for a breach, and
`unittest.SkipTest` where the backend may lack the feature, so it needs no pytest but suits it.
Every kernel here is correct and short, so the suite is safe on hardware without an MMU.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import SkipTest

import numpy as np
import trio

import vc4rt
from vc4rt import compiler
from vc4rt.errors import BuildError, ErrorCode
from vc4rt.plugins import discovery
from vc4rt.plugins.contracts import BuildRequest, CodeLaunch, ProgramInput, Span
from vc4rt.qpu.assembler import assemble
from vc4rt.signature import AddressSpace, BinaryType
from vc4rt.testing.contract_images import IMAGE_CHECKS
from vc4rt.testing.contract_rig import (
    Rig,
    expect,
    expect_equal,
    expect_error,
    finish,
    open_rig,
    read,
    standard_output,
    time_slices,
)

BACKEND_CONTRACT: dict[str, Callable[[object], None]] = {}

_LIMITS = (
    "ADDRESS_BITS",
    "GLOBAL_MEM_SIZE",
    "LOCAL_MEM_SIZE",
    "MAX_COMPUTE_UNITS",
    "MAX_MEM_ALLOC_SIZE",
    "MAX_PARAMETER_SIZE",
    "MAX_WORK_GROUP_SIZE",
    "MAX_WORK_ITEM_DIMENSIONS",
    "MEM_BASE_ADDR_ALIGN",
)
_SLICE_SECONDS = 0.01  # as the runtime asks for
_LONG_SLICE_SECONDS = 0.1
_MOST_WORK_ITEMS = 1 << 30
_ADD = """
__kernel void add(__global const int *in, __global int *out, int n) {
    out[get_global_id(0)] = in[get_global_id(0)] + n;
}"""


def _check(body: Callable[[Rig], None]) -> Callable[[Rig], None]:
    @functools.wraps(body)
    def check(backend: object) -> None:
        with open_rig(discovery.load(backend)) as rig:
            body(rig)

    BACKEND_CONTRACT[body.__name__] = check
    return body


def _int(number: int) -> bytes:
    return struct.pack("<i", number)


# The device and its memory


@_check
def description_is_plain_and_complete(rig: Rig) -> None:
    for name, value in rig.info.items():
        expect(isinstance(value, int | str | tuple), f"{name} is a {type(value).__name__}")
    for name in ("NAME", "TYPE", "MAX_WORK_ITEM_SIZES", *_LIMITS):
        expect(rig.info.get(name), f"{name} is missing or zero")
    expect(rig.info["MAX_MEM_ALLOC_SIZE"] <= rig.info["GLOBAL_MEM_SIZE"], "a buffer exceeds memory")
    expect(rig.hook.vc4rt_query(name="NO_SUCH_QUERY") is None, "an unknown query got an answer")


@_check
def new_memory_is_zero(rig: Rig) -> None:
    for size in (1, 100, 70_001) * 2:
        memory = rig.allocate(size)
        expect(memory.size == size, f"{size} bytes were asked for and {memory.size} given")
        expect_equal(read(Span(memory, 0, size), np.uint8), 0, "contents of new memory")
        memory.write(0, np.full(size, 0xAB, np.uint8))
        memory.free()


@_check
def copies_touch_only_their_bytes(rig: Rig) -> None:
    random = np.random.default_rng(0)
    model = np.zeros(1001, np.uint8)
    before, span, after = (rig.buffer(model, np.uint8) for _ in range(3))
    for offset, size in [(0, 1001), (1, 1), (3, 250), (64, 128), (999, 2), (500, 0)]:
        data = random.integers(1, 256, size, np.uint8)
        data.flags.writeable = False
        span.memory.write(offset, data)
        model[offset : offset + size] = data
        expect_equal(read(Span(span.memory, offset, size), np.uint8), data, "bytes read back")
        expect_equal(read(span, np.uint8), model, f"bytes around a write at {offset}")
    expect_equal([read(before, np.uint8), read(after, np.uint8)], 0, "neighbouring memory")


@_check
def a_view_is_shared_and_outlives_its_memory(rig: Rig) -> None:
    with open_rig(rig.backend) as other:
        span = other.buffer([1, 2, 3], np.uint8)
        view = span.memory.view()
        if view is None:
            raise SkipTest("the host does not share the device's memory")
        view[0] = 9
        span.memory.write(2, np.array([7], np.uint8))
        expect_equal([view, read(span, np.uint8)], [[9, 2, 7]] * 2, "shared bytes")
    view[:] = 5
    expect_equal(view, 5, "view after its device closed")


@_check
def running_out_of_memory_is_an_error(rig: Rig) -> None:
    with expect_error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, "asking for too much memory"):
        rig.allocate(rig.info["GLOBAL_MEM_SIZE"] * 2)
    expect_equal(read(rig.buffer([4])), [4], "memory after a refusal")


@_check
def memory_is_safe_from_threads(rig: Rig) -> None:
    def churn(mark: int) -> None:
        for size in range(1, 2000, 97):
            memory = rig.allocate(size)
            memory.write(0, np.full(size, mark, np.uint8))
            expect_equal(read(Span(memory, 0, size), np.uint8), mark, "bytes of one thread")
            memory.free()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, range(1, 5)))


@_check
def devices_are_independent(rig: Rig) -> None:
    ours = rig.buffer([1, 2])
    with open_rig(rig.backend) as other:
        other.buffer([3, 4])
        other.allocate(100)  # and left for the device to free
    expect_equal(read(ours), [1, 2], "memory after another device closed")


# Programs


@_check
def a_signature_tells_how_to_call(rig: Rig) -> None:
    program = rig.build("""
        typedef float4 colour;
        typedef struct { char tag; int count; } item;
        __kernel __attribute__((reqd_work_group_size(2, 1, 1)))
        void k(__global float *out, __constant float *in, __local int *tmp, colour c, item i,
               short3 s) { out[0] = in[0] + c.w + i.count + s.z; }""")
    signature = program.kernels["k"]
    out, table, scratch, *values = signature.parameters
    expect_equal([p.name for p in values], ["c", "i", "s"], "parameter names")
    expect_equal([p.size for p in values], [16, 8, 8], "parameter sizes")
    expect_equal(values[0].base_type, "float4", "type behind a typedef")
    spaces = [AddressSpace.GLOBAL, AddressSpace.CONSTANT, AddressSpace.LOCAL, AddressSpace.PRIVATE]
    expect_equal([p.space for p in (out, table, scratch, values[1])], spaces, "address spaces")
    expect(out.writes and table.reads, "a parameter's use is understated")
    expect(signature.required_work_group_size == (2, 1, 1), "the required group size is lost")


@_check
def a_bad_program_is_a_build_error(rig: Rig) -> None:
    try:
        rig.build("__kernel void k(void) { no_such_name = 1; }")
    except BuildError as error:
        # With only recorded builds to answer from, the right answer is that there is no compiler.
        if compiler.available() or error.code != ErrorCode.COMPILER_NOT_AVAILABLE:
            expect(error.code == ErrorCode.BUILD_PROGRAM_FAILURE, f"a syntax error gave {error}")
            expect("no_such_name" in error.log, "the log does not name the fault")
    else:
        raise AssertionError("a program with a syntax error was built")
    with expect_error(ErrorCode.INVALID_BUILD_OPTIONS, "an unknown option"):
        rig.build(_ADD, "-no-such-option")


@_check
def a_binary_loads_on_another_device(rig: Rig) -> None:
    original = rig.build(_ADD)
    stored = ProgramInput("binary", original.binary)
    with open_rig(rig.backend) as other:
        kind = other.hook.vc4rt_identify(device=other.device, program=stored)
        expect(kind == BinaryType.EXECUTABLE, f"an executable was identified as {kind!r}")
        program = other.request(BuildRequest("build", (stored,)))
        expect(dict(program.kernels) == dict(original.kernels), "the signatures have changed")
        span = other.buffer([1, 2])
        finish(other.launch(program, (span, span, _int(5)), (2,)))
        expect_equal(read(span), [6, 7], "result of a reloaded kernel")
    with expect_error(ErrorCode.INVALID_BINARY, "half a binary"):
        half = ProgramInput("binary", stored.data[: len(stored.data) // 2])
        rig.hook.vc4rt_identify(device=rig.device, program=half)


@_check
def objects_link(rig: Rig) -> None:
    sources = (
        b'#include "f.h"\nint f(int x) { return x * SCALE; }',
        b'#include "f.h"\n__kernel void k(__global int *p, amount n) { *p = f(n); }',
    )
    headers = {"f.h": b"typedef int amount;\nint f(int x);\n"}
    objects = [
        rig.request(BuildRequest("compile", (ProgramInput("source", text),), "-DSCALE=3", headers))
        for text in sources
    ]
    expect(objects[0].binary_type == BinaryType.COMPILED_OBJECT, "an object has the wrong type")
    helper, caller = (ProgramInput("binary", program.binary) for program in objects)
    library = rig.request(BuildRequest("link", (helper,), "-create-library"))
    expect(library.binary_type == BinaryType.LIBRARY, "a library has the wrong type")
    program = rig.request(BuildRequest("link", (ProgramInput("binary", library.binary), caller)))
    span = rig.buffer([0])
    finish(rig.launch(program, (span, _int(14)), (1,)))
    expect_equal(read(span), [42], "result of a linked kernel")


# Launches


@_check
def every_kind_of_argument_arrives(rig: Rig) -> None:
    program = rig.build("""
        typedef struct { char tag; int count; } item;
        __constant int primes[] = {2, 3, 5, 7};
        __kernel void k(char c, ushort s, int3 v, item i, __global int *null, __constant int *in,
                        __global int *out) {
            out[0] = c; out[1] = s; out[2] = v.z; out[3] = i.tag + i.count;
            out[4] = null == 0; out[5] = primes[in[1]];
        }""")
    out = rig.buffer([0] * 6)
    scalars = struct.pack("<b", -3), struct.pack("<H", 65000)
    records = struct.pack("<4i", 1, 2, 3, 0), struct.pack("<bxxxi", 5, 600)
    finish(rig.launch(program, (*scalars, *records, None, rig.buffer([0, 3]), out), (1,)))
    expect_equal(read(out), [-3, 65000, 3, 605, 1, 7], "arguments")


@_check
def every_work_item_runs_once(rig: Rig) -> None:
    program = rig.build("""
        __kernel void k(__global int *out) {
            int at = 0, ids = 0;
            for (int d = 2; d >= 0; d--) {
                at = at * get_global_size(d) + get_global_id(d) - get_global_offset(d);
                ids = ids * 100 + get_global_id(d);
            }
            out[at] += ids;
        }""")
    z, y, x = np.mgrid[3:6, 2:12, 1:35]
    for local in (None, (2, 5, 1)):
        out = rig.buffer(np.zeros(x.size))
        finish(rig.launch(program, (out,), (34, 10, 3), local, offset=(1, 2, 3)))
        expect_equal(read(out), (z * 10_000 + y * 100 + x).ravel(), "global ids")


@_check
def groups_share_local_memory_and_atomics_add_up(rig: Rig) -> None:
    program = rig.build("""
        __kernel void k(__global int *out, __local int *ids, __global int *total) {
            int i = get_local_id(0);
            ids[i] = get_global_id(0);
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0)] = ids[get_local_size(0) - 1 - i];
            if (i == 0) atomic_add(total, get_group_id(0));
        }""")
    group = min(20, program.kernels["k"].max_work_group_size)
    out, total = rig.buffer(np.zeros(30 * group)), rig.buffer([0])
    finish(rig.launch(program, (out, 4 * group, total), (30 * group,), (group,)))
    expect_equal(read(out), np.arange(30 * group).reshape(30, -1)[:, ::-1].ravel(), "exchange")
    expect_equal(read(total), sum(range(30)), "atomic sum")


@_check
def spans_may_be_parts_of_one_allocation(rig: Rig) -> None:
    step = rig.info["MEM_BASE_ADDR_ALIGN"] // 8
    words = np.arange(3 * step // 4)
    whole = rig.buffer(words)
    source, target = (Span(whole.memory, offset, 12) for offset in (step, 2 * step))
    finish(rig.launch(rig.build(_ADD), (source, target, _int(1000)), (3,)))
    words[step // 2 :][:3] = words[step // 4 :][:3] + 1000
    expect_equal(read(whole), words, "words in and around a sub-buffer")


@_check
def aliased_arguments_see_each_others_stores(rig: Rig) -> None:
    program = rig.build("""
        __kernel void k(__global const int *in, __global int *out) {
            for (int i = 1; i < 5; i++) out[i] = in[i - 1] * 2;
        }""")
    span = rig.buffer([1, 0, 0, 0, 0])
    finish(rig.launch(program, (span, span), (1,)))
    expect_equal(read(span), [1, 2, 4, 8, 16], "chain of stores")


@_check
def jobs_interleave_and_may_be_given_up(rig: Rig) -> None:
    program, size = rig.build(_ADD), 2000
    source = rig.buffer(np.arange(size))
    dropped, *kept = (rig.buffer(np.zeros(size)) for _ in range(3))
    rig.launch(program, (source, dropped, _int(0)), (size,)).close()
    job = rig.launch(program, (source, dropped, _int(0)), (size,))
    job.advance(0)
    job.close()
    finish(*(rig.launch(program, (source, out, _int(n)), (size,)) for n, out in enumerate(kept)))
    for n, out in enumerate(kept):
        expect_equal(read(out), np.arange(size) + n, "result of an interleaved job")


@_check
def a_job_keeps_to_its_slice(rig: Rig) -> None:
    """Or else nothing could cancel a launch, end it at its deadline or give another a turn."""
    program = rig.build("""
        __kernel void k(__global uint *out, uint rounds) {
            uint x = get_global_id(0);
            for (uint i = 0; i < rounds; i++) x = (x ^ x >> 7) + i;
            if (x == rounds) *out = x;
        }""")
    arguments, size, overruns = (rig.buffer([0]), _int(32)), 1024, 0
    while size <= _MOST_WORK_ITEMS:
        with closing(rig.launch(program, arguments, (size,))) as job:
            slices = time_slices(job, _SLICE_SECONDS)
        if (total := sum(slices)) < 2 * _LONG_SLICE_SECONDS:
            size *= 16 if total < _SLICE_SECONDS else 2
        elif sum(s for s in slices if s > _LONG_SLICE_SECONDS) < total / 2:
            return
        else:
            overruns += 1  # one may be a compiler's work, or a busy host's
            expect(
                overruns < 3,
                f"advance({_SLICE_SECONDS}) ran for {max(slices):.2f} s of a launch of "
                f"{total:.2f} s, whose {size:,} work-items are each short",
            )
    raise SkipTest("the device ends the largest launch before a slice is over")


@_check
def printf_output_arrives(rig: Rig) -> None:
    program = rig.build(r"""
        __kernel void k(int n) { printf("%s %d\n", "item", n + (int)get_global_id(0)); }""")
    wanted = ["item 40", "item 41", "item 42"]
    for _ in range(2):  # the second must not repeat what the first printed
        with closing(rig.launch(program, (_int(40),), (3,))) as job, standard_output() as printed:
            time_slices(job, _SLICE_SECONDS)
            output = job.output
        if not output and sorted(printed) == wanted:
            raise SkipTest("the driver prints by itself, so an event's output stays empty")
        expect(sorted(output.splitlines()) == wanted, f"a job's output is {output!r}, not {wanted}")


@_check
def hand_written_code_runs(rig: Rig) -> None:
    code = assemble("""
        ldi vw_setup, 0x1a00
        mov r0, unif
        add vpm, r0, elem_num
        ldi vw_setup, 0x80904000
        mov vw_addr, unif
        mov -, vw_wait
        mov irq, 1
        nop; end
        nop
        nop""")
    out = rig.buffer(np.zeros(16))
    launch = CodeLaunch(code, ((100, out.memory.address or 0),), (out,))
    job = rig.hook.vc4rt_launch_code(device=rig.device, launch=launch)
    if job is None:
        raise SkipTest("the device is no VideoCore IV")
    finish(job)
    expect_equal(read(out), np.arange(100, 116), "result of QPU code")


@_check
def the_runtime_drives_it(rig: Rig) -> None:
    async def main() -> None:
        async with vc4rt.open_context(backend=rig.backend) as context:
            first, second = context.create_queue(), context.create_queue()
            buffer = await context.create_buffer(np.arange(100, dtype=np.int32))
            ready = []
            if compiles := rig.info["COMPILER_AVAILABLE"]:
                kernel = (await context.build(_ADD)).kernel("add")
                ready.append(first.enqueue_kernel(kernel, (buffer, buffer, 1), global_size=(100,)))
            result = await second.read(buffer, wait_for=ready)
            expect_equal(result, np.arange(100) + compiles, "result through two queues")

    trio.run(main)


for _body in IMAGE_CHECKS:
    _check(_body)
