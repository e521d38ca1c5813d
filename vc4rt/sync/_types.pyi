# Do not edit: `python -m tools.write_types` writes this file from the trio API.
# It restates each member that waits or that names a handle.
# mypy: disable-error-code="override"
# pyright: reportIncompatibleMethodOverride=false, reportIncompatibleVariableOverride=false

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import vc4rt
from vc4rt.actors.governor import Governor
from vc4rt.actors.scheduler import Scheduler
from vc4rt.api.buffer import BufferData
from vc4rt.api.device import Device
from vc4rt.api.launch import Sizes
from vc4rt.api.program import Source
from vc4rt.constants import MemFlags, MigrationFlags, QueueProperties, Status
from vc4rt.core.checks import Array, HostData, MapMode
from vc4rt.core.pixels import Format
from vc4rt.errors import Error
from vc4rt.images import AddressingMode, FilterMode, ImageType

class Context(vc4rt.Context):
    def create_queue(
        self,
        properties: QueueProperties | int = ...,
        *,
        profiling: bool = ...,
        out_of_order: bool = ...,
        max_pending: int = ...,
    ) -> Queue: ...
    def create_buffer(
        self,
        data: BufferData,
        flags: MemFlags | int = ...,
        *,
        dtype: Any = ...,
        timeout: float = ...,
    ) -> Buffer: ...
    def create_pool(
        self,
        data: BufferData,
        flags: MemFlags | int = ...,
        *,
        count: int,
        dtype: Any = ...,
        timeout: float = ...,
    ) -> Pool: ...
    def create_image(
        self,
        data: HostData | Sequence[int] | int,
        flags: MemFlags | int = ...,
        *,
        format: Format | None = ...,
        type: ImageType | str | None = ...,
        dtype: Any = ...,
        buffer: Buffer | None = ...,
        timeout: float = ...,
    ) -> Image: ...
    def create_sampler(
        self,
        normalized: bool | int | None = ...,
        addressing: AddressingMode | int | str = ...,
        filter: FilterMode | int | str = ...,
    ) -> Sampler: ...
    def create_user_event(self) -> UserEvent: ...
    def open_scope(self) -> AbstractContextManager[Scope]: ...
    def build(
        self,
        source: Source,
        options: str = ...,
        *,
        name: str = ...,
        headers: Mapping[str, Source | Program] | None = ...,
    ) -> Program: ...
    def load(self, binary: bytes, options: str = ...) -> Program: ...
    def compile(
        self,
        source: Source,
        options: str = ...,
        *,
        name: str = ...,
        headers: Mapping[str, Source | Program] | None = ...,
    ) -> Program: ...
    def link(
        self,
        programs: Iterable[Program],
        options: str = ...,
        *,
        callback: Callable[[Program], object] | None = ...,
    ) -> Program: ...
    def create_program(self, source: Source, *, name: str = ...) -> Program: ...
    def create_program_with_il(self, il: Source) -> Program: ...
    def create_program_with_binary(self, binary: bytes) -> Program: ...
    def wait_released(self) -> None: ...
    def close(self) -> None: ...

class Event(vc4rt.Event):
    context: Context
    queue: Queue | None
    def wait(self) -> None: ...
    def __iter__(self) -> Iterator[Status]: ...
    def add_callback(
        self, callback: Callable[[Event, int], object], status: Status | int = ...
    ) -> None: ...

class Kernel(vc4rt.Kernel):
    context: Context
    program: Program

class Pool(vc4rt.Pool):
    context: Context
    def acquire(self, *, timeout: float | None = ...) -> Buffer: ...

class Program(vc4rt.Program):
    context: Context
    def kernel(self, name: str) -> Kernel: ...
    def kernels(self) -> list[Kernel]: ...
    def build(
        self,
        options: str = ...,
        *,
        headers: Mapping[str, Source | Program] | None = ...,
        callback: Callable[[Program], object] | None = ...,
    ) -> None: ...
    def compile(
        self,
        options: str = ...,
        *,
        headers: Mapping[str, Source | Program] | None = ...,
        callback: Callable[[Program], object] | None = ...,
    ) -> None: ...

class Sampler(vc4rt.Sampler):
    context: Context

class Scope(vc4rt.Scope):
    context: Context

class Buffer(vc4rt.Buffer):
    context: Context
    parent: Buffer | None
    def create_sub_buffer(self, offset: int, size: int, flags: MemFlags | int = ...) -> Buffer: ...

class Image(vc4rt.Image):
    context: Context
    parent: Buffer | None

class UserEvent(Event, vc4rt.UserEvent): ...

class Queue(vc4rt.Queue):
    def enqueue_read_image(
        self,
        image: Image,
        out: HostData | None = ...,
        *,
        origin: Sequence[int] = ...,
        region: Sequence[int] | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_write_image(
        self,
        image: Image,
        data: HostData,
        *,
        origin: Sequence[int] = ...,
        region: Sequence[int] | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_fill_image(
        self,
        image: Image,
        color: Sequence[float] | Array | float,
        *,
        origin: Sequence[int] = ...,
        region: Sequence[int] | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_copy_image(
        self,
        source: Image,
        target: Image,
        *,
        source_origin: Sequence[int] = ...,
        target_origin: Sequence[int] = ...,
        region: Sequence[int] | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_copy_image_to_buffer(
        self,
        source: Image,
        target: Buffer,
        *,
        origin: Sequence[int] = ...,
        region: Sequence[int] | None = ...,
        offset: int = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_copy_buffer_to_image(
        self,
        source: Buffer,
        target: Image,
        *,
        offset: int = ...,
        origin: Sequence[int] = ...,
        region: Sequence[int] | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_map_image(
        self,
        image: Image,
        flags: MapMode = ...,
        *,
        origin: Sequence[int] = ...,
        region: Sequence[int] | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    context: Context
    def finish(self) -> None: ...
    def run(
        self,
        kernel: Kernel,
        args: Sequence[Any] | None = ...,
        global_size: Sizes = ...,
        local_size: Sizes | None = ...,
        *,
        global_offset: Sizes | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def read(
        self,
        buffer: Buffer | Image,
        out: HostData | None = ...,
        *,
        offset: int = ...,
        size: int | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Array: ...
    def write(
        self,
        buffer: Buffer | Image,
        data: HostData,
        *,
        offset: int = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> None: ...
    def map(
        self,
        buffer: Buffer | Image,
        flags: MapMode = ...,
        *,
        offset: int = ...,
        size: int | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> AbstractContextManager[Array]: ...
    def enqueue_kernel(
        self,
        kernel: Kernel,
        args: Sequence[Any] | None = ...,
        global_size: Sizes = ...,
        local_size: Sizes | None = ...,
        *,
        global_offset: Sizes | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_task(
        self,
        kernel: Kernel,
        args: Sequence[Any] | None = ...,
        *,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_qpu_code(
        self,
        code: bytes,
        uniforms: Iterable[Iterable[int]],
        buffers: Iterable[Buffer] = ...,
        *,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_read(
        self,
        buffer: Buffer,
        out: HostData | None = ...,
        *,
        offset: int = ...,
        size: int | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_write(
        self,
        buffer: Buffer,
        data: HostData,
        *,
        offset: int = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_fill(
        self,
        buffer: Buffer,
        pattern: HostData | float,
        *,
        offset: int = ...,
        size: int | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_copy(
        self,
        source: Buffer,
        target: Buffer,
        *,
        source_offset: int = ...,
        target_offset: int = ...,
        size: int | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_read_rect(
        self,
        buffer: Buffer,
        out: HostData,
        *,
        region: Sequence[int],
        buffer_origin: Sequence[int] = ...,
        host_origin: Sequence[int] = ...,
        buffer_pitches: Sequence[int] = ...,
        host_pitches: Sequence[int] = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_write_rect(
        self,
        buffer: Buffer,
        data: HostData,
        *,
        region: Sequence[int],
        buffer_origin: Sequence[int] = ...,
        host_origin: Sequence[int] = ...,
        buffer_pitches: Sequence[int] = ...,
        host_pitches: Sequence[int] = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_copy_rect(
        self,
        source: Buffer,
        target: Buffer,
        *,
        region: Sequence[int],
        source_origin: Sequence[int] = ...,
        target_origin: Sequence[int] = ...,
        source_pitches: Sequence[int] = ...,
        target_pitches: Sequence[int] = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_map(
        self,
        buffer: Buffer,
        flags: MapMode = ...,
        *,
        offset: int = ...,
        size: int | None = ...,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_unmap(
        self,
        buffer: Buffer | Image,
        array: Array | int,
        *,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_migrate(
        self,
        buffers: Iterable[Buffer | Image],
        flags: MigrationFlags | int = ...,
        *,
        wait_for: Iterable[Event] | None = ...,
        timeout: float | None = ...,
    ) -> Event: ...
    def enqueue_marker(
        self, wait_for: Iterable[Event] | None = ..., *, timeout: float | None = ...
    ) -> Event: ...
    def enqueue_barrier(
        self, wait_for: Iterable[Event] | None = ..., *, timeout: float | None = ...
    ) -> Event: ...

def open_context(
    backend: str | object | None = ...,
    *,
    plugins: Iterable[str | object] = ...,
    profile: str | None = ...,
    device: Device | None = ...,
    kernel_timeout: float | None = ...,
    governor: Governor | None = ...,
    on_error: Callable[[Error], object] | None = ...,
    check: bool | None = ...,
    scheduler: Scheduler | None = ...,
) -> Context: ...
def wait_for_events(events: Iterable[Event]) -> None: ...
