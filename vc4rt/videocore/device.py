"""One context's machine, and the workspaces that its launches borrow."""

from __future__ import annotations

from vc4rt import compiler
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Memory
from vc4rt.profiles import Profile
from vc4rt.videocore.machine import Machine
from vc4rt.videocore.specialiser import Mode, Specialiser

SMALL_WORKSPACE_BYTES = 32 << 10
_MOST_SPARES = 4


class VideoCoreDevice:
    def __init__(self, machine: Machine, profile: Profile, mode: Mode) -> None:
        self.machine = machine
        self.profile = profile
        self.mode = mode
        self.specialiser = Specialiser(profile)
        self._spares: list[Memory] = []

    def borrow(self, size: int) -> Memory:
        """Return at least ``size`` bytes. A small workspace may hold an earlier launch's data."""
        if size <= SMALL_WORKSPACE_BYTES and self._spares:
            return self._spares.pop()
        try:
            return self.machine.allocate(max(size, SMALL_WORKSPACE_BYTES))
        except Error as error:
            if error.code != ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE:
                raise
            message = f"no room for the launch's own memory: {error.message}"
            raise Error(ErrorCode.OUT_OF_RESOURCES, message) from error

    def give_back(self, workspace: Memory) -> None:
        if workspace.size == SMALL_WORKSPACE_BYTES and len(self._spares) < _MOST_SPARES:
            self._spares.append(workspace)
        else:
            workspace.free()

    def close(self) -> None:
        self.specialiser.close()
        compiler.unload()  # its process must not outlive the context
        self._spares.clear()
        self.machine.close()


def address_of(memory: Memory) -> int:
    address = memory.address
    assert address is not None, "a Machine's memory always has an address"
    return address
