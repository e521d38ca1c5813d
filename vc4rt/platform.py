"""The platform and its one device, which answer queries without a context."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib import metadata
from typing import Any, NoReturn

import pluggy

from vc4rt import checks, log, queries
from vc4rt.constants import DeviceType
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins import discovery
from vc4rt.plugins.live_objects import LiveObjects
from vc4rt.plugins.observations import LiveObject
from vc4rt.profiles import PROFILES, Profile
from vc4rt.unsupported import refuse

_RUNTIME_EXTENSIONS = (
    "cl_khr_icd",
    "cl_altera_device_temperature",
    "cl_altera_live_object_tracking",
)
_PROGRAM_FORMS = {"IL_VERSION": "cl_khr_il_program", "SPIR_VERSIONS": "cl_khr_spir"}
_MANDATORY_LIMITS = (
    "ADDRESS_BITS",
    "GLOBAL_MEM_SIZE",
    "LOCAL_MEM_SIZE",
    "MAX_COMPUTE_UNITS",
    "MAX_CONSTANT_ARGS",
    "MAX_CONSTANT_BUFFER_SIZE",
    "MAX_MEM_ALLOC_SIZE",
    "MAX_PARAMETER_SIZE",
    "MAX_WORK_GROUP_SIZE",
    "MAX_WORK_ITEM_DIMENSIONS",
    "MAX_WORK_ITEM_SIZES",
    "MEM_BASE_ADDR_ALIGN",
)
_ZEROS: dict[str, object] = {"bool": False, "char[]": "", "size_t[]": (0,), "intptr_t[]": (0,)}


class Platform:
    """One backend with its add-ons, under one profile. It claims no hardware.

    The backend and each plugin are entry-point names or instances. The defaults come from
    ``VC4RT_BACKEND`` or the board, and from ``VC4RT_PROFILE``.
    """

    name = "vc4rt"
    vendor = "vc4rt"
    profile = "EMBEDDED_PROFILE"
    _icd_suffix = "VC4RT"

    def __init__(
        self,
        backend: str | object | None = None,
        *,
        plugins: Iterable[str | object] = (),
        profile: str | None = None,
    ) -> None:
        profile = profile or os.environ.get("VC4RT_PROFILE") or "default"
        if profile not in PROFILES:
            message = f"profile is {profile!r}, and must be one of {', '.join(PROFILES)}"
            raise Error(ErrorCode.INVALID_VALUE, message)
        if isinstance(plugins, str):
            raise Error(ErrorCode.INVALID_VALUE, f"plugins must be a list, such as [{plugins!r}]")
        self._limits = PROFILES[profile]
        if backend is None:
            backend = discovery.default_backend()
            log.info("backend_chosen", backend=backend)
        self.backend: Any = discovery.load(backend)
        self.plugins: tuple[Any, ...] = tuple(map(discovery.load, plugins))

    def __repr__(self) -> str:
        return f"<vc4rt.Platform on {type(self.backend).__name__}>"

    @property
    def version(self) -> str:
        return f"OpenCL 1.2 vc4rt {metadata.version('vc4rt')}"

    @cached_property
    def device(self) -> Device:
        """Raises the backend's own error if this machine cannot run it."""
        return Device(self, self._limits)

    @property
    def extensions(self) -> tuple[str, ...]:
        try:
            offered = self.device.extensions
        except Error:
            offered = ()
        return (*_RUNTIME_EXTENSIONS, *(e for e in _PROGRAM_FORMS.values() if e in offered))

    @property
    def _extension_string(self) -> str:
        return " ".join(self.extensions)

    def get_info(self, query: str | int) -> Any:
        return queries.PLATFORM.answer(query, self)

    def get_devices(self, device_type: DeviceType | int = DeviceType.ALL) -> list[Device]:
        wanted = checks.integer(device_type, "device_type", 1, ErrorCode.INVALID_DEVICE_TYPE)
        if wanted != DeviceType.ALL and wanted >= 2 * DeviceType.CUSTOM:
            raise Error(ErrorCode.INVALID_DEVICE_TYPE, f"device_type {wanted:#x} has unknown bits")
        if not wanted & (self.device.get_info("TYPE") | DeviceType.DEFAULT):
            message = f"no device has the type {DeviceType(wanted).name}"
            raise Error(ErrorCode.DEVICE_NOT_FOUND, message)
        return [self.device]

    def unload_compiler(self) -> None:
        """Does nothing: the compiler lives in a child process for the length of a build."""

    def track_live_objects(self) -> None:
        """Track the objects of the contexts that open from now on."""
        if not self._manager().hook.vc4rt_live_objects.get_hookimpls():
            self.plugins += (LiveObjects(),)

    def live_objects(self) -> list[LiveObject]:
        """List the tracked objects that exist, oldest first."""
        return list(self._manager().hook.vc4rt_live_objects() or ())

    def _manager(self) -> pluggy.PluginManager:
        return discovery.make_manager(self.backend, self.plugins)


class Device:
    """Answers each query of ``vc4rt.queries.DEVICE``, also as an attribute in lower case."""

    def __init__(self, platform: Platform, profile: Profile) -> None:
        self.platform = platform
        self._profile = profile
        self._hook = platform._manager().hook
        described: Mapping[str, Any] = self._hook.vc4rt_describe_device(profile=profile) or {}
        offered = (*str(described.get("EXTENSIONS", "")).split(), *_RUNTIME_EXTENSIONS)
        self.extensions = tuple(dict.fromkeys(offered))
        self._answers: dict[str, Any] = {
            **{q.name: _ZEROS.get(q.ctype, 0) for q in queries.DEVICE_CORE + queries.DEVICE_LATER},
            **described,
            "EXTENSIONS": " ".join(self.extensions),
            "PLATFORM": platform,
            "PARENT_DEVICE": None,
            "REFERENCE_COUNT": 1,
        }
        for name, extension in _PROGRAM_FORMS.items():
            if extension not in self.extensions:
                self._answers.pop(name, None)
        for name in _MANDATORY_LIMITS:
            if self._answers[name] in (0, (0,)):
                log.warning("limit_is_zero", query=name, backend=type(platform.backend).__name__)

    def __repr__(self) -> str:
        return f"<vc4rt.Device {self.name!r}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self.get_info(name.upper())
        except Error as error:
            raise AttributeError(error.message) from None

    @property
    def temperature(self) -> float | None:
        """In degrees Celsius, or None if no plugin can tell."""
        reading: float | None = self._hook.vc4rt_temperature()
        return reading

    def get_info(self, query: str | int) -> Any:
        """Answer a query, given by its number or by its name without ``CL_DEVICE_``."""
        name = query if isinstance(query, str) else queries.DEVICE[query].name
        if name in self._answers:
            return self._answers[name]
        if name == "CORE_TEMPERATURE_ALTERA":
            return int(self.temperature or 0)
        if (answer := self._hook.vc4rt_query(name=name)) is None:
            raise Error(ErrorCode.INVALID_VALUE, f"the device has no answer to the query {name!r}")
        return answer

    def get_all_info(self) -> dict[str, Any]:
        """Answer every query of the table that has an answer."""
        answers = {}
        for query in queries.DEVICE:
            try:
                answers[query.name] = self.get_info(query.name)
            except Error as error:
                if error.code != ErrorCode.INVALID_VALUE:
                    raise
        return answers

    def retain(self) -> None:
        """Does nothing, as for any root device."""

    def release(self) -> None:
        """Does nothing, as for any root device."""

    def create_sub_devices(self, *properties: object) -> NoReturn:
        refuse("clCreateSubDevices")
