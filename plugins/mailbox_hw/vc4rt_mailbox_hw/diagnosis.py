"""What ``vc4rt doctor`` says about a Raspberry Pi."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, suppress

from vc4rt.errors import Error
from vc4rt.plugins.contracts import Finding
from vc4rt_mailbox_hw import board
from vc4rt_mailbox_hw.blocks import Route, open_pool
from vc4rt_mailbox_hw.firmware import V3D_CLOCK, Firmware, FirmwareError, Tag
from vc4rt_mailbox_hw.gpu import Gpu
from vc4rt_mailbox_hw.system import System

_COMFORTABLE_BYTES = 32 << 20
_UNDER_VOLTAGE = 0x10001  # now, or earlier
_SLOWED = 0xE  # frequency capped, throttled, or at the soft temperature limit


def diagnose(system: System, route: Route | None) -> Iterator[Finding]:
    try:
        with board.ask_firmware(system) as firmware:
            yield _identity(firmware)
            # Only warnings, because a patched kernel runs QPU code beside the overlay.
            for suspect in board.suspects(system, firmware):
                yield Finding("warning", suspect.cause, suspect.cure)
            yield from _health(firmware)
            with closing(open_pool(system, firmware, route)) as pool:
                memory = f"{pool.size >> 20} MiB in {pool.name}"
                if pool.size < _COMFORTABLE_BYTES:
                    yield Finding("warning", f"too little GPU memory: {memory}", pool.how_to_grow)
                else:
                    yield Finding("ok", f"{memory}; for more, {pool.how_to_grow}")
            if board.cma_is_on_command_line(system):
                overlay = f"dtoverlay=cma,cma-{board.usual_cma_mib(system)}"
                cure = f"remove it from {board.CMDLINE}, put {overlay} in {board.CONFIG} and reboot"
                yield Finding(
                    "warning", "cma= on the kernel's command line breaks the camera", cure
                )
        gpu, heap = Gpu.attach(system, route)
        gpu.detach(heap)
        yield Finding("ok", "all 12 QPUs ran a test kernel")
        if Gpu.early_completions:
            early = f"the firmware has reported an end too early {Gpu.early_completions} times"
            yield Finding("warning", f"{early}, and the driver waited for the real one")
    except board.Obstacle as obstacle:
        yield Finding("problem", obstacle.cause, obstacle.cure)
    except Error as error:
        yield Finding("problem", error.message, "update the firmware and the kernel, and reboot")


def _identity(firmware: Firmware) -> Finding:
    revision = firmware.word(Tag.BOARD_REVISION)
    built = time.strftime("%Y-%m-%d", time.gmtime(firmware.word(Tag.FIRMWARE_REVISION)))
    return Finding("ok", f"{board.soc(firmware)}, board revision {revision:x}, firmware of {built}")


def _health(firmware: Firmware) -> Iterator[Finding]:
    celsius = firmware.value_of(Tag.TEMPERATURE, 0) / 1000
    megahertz = firmware.value_of(Tag.CLOCK_RATE, V3D_CLOCK) // 1_000_000
    yield Finding("ok", f"the GPU is at {megahertz} MHz and {celsius:.0f} C")
    with suppress(FirmwareError):  # early firmware lacks the tag
        flags = firmware.word(Tag.THROTTLED, 0)
        if flags & _UNDER_VOLTAGE:
            yield Finding("warning", "the supply voltage has been too low", "use a stronger supply")
        if flags & _SLOWED:
            yield Finding("warning", "the chip is being slowed down", "cool it")
