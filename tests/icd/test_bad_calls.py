"""Every entry point, with the mistakes that C programs make."""

import ctypes
import random
from ctypes import byref, c_size_t, c_void_p

import pytest

from tests.icd.direct import NO_ORDER, RELEASES, Scene, made, strings, words
from vc4rt import ErrorCode as Code
from vc4rt import queries
from vc4rt.api.unsupported import REFUSALS
from vc4rt.icd.calls import FUNCTIONS
from vc4rt.icd.table import C_TYPES, ENTRIES, HANDLES

INVALID = {
    "platform": Code.INVALID_PLATFORM,
    "device": Code.INVALID_DEVICE,
    "context": Code.INVALID_CONTEXT,
    "queue": Code.INVALID_COMMAND_QUEUE,
    "mem": Code.INVALID_MEM_OBJECT,
    "sampler": Code.INVALID_SAMPLER,
    "program": Code.INVALID_PROGRAM,
    "kernel": Code.INVALID_KERNEL,
    "event": Code.INVALID_EVENT,
}
QUERIES = [
    ("GetPlatformInfo", queries.PLATFORM, ["platform"]),
    ("GetDeviceInfo", queries.DEVICE_CORE + queries.DEVICE_LATER, ["device"]),
    ("GetContextInfo", queries.CONTEXT, ["context"]),
    ("GetCommandQueueInfo", queries.QUEUE, ["queue"]),
    ("GetMemObjectInfo", queries.MEM, ["mem"]),
    ("GetSamplerInfo", queries.SAMPLER, ["sampler"]),
    ("GetProgramInfo", queries.PROGRAM, ["program"]),
    ("GetProgramBuildInfo", queries.PROGRAM_BUILD, ["program", "device"]),
    ("GetKernelInfo", queries.KERNEL, ["kernel"]),
    ("GetKernelWorkGroupInfo", queries.KERNEL_WORK_GROUP, ["kernel", "device"]),
    ("GetKernelArgInfo", queries.KERNEL_ARG, ["kernel", "index"]),
    ("GetEventInfo", queries.EVENT, ["event"]),
    ("GetEventProfilingInfo", queries.PROFILING, ["event"]),
]


def attempt(scene, entry, **replaced):
    """Call with good handles and zeros, but for the kinds replaced. Return the status."""
    args = []
    for kind in entry.kinds:
        good = [getattr(scene, kind)] if kind in HANDLES else [0] * len(C_TYPES[kind])
        args += replaced.get(kind, good)
    result = getattr(scene.cl, entry.name[2:])(*args)
    if entry.returns == "object":
        assert (result[0] is None) == (result[1] != 0)
        return result[1]
    return result


def test_null_stale_and_wrong_handles(cl, scene):
    stale = Scene(cl)
    stale.release()
    for entry in ENTRIES:
        for kind in set(entry.kinds).intersection(HANDLES):
            wrong = [0, 0xDEAD0, *(getattr(scene, other) for other in HANDLES if other != kind)]
            wrong += [getattr(stale, kind)] if kind in RELEASES else []
            expected = None if entry.returns == "pointer" else INVALID[kind]
            for handle in wrong:
                assert attempt(scene, entry, **{kind: [handle]}) == expected, (entry, kind)


def test_a_released_object_that_its_children_keep_is_not_released_twice(cl, scene):
    assert cl.ReleaseProgram(scene.program) == 0
    assert cl.ReleaseProgram(scene.program) == Code.INVALID_PROGRAM
    assert cl.info("GetKernelInfo", "KERNEL", "PROGRAM", scene.kernel) == scene.program
    assert cl.RetainProgram(scene.program) == 0


def test_calls_that_are_not_offered(scene):
    refused = [entry for entry in ENTRIES if entry.name not in FUNCTIONS]
    assert len(refused) > 50
    for entry in refused:
        code = REFUSALS.get(entry.name, [Code.INVALID_OPERATION])[0]
        assert attempt(scene, entry) == (None if entry.returns == "pointer" else code), entry


def test_null_pointers_and_wild_numbers_end_no_process(scene):
    chance = random.Random(6)
    numbers = [0, 1, 2, 3, 128, 256, 257, 0x1220, 2**31, 2**32 - 1, 2**63, 2**64 - 1]
    for entry in ENTRIES:
        if entry.name in FUNCTIONS and not entry.name.startswith(("clRe", "clCreateBuffer")):
            for _ in range(8):
                wild = {kind: [chance.choice(numbers)] for kind in ("int", "uint", "bits", "size")}
                wild["list"] = [chance.choice(numbers), None]
                assert (attempt(scene, entry, **wild) or 0) <= 0
    assert scene.read() == [0] * 64


@pytest.mark.parametrize(("call", "table", "kinds"), QUERIES, ids=[row[0] for row in QUERIES])
def test_short_outputs_are_refused_and_left_alone(cl, scene, call, table, kinds):
    def ask(*rest):
        return getattr(cl, call)(*(getattr(scene, kind, 0) for kind in kinds), *rest)

    assert ask(0xFFFF, 0, None, None) == Code.INVALID_VALUE
    for query in table:
        size = c_size_t()
        assert ask(query.number, 0, None, byref(size)) == 0, query
        if size.value:
            room = ctypes.create_string_buffer(bytes(size.value) + b"#", size.value + 1)
            assert ask(query.number, size.value - 1, room, None) == Code.INVALID_VALUE, query
            assert not any(room.raw[:-1])
            assert ask(query.number, size.value + 1, room, None) == 0, query
            assert room.raw.endswith(b"#")


def test_wait_lists(cl, scene):
    other, event = Scene(cl), c_void_p()
    for count, events, code in [
        (1, None, Code.INVALID_EVENT_WAIT_LIST),
        (0, words(scene.event), Code.INVALID_EVENT_WAIT_LIST),
        (2, words(scene.event, scene.mem), Code.INVALID_EVENT_WAIT_LIST),
        (1, words(other.event), Code.INVALID_CONTEXT),
    ]:
        assert cl.EnqueueMarkerWithWaitList(scene.queue, count, events, byref(event)) == code
        assert event.value is None
    assert cl.WaitForEvents(0, None) == Code.INVALID_VALUE
    assert cl.WaitForEvents(1, words(scene.mem)) == Code.INVALID_EVENT
    assert cl.WaitForEvents(2, words(scene.event, other.event)) == Code.INVALID_CONTEXT
    assert cl.SetUserEventStatus(scene.event, 0) == Code.INVALID_EVENT
    other.release()


def test_kernel_arguments(cl, scene):
    for index, size, value, code in [
        (3, 4, words(1), Code.INVALID_ARG_INDEX),
        (0, 1, words(scene.mem), Code.INVALID_ARG_SIZE),
        (0, ctypes.sizeof(c_void_p), words(scene.queue), Code.INVALID_MEM_OBJECT),
        (1, 4, None, Code.INVALID_ARG_VALUE),
        (1, 2**31, words(1), Code.INVALID_ARG_SIZE),
        (2, 4, words(1), Code.INVALID_ARG_VALUE),
        (2, 0, None, Code.INVALID_ARG_SIZE),
    ]:
        assert cl.SetKernelArg(scene.kernel, index, size, value) == code


@pytest.mark.parametrize("size", [0, 2**31, 2**63, 2**64 - 1])
def test_sizes_are_checked_before_host_memory_is_touched(cl, scene, size):
    queue, mem, host = scene.queue, scene.mem, words(0)
    for flags, pointer in [(0, None), (8, host), (32, host)]:
        assert cl.CreateBuffer(scene.context, flags, size, pointer)[1] == Code.INVALID_BUFFER_SIZE
    zero, region = words(0, 0, 0), words(size, size, 1)
    assert {
        cl.EnqueueReadBuffer(queue, mem, 1, 0, size, host, *NO_ORDER),
        cl.EnqueueWriteBuffer(queue, mem, 1, 0, size, host, *NO_ORDER),
        cl.EnqueueFillBuffer(queue, mem, host, size, 0, 256, *NO_ORDER),
        cl.EnqueueReadBufferRect(queue, mem, 1, zero, zero, region, 0, 0, 0, 0, host, *NO_ORDER),
        cl.CreateProgramWithILKHR(scene.context, host, size)[1],
    } == {Code.INVALID_VALUE}


def test_contexts(cl):
    def create(*properties, data=None):
        return cl.CreateContext(words(*properties, 0), 1, words(cl.device), None, data)

    assert create(0x1084, cl.device)[1] == Code.INVALID_PLATFORM
    assert create(0x1084, cl.platform, 0x1084, cl.platform)[1] == Code.INVALID_PROPERTY
    assert create(0x7777, 1)[1] == Code.INVALID_PROPERTY
    assert create(data=words(1))[1] == Code.INVALID_VALUE
    assert cl.CreateContextFromType(None, 2, None, None)[1] == Code.DEVICE_NOT_FOUND
    context = made(create(0x1084, cl.platform))
    given = bytes(words(0x1084, cl.platform, 0))
    assert cl.info("GetContextInfo", "CONTEXT", "PROPERTIES", context) == given
    assert cl.CreateProgramWithSource(context, 1, strings(None), None)[1] == Code.INVALID_VALUE
    assert cl.ReleaseContext(context) == 0
