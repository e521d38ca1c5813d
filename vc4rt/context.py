"""A context: one open device, its actors and everything that is made on it."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Literal

import trio

from vc4rt import checks, log, queries
from vc4rt.actors.governor import Governor
from vc4rt.actors.scheduler import Scheduler
from vc4rt.actors.system import System, open_shielded_nursery
from vc4rt.allocation import create_buffer
from vc4rt.buffer import Buffer
from vc4rt.checks import HostData
from vc4rt.constants import BuildStatus, MemFlags, QueueProperties
from vc4rt.device import Device
from vc4rt.errors import CommandCancelledError, Error, ErrorCode
from vc4rt.platform import Platform
from vc4rt.plugins.contracts import ProgramInput
from vc4rt.plugins.observations import LiveObject
from vc4rt.program import BuildCallback, Headers, Program, Source, program_bytes
from vc4rt.queue import Queue
from vc4rt.resource import Resource
from vc4rt.session import Session
from vc4rt.signature import BinaryType
from vc4rt.statistics import Statistics
from vc4rt.termination import sigterm_deferred
from vc4rt.unsupported import refusal
from vc4rt.user_event import UserEvent

_LINKABLE = (BinaryType.COMPILED_OBJECT, BinaryType.LIBRARY)


@asynccontextmanager
async def open_context(
    backend: str | object | None = None,
    *,
    plugins: Iterable[str | object] = (),
    profile: str | None = None,
    device: Device | None = None,
    kernel_timeout: float | None = 60.0,
    governor: Governor | None = None,
    on_error: Callable[[Error], object] | None = None,
    scheduler: Scheduler | None = None,
) -> AsyncIterator[Context]:
    """Open a device for the length of an ``async with`` block, whose end stops all its work.

    Give the arguments of `Platform`, or else the ``device`` of one. ``kernel_timeout`` bounds the
    device time of each launch that has no timeout of its own. ``on_error`` hears of each command
    that fails by itself. ``scheduler`` is for `vc4rt.testing`.
    """
    if not trio.lowlevel.in_trio_task():
        message = "vc4rt.open_context needs trio; under asyncio, use vc4rt.aio.open_context"
        raise Error(ErrorCode.INVALID_OPERATION, message)
    if device is not None and not isinstance(device, Device):
        raise Error(ErrorCode.INVALID_DEVICE, f"device must be a vc4rt.Device, not {device!r}")
    if device is not None and (backend is not None or plugins or profile):
        raise Error(ErrorCode.INVALID_VALUE, "device already has a backend, plugins and a profile")
    if kernel_timeout is not None:
        checks.seconds(kernel_timeout, "kernel_timeout")
    if on_error is not None:
        checks.function(on_error, "on_error")
    if governor is not None and not isinstance(governor, Governor):
        raise Error(ErrorCode.INVALID_VALUE, f"governor must be a vc4rt.Governor, not {governor!r}")
    scheduler = scheduler or Scheduler()
    found = device or await scheduler.offload(
        lambda: Platform(backend, plugins=plugins, profile=profile).device
    )
    hook = found.platform._manager().hook
    async with sigterm_deferred():
        opened = await scheduler.offload(lambda: hook.vc4rt_open_device(profile=found._profile))
        pid = os.getpid()
        try:
            async with open_shielded_nursery() as nursery:
                system = System(nursery, scheduler, hook, governor)
                context = Context(Session(system, found, opened, on_error), found, kernel_timeout)
                system.notify(hook.vc4rt_context_opened)
                log.info("context_opened", context=system.id, device=found.name)
                try:
                    yield context
                finally:
                    with trio.CancelScope(shield=True):
                        await context._close()
        finally:
            if os.getpid() == pid:  # after a fork, the device is still the parent's
                with trio.CancelScope(shield=True):
                    await scheduler.offload(opened.close)
    if system.fault:
        raise system.fault


class Context(Resource):
    """An open device, which makes queues, buffers, programs and user events."""

    _c_type = "cl_context"
    _invalid = ErrorCode.INVALID_CONTEXT
    _queries = queries.CONTEXT
    _properties: tuple[int, ...] = ()
    _device_count = 1

    create_image = refusal("clCreateImage")
    create_sampler = refusal("clCreateSampler")
    create_program_with_built_in_kernels = refusal("clCreateProgramWithBuiltInKernels")

    def __init__(self, session: Session, device: Device, kernel_timeout: float | None) -> None:
        self.device = device
        self.platform = device.platform
        self.kernel_timeout = kernel_timeout
        self._devices = (device,)
        self._running_builds: set[threading.Event] = set()  # setting one cancels that build
        self._build_slots = trio.Semaphore(max(2, os.cpu_count() or 1))
        super().__init__(session, None)

    def create_queue(
        self,
        properties: QueueProperties | int = 0,
        *,
        profiling: bool = False,
        out_of_order: bool = False,
        max_pending: int = 1_000_000,
    ) -> Queue:
        """Beyond ``max_pending`` commands, awaitable calls wait and the others are refused."""
        self._check_usable()
        properties = checks.flags(QueueProperties, properties, "properties")
        if profiling:
            properties |= QueueProperties.PROFILING
        if out_of_order:
            properties |= QueueProperties.OUT_OF_ORDER
        return Queue(self, properties, checks.integer(max_pending, "max_pending", 1))

    async def create_buffer(
        self,
        data: HostData | int,
        flags: MemFlags | int = MemFlags.READ_WRITE,
        *,
        dtype: Any = None,
        timeout: float = 1.0,
    ) -> Buffer:
        """Make a buffer with a copy of an array, or of this many zero bytes.

        ``dtype`` says how reads and maps show its bytes, and converts nothing. If device memory is
        short, wait up to ``timeout`` seconds for other buffers to go.
        """
        self._check_usable()
        return await create_buffer(self, data, flags, dtype, timeout)

    def create_user_event(self) -> UserEvent:
        """Make an event that you complete or fail yourself."""
        self._check_usable()
        return UserEvent(self)

    async def build(
        self,
        source: Source,
        options: str = "",
        *,
        name: str = "program.cl",
        headers: Headers | None = None,
    ) -> Program:
        """Build OpenCL C, LLVM IR or SPIR-V. ``name`` is the file's, for diagnostics."""
        program = self.create_program(source, name=name)
        with _released_on_failure(program):
            await program.build(options, headers=headers)
        return program

    async def load(self, binary: bytes, options: str = "") -> Program:
        """Make a ready program from `Program.binary`, VC4C's output or SPIR."""
        program = await self.create_program_with_binary(binary)
        with _released_on_failure(program):
            await program.build(options)
        return program

    async def compile(
        self,
        source: Source,
        options: str = "",
        *,
        name: str = "program.cl",
        headers: Headers | None = None,
    ) -> Program:
        """Compile an object for `link`."""
        program = self.create_program(source, name=name)
        with _released_on_failure(program):
            await program.compile(options, headers=headers)
        return program

    async def link(
        self,
        programs: Iterable[Program],
        options: str = "",
        *,
        callback: BuildCallback | None = None,
    ) -> Program:
        """Link objects and libraries into an executable or, with ``-create-library``, a library."""
        self._check_usable()
        programs = checks.entries(programs, "programs")
        parts = [Program._checked(p, "an entry of programs", self._session) for p in programs]
        if not parts:
            raise Error(ErrorCode.INVALID_VALUE, "programs is empty")
        for part in parts:
            if part.binary_type not in _LINKABLE or part.build_status == BuildStatus.IN_PROGRESS:
                message = f"{part} is neither a compiled object nor a library"
                raise Error(ErrorCode.INVALID_OPERATION, message)
        inputs = [ProgramInput("binary", part.binary) for part in parts]
        program = Program(self, None, BinaryType.NONE)
        with _released_on_failure(program):
            await program._step("link", inputs, options, None, callback)
        return program

    def create_program(self, source: Source, *, name: str = "program.cl") -> Program:
        """Make a program that has yet to be built or compiled."""
        self._check_usable()
        given = ProgramInput("source", program_bytes(source, "source"), str(name))
        return Program(self, given, BinaryType.NONE)

    async def create_program_with_il(self, il: Source) -> Program:
        """Make a program of SPIR-V or LLVM IR that has yet to be built."""
        given, _ = await self._identify("il", il)
        return Program(self, given, BinaryType.NONE)

    async def create_program_with_binary(self, binary: bytes) -> Program:
        """Make a program that has yet to be built or linked. `load` also builds it."""
        return Program(self, *await self._identify("binary", binary))

    def supported_image_formats(self) -> tuple[()]:
        return ()

    def statistics(self) -> Statistics:
        """Return a snapshot, also after the close."""
        session, system = self._session, self._session.system
        if session.thread is not None:
            session.check()
        objects = session.live()
        return Statistics(
            queue_depths={q.id: q.pending for q in objects if isinstance(q, Queue)},
            memory_used=session.memory_used,
            memory_total=session.limits["GLOBAL_MEM_SIZE"],
            live_objects=Counter(resource._c_type for resource in objects),
            commands_completed=session.completed,
            commands_failed=session.failed,
            busy_seconds=system.device.busy / 1e9,
            utilisation=system.device.busy / max(system.now() - session.opened_at, 1),
            temperature=system.temperature(),
            throttled=system.device.throttled,
            device_lost=system.lost is not None,
        )

    def live_objects(self) -> list[LiveObject]:
        """List the objects that exist. Needs the add-on ``live_objects``."""
        self._session.check()
        self._session.reap()
        if (found := self._session.hook.vc4rt_live_objects()) is None:
            message = "objects are not tracked; open the context with plugins=['live_objects']"
            raise Error(ErrorCode.INVALID_OPERATION, message)
        return [live for live in found if live.handle._session is self._session]

    async def wait_released(self) -> None:
        """Wait until its count is zero and all its objects are gone, when OpenCL deletes it."""
        await trio.lowlevel.checkpoint()
        while not self._deleted:
            await self._session.deletions.park()

    def _check_usable(self) -> None:
        self._check()
        self._session.check_device()

    async def _identify(
        self, form: Literal["il", "binary"], data: Source
    ) -> tuple[ProgramInput, BinaryType]:
        self._check_usable()
        given = ProgramInput(form, program_bytes(data, form))
        if not given.data:
            raise Error(ErrorCode.INVALID_VALUE, f"{form} is empty")
        session = self._session
        binary_type = await session.system.offload(
            lambda: session.hook.vc4rt_identify(device=session.opened, program=given)
        )
        self._check()
        return given, binary_type or BinaryType.NONE

    def _destroy(self) -> None:
        self._session.deletions.unpark_all()

    async def _close(self) -> None:
        session = self._session
        session.reap()
        session.thread = None
        for cancelled in self._running_builds:
            cancelled.set()
        message = "the context was closed before the event ended"
        await session.system.halt(CommandCancelledError(ErrorCode.INVALID_CONTEXT, message))
        if session.forked:
            return
        for resource in reversed(session.live()):
            resource._abandon("closed")
        for resource in reversed(session.live()):  # held by a task that has yet to hear of this
            resource._delete()
        session.reap()
        log.info("context_closed", context=session.system.id)


@contextmanager
def _released_on_failure(resource: Resource) -> Iterator[None]:
    try:
        yield
    except BaseException:
        resource._abandon("released")
        raise
