"""The plugin."""

from __future__ import annotations

from contextlib import closing

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Finding
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.videocore.backend import VideoCoreBackend
from vc4rt.videocore.description import Chip
from vc4rt_mailbox_hw import board
from vc4rt_mailbox_hw.blocks import Route, open_pool
from vc4rt_mailbox_hw.diagnosis import diagnose
from vc4rt_mailbox_hw.firmware import V3D_CLOCK, Tag
from vc4rt_mailbox_hw.gpu import Gpu
from vc4rt_mailbox_hw.machine import HardwareMachine
from vc4rt_mailbox_hw.system import LINUX, System


class MailboxHardware(VideoCoreBackend):
    """``route`` forces where memory comes from. ``system`` is the operating system to drive."""

    def __init__(self, route: Route | None = None, *, system: System = LINUX) -> None:
        if route not in (None, "cma", "mailbox"):
            message = f'the memory route must be "cma" or "mailbox", not {route!r}'
            raise Error(ErrorCode.INVALID_VALUE, message)
        self._route, self._system = route, system

    def chip(self) -> Chip:
        with (
            board.ask_firmware(self._system) as firmware,
            closing(open_pool(self._system, firmware, self._next_route())) as pool,
        ):
            megahertz = firmware.value_of(Tag.MAX_CLOCK_RATE, V3D_CLOCK) // 1_000_000
            name = f"VideoCore IV ({board.soc(firmware)})"
            return Chip(name, pool.size, megahertz or Chip.clock_mhz)

    def open_machine(self) -> HardwareMachine:
        return HardwareMachine(*Gpu.attach(self._system, self._route))

    @hookimpl
    def vc4rt_temperature(self) -> float | None:
        # Linux reads the same sensor itself, and need not wait for a dispatch as the mailbox does.
        reading = (self._system.read("/sys/class/thermal/thermal_zone0/temp") or b"").strip()
        if reading.isdigit():
            return int(reading) / 1000
        try:
            with board.ask_firmware(self._system) as firmware:
                return firmware.value_of(Tag.TEMPERATURE, 0) / 1000
        except Error:
            return None

    @hookimpl
    def vc4rt_query(self, name: str) -> int | None:
        if name not in ("CLOCK_FREQUENCY_VC4RT", "THROTTLED_VC4RT"):
            return None
        with board.ask_firmware(self._system) as firmware:
            if name == "THROTTLED_VC4RT":
                return firmware.word(Tag.THROTTLED, 0)
            return firmware.value_of(Tag.CLOCK_RATE, V3D_CLOCK) // 1_000_000

    @hookimpl
    def vc4rt_diagnose(self) -> list[Finding]:
        return list(diagnose(self._system, self._next_route()))

    def _next_route(self) -> Route | None:
        """A new context shares the pool of those that are open."""
        return Gpu.route_in_use(self._system) or self._route
