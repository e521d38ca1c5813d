"""One open device and its built programs, lent to each run's context in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, cast

import pluggy

from vc4rt.errors import BuildError
from vc4rt.platform import Platform
from vc4rt.plugins.contracts import (
    BuildRequest,
    BuiltProgram,
    Device,
    Job,
    KernelLaunch,
    Memory,
    ProgramInput,
)
from vc4rt.profiles import Profile
from vc4rt.qpu.signature import BinaryType


class _LentDevice:
    def close(self) -> None:
        pass


class _LentProgram:
    def __init__(self, program: BuiltProgram) -> None:
        self.program = program
        self.binary, self.binary_type = program.binary, program.binary_type
        self.log, self.kernels = program.log, program.kernels

    def free(self) -> None:
        pass


class ReusedPlatform(Platform):
    """Stands between each context and the plugins, so these see one open and one of each build."""

    def __init__(self, backend: object, plugins: Iterable[object], profile: str | None) -> None:
        super().__init__(backend, plugins=plugins, profile=profile)
        self.before_allocation: Callable[[int], None] = lambda size: None
        self._opened: Device | None = None
        self._programs: dict[object, _LentProgram | BuildError | None] = {}
        self._types: dict[ProgramInput, BinaryType | None] = {}
        self._plugins = super()._manager().hook
        launch_code = self._plugins.vc4rt_launch_code

        def lend_code(device: Device, launch: object) -> object:
            return launch_code(device=self._opened, launch=launch)

        self._hook = SimpleNamespace(
            **vars(self._plugins)
            | {
                "vc4rt_open_device": self._open,
                "vc4rt_allocate": self._allocate,
                "vc4rt_identify": self._identify,
                "vc4rt_build": self._build,
                "vc4rt_launch": self._launch,
                "vc4rt_launch_code": _like(launch_code, lend_code),
            }
        )

    def close(self) -> None:
        """Close the device, and so free the programs. The next context opens it anew."""
        opened, self._opened = self._opened, None
        self._programs.clear()
        if opened is not None:
            opened.close()

    def _manager(self) -> pluggy.PluginManager:
        return cast(pluggy.PluginManager, SimpleNamespace(hook=self._hook))

    def _open(self, profile: Profile) -> Device:
        if self._opened is None:
            self._opened = self._plugins.vc4rt_open_device(profile=profile)
        return _LentDevice()

    def _allocate(self, device: Device, size: int) -> Memory:
        self.before_allocation(size)
        return cast(Memory, self._plugins.vc4rt_allocate(device=self._opened, size=size))

    def _identify(self, device: Device, program: ProgramInput) -> BinaryType | None:
        if program not in self._types:
            self._types[program] = self._plugins.vc4rt_identify(
                device=self._opened, program=program
            )
        return self._types[program]

    def _build(self, device: Device, request: BuildRequest) -> _LentProgram | None:
        key = (request.step, request.inputs, request.options, *request.headers.items())
        if key not in self._programs:
            try:
                built = self._plugins.vc4rt_build(device=self._opened, request=request)
                self._programs[key] = built and _LentProgram(built)
            except BuildError as error:
                self._programs[key] = error.with_traceback(None)
        if isinstance(result := self._programs[key], BuildError):
            raise BuildError(result.code, result.message, result.log)
        return result

    def _launch(self, device: Device, launch: KernelLaunch) -> Job:
        assert isinstance(launch.program, _LentProgram)
        launch = replace(launch, program=launch.program.program)
        return cast(Job, self._plugins.vc4rt_launch(device=self._opened, launch=launch))


def _like(hook: pluggy.HookCaller, function: Any) -> object:
    """The runtime asks this hook whether anything implements it."""
    function.get_hookimpls = hook.get_hookimpls
    return function
