"""Finds out which board this is, and words each reason why its GPU cannot be used."""

from __future__ import annotations

import errno
import re
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from vc4rt.errors import Error, ErrorCode
from vc4rt_mailbox_hw.firmware import VCIO, Firmware, Tag
from vc4rt_mailbox_hw.system import System

_SOCS = ("BCM2835", "BCM2836", "BCM2837")  # as a revision code numbers them
_LATER_SOCS = (b"brcm,bcm2711", b"brcm,bcm2712")
_NEW_STYLE_REVISION = 1 << 23
_L2_ALIAS = 0x4000_0000
_CUT_DOWN_FIRMWARE_BYTES = 16 << 20
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")
_CMA_SIZES = (64, 96, 128, 192, 256, 320, 384)  # in MiB, as the cma overlay offers them
CONFIG, CMDLINE = "/boot/firmware/config.txt", "/boot/firmware/cmdline.txt"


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
        with suppress(OSError):
            return _forbidden_node(system, path, contained)
    return Obstacle(
        f"{path} cannot be opened ({error.strerror})",
        "use Raspberry Pi's own kernel, version 5.4 or later, with the full firmware",
    )


def _forbidden_node(system: System, path: str, contained: bool) -> Obstacle:
    """Since 2026, Raspberry Pi OS is reported to keep /dev/vcio from the group video."""
    mode, owner, group, group_id = system.permissions(path)
    groups = system.groups()
    cause = f"this user may not open {path}, which is {owner}:{group} with mode {mode:04o}"
    needed = stat.S_IRGRP if path == VCIO else stat.S_IRGRP | stat.S_IWGRP
    if mode & needed != needed or group_id == 0:
        name = path.removeprefix("/dev/")
        rule = f'KERNEL=="{name}", GROUP="video", MODE="0660"'
        cure = (
            f"{'on the host, ' * contained}give it to the group video, whose members are then in "
            f"effect root (echo '{rule}' | sudo tee /etc/udev/rules.d/99-{name}.rules), "
            f"{'' if 'video' in groups.granted else _joining('video') + ', '}and reboot"
        )
    elif group in groups.active:
        cure = "the mode allows it, so change the sandbox or security module that does not"
    elif contained:
        cure = f"start the container with --group-add {group_id}"
    elif group in groups.granted:
        cure = f"log in again, because this session began before the user joined the group {group}"
    else:
        cure = f"{_joining(group)} and log in again"
    return Obstacle(cause, cure)


def _joining(group: str) -> str:
    return f"join the group {group} (sudo usermod -aG {group} $USER)"


def meminfo(system: System, field: bytes) -> int:
    found = re.search(field + rb":\s*(\d+) kB", system.read("/proc/meminfo") or b"")
    return int(found[1]) << 10 if found else 0


def usual_cma_mib(system: System) -> int:
    """Return the CMA pool that suits this board: about a quarter of its RAM."""
    ram = meminfo(system, b"MemTotal") >> 20
    return 256 if ram > 512 else 128 if ram > 256 else 64


def how_to_grow_cma(system: System) -> str:
    present, usual = meminfo(system, b"CmaTotal") >> 20, usual_cma_mib(system)
    larger = [size for size in _CMA_SIZES if present < size and usual <= size <= 3 * usual // 2]
    if not larger:
        return "free some buffers or stop the camera, since this board can spare no larger pool"
    first = f"remove cma= from {CMDLINE}, " if cma_is_on_command_line(system) else ""
    return f"{first}put dtoverlay=cma,cma-{larger[0]} in {CONFIG} and reboot"


def cma_is_on_command_line(system: System) -> bool:
    """There it overrides the overlay, and takes away the heap that the camera stack opens."""
    return any(word.startswith(b"cma=") for word in (system.read("/proc/cmdline") or b"").split())


def suspects(system: System, firmware: Firmware) -> list[Obstacle]:
    """Return the settings that make stock firmware refuse to run QPU code."""
    found = []
    status = system.read("/proc/device-tree/soc/v3d@7ec00000/status") or b""
    if status.startswith(b"ok"):
        found.append(
            Obstacle(
                "the KMS overlay gives the GPU to Linux's graphics driver",
                f"in {CONFIG}, replace dtoverlay=vc4-kms-v3d or vc4-fkms-v3d with "
                f"dtoverlay=cma,cma-{usual_cma_mib(system)} and reboot; the desktop needs that "
                "overlay, so the Pi will then have only a text console and SSH",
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
