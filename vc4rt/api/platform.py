"""The platform: a choice of backend, add-ons and profile."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from importlib import metadata
from typing import Any

import pluggy

from vc4rt import log, profiles, queries
from vc4rt.api.device import PROGRAM_FORMS, RUNTIME_EXTENSIONS, Device
from vc4rt.constants import DeviceType
from vc4rt.core import checks
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins import discovery
from vc4rt.plugins.live_objects import LiveObjects
from vc4rt.plugins.observations import LiveObject


class Platform:
    """One backend with its add-ons, under one profile. It claims no hardware.

    The backend and each plugin are entry-point names or instances. The defaults come from
    ``VC4RT_BACKEND`` or the board, and from ``VC4RT_PROFILE``. ``VC4RT_PLUGINS`` names further
    add-ons.
    """

    name = "vc4rt"
    vendor = "vc4rt"
    _edition = "EMBEDDED_PROFILE"  # what OpenCL calls a profile
    _icd_suffix = "VC4RT"

    def __init__(
        self,
        backend: str | object | None = None,
        *,
        plugins: Iterable[str | object] = (),
        profile: str | None = None,
    ) -> None:
        self._limits = profiles.chosen(profile)
        if isinstance(plugins, str):
            raise Error(ErrorCode.INVALID_VALUE, f"plugins must be a list, such as [{plugins!r}]")
        plugins = checks.entries(plugins, "plugins")
        if backend is None:
            backend = discovery.default_backend()
            log.info("backend_chosen", backend=backend)
        self.backend: Any = discovery.load(backend)
        self.plugins: tuple[Any, ...] = discovery.add_from_environment(
            tuple(map(discovery.load, plugins))
        )

    def __repr__(self) -> str:
        return f"<vc4rt.Platform on {type(self.backend).__name__}>"

    @property
    def version(self) -> str:
        return f"OpenCL 1.2 vc4rt {metadata.version('vc4rt')}"

    @cached_property
    def device(self) -> Device:
        """Raises the backend's own error if this machine cannot run it."""
        return Device(self, self._limits, self._make_hooks)

    @property
    def extensions(self) -> tuple[str, ...]:
        try:
            offered = self.device.extensions
        except Error:
            offered = ()
        return (*RUNTIME_EXTENSIONS, *(e for e in PROGRAM_FORMS.values() if e in offered))

    @property
    def _extension_string(self) -> str:
        return " ".join(self.extensions)

    def get_info(self, query: str | int) -> Any:
        return queries.PLATFORM.answer(query, self)

    def get_devices(self, device_type: DeviceType | int = DeviceType.ALL) -> list[Device]:
        wanted = checks.integer(device_type, "device_type", 1, ErrorCode.INVALID_DEVICE_TYPE)
        # ALL has 32 bits, and a client that keeps it in an int widens it to 64.
        if wanted not in (DeviceType.ALL, (1 << 64) - 1) and wanted >= 2 * DeviceType.CUSTOM:
            raise Error(ErrorCode.INVALID_DEVICE_TYPE, f"device_type {wanted:#x} has unknown bits")
        if not wanted & (self.device.get_info("TYPE") | DeviceType.DEFAULT):
            message = f"no device has the type {DeviceType(wanted).name}"
            raise Error(ErrorCode.DEVICE_NOT_FOUND, message)
        return [self.device]

    def unload_compiler(self) -> None:
        """Does nothing: the compiler is a child process, which soon ends by itself."""

    def track_live_objects(self) -> None:
        """Track the objects of the contexts that open from now on."""
        if not self._make_hooks().vc4rt_live_objects.get_hookimpls():
            self.plugins += (LiveObjects(),)

    def live_objects(self) -> list[LiveObject]:
        """List the tracked objects that exist, oldest first."""
        return list(self._make_hooks().vc4rt_live_objects() or ())

    def _make_hooks(self, *more: object) -> pluggy.HookRelay:
        return discovery.make_manager(self.backend, (*self.plugins, *more)).hook
