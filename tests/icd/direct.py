"""Calls the driver through its dispatch table, with no loader to check anything first."""

import ctypes
from ctypes import byref, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

from vc4rt import queries
from vc4rt.icd.table import C_TYPES, DISPATCH, EXTENSIONS

TYPES = {
    "void *": c_void_p,
    "int32_t": c_int32,
    "uint32_t": c_uint32,
    "uint64_t": c_uint64,
    "size_t": c_size_t,
}
RELEASES = {
    "event": "ReleaseEvent",
    "kernel": "ReleaseKernel",
    "program": "ReleaseProgram",
    "sampler": "ReleaseSampler",
    "mem": "ReleaseMemObject",
    "queue": "ReleaseCommandQueue",
    "context": "ReleaseContext",
}
SOURCE = b"""
__kernel void add(__global int *p, int n, __local int *unused) { p[get_global_id(0)] += n; }
"""
NO_ORDER = (0, None, None)


def words(*values):
    return (c_size_t * len(values))(*values)


def strings(*values):
    return (ctypes.c_char_p * len(values))(*values)


class Driver:
    """Has each call without its ``cl``. One that makes an object returns it and the status."""

    def __init__(self, path):
        platform, device = c_void_p(), c_void_p()
        assert ctypes.CDLL(path).clIcdGetPlatformIDsKHR(1, byref(platform), None) == 0
        self.platform = platform.value
        table = ctypes.cast(c_void_p.from_address(self.platform), ctypes.POINTER(c_void_p))
        for slot, entry in enumerate(DISPATCH):
            self._bind(entry, table[slot])
        for entry in EXTENSIONS:
            find = self.GetExtensionFunctionAddressForPlatform
            self._bind(entry, find(self.platform, entry.name.encode()))
        assert self.GetDeviceIDs(platform, 1, 1, byref(device), None) == 0
        self.device = device.value

    def _bind(self, entry, address):
        types = [TYPES[c_type] for kind in entry.kinds for c_type in C_TYPES[kind]]
        makes = entry.returns == "object"
        returns = c_int32 if entry.returns == "status" else c_void_p
        function = ctypes.CFUNCTYPE(returns, *types, *[c_void_p] * makes)(address)

        def make(*args):
            status = c_int32(1)
            return function(*args, byref(status)), status.value

        setattr(self, entry.name[2:], make if makes else function)

    def info(self, call, table, name, *subject):
        """Return a query's bytes, as a number unless they are an array."""
        query, size = getattr(queries, table)[name], c_size_t()
        assert getattr(self, call)(*subject, query.number, 0, None, byref(size)) == 0
        value = ctypes.create_string_buffer(size.value)
        assert getattr(self, call)(*subject, query.number, size, value, None) == 0
        if query.ctype.endswith("[]"):
            return value.raw
        return int.from_bytes(value.raw, "little", signed=query.ctype == "int")


def made(result):
    handle, status = result
    assert status == 0 and handle
    return handle


class Scene:
    """One object of each kind."""

    def __init__(self, cl):
        self.cl, self.platform, self.device = cl, cl.platform, cl.device
        self.context = made(cl.CreateContext(None, 1, words(cl.device), None, None))
        self.queue = made(cl.CreateCommandQueue(self.context, cl.device, 2))
        self.mem = made(cl.CreateBuffer(self.context, 0, 256, None))
        self.sampler = made(cl.CreateSampler(self.context, 0, 0x1131, 0x1140))
        self.program = self.source(SOURCE)
        assert cl.BuildProgram(self.program, 0, None, b"-cl-kernel-arg-info", None, None) == 0
        self.kernel = made(cl.CreateKernel(self.program, b"add"))
        event = c_void_p()
        assert cl.EnqueueMarker(self.queue, byref(event)) == 0
        assert cl.Finish(self.queue) == 0
        self.event = event.value

    def source(self, text):
        return made(self.cl.CreateProgramWithSource(self.context, 1, strings(text), None))

    def read(self):
        data = (c_int32 * 64)()
        assert self.cl.EnqueueReadBuffer(self.queue, self.mem, 1, 0, 256, data, *NO_ORDER) == 0
        return list(data)

    def release(self):
        for kind, call in RELEASES.items():
            assert getattr(self.cl, call)(getattr(self, kind)) == 0
