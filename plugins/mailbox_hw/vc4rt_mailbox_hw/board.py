"""Finds out which board this is, and words each reason why its GPU cannot be used."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import closing, contextmanager

from vc4rt.errors import Error, ErrorCode
from vc4rt_mailbox_hw.firmware import VCIO, Firmware, Tag
from vc4rt_mailbox_hw.system import System

_SOCS = ("BCM2835", "BCM2836", "BCM2837")  # as a revision code numbers them
_LATER_SOCS = (b"brcm,bcm2711", b"brcm,bcm2712")
_NEW_STYLE_REVISION = 1 << 23
_L2_ALIAS = 0x4000_0000
_CUT_DOWN_FIRMWARE_BYTES = 16 << 20
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")
CONFIG = "/boot/firmware/config.txt"


class Obstacle(Error):
    """Something about this machine that its owner can change."""

    def __init__(self, cause: str, cure: str, code: int = ErrorCode.DEVICE_NOT_AVAILABLE) -> None:
        super().__init__(code, f"{cause}: {cure}")
        self.cause, self.cure = cause, cure


def open_firmware(system: System) -> Firmware:
    """Open the mailbox, if this is a board with a VideoCore IV."""
    compatible = (system.read("/proc/device-tree/compatible") or b"").split(b"\0")
    if any(name in compatible for name in _LATER_SOCS):
        raise _other_gpu()
    try:
        firmware = Firmware(system)
    except OSError as error:
        # A container hides the device tree, but not the Model line of cpuinfo.
        is_pi = b"Raspberry Pi" in (system.read("/proc/cpuinfo") or b"")
        is_pi |= any(name.startswith(b"raspberrypi,") for name in compatible)
        if not is_pi and error.errno == errno.ENOENT:
            cure = "use the backend qpu_sim, which runs the same binaries"
            raise Obstacle("this is not a Raspberry Pi", cure, ErrorCode.DEVICE_NOT_FOUND) from None
        raise unusable_node(system, VCIO, error) from error
    try:
        soc(firmware)
    except Error:
        firmware.close()
        raise
    return firmware


@contextmanager
def ask_firmware(system: System) -> Iterator[Firmware]:
    with closing(open_firmware(system)) as firmware:
        yield firmware


def soc(firmware: Firmware) -> str:
    revision = firmware.word(Tag.BOARD_REVISION)
    number = revision >> 12 & 15 if revision & _NEW_STYLE_REVISION else 0
    if number >= len(_SOCS):
        raise _other_gpu()
    return _SOCS[number]


def arm_shares_l2(system: System, firmware: Firmware) -> bool:
    """Only the first SoC's ARM goes through the GPU's L2 cache, unless disable_l2cache says no."""
    alias = (system.read("/proc/device-tree/axi/vc_mem/reg") or b"")[8:12]
    return int.from_bytes(alias, "big") == _L2_ALIAS if alias else soc(firmware) == _SOCS[0]


def _other_gpu() -> Obstacle:
    return Obstacle(
        "this is a Raspberry Pi 4 or later, whose GPU is not a VideoCore IV",
        "use the backend qpu_sim, or host_opencl with an OpenCL driver such as PoCL",
        ErrorCode.DEVICE_NOT_FOUND,
    )


def unusable_node(system: System, path: str, error: OSError) -> Obstacle:
    contained = any(system.read(mark) is not None for mark in _CONTAINER_MARKS)
    if contained and error.errno in (errno.ENOENT, errno.EPERM):
        return Obstacle(f"this container has no access to {path}", f"start it with --device {path}")
    if error.errno == errno.EACCES:
        return Obstacle(
            f"this user may not open {path}",
            "join the group video (sudo usermod -aG video $USER) and log in again",
        )
    return Obstacle(
        f"{path} cannot be opened ({error.strerror})",
        "use Raspberry Pi's own kernel, version 5.4 or later, with the full firmware",
    )


def suspects(system: System, firmware: Firmware) -> list[Obstacle]:
    """Return the settings that make stock firmware refuse to run QPU code."""
    found = []
    status = system.read("/proc/device-tree/soc/v3d@7ec00000/status") or b""
    if status.startswith(b"ok"):
        found.append(
            Obstacle(
                "the KMS overlay gives the GPU to Linux's graphics driver",
                f"remove dtoverlay=vc4-kms-v3d or vc4-fkms-v3d from {CONFIG} and reboot",
            )
        )
    if firmware.memory_bytes() <= _CUT_DOWN_FIRMWARE_BYTES:
        found.append(
            Obstacle(
                "there is too little GPU memory, so the Pi has started its cut-down firmware",
                f"set gpu_mem=64 or more in {CONFIG} and reboot",
            )
        )
    return found
