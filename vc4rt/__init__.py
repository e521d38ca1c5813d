"""An OpenCL 1.2 runtime for the VideoCore IV."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vc4rt import aio as aio
    from vc4rt import sync as sync
    from vc4rt import testing as testing
    from vc4rt.actors.governor import Governor as Governor
    from vc4rt.api.arguments import Local as Local
    from vc4rt.api.buffer import Buffer as Buffer
    from vc4rt.api.context import Context as Context
    from vc4rt.api.context import open_context as open_context
    from vc4rt.api.device import Device as Device
    from vc4rt.api.dtypes import dtype as dtype
    from vc4rt.api.event import Event as Event
    from vc4rt.api.event import wait_for_events as wait_for_events
    from vc4rt.api.image import Image as Image
    from vc4rt.api.kernel import Kernel as Kernel
    from vc4rt.api.platform import Platform as Platform
    from vc4rt.api.pool import Pool as Pool
    from vc4rt.api.program import Program as Program
    from vc4rt.api.queue import Queue as Queue
    from vc4rt.api.sampler import Sampler as Sampler
    from vc4rt.api.scope import Scope as Scope
    from vc4rt.api.statistics import Statistics as Statistics
    from vc4rt.api.user_event import UserEvent as UserEvent
    from vc4rt.constants import BuildStatus as BuildStatus
    from vc4rt.constants import CommandType as CommandType
    from vc4rt.constants import DeviceType as DeviceType
    from vc4rt.constants import MapFlags as MapFlags
    from vc4rt.constants import MemFlags as MemFlags
    from vc4rt.constants import MigrationFlags as MigrationFlags
    from vc4rt.constants import QueueProperties as QueueProperties
    from vc4rt.constants import Status as Status
    from vc4rt.errors import BuildError as BuildError
    from vc4rt.errors import CheckError as CheckError
    from vc4rt.errors import CommandCancelledError as CommandCancelledError
    from vc4rt.errors import DeadlineError as DeadlineError
    from vc4rt.errors import DependencyError as DependencyError
    from vc4rt.errors import DeviceLostError as DeviceLostError
    from vc4rt.errors import Error as Error
    from vc4rt.errors import ErrorCode as ErrorCode
    from vc4rt.images import AddressingMode as AddressingMode
    from vc4rt.images import ChannelOrder as ChannelOrder
    from vc4rt.images import ChannelType as ChannelType
    from vc4rt.images import FilterMode as FilterMode
    from vc4rt.images import ImageFormat as ImageFormat
    from vc4rt.images import ImageType as ImageType
    from vc4rt.plugins.contracts import Counters as Counters
    from vc4rt.plugins.hookspecs import hookimpl as hookimpl
    from vc4rt.plugins.live_objects import LiveObjects as LiveObjects
    from vc4rt.plugins.observations import LiveObject as LiveObject
    from vc4rt.plugins.observations import Times as Times
    from vc4rt.plugins.trace import Trace as Trace
    from vc4rt.signature import BinaryType as BinaryType
else:
    # Names load on first use, since the compiler's child process imports this package too and
    # must not wait for trio and numpy.
    _EXPORTS = {
        "actors.governor": "Governor",
        "api.arguments": "Local",
        "api.buffer": "Buffer",
        "constants": "BuildStatus CommandType DeviceType MapFlags MemFlags MigrationFlags "
        "QueueProperties Status",
        "api.context": "Context open_context",
        "api.device": "Device",
        "api.dtypes": "dtype",
        "errors": "BuildError CheckError CommandCancelledError DeadlineError DependencyError "
        "DeviceLostError Error ErrorCode",
        "api.event": "Event wait_for_events",
        "api.image": "Image",
        "images": "AddressingMode ChannelOrder ChannelType FilterMode ImageFormat ImageType",
        "api.kernel": "Kernel",
        "api.platform": "Platform",
        "plugins.contracts": "Counters",
        "plugins.hookspecs": "hookimpl",
        "plugins.live_objects": "LiveObjects",
        "plugins.observations": "LiveObject Times",
        "plugins.trace": "Trace",
        "api.pool": "Pool",
        "api.program": "Program",
        "signature": "BinaryType",
        "api.queue": "Queue",
        "api.sampler": "Sampler",
        "api.scope": "Scope",
        "api.statistics": "Statistics",
        "api.user_event": "UserEvent",
    }
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
    _MODULES = ("aio", "sync", "testing")
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name in _MODULES:
            return import_module(f"vc4rt.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'vc4rt' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"vc4rt.{_HOMES[name]}"), name)
        return value

    def __dir__():
        return [*__all__, *_MODULES]
