"""Open devices and their built programs, shared by the contexts of all runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import cast

import pluggy

from vc4rt.api.device import Device as PublicDevice
from vc4rt.api.device import description_of
from vc4rt.api.platform import Platform
from vc4rt.core import checks
from vc4rt.errors import BuildError
from vc4rt.images import ImageType
from vc4rt.plugins import discovery
from vc4rt.plugins.contracts import (
    BuildRequest,
    BuiltProgram,
    CodeLaunch,
    Device,
    Job,
    KernelLaunch,
    Memory,
    ProgramInput,
)
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.profiles import Profile
from vc4rt.signature import BinaryType


class _SharedDevice:
    def close(self) -> None:
        pass


class _SharedProgram:
    def __init__(self, program: BuiltProgram) -> None:
        self.program = program
        self.binary, self.binary_type = program.binary, program.binary_type
        self.log, self.kernels = program.log, program.kernels

    def free(self) -> None:
        pass


class CachingBackend:
    """A backend in front of the real plugins, which so see one open and one of each build."""

    def __init__(self, plugins: pluggy.HookRelay) -> None:
        self.before_allocation: Callable[[int], None] = lambda size: None
        self._plugins = plugins
        self._device: Device | None = None
        self._programs: dict[object, _SharedProgram | BuildError | None] = {}
        self._types: dict[ProgramInput, BinaryType | None] = {}

    def close(self) -> None:
        """Close the device, and so free the programs. The next context opens it anew."""
        device, self._device = self._device, None
        self._programs.clear()
        if device is not None:
            device.close()

    @hookimpl
    def vc4rt_open_device(self, profile: Profile) -> Device:
        if self._device is None:
            self._device = self._plugins.vc4rt_open_device(profile=profile)
        return _SharedDevice()

    @hookimpl
    def vc4rt_check_device(self) -> None:
        self._plugins.vc4rt_check_device(device=self._device)

    @hookimpl
    def vc4rt_allocate(self, size: int) -> Memory:
        self.before_allocation(size)
        return cast(Memory, self._plugins.vc4rt_allocate(device=self._device, size=size))

    @hookimpl
    def vc4rt_image_formats(self, type: ImageType) -> object:
        return self._plugins.vc4rt_image_formats(device=self._device, type=type)

    @hookimpl
    def vc4rt_identify(self, program: ProgramInput) -> BinaryType | None:
        if program not in self._types:
            self._types[program] = self._plugins.vc4rt_identify(
                device=self._device, program=program
            )
        return self._types[program]

    @hookimpl
    def vc4rt_build(self, request: BuildRequest) -> _SharedProgram | None:
        key = (request.step, request.inputs, request.options, *request.headers.items())
        if key not in self._programs:
            try:
                built = self._plugins.vc4rt_build(device=self._device, request=request)
                self._programs[key] = None if built is None else _SharedProgram(built)
            except BuildError as error:
                self._programs[key] = error.with_traceback(None)
        if isinstance(result := self._programs[key], BuildError):
            raise BuildError(result.code, result.message, result.log)
        return result

    @hookimpl
    def vc4rt_launch(self, launch: KernelLaunch) -> Job:
        assert isinstance(launch.program, _SharedProgram)
        launch = replace(launch, program=launch.program.program)
        return cast(Job, self._plugins.vc4rt_launch(device=self._device, launch=launch))

    @hookimpl
    def vc4rt_launch_code(self, launch: CodeLaunch) -> Job:
        return cast(Job, self._plugins.vc4rt_launch_code(device=self._device, launch=launch))


class ReusedPlatform(Platform):
    """Gives every context the same hooks, since registering plugins costs more than a run."""

    def __init__(self, backend: object, plugins: Iterable[object], profile: str | None) -> None:
        super().__init__(backend, plugins=plugins, profile=profile)
        real = super()._make_hooks()
        self.cache = CachingBackend(real)
        cached = {
            name: hook
            for name, hook in vars(discovery.make_manager(self.cache, ()).hook).items()
            if hook.get_hookimpls() and getattr(real, name).get_hookimpls()
        }
        self._shared = SimpleNamespace(**vars(real) | cached)

    def _make_hooks(self, *more: object) -> pluggy.HookRelay:
        assert not more  # the explorer does the work of check mode's add-on
        return cast(pluggy.HookRelay, self._shared)


class Platforms:
    """The explorer's own platform, and one for each other choice that code under test makes."""

    def __init__(
        self,
        backend: object,
        add_ons: Sequence[object],
        watchers: Sequence[object],
        profile: str | None,
    ) -> None:
        self.own = ReusedPlatform(backend, [*add_ons, *watchers], profile)
        self._sensor, self._watchers, self._profile = add_ons[0], watchers, profile
        self._earlier: dict[object, ReusedPlatform] = {}  # those of the run before
        self._others: dict[object, ReusedPlatform] = {}

    def begin(self, before_allocation: Callable[[int], None]) -> None:
        self.own.cache.before_allocation = before_allocation
        self._earlier, self._others = self._others, {}

    def like(
        self,
        backend: object,
        plugins: Iterable[object],
        profile: str | None,
        device: PublicDevice | None,
    ) -> ReusedPlatform:
        """The platform for these arguments of `open_context`."""
        if device is not None:
            if isinstance(device.platform, ReusedPlatform):
                return device.platform
            backend, plugins = device.platform.backend, device.platform.plugins
            profile = description_of(device).profile.name
        plugins = checks.entries(plugins, "plugins")
        if backend is None and not plugins and profile is None:
            return self.own
        # A platform keeps its plugins alive, and so their ids unique.
        key = (profile, *(p if isinstance(p, str | None) else id(p) for p in (backend, *plugins)))
        if key in self._earlier:
            self._others[key] = self._earlier.pop(key)
        elif key not in self._others:
            self._others[key] = ReusedPlatform(
                self.own.backend if backend is None else backend,
                [self._sensor, *plugins, *self._watchers],
                profile or self._profile,
            )
        self._others[key].cache.before_allocation = self.own.cache.before_allocation
        return self._others[key]

    def end(self, spoiled: bool) -> None:
        """Close the devices that this run had no use for, or all if it may have spoiled one."""
        while self._earlier:
            self._earlier.popitem()[1].cache.close()
        if spoiled:
            self.close()

    def close(self) -> None:
        for platform in (self.own, *self._earlier.values(), *self._others.values()):
            platform.cache.close()
