"""The values that cross between the runtime and a backend.

Everything here is synchronous and knows nothing of trio. The runtime checks arguments before a
backend sees them. A backend reports a failure by raising `vc4rt.Error`. The runtime advances one
job at a time, but may allocate, free, copy and build from other threads meanwhile.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vc4rt.images import ImageLayout, SamplerMode
from vc4rt.signature import BinaryType, Signature

if TYPE_CHECKING:
    from vc4rt.qpu.activity import Activity
    from vc4rt.qpu.timing import Estimate

Bytes = NDArray[np.uint8]  # one-dimensional and contiguous
Ranges = NDArray[np.int64]  # rows of a start and an end, sorted and apart


@dataclass(frozen=True)
class Finding:
    """One line of ``vc4rt doctor``. A problem stops the backend; a warning may."""

    level: Literal["ok", "warning", "problem"]
    message: str
    cure: str = ""


class Device(Protocol):
    """An open device. It belongs to one context and comes back in that context's hook calls."""

    def close(self) -> None:
        """Give back everything, memory and programs that were not freed included."""


class Memory(Protocol):
    """One allocation. It starts as zeros, so that it never shows an earlier owner's data."""

    @property
    def size(self) -> int: ...

    @property
    def address(self) -> int | None:
        """The address that device code uses, if the device has such a thing."""

    def read(self, offset: int, into: Bytes) -> None: ...

    def write(self, offset: int, data: Bytes) -> None: ...

    def view(self) -> Bytes | None:
        """The bytes in place if the host shares them. Touching the view never crashes, ever."""

    def free(self) -> None: ...


class SteppedMemory(Memory, Protocol):
    """Memory behind a driver or a link that may stall. The runtime prefers these two methods.

    Each yields whenever it has waited a few milliseconds, so that its command can be stopped. It
    must not touch the array between two steps, since it may never be resumed.
    """

    def read_steps(self, offset: int, into: Bytes) -> Iterator[None]: ...

    def write_steps(self, offset: int, data: Bytes) -> Iterator[None]: ...


@dataclass(frozen=True)
class Span:
    """A buffer or sub-buffer, as part of an allocation."""

    memory: Memory
    offset: int
    size: int


@dataclass(frozen=True)
class ImageSpan:
    """An image, whose pixels lie in plain rows. Only a device with ``IMAGE_SUPPORT`` gets one."""

    span: Span
    layout: ImageLayout


@dataclass(frozen=True)
class ProgramInput:
    """``source`` is OpenCL C in UTF-8, LLVM IR or SPIR-V; ``il`` is the last two only."""

    form: Literal["source", "il", "binary"]
    data: bytes
    name: str = "program.cl"  # for diagnostics


@dataclass(frozen=True)
class BuildRequest:
    """A build or a compile has one input; a link has the binaries of objects and libraries."""

    step: Literal["build", "compile", "link"]
    inputs: tuple[ProgramInput, ...]
    options: str = ""
    headers: Mapping[str, bytes] = field(default_factory=dict)
    cancelled: threading.Event = field(default_factory=threading.Event)  # set: give up soon
    inspected: bool = False  # its kernels' launches will have an `Inspection`


class BuiltProgram(Protocol):
    @property
    def binary(self) -> bytes: ...

    @property
    def binary_type(self) -> BinaryType: ...

    @property
    def log(self) -> str: ...

    @property
    def kernels(self) -> Mapping[str, Signature]:
        """By name, in source order. Empty unless this is an executable."""

    def free(self) -> None: ...


# A value's bytes, a buffer, the bytes wanted for a __local pointer, an image, a sampler, or a
# null pointer.
Argument = bytes | Span | int | ImageSpan | SamplerMode | None


class InspectedBuffer(NamedTuple):
    id: int
    readable: bool  # by kernels, as its flags say
    writable: bool


class Inspection(NamedTuple):
    """Asks a backend that can see inside a kernel to report its `Counters.footprints`."""

    checks: bool  # also fail the launch with a `vc4rt.CheckError` if it breaks a rule of OpenCL
    buffers: tuple[InspectedBuffer | None, ...]  # for each argument


class Footprint(NamedTuple):
    """The bytes that a launch touched in one buffer, as offsets into its `Memory`."""

    reads: Ranges
    writes: Ranges
    atomic_reads: Ranges
    atomic_writes: Ranges


@dataclass(slots=True)  # not frozen, which would triple the cost of making one
class KernelLaunch:
    """The sizes and the offset have one entry for each dimension."""

    program: BuiltProgram
    kernel: str
    arguments: tuple[Argument, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    global_offset: tuple[int, ...]
    inspection: Inspection | None = None


@dataclass(frozen=True)
class CodeLaunch:
    """Hand-written QPU code, run once for each list of uniforms. It may touch only ``spans``."""

    code: bytes
    uniforms: tuple[tuple[int, ...], ...]
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class Counters:
    """What a launch did. A figure is None where the backend cannot tell."""

    instructions: int | None = None  # on all QPUs, nops included
    # For each dispatch on a simulator, a call that returns its detailed counts.
    activities: tuple[Callable[[], Activity], ...] = field(default=(), repr=False, compare=False)
    # After an inspection, a call that returns each buffer's by its id, or None if that fails.
    footprints: Callable[[], Mapping[int, Footprint] | None] | None = field(
        default=None, repr=False, compare=False
    )
    # On a board: the time that the firmware's calls took, and how many starts of the QPUs that was.
    measured_seconds: float | None = None
    dispatches: int | None = None

    @cached_property
    def estimate(self) -> Estimate | None:
        """The timing model's cost for each instruction. It is worked out when first asked for."""
        from vc4rt.qpu.timing import estimate

        return estimate([activity() for activity in self.activities]) if self.activities else None

    @property
    def estimated_seconds(self) -> float | None:
        """How long the QPUs of a real VideoCore IV would run, by the timing model."""
        return self.estimate.seconds if self.estimate else None


class Job(Protocol):
    """A launch in progress. Making one is quick; all the work happens in `advance`.

    A job that must first wait for something off the device, such as a compiler, may also have an
    attribute ``pending``, a `concurrent.futures.Future`. The device then serves other queues until
    that is done, and does not count the time.
    """

    @property
    def quick(self) -> bool:
        """Whether the next `advance` keeps to even a tiny budget, and so may run on the loop."""

    def advance(self, seconds: float) -> bool:
        """Run one slice of about this length, and return whether the launch has ended."""

    @property
    def counters(self) -> Counters: ...

    @property
    def output(self) -> str:
        """What the kernel has printed."""

    def close(self) -> None:
        """Called once, between slices, whether the launch ended, failed or is being given up."""
