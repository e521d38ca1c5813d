"""The commands of a queue. Offsets and sizes are in bytes.

Each ``enqueue_*`` returns an event at once, and borrows any host memory until that event ends.
``timeout`` is the seconds from now in which the command must end. The awaitable forms wait for
room in the queue and for the end, and cancelling one cancels its command.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from trio.lowlevel import enable_ki_protection

from vc4rt import queries
from vc4rt.actors import transfers
from vc4rt.api.buffer import Buffer
from vc4rt.api.event import Event
from vc4rt.api.image import Image
from vc4rt.api.image_commands import ImageCommands, check_no_range
from vc4rt.api.kernel import Kernel, arguments_of
from vc4rt.api.launch import Sizes, checked_launch, launch_accesses
from vc4rt.api.resource import checked
from vc4rt.api.submitter import WaitList, command_of
from vc4rt.api.unsupported import refusal
from vc4rt.constants import CommandType, MigrationFlags, QueueProperties, Status
from vc4rt.core import checks
from vc4rt.core.checks import Array, HostData, MapMode
from vc4rt.core.memory import MemoryState
from vc4rt.core.program import KernelState
from vc4rt.core.queue import QueueState
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import CodeLaunch

if TYPE_CHECKING:
    from vc4rt.api.context import Context

_PATTERN_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
_KERNEL = CommandType.NDRANGE_KERNEL


class Queue(ImageCommands):
    """Takes commands, and runs them in order unless it was made ``out_of_order``."""

    _queries = queries.QUEUE

    enqueue_native_kernel = refusal("clEnqueueNativeKernel")

    def __init__(self, context: Context, properties: QueueProperties, state: QueueState) -> None:
        self.context = context
        self.properties = properties
        self.profiling = QueueProperties.PROFILING in properties
        self.out_of_order = QueueProperties.OUT_OF_ORDER in properties
        super().__init__(state)

    @property
    def pending(self) -> int:
        """The number of its commands that have not ended."""
        return self._state.pending

    @property
    def max_pending(self) -> int:
        return self._state.max_pending

    @max_pending.setter
    def max_pending(self, value: int) -> None:
        self._state.max_pending = checks.integer(value, "max_pending", 1)

    def flush(self) -> None:
        """Work starts without this, unless a test asks for the strict reading of OpenCL."""
        self._state.check()
        self._state.flush()

    async def finish(self) -> None:
        """Wait for every earlier command. Raise the first failure that no wait has reported."""
        self._state.check()
        await self._state.finish()

    async def run(
        self,
        kernel: Kernel,
        args: Sequence[Any] | None = None,
        global_size: Sizes = (),
        local_size: Sizes | None = None,
        *,
        global_offset: Sizes | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Launch a kernel, wait for it and return its event."""
        await self._state.wait_for_room()
        event = self._launch(
            _KERNEL, kernel, args, global_size, local_size, global_offset, wait_for, timeout
        )
        await command_of(event).complete()
        return event

    async def read(
        self,
        buffer: Buffer | Image,
        out: HostData | None = None,
        *,
        offset: int = 0,
        size: int | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Array:
        """Read a buffer or an image into ``out``, or else into a new array of its shape."""
        await self._state.wait_for_room()
        if isinstance(buffer, Image):
            check_no_range(offset, size)
            event = self.enqueue_read_image(buffer, out, wait_for=wait_for, timeout=timeout)
        else:
            event = self.enqueue_read(
                buffer, out, offset=offset, size=size, wait_for=wait_for, timeout=timeout
            )
        array = event.array
        await command_of(event).complete(borrows=out is not None)
        command_of(event).abandon()
        return array

    async def write(
        self,
        buffer: Buffer | Image,
        data: HostData,
        *,
        offset: int = 0,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> None:
        """Write ``data`` to a buffer or an image, and wait until it is there."""
        await self._state.wait_for_room()
        if isinstance(buffer, Image):
            check_no_range(offset)
            event = self.enqueue_write_image(buffer, data, wait_for=wait_for, timeout=timeout)
        else:
            event = self.enqueue_write(
                buffer, data, offset=offset, wait_for=wait_for, timeout=timeout
            )
        await command_of(event).complete(borrows=True)
        command_of(event).abandon()

    @asynccontextmanager
    @enable_ki_protection
    async def map(
        self,
        buffer: Buffer | Image,
        flags: MapMode = "rw",
        *,
        offset: int = 0,
        size: int | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> AsyncIterator[Array]:
        """Map a buffer or an image for the length of an ``async with`` block."""
        await self._state.wait_for_room()
        if isinstance(buffer, Image):
            check_no_range(offset, size)
            event = self.enqueue_map_image(buffer, flags, wait_for=wait_for, timeout=timeout)
        else:
            event = self.enqueue_map(
                buffer, flags, offset=offset, size=size, wait_for=wait_for, timeout=timeout
            )
        with event:
            array = event.array
            try:
                await event.wait()
                yield array
            except BaseException:
                if event.status > Status.COMPLETE:
                    await command_of(event).cancel_and_wait()
                if not event.error:  # a failed map is gone, and its address may be another's
                    with suppress(Error):
                        self.enqueue_unmap(buffer, array).release()
                raise
        with self.enqueue_unmap(buffer, array) as unmapped:
            await unmapped.wait()

    def enqueue_kernel(
        self,
        kernel: Kernel,
        args: Sequence[Any] | None = None,
        global_size: Sizes = (),
        local_size: Sizes | None = None,
        *,
        global_offset: Sizes | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Launch a kernel with these arguments, or else with those of `Kernel.set_arg`."""
        return self._launch(
            _KERNEL, kernel, args, global_size, local_size, global_offset, wait_for, timeout
        )

    def enqueue_task(
        self,
        kernel: Kernel,
        args: Sequence[Any] | None = None,
        *,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Launch a kernel as one work-item."""
        return self._launch(CommandType.TASK, kernel, args, 1, 1, None, wait_for, timeout)

    def enqueue_qpu_code(
        self,
        code: bytes,
        uniforms: Iterable[Iterable[int]],
        buffers: Iterable[Buffer] = (),
        *,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Run hand-written machine code once for each list of 32-bit uniforms.

        The code may touch only ``buffers``, and finds them at `Buffer.address`.
        """
        self._state.check()
        session = self._state.session
        if not session.hook.vc4rt_launch_code.get_hookimpls():
            raise Error(ErrorCode.INVALID_OPERATION, "this backend has no QPUs")
        held = [self._buffer(b, "an entry of buffers") for b in checks.entries(buffers, "buffers")]
        words = checks.host_array(code, "code").tobytes()
        if not words or len(words) % 8:
            message = f"code has {len(words)} bytes, and an instruction has 8"
            raise Error(ErrorCode.INVALID_BINARY, message)
        launch = CodeLaunch(words, checks.uniforms(uniforms), tuple(b.span for b in held))
        return self._submit(
            _KERNEL,
            lambda: session.hook.vc4rt_launch_code(device=session.opened, launch=launch),
            held,
            lambda: [buffer.access(None, reads=True, writes=True) for buffer in held],
            wait_for,
            timeout,
            kernel="qpu_code",
        )

    def enqueue_read(
        self,
        buffer: Buffer,
        out: HostData | None = None,
        *,
        offset: int = 0,
        size: int | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Fill ``out``, or else a new array, which is the event's ``array``."""
        state = self._buffer(buffer, reads=True)
        if out is None:
            box = state.range(offset, size)
            array = state.new_array(box)
        else:
            array = state.host_array(out, "out", writable=True)
            if size not in (None, array.nbytes):
                message = f"size is {size}, and out has {array.nbytes} bytes"
                raise Error(ErrorCode.INVALID_VALUE, message)
            box = state.range(offset, array.nbytes)
        steps = transfers.read(state.memory, box.start, array)
        event = self._transfer(
            CommandType.READ_BUFFER, steps, (state, box), None, wait_for, timeout
        )
        command_of(event).reads_into(array)
        return event

    def enqueue_write(
        self,
        buffer: Buffer,
        data: HostData,
        *,
        offset: int = 0,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Write the bytes of ``data`` in C order, whatever its strides. Nothing is converted."""
        state = self._buffer(buffer, writes=True)
        array = state.host_array(data, "data")
        box = state.range(offset, array.nbytes)
        steps = transfers.write(state.memory, box.start, array)
        event = self._transfer(
            CommandType.WRITE_BUFFER, steps, None, (state, box), wait_for, timeout
        )
        command_of(event).writes_from(array)
        return event

    def enqueue_fill(
        self,
        buffer: Buffer,
        pattern: HostData | float,
        *,
        offset: int = 0,
        size: int | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Repeat a pattern. A Python number takes the buffer's dtype."""
        state = self._buffer(buffer)
        data = checks.pattern(pattern, state.dtype)
        box = state.range(offset, size)
        if len(data) not in _PATTERN_SIZES or offset % len(data) or box.width % len(data):
            raise Error(
                ErrorCode.INVALID_VALUE,
                f"pattern has {len(data)} bytes, which must be a power of two up to 128 "
                f"that divides the offset, {offset}, and the size, {box.width}",
            )
        steps = transfers.fill(state.memory, box.start, box.width, data)
        return self._transfer(CommandType.FILL_BUFFER, steps, None, (state, box), wait_for, timeout)

    def enqueue_copy(
        self,
        source: Buffer,
        target: Buffer,
        *,
        source_offset: int = 0,
        target_offset: int = 0,
        size: int | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Copy ``size`` bytes, or else the rest of the source."""
        read, written = self._buffer(source, "source"), self._buffer(target, "target")
        here = read.range(source_offset, size, "source_offset")
        there = written.range(target_offset, here.width, "target_offset")
        return self._copy(CommandType.COPY_BUFFER, read, here, written, there, wait_for, timeout)

    def enqueue_read_rect(
        self,
        buffer: Buffer,
        out: HostData,
        *,
        region: Sequence[int],
        buffer_origin: Sequence[int] = (),
        host_origin: Sequence[int] = (),
        buffer_pitches: Sequence[int] = (),
        host_pitches: Sequence[int] = (),
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Regions and origins are (bytes, rows, slices), and pitches (row, slice) in bytes."""
        state = self._buffer(buffer, reads=True)
        box = state.box(checks.box("buffer", buffer_origin, region, buffer_pitches))
        array = state.host_array(out, "out", writable=True)
        host = checks.box("host", host_origin, region, host_pitches, array)
        steps = transfers.read_rect(state.memory, box, array, host)
        kind = CommandType.READ_BUFFER_RECT
        event = self._transfer(kind, steps, (state, box), None, wait_for, timeout)
        command_of(event).reads_into(array, host)
        return event

    def enqueue_write_rect(
        self,
        buffer: Buffer,
        data: HostData,
        *,
        region: Sequence[int],
        buffer_origin: Sequence[int] = (),
        host_origin: Sequence[int] = (),
        buffer_pitches: Sequence[int] = (),
        host_pitches: Sequence[int] = (),
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Write a box, given as for `enqueue_read_rect`."""
        state = self._buffer(buffer, writes=True)
        box = state.box(checks.box("buffer", buffer_origin, region, buffer_pitches))
        array = state.host_array(data, "data")
        host = checks.box("host", host_origin, region, host_pitches, array)
        steps = transfers.write_rect(state.memory, box, array, host)
        kind = CommandType.WRITE_BUFFER_RECT
        event = self._transfer(kind, steps, None, (state, box), wait_for, timeout)
        command_of(event).writes_from(array, host)
        return event

    def enqueue_copy_rect(
        self,
        source: Buffer,
        target: Buffer,
        *,
        region: Sequence[int],
        source_origin: Sequence[int] = (),
        target_origin: Sequence[int] = (),
        source_pitches: Sequence[int] = (),
        target_pitches: Sequence[int] = (),
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Copy a box, given as for `enqueue_read_rect`."""
        read, written = self._buffer(source, "source"), self._buffer(target, "target")
        here = read.box(checks.box("source", source_origin, region, source_pitches))
        there = written.box(checks.box("target", target_origin, region, target_pitches))
        alike = here.row_pitch == there.row_pitch or here.slice_pitch == there.slice_pitch
        if read is written and not alike:
            message = "source_pitches and target_pitches differ, within one buffer"
            raise Error(ErrorCode.INVALID_VALUE, message)
        kind = CommandType.COPY_BUFFER_RECT
        return self._copy(kind, read, here, written, there, wait_for, timeout)

    @enable_ki_protection
    def enqueue_map(
        self,
        buffer: Buffer,
        flags: MapMode = "rw",
        *,
        offset: int = 0,
        size: int | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Map a range as the event's ``array``, which views device memory where it can."""
        state = self._buffer(buffer)
        mapped = state.plan_map(state.range(offset, size), checks.map_flags(flags))
        return self._map(CommandType.MAP_BUFFER, state, mapped, wait_for, timeout)

    @enable_ki_protection
    def enqueue_unmap(
        self,
        buffer: Buffer | Image,
        array: Array | int,
        *,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """End the map that gave this array or address. Even a full queue takes this command."""
        state = self._memory(buffer)
        mapped = state.find_map(array)
        access = state.access(mapped.box, reads=False, writes=mapped.writes)
        kind, start = CommandType.UNMAP_MEM_OBJECT, mapped.command
        event = self._submit(
            kind, mapped.store, [state], lambda: [access], wait_for, timeout, unmaps=start
        )
        state.maps.remove(mapped)
        return event

    def enqueue_migrate(
        self,
        buffers: Iterable[Buffer | Image],
        flags: MigrationFlags | int = 0,
        *,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Only orders commands, since there is one device."""
        self._state.check()
        held = [self._memory(b, "an entry of buffers") for b in checks.entries(buffers, "buffers")]
        if not held:
            raise Error(ErrorCode.INVALID_VALUE, "buffers is empty")
        checks.flags(MigrationFlags, flags)
        return self._submit(CommandType.MIGRATE_MEM_OBJECTS, None, held, tuple, wait_for, timeout)

    def enqueue_marker(self, wait_for: WaitList = None, *, timeout: float | None = None) -> Event:
        """Completes after its wait list or, if that is empty, after all earlier commands."""
        self._state.check()
        return self._submit(CommandType.MARKER, None, (), tuple, wait_for, timeout)

    def enqueue_barrier(self, wait_for: WaitList = None, *, timeout: float | None = None) -> Event:
        """A marker that also holds back all later commands."""
        self._state.check()
        return self._submit(CommandType.BARRIER, None, (), tuple, wait_for, timeout)

    def _memory(self, value: Buffer | Image, name: str = "buffer") -> MemoryState:
        return self._image(value, name) if isinstance(value, Image) else self._buffer(value, name)

    def _launch(
        self,
        type: CommandType,
        kernel: Kernel,
        args: Sequence[Any] | None,
        global_size: Sizes,
        local_size: Sizes | None,
        global_offset: Sizes | None,
        wait_for: WaitList,
        timeout: float | None,
    ) -> Event:
        self._state.check()
        session = self._state.session
        state = checked(kernel, KernelState, "kernel", session)
        values = arguments_of(kernel, args)
        launch, held = checked_launch(state, values, global_size, local_size, global_offset)
        work, accesses = partial(session.launch, launch), partial(launch_accesses, state, values)
        return self._submit(type, work, held, accesses, wait_for, timeout, kernel=kernel.name)
