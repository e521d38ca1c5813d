"""Every hook that a plugin may implement.

An entry point in the group ``vc4rt`` names a class that takes no required arguments. A *backend*
implements `vc4rt_open_device`; any other plugin is an *add-on*. Each context has a plugin manager
of its own, with exactly one backend and the add-ons that were asked for. Add-ons answer first.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import pluggy

from vc4rt.images import ImageFormat, ImageType
from vc4rt.plugins.contracts import (
    BuildRequest,
    BuiltProgram,
    CodeLaunch,
    Device,
    Finding,
    Job,
    KernelLaunch,
    Memory,
    ProgramInput,
)
from vc4rt.plugins.observations import CommandInfo, Deletion, LiveObject, ObjectInfo, Outcome
from vc4rt.profiles import Profile
from vc4rt.signature import BinaryType

hookspec = pluggy.HookspecMarker("vc4rt")
hookimpl = pluggy.HookimplMarker("vc4rt")


@hookspec(firstresult=True)
def vc4rt_describe_device(profile: Profile) -> Mapping[str, object] | None:
    """Answer the device queries, keyed by name without ``CL_DEVICE_``, and claim no hardware.

    Values are Python's: int (bit fields and enumerations too), bool, str or a tuple of int.
    Raise `vc4rt.Error` with the cause and its cure if this machine cannot run the backend.
    """


@hookspec(firstresult=True)
def vc4rt_open_device(profile: Profile) -> Device | None:
    """Open the device for one context. May block."""


@hookspec(firstresult=True)
def vc4rt_allocate(device: Device, size: int) -> Memory | None:
    """Take device memory. If there is too little, say how much was asked for and is free."""


@hookspec(firstresult=True)
def vc4rt_image_formats(device: Device, type: ImageType) -> Collection[ImageFormat] | None:
    """List the formats of a device that has images, but not all of ``vc4rt.images.FORMATS``."""


@hookspec(firstresult=True)
def vc4rt_identify(device: Device, program: ProgramInput) -> BinaryType | None:
    """Check a binary or IL without building it: INVALID_BINARY or INVALID_VALUE if malformed."""


@hookspec(firstresult=True)
def vc4rt_build(device: Device, request: BuildRequest) -> BuiltProgram | None:
    """Build, compile or link, off the loop. A fault in the program is a `vc4rt.BuildError`."""


@hookspec(firstresult=True)
def vc4rt_launch(device: Device, launch: KernelLaunch) -> Job | None:
    """Prepare a kernel's launch. Runs on the loop, so it must not block."""


@hookspec(firstresult=True)
def vc4rt_launch_code(device: Device, launch: CodeLaunch) -> Job | None:
    """Prepare a launch of hand-written QPU code. Only VideoCore backends implement this."""


@hookspec
def vc4rt_check_device(device: Device) -> None:
    """Raise `vc4rt.DeviceLostError` if the device was lost between calls. Must not block.

    `Context.statistics` asks this, so that a health check sees the loss of an idle device.
    """


@hookspec(firstresult=True)
def vc4rt_temperature() -> float | None:
    """Return the die temperature in degrees Celsius, or None to pass."""


@hookspec(firstresult=True)
def vc4rt_query(name: str) -> object | None:
    """Answer a device query that the description lacks, such as a vendor's, or None to pass."""


@hookspec
def vc4rt_diagnose() -> Sequence[Finding] | None:
    """Check this machine for ``vc4rt doctor``. No context is open, and no other hook has run."""


# The hooks below only observe. They run on the loop, so they must be quick, and the runtime
# gathers their arguments only if a plugin implements them. An exception in one disturbs no
# command: it is logged, and raised when the context closes.


@hookspec
def vc4rt_context_opened() -> None:
    """The context's actors are ready."""


@hookspec
def vc4rt_slice_ended(seconds: float) -> None:
    """The device has just spent this long on a slice of a launch."""


@hookspec
def vc4rt_object_created(info: ObjectInfo) -> None:
    """A context, queue, buffer, program, kernel or event has been made."""


@hookspec
def vc4rt_object_deleted(info: ObjectInfo, cause: Deletion) -> None:
    """An object is gone. ``info`` is the very one that announced it."""


@hookspec(firstresult=True)
def vc4rt_live_objects() -> Sequence[LiveObject] | None:
    """List the objects that exist, oldest first, or return None to pass."""


@hookspec
def vc4rt_command_enqueued(command: CommandInfo) -> None:
    """A command was accepted, or a user event made. Called in the task that did so."""


@hookspec
def vc4rt_command_cancelled(event: int) -> None:
    """The calling task has cancelled a command, which may have ended already.

    It may be in the middle of a slice, but it runs no other, so it precedes all the device's
    later work.
    """


@hookspec
def vc4rt_command_ended(command: CommandInfo, outcome: Outcome) -> None:
    """A command or user event has ended. Nothing that waits on it knows yet."""


@hookspec
def vc4rt_races_waived(allocation: int) -> None:
    """The user wants no race reported on this buffer or its sub-buffers."""


@hookspec
def vc4rt_waited(event: int | None, queue: int | None, before: int) -> None:
    """The calling task has learned that an event has ended, or that a queue has finished.

    One of the two ids is given. For a queue, the news covers its commands with ids below
    ``before``. Called as a wait returns or raises, and as a COMPLETE callback starts.
    """
