"""What the driver adds to the Python API: pointers, callbacks and C's way of failing."""

import ctypes
import threading
from ctypes import byref, c_int32, c_size_t, c_void_p

import numpy as np

from tests.icd.direct import NO_ORDER, SOURCE, Scene, made, strings, words
from vc4rt import ErrorCode as Code
from vc4rt import queries
from vc4rt.icd import callbacks

PATIENCE = 60


def launch(scene, kernel, number, order=NO_ORDER, mem=None):
    cl = scene.cl
    assert cl.SetKernelArg(kernel, 0, ctypes.sizeof(c_void_p), words(mem or scene.mem)) == 0
    assert cl.SetKernelArg(kernel, 1, 4, byref(c_int32(number))) == 0
    assert cl.SetKernelArg(kernel, 2, 16, None) == 0
    assert cl.EnqueueNDRangeKernel(scene.queue, kernel, 1, words(2), words(4), None, *order) == 0


def build_log(scene, program):
    return scene.cl.info("GetProgramBuildInfo", "PROGRAM_BUILD", "BUILD_LOG", program, scene.device)


def test_transfers_and_maps(cl, scene):
    queue, mem, grid = scene.queue, scene.mem, np.arange(16, dtype=np.int32).reshape(4, 4)
    assert cl.EnqueueFillBuffer(queue, mem, byref(c_int32(-1)), 4, 0, 256, *NO_ORDER) == 0
    corners = words(4, 0, 0), words(8, 1, 0), words(8, 2, 1)
    host = grid.ctypes.data
    assert cl.EnqueueWriteBufferRect(queue, mem, 0, *corners, 12, 0, 16, 0, host, *NO_ORDER) == 0
    assert cl.EnqueueCopyBuffer(queue, mem, mem, 4, 28, 4, *NO_ORDER) == 0
    address = made(cl.EnqueueMapBuffer(queue, mem, 1, 2, 32, 4, *NO_ORDER))
    c_int32.from_address(address).value = 99
    assert cl.EnqueueUnmapMemObject(queue, mem, address, *NO_ORDER) == 0
    assert scene.read()[:10] == [-1, 6, 7, -1, 10, 11, -1, 6, 99, -1]


def test_a_blocking_call_behind_a_failure_hands_over_no_event(cl, scene):
    gate, event, host = made(cl.CreateUserEvent(scene.context)), c_void_p(), words(7)
    assert cl.SetUserEventStatus(gate, -1000) == 0
    assert cl.info("GetEventInfo", "EVENT", "COMMAND_EXECUTION_STATUS", gate) == -1000
    order = (1, words(gate), byref(event))
    assert cl.EnqueueReadBuffer(scene.queue, scene.mem, 1, 0, 4, host, *order) == -14
    assert (event.value, host[0], cl.Finish(scene.queue)) == (None, 7, 0)
    assert cl.ReleaseEvent(gate) == 0


def test_the_older_wait_holds_back_later_commands(cl, scene):
    gate, event = made(cl.CreateUserEvent(scene.context)), c_void_p()
    assert cl.EnqueueWaitForEvents(scene.queue, 1, words(gate)) == 0
    launch(scene, scene.kernel, 5, (0, None, byref(event)))
    assert cl.SetUserEventStatus(gate, -1) == 0
    assert cl.WaitForEvents(1, byref(event)) == -14
    assert scene.read() == [0] * 64
    assert (cl.ReleaseEvent(gate), cl.ReleaseEvent(event)) == (0, 0)


def test_a_binary_runs_even_if_it_is_never_built(cl, scene):
    size = cl.info("GetProgramInfo", "PROGRAM", "BINARY_SIZES", scene.program)
    size = c_size_t.from_buffer_copy(size)
    binary, status = ctypes.create_string_buffer(size.value), c_int32(1)
    targets, number = words(ctypes.addressof(binary)), queries.PROGRAM["BINARIES"].number
    assert cl.GetProgramInfo(scene.program, number, ctypes.sizeof(targets), targets, None) == 0
    start = (scene.context, 1, words(cl.device))
    result = cl.CreateProgramWithBinary(*start, words(size.value // 2), targets, byref(status))
    assert (result, status.value) == ((None, Code.INVALID_BINARY), Code.INVALID_BINARY)
    program = made(cl.CreateProgramWithBinary(*start, byref(size), targets, byref(status)))
    launch(scene, kernel := made(cl.CreateKernel(program, b"add")), 3)
    assert (status.value, scene.read()[:7]) == (0, [0, 0, 3, 3, 3, 3, 0])
    assert (cl.ReleaseKernel(kernel), cl.ReleaseProgram(program)) == (0, 0)


def test_argument_names_need_their_build_option(cl, scene):
    assert cl.info("GetKernelArgInfo", "KERNEL_ARG", "NAME", scene.kernel, 1) == b"n\0"
    parts, lengths = strings(SOURCE[:9] + b"junk", SOURCE[9:]), words(9, 0)
    program = made(cl.CreateProgramWithSource(scene.context, 2, parts, lengths))
    assert cl.BuildProgram(program, 0, None, None, None, None) == 0
    kernel, name = c_void_p(), queries.KERNEL_ARG["NAME"].number
    assert cl.CreateKernelsInProgram(program, 1, byref(kernel), None) == 0
    assert cl.GetKernelArgInfo(kernel, 1, name, 0, None, None) == Code.KERNEL_ARG_INFO_NOT_AVAILABLE
    assert (cl.ReleaseKernel(kernel), cl.ReleaseProgram(program)) == (0, 0)


def test_a_failed_link_hands_over_its_log_and_calls_back(cl, scene):
    header = scene.source(b"int missing(void);")
    part = scene.source(b'#include "h.h"\n__kernel void k(__global int *p) { *p = missing(); }')
    headers = (1, words(header), strings(b"h.h"))
    assert cl.CompileProgram(part, 0, None, None, *headers, None, None) == 0
    logs = []
    notify = callbacks.ABOUT_OBJECT(lambda program, _: logs.append(build_log(scene, program)))
    start = (scene.context, 0, None)
    program, status = cl.LinkProgram(*start, None, 1, words(part), notify, None)
    assert status == Code.LINK_PROGRAM_FAILURE
    assert logs == [build_log(scene, program)] and b"missing" in logs[0]
    result = cl.LinkProgram(*start, b"-nonsense", 1, words(part), notify, None)
    assert result == (None, Code.INVALID_LINKER_OPTIONS)
    assert [cl.ReleaseProgram(each) for each in (header, part, program)] == [0, 0, 0]


def test_a_callback_may_wait_for_a_later_callback(cl, scene):
    gate, seen, done = made(cl.CreateUserEvent(scene.context)), [], threading.Event()

    @callbacks.ABOUT_EVENT
    def first(event, status, data):
        launch(scene, scene.kernel, data, (1, words(gate), None))
        seen.extend([event, status, scene.read()[2]])
        done.set()

    second = callbacks.ABOUT_EVENT(lambda *_: cl.SetUserEventStatus(gate, 0))
    assert cl.SetEventCallback(scene.event, 0, first, 8) == 0
    assert cl.SetEventCallback(scene.event, 0, second, None) == 0
    assert done.wait(PATIENCE)
    assert seen == [scene.event, 0, 8]
    assert cl.ReleaseEvent(gate) == 0


def test_destructors_run_newest_first_once_the_buffer_is_unused(cl, scene):
    seen, done = [], threading.Semaphore(0)

    @callbacks.ABOUT_OBJECT
    def destructor(mem, data):
        seen.append((data, cl.Flush(scene.queue)))
        done.release()

    idle, busy = (made(cl.CreateBuffer(scene.context, 0, 64, None)) for _ in range(2))
    for mem, data in [(idle, 1), (idle, 2), (busy, 3)]:
        assert cl.SetMemObjectDestructorCallback(mem, destructor, data) == 0
    gate = made(cl.CreateUserEvent(scene.context))
    launch(scene, scene.kernel, 1, (1, words(gate), None), busy)
    assert (cl.ReleaseMemObject(busy), cl.ReleaseMemObject(idle)) == (0, 0)
    assert seen == [(2, 0), (1, 0)]
    assert (cl.SetUserEventStatus(gate, 0), cl.ReleaseEvent(gate)) == (0, 0)
    assert all(done.acquire(timeout=PATIENCE) for _ in range(3))
    assert seen[2:] == [(3, 0)]


def test_live_objects_are_reported_by_their_handles(cl):
    def report():
        found = {}
        notify = callbacks.REPORT(lambda _, handle, *rest: found.update({handle: rest}))
        cl.ReportLiveObjectsAltera(cl.platform, notify, None)
        return found

    cl.TrackLiveObjectsAltera(cl.platform)
    scene = Scene(cl)
    assert cl.RetainMemObject(scene.mem) == 0
    live = report()
    assert (live[scene.mem], live[scene.kernel]) == ((b"cl_mem", 2), (b"cl_kernel", 1))
    scene.release()
    assert set(live) & set(report()) == {scene.mem, scene.context}
    assert cl.ReleaseMemObject(scene.mem) == 0
    assert not set(live) & set(report())


def test_the_device_is_a_gpu_alone_and_all_64_bits_of_a_type_find_it(cl):
    device, kind = c_void_p(), ctypes.c_uint64()
    assert cl.GetDeviceIDs(cl.platform, (1 << 64) - 1, 1, byref(device), None) == 0
    assert cl.GetDeviceInfo(device, queries.DEVICE["TYPE"].number, 8, byref(kind), None) == 0
    assert kind.value == 4
