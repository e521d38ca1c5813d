"""The primitives that a VideoCore IV, real or simulated, offers to the code above it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from vc4rt.plugins.contracts import Counters, Memory
from vc4rt.qpu.executable import Code


class Region(NamedTuple):
    """Memory that a dispatch may touch.

    A simulator holds stores to the byte, TMU loads to the word and DMA loads to the 64-byte line.
    """

    address: int
    size: int
    writable: bool


class Token(NamedTuple):
    """What the QPUs store as the last thing that they do. Each dispatch has a new one."""

    memory: Memory
    offset: int
    value: bytes

    def has_arrived(self) -> bool:
        found = np.empty(len(self.value), np.uint8)
        self.memory.read(self.offset, found)
        return found.tobytes() == self.value


@dataclass(slots=True)  # not frozen, which would triple the cost of making one
class Dispatch:
    """One start of up to 12 QPUs on the same code, which is already in device memory."""

    code: bytes
    code_address: int
    uniforms_addresses: tuple[int, ...]  # one for each QPU
    regions: tuple[Region, ...]  # the uniforms among them
    # Our compiler promises that these QPUs pass nothing to each other through the VPM, and meet
    # on a semaphore only to end. A simulator may then give each a VPM of its own.
    independent: bool = False
    # With `independent`: the mutex also guards read-modify-write of memory, so it must be real.
    atomics: bool = True
    compiled: Code | None = None  # what our compiler says of the code
    buffers: int = 0  # with `compiled`: so many regions come first, one for each buffer argument
    token: Token | None = None  # if the code leaves one, and the machine is not preemptible


class Execution(Protocol):
    """A dispatch in progress. A fault is a `vc4rt.Error` that names the cause and the address."""

    @property
    def quick(self) -> bool:
        """Whether the next `advance` keeps to even a tiny budget."""

    def advance(self, seconds: float) -> bool:
        """Return whether all QPUs have ended. Only a preemptible machine returns before that."""

    @property
    def counters(self) -> Counters: ...


class Machine(Protocol):
    @property
    def preemptible(self) -> bool:
        """Whether an execution can pause. If not, the caller must keep each dispatch short."""

    def allocate(self, size: int) -> Memory:
        """Return zeroed memory, aligned to 128 bytes and padded to a multiple of that."""

    def start(self, dispatch: Dispatch) -> Execution: ...

    def close(self) -> None: ...
