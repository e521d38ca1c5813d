"""A context: one open device, its actors and everything that is made on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Literal

import trio

from vc4rt import log, queries
from vc4rt.actors.governor import Governor
from vc4rt.actors.scheduler import Scheduler
from vc4rt.api.buffer import Buffer, BufferData, allocate
from vc4rt.api.callbacks import takes_callback
from vc4rt.api.device import Device, description_of
from vc4rt.api.image import Image, allocate_image
from vc4rt.api.platform import Platform
from vc4rt.api.pool import Pool, fill_pool
from vc4rt.api.program import (
    BuildCallback,
    Headers,
    Program,
    Source,
    checked_request,
    program_bytes,
)
from vc4rt.api.queue import Queue
from vc4rt.api.resource import Resource, checked, state_of
from vc4rt.api.sampler import Sampler, checked_mode
from vc4rt.api.scope import Scope
from vc4rt.api.statistics import Statistics
from vc4rt.api.unsupported import refusal
from vc4rt.api.user_event import UserEvent
from vc4rt.constants import BuildStatus, MemFlags, QueueProperties
from vc4rt.core import checks, supervision
from vc4rt.core.checks import HostData
from vc4rt.core.context import ContextState, open_state
from vc4rt.core.event import UserEventState
from vc4rt.core.image import SamplerState, check_support, supported_formats
from vc4rt.core.pixels import Format
from vc4rt.core.program import ProgramState
from vc4rt.core.queue import QueueState
from vc4rt.core.scope import ScopeState
from vc4rt.errors import Error, ErrorCode
from vc4rt.images import AddressingMode, FilterMode, ImageFormat, ImageType
from vc4rt.plugins.contracts import ProgramInput
from vc4rt.plugins.observations import LiveObject
from vc4rt.plugins.sensors import read_temperature
from vc4rt.signature import BinaryType

_LINKABLE = (BinaryType.COMPILED_OBJECT, BinaryType.LIBRARY)


@takes_callback("on_error")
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
    check: bool | None = None,
    scheduler: Scheduler | None = None,
) -> AsyncIterator[Context]:
    """Open a device for the length of an ``async with`` block, whose end stops all its work.

    Give the arguments of `Platform`, or else the ``device`` of one. ``kernel_timeout`` bounds the
    device time of each launch that has no timeout of its own. ``on_error`` hears of each command
    that fails by itself. ``check`` turns check mode on or off, whatever ``VC4RT_CHECK`` says.
    ``scheduler`` is for `vc4rt.testing`.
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
    if scheduler is None and supervision.supervisor:
        device, scheduler = supervision.supervisor.adopt(backend, plugins, profile, device)
        check = supervision.supervisor.check if check is None else check
    scheduler = scheduler or Scheduler()
    found = device or await scheduler.offload(
        lambda: Platform(backend, plugins=plugins, profile=profile).device
    )
    async with open_state(description_of(found), scheduler, governor, on_error, check) as state:
        context, system = Context(state, found, kernel_timeout), state.session.system
        system.notify(system.hook.vc4rt_context_opened)
        log.info("context_opened", context=system.id, device=found.name)
        yield context


class Context(Resource):
    """An open device, which makes queues, buffers, images, samplers, programs and user events."""

    _state: ContextState
    _queries = queries.CONTEXT
    _properties: tuple[int, ...] = ()
    _device_count = 1

    create_program_with_built_in_kernels = refusal("clCreateProgramWithBuiltInKernels")

    def __init__(self, state: ContextState, device: Device, kernel_timeout: float | None) -> None:
        self.device = device
        self.platform = device.platform
        self.kernel_timeout = kernel_timeout
        self._devices = (device,)
        super().__init__(state)

    def create_queue(
        self,
        properties: QueueProperties | int = 0,
        *,
        profiling: bool = False,
        out_of_order: bool = False,
        max_pending: int = 1_000_000,
    ) -> Queue:
        """Beyond ``max_pending`` commands, awaitable calls wait and the others are refused."""
        self._state.check_usable()
        properties = checks.flags(QueueProperties, properties, "properties")
        if profiling:
            properties |= QueueProperties.PROFILING
        if out_of_order:
            properties |= QueueProperties.OUT_OF_ORDER
        max_pending = checks.integer(max_pending, "max_pending", 1)
        reorders = QueueProperties.OUT_OF_ORDER in properties
        in_order = not (reorders and self._state.session.profile.out_of_order)
        return Queue(self, properties, QueueState(self._state, in_order, max_pending))

    @trio.lowlevel.enable_ki_protection
    async def create_buffer(
        self,
        data: BufferData,
        flags: MemFlags | int = MemFlags.READ_WRITE,
        *,
        dtype: Any = None,
        timeout: float = 1.0,
    ) -> Buffer:
        """Make a buffer with a copy of an array, or with zeros: this many bytes, or this shape.

        ``dtype`` says how reads and maps show its bytes, and converts nothing. If device memory is
        short, wait up to ``timeout`` seconds for other buffers to go.
        """
        self._state.check_usable()
        return Buffer(self, await allocate(self._state, data, flags, dtype, timeout))

    @trio.lowlevel.enable_ki_protection
    async def create_pool(
        self,
        data: BufferData,
        flags: MemFlags | int = MemFlags.READ_WRITE,
        *,
        count: int,
        dtype: Any = None,
        timeout: float = 1.0,
    ) -> Pool:
        """Make a pool of ``count`` buffers, each as `create_buffer` would make it."""
        self._state.check_usable()
        count = checks.integer(count, "count", 1)
        return Pool(self, await fill_pool(self._state, data, count, flags, dtype, timeout), count)

    @trio.lowlevel.enable_ki_protection
    async def create_image(
        self,
        data: HostData | Sequence[int] | int,
        flags: MemFlags | int = 0,
        *,
        format: Format | None = None,
        type: ImageType | str | None = None,
        dtype: Any = None,
        buffer: Buffer | None = None,
        timeout: float = 1.0,
    ) -> Image:
        """Make an image with a copy of an array of (height, width[, channels]), or of such a shape.

        The channels and the dtype give the format, in which integers of 8 and 16 bits are
        normalised. ``format`` can name another order or type, as in ``"bgra unsigned_int8"``.
        With ``buffer``, the image is a row of pixels that views that buffer.
        """
        self._state.check_usable()
        state = await allocate_image(self._state, data, flags, format, type, dtype, buffer, timeout)
        return Image(self, state, buffer)

    def create_sampler(
        self,
        normalized: bool | int | None = None,
        addressing: AddressingMode | int | str = "clamp_to_edge",
        filter: FilterMode | int | str = "nearest",
    ) -> Sampler:
        """Make a sampler. By default, coordinates count pixels unless the addressing repeats."""
        self._state.check_usable()
        check_support(self._state.session, "samplers")
        mode = checked_mode(normalized, addressing, filter)
        return Sampler(self, SamplerState(self._state, mode))

    def create_user_event(self) -> UserEvent:
        """Make an event that you complete or fail yourself."""
        self._state.check_usable()
        return UserEvent(self, UserEventState(self._state))

    @asynccontextmanager
    @trio.lowlevel.enable_ki_protection
    async def open_scope(self) -> AsyncIterator[Scope]:
        """Gather the commands that are enqueued inside an ``async with`` block, on any queue.

        The block ends only when they all have, and raises a failure that no wait has reported. An
        exception or a cancellation cancels them. Their failures spread to no command outside it.
        """
        await trio.lowlevel.checkpoint()
        self._state.check_usable()
        state = ScopeState(self._state)
        with Scope(self, state) as scope:
            async with state.opened():
                yield scope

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

    @takes_callback("callback")
    async def link(
        self,
        programs: Iterable[Program],
        options: str = "",
        *,
        callback: BuildCallback | None = None,
    ) -> Program:
        """Link objects and libraries into an executable or, with ``-create-library``, a library."""
        self._state.check_usable()
        programs = checks.entries(programs, "programs")
        session = self._state.session
        for part in programs:
            checked(part, ProgramState, "an entry of programs", session)
        if not programs:
            raise Error(ErrorCode.INVALID_VALUE, "programs is empty")
        for part in programs:
            if part.binary_type not in _LINKABLE or part.build_status == BuildStatus.IN_PROGRESS:
                message = f"{part} is neither a compiled object nor a library"
                raise Error(ErrorCode.INVALID_OPERATION, message)
        inputs = [ProgramInput("binary", part.binary) for part in programs]
        request = checked_request(session, "link", inputs, options, None, callback)
        state = ProgramState(self._state, None, BinaryType.NONE)
        with _released_on_failure(program := Program(self, state)):
            await state.build(request, callback)
        return program

    def create_program(self, source: Source, *, name: str = "program.cl") -> Program:
        """Make a program that has yet to be built or compiled."""
        self._state.check_usable()
        given = ProgramInput("source", program_bytes(source, "source"), str(name))
        return self._program(given)

    async def create_program_with_il(self, il: Source) -> Program:
        """Make a program of SPIR-V or LLVM IR that has yet to be built."""
        given, _ = await self._identify("il", il)
        return self._program(given)

    async def create_program_with_binary(self, binary: bytes) -> Program:
        """Make a program that has yet to be built or linked. `load` also builds it."""
        return self._program(*await self._identify("binary", binary))

    def supported_image_formats(self, type: ImageType | str = "image2d") -> tuple[ImageFormat, ...]:
        """List the formats that an image of this type may have."""
        self._state.check_exists()
        return supported_formats(self._state.session, checks.member(ImageType, type, "type"))

    def statistics(self) -> Statistics:
        """Return a snapshot, also after the close."""
        state, session, system = self._state, self._state.session, self._state.session.system
        if session.thread is not None:
            session.check()
            session.poll_device()
        objects = state.registry.live()
        return Statistics(
            queue_depths={q.id: q.pending for q in objects if isinstance(q, QueueState)},
            memory_used=state.allocator.used,
            memory_total=session.limits["GLOBAL_MEM_SIZE"],
            live_objects=Counter(each.c_type for each in objects),
            commands_completed=state.commands_completed,
            commands_failed=state.commands_failed,
            busy_seconds=session.device.busy / 1e9,
            utilisation=session.device.busy / max(system.now() - state.opened_at, 1),
            temperature=read_temperature(session.hook),
            throttled=session.device.throttled,
            device_lost=system.lost is not None,
        )

    def live_objects(self) -> list[LiveObject]:
        """List the objects that exist. Needs the add-on ``live_objects``."""
        session = self._state.session
        session.check()
        self._state.registry.sweep()
        if (found := session.hook.vc4rt_live_objects()) is None:
            message = "objects are not tracked; open the context with plugins=['live_objects']"
            raise Error(ErrorCode.INVALID_OPERATION, message)
        return [live for live in found if state_of(live.handle).session is session]

    async def wait_released(self) -> None:
        """Wait until its count is zero and all its objects are gone, when OpenCL deletes it."""
        await self._state.wait_deleted()

    def _program(self, given: ProgramInput, binary_type: BinaryType = BinaryType.NONE) -> Program:
        return Program(self, ProgramState(self._state, given, binary_type))

    async def _identify(
        self, form: Literal["il", "binary"], data: Source
    ) -> tuple[ProgramInput, BinaryType]:
        self._state.check_usable()
        given = ProgramInput(form, program_bytes(data, form))
        if not given.data:
            raise Error(ErrorCode.INVALID_VALUE, f"{form} is empty")
        session = self._state.session
        binary_type = await session.call_backend(
            f"reading the {form}",
            lambda: session.hook.vc4rt_identify(device=session.opened, program=given),
        )
        self._state.check()
        return given, binary_type or BinaryType.NONE


@contextmanager
def _released_on_failure(resource: Resource) -> Iterator[None]:
    try:
        yield
    except BaseException:
        state_of(resource).abandon()
        raise
