"""A device's answers to queries, which need no context."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pluggy

from vc4rt import log, queries
from vc4rt.api.device_attributes import DeviceAttributes
from vc4rt.api.unsupported import refusal
from vc4rt.constants import DeviceType
from vc4rt.core import check_mode
from vc4rt.core.session import DeviceDescription
from vc4rt.errors import Error, ErrorCode, backend_call
from vc4rt.plugins.sensors import read_temperature
from vc4rt.profiles import Profile

if TYPE_CHECKING:
    from vc4rt.api.platform import Platform

RUNTIME_EXTENSIONS = (
    "cl_khr_icd",
    "cl_altera_device_temperature",
    "cl_altera_live_object_tracking",
)
PROGRAM_FORMS = {"IL_VERSION": "cl_khr_il_program", "SPIR_VERSIONS": "cl_khr_spir"}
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


class Device(DeviceAttributes):
    """Answers each query of ``vc4rt.queries.DEVICE``, also as an attribute in lower case."""

    create_sub_devices = refusal("clCreateSubDevices")

    def __init__(
        self, platform: Platform, profile: Profile, make_hooks: Callable[..., pluggy.HookRelay]
    ) -> None:
        self.platform = platform
        self._hook = make_hooks()
        with backend_call("describing the device", ErrorCode.DEVICE_NOT_AVAILABLE):
            described: Mapping[str, Any] = self._hook.vc4rt_describe_device(profile=profile) or {}
        offered = (*str(described.get("EXTENSIONS", "")).split(), *RUNTIME_EXTENSIONS)
        self.extensions = tuple(dict.fromkeys(offered))
        self._answers: dict[str, Any] = {
            **{q.name: _ZEROS.get(q.ctype, 0) for q in queries.DEVICE_CORE + queries.DEVICE_LATER},
            **described,
            "EXTENSIONS": " ".join(self.extensions),
            "PLATFORM": platform,
            "PARENT_DEVICE": None,
            "REFERENCE_COUNT": 1,
        }
        self._description = DeviceDescription(profile, self._answers, make_hooks)
        if (
            check_mode.is_wanted()
        ):  # so that clients do not take unchecked binaries from their caches
            self._answers["DRIVER_VERSION"] += " (check mode)"
        # Clients compare the type with ==, and take any other value for a CPU.
        if kind := int(self._answers["TYPE"]) & ~int(DeviceType.DEFAULT):
            self._answers["TYPE"] = type(self._answers["TYPE"])(kind)
        for name, extension in PROGRAM_FORMS.items():
            if extension not in self.extensions:
                self._answers.pop(name, None)
        for name in _MANDATORY_LIMITS:
            if self._answers[name] in (0, (0,)):
                log.warning("limit_is_zero", query=name, backend=type(platform.backend).__name__)

    def __repr__(self) -> str:
        return f"<vc4rt.Device {self.name!r}>"

    if not TYPE_CHECKING:  # or else a checker would accept any misspelling

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            try:
                return self.get_info(name.upper())
            except Error as error:
                raise AttributeError(error.message) from None

    @property
    def temperature(self) -> float | None:
        """In degrees Celsius, or None if no plugin can tell."""
        return read_temperature(self._hook)

    def get_info(self, query: str | int) -> Any:
        """Answer a query, given by its number or by its name without ``CL_DEVICE_``."""
        name = query if isinstance(query, str) else queries.DEVICE[query].name
        if name in self._answers:
            return self._answers[name]
        if name == "CORE_TEMPERATURE_ALTERA":
            return int(self.temperature or 0)
        with backend_call(f"the query {name}"):
            answer = self._hook.vc4rt_query(name=name)
        if answer is None:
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


def description_of(device: Device) -> DeviceDescription:
    return device._description  # noqa: SLF001
