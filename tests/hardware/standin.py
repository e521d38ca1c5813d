"""A Raspberry Pi as a process sees it: device nodes, ioctls and mappings.

It shares no code or constant with the driver. It parses the real bytes, checks them as the kernel
and the firmware would, and runs QPU code on the checked engine. What would damage or crash a real
Pi is an AssertionError.
"""

import errno
import itertools
import os
import struct
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from vc4rt_qpu_sim.checked import CheckedEngine
from vc4rt_qpu_sim.ram import Ram

from vc4rt.errors import Error
from vc4rt.videocore.allocator import Allocator, align
from vc4rt.videocore.machine import Dispatch, Region

ZERO_W, PI_1, PI_2, PI_3, PI_4, PI_5 = 0x9000C1, 0x000E, 0xA01041, 0xA02082, 0xC03111, 0xC04170
FAILED = 0x80000000
ALLOCATE, LOCK, UNLOCK, FREE, EXECUTE, ENABLE = 0x3000C, 0x3000D, 0x3000E, 0x3000F, 0x30011, 0x30012
PHYSICAL_BASE = 0x0800_0000
CODE_WINDOW = 1 << 17  # the firmware is told where code starts, but not how long it is

# Both memory routes, at both pointer sizes.
VARIANTS = {
    "cma-64": {"revision": PI_3, "pointer_bytes": 8},
    "cma-32": {"revision": ZERO_W, "pointer_bytes": 4},
    "mailbox-64": {"revision": PI_3, "pointer_bytes": 8, "root": True, "cma": 0},
    "mailbox-32": {"revision": PI_1, "pointer_bytes": 4, "root": True, "cma": 0},
}


def failure(number):
    return OSError(number, os.strerror(number))


@dataclass
class Allocation:
    physical: int
    size: int
    pool: Allocator
    locked: bool = False
    mappings: int = 0


class Mapping:
    """Device memory: any access but a single byte or aligned lines is a bus error."""

    def __init__(self, pi, allocation):
        self.pi, self.allocation, self.closed = pi, allocation, False
        self.bytes = pi.ram.data[allocation.physical - PHYSICAL_BASE :][: allocation.size]
        self.needs_sync = allocation.pool is pi.cma
        self.syncing = 0
        allocation.mappings += 1

    def check(self, index, source=None):
        assert not self.closed
        assert self.syncing or not self.needs_sync, "access outside DMA_BUF_IOCTL_SYNC"
        if isinstance(index, slice):
            assert index.start % 16 == index.stop % 16 == 0, "SIGBUS"
            assert index.stop <= len(self.bytes)
            assert source is None or source.ctypes.data % struct.calcsize("2P") == 0, "SIGBUS"

    def __getitem__(self, index):
        self.check(index)
        self.pi.let_time_pass()
        return self.bytes[index].tobytes() if isinstance(index, slice) else int(self.bytes[index])

    def __setitem__(self, index, value):
        value = np.frombuffer(value, np.uint8) if isinstance(index, slice) else value
        self.check(index, value)
        self.bytes[index] = value

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.closed = True
        self.allocation.mappings -= 1


class StandIn:
    def __init__(self, revision=PI_3, pointer_bytes=8, root=False, cma=64 << 20, gpu_mem=64 << 20):
        self.revision, self.pointer_bytes, self.gpu_mem_bytes = revision, pointer_bytes, gpu_mem
        soc = revision >> 12 & 15 if revision >> 23 else 0
        self.alias, self.flags = (0xC000_0000, 0x04) if soc else (0x4000_0000, 0x0C)
        self.ram = Ram(cma + gpu_mem)
        self.ram.base = self.alias | PHYSICAL_BASE
        self.cma = Allocator(PHYSICAL_BASE, cma)
        self.gpu_mem = Allocator(PHYSICAL_BASE + cma, gpu_mem - (12 << 20))
        chip = (2835, 2836, 2837, 2711, 2712)[soc]
        self.files = {
            "/proc/device-tree/compatible": b"raspberrypi,model\0brcm,bcm%d\0" % chip,
            "/proc/cpuinfo": b"Hardware\t: BCM2835\nModel\t\t: Raspberry Pi\n",
        }
        # Why each node cannot be opened, or 0.
        self.nodes = {"/dev/vcio": 0, "/dev/vcsm-cma": 0, "/dev/mem": 0 if root else errno.EACCES}
        self.owners = dict.fromkeys(self.nodes, (0o660, "root", "video", 44))
        self.user = SimpleNamespace(active={"pi"}, granted={"pi"})  # its groups
        self.ram_kib = 948_280
        self.descriptors, self.handles, self.mappings = {}, {}, {}
        self.numbers = itertools.count(3)
        self.locked_by = None
        self.enabled = False
        self.dispatches = []  # the QPU count of each
        self.firmware_lock = threading.Lock()
        self.executing = threading.Lock()

        # Ways to misbehave.
        self.faults = {}  # by tag or ioctl: for each next call an OSError, a reply, or None
        self.unknown_tags = set()
        self.map_error = None
        self.refuses = gpu_mem <= 16 << 20
        self.hung = False
        self.reset_cures = True
        self.most_instructions = 50_000_000  # in a dispatch; more count as a time-out
        self.throttled = 0
        self.early = 0  # the firmware answers at once, and the QPUs end after so many reads
        self.unfinished, self.reads_to_go = [], 0

    def disable_l2_cache(self):
        self.alias, self.flags = 0xC000_0000, 0x04
        self.ram.base = self.alias | PHYSICAL_BASE
        self.files["/proc/device-tree/axi/vc_mem/reg"] = struct.pack(">3I", 0, 0, self.alias)

    def use_kms(self, refuses=True):
        self.files["/proc/device-tree/soc/v3d@7ec00000/status"] = b"okay\0"
        self.refuses = refuses

    def leftovers(self):
        allocated = sum(pool.size - pool.free_bytes for pool in (self.cma, self.gpu_mem))
        return list(self.descriptors.values()), allocated, self.enabled

    # The system calls

    def read(self, path):
        if path == "/proc/meminfo":
            sizes = (self.ram_kib, self.cma.size >> 10, self.cma.free_bytes >> 10)
            return b"MemTotal:  %d kB\nCmaTotal:  %d kB\nCmaFree:   %d kB\n" % sizes
        return self.files.get(path)

    def permissions(self, path):
        return self.owners[path]

    def groups(self):
        return self.user

    def open(self, path, flags):
        if number := self.nodes.get(path, errno.ENOENT):
            raise failure(number)
        needed = {"/dev/mem": os.O_RDWR | os.O_SYNC, "/dev/vcsm-cma": os.O_RDWR}.get(path, 0)
        assert flags & needed == needed
        return self.new_descriptor(path)

    def new_descriptor(self, target):
        self.descriptors[number := next(self.numbers)] = target
        return number

    def close(self, descriptor):
        target = self.descriptors.pop(descriptor)
        if self.locked_by == descriptor:
            self.locked_by = None
        if isinstance(target, Allocation):
            self.release(target)

    def lock(self, descriptor):
        if self.locked_by not in (None, descriptor):
            raise failure(errno.EWOULDBLOCK)
        self.locked_by = descriptor

    def map(self, descriptor, size, offset):
        if self.map_error:
            raise failure(self.map_error)
        target = self.descriptors[descriptor]
        if target == "/dev/mem":
            (target,) = (a for a in self.handles.values() if a.locked and a.physical == offset)
        else:
            assert offset == 0
        assert size == target.size
        self.mappings[descriptor] = Mapping(self, target)
        return self.mappings[descriptor]

    def ioctl(self, descriptor, request, argument):
        assert isinstance(argument, bytearray)
        target = self.descriptors[descriptor]
        if target == "/dev/vcio" and request == {4: 0xC0046400, 8: 0xC0086400}[self.pointer_bytes]:
            self.property_call(argument)
        elif target == "/dev/vcsm-cma" and request == 0x80404A5A:
            self.allocate_cma(argument, self.injected("vcsm"))
        elif isinstance(target, Allocation) and request == 0x40086200:
            self.injected("sync")
            self.mappings[descriptor].syncing += {3: 1, 7: -1}[struct.unpack("<Q", argument)[0]]
        else:
            raise failure(errno.EINVAL)

    def injected(self, key):
        fault = self.faults[key].pop(0) if self.faults.get(key) else None
        if isinstance(fault, OSError):
            raise fault
        return fault

    # Memory

    def take(self, pool, size):
        size = align(size, 4096)
        if pool.largest_free < size:
            return None
        allocation = Allocation(pool.allocate(size), size, pool)
        self.ram.data[allocation.physical - PHYSICAL_BASE :][:size] = 0xFF
        return allocation

    def release(self, allocation):
        assert not allocation.mappings, "freed while mapped"
        assert not self.unfinished, "freed while the QPUs run"
        allocation.pool.free(allocation.physical)

    def allocate_cma(self, argument, address):
        assert len(argument) == 64
        size, count = struct.unpack_from("<II", argument)
        assert size and count == 1
        if not (allocation := self.take(self.cma, size)):
            raise failure(errno.ENOMEM)
        allocation.locked = True
        address = address or self.alias | allocation.physical
        struct.pack_into("<iIQ", argument, 48, self.new_descriptor(allocation), 1, address)

    # The firmware

    def property_call(self, message):
        size, code, tag, room, status, *values, end = struct.unpack(
            f"<{len(message) // 4}I", message
        )
        if (size, code, room, status >> 31, end) != (len(message), 0, 4 * len(values), 0, 0):
            raise failure(errno.EINVAL)
        if tag == EXECUTE:
            assert self.executing.acquire(blocking=False), "two dispatches share one list"
        try:
            with self.firmware_lock:
                reply = self.injected(tag) or self.answer(tag, *values)
        finally:
            if tag == EXECUTE:
                self.executing.release()
        struct.pack_into("<I", message, 4, 0x80000000)
        if reply is not None:
            assert len(reply) <= len(values), "the reply does not fit"
            struct.pack_into(f"<{1 + len(reply)}I", message, 16, 1 << 31 | 4 * len(reply), *reply)

    def answer(self, tag, *values):
        match None if tag in self.unknown_tags else tag, values:
            case 0x00001, _:
                return (1_700_000_000,)
            case 0x10002, _:
                return (self.revision,)
            case 0x10006, _:
                return 0x4000_0000 - self.gpu_mem_bytes, self.gpu_mem_bytes
            case 0x30002, (5, _):
                return 5, 250_000_000
            case 0x30004, (5, _):
                return 5, 300_000_000
            case 0x30006, (0, _):
                return 0, 47_236
            case 0x30046, (0,):
                return (self.throttled,)
            case 0x3000C, (size, 4096, flags):
                assert flags == self.flags, "the ARM and the GPU would see different data"
                if not (allocation := self.take(self.gpu_mem, size)):
                    return (0,)
                self.handles[handle := next(self.numbers)] = allocation
                return (handle,)
            case 0x3000D, (handle,):
                self.handles[handle].locked = True
                return (self.alias | self.handles[handle].physical,)
            case 0x3000E, (handle,):
                assert not self.handles[handle].mappings, "unlocked while mapped"
                self.handles[handle].locked = False
                return (0,)
            case 0x3000F, (handle,):
                assert not self.handles[handle].locked, "freed while locked"
                self.release(self.handles.pop(handle))
                return (0,)
            case 0x30012, (on,):
                if self.refuses or (on and self.enabled):
                    return (FAILED,)
                self.enabled = bool(on)
                self.unfinished.clear()
                self.hung &= bool(on) or not self.reset_cures
                return (0,)
            case 0x30011, (count, control, 0, milliseconds):
                assert 1 <= count <= 12 and milliseconds < 1000
                if not self.refuses and self.enabled and not self.hung:
                    self.hung = not self.execute(count, control)
                    return (FAILED * self.hung,)
                return (FAILED,)
            case None, _:
                return None
        raise AssertionError(f"unexpected tag {tag:#x} with {values}")

    def execute(self, count, control):
        everything = [*self.handles.values(), *self.descriptors.values()]
        regions = tuple(
            Region(self.alias | a.physical, a.size, True)
            for a in everything
            if isinstance(a, Allocation) and a.locked
        )
        assert any(0 <= control - start < size for start, size, _ in regions)
        pairs = self.ram.data[control - self.ram.base :][: 8 * count].view("<u4").reshape(-1, 2)
        (start,) = set(pairs[:, 1].tolist())
        code = self.ram.data[start - self.ram.base :][:CODE_WINDOW].tobytes()
        dispatch = Dispatch(code, start, tuple(pairs[:, 0].tolist()), regions)
        self.dispatches.append(count)
        execution = CheckedEngine(self.ram, seed=len(self.dispatches)).start(dispatch)
        if self.early:
            self.unfinished.append(execution)
            self.reads_to_go = self.early
            return True
        return self.finish(execution)

    def let_time_pass(self):
        self.reads_to_go -= 1
        while self.unfinished and self.reads_to_go <= 0:
            self.finish(self.unfinished.pop(0))

    def finish(self, execution):
        try:
            while not execution.advance(0.02):
                if execution.counters.instructions > self.most_instructions:
                    return False
        except Error as error:
            assert "deadlock" in error.message, error.message
            return False
        return execution.interrupts > 0
