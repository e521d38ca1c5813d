# What type checkers see: the trio classes, with each member that waits or gives a handle restated.
# Parameters are borrowed from the trio method. A test holds this list complete.
# mypy: disable-error-code="assignment, override"

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar

import vc4rt
import vc4rt.api.context  # so that a checker knows its decorated functions before this file
import vc4rt.api.queue
from vc4rt.constants import MemFlags, Status
from vc4rt.core.checks import Array

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Original: TypeAlias = Callable[Concatenate[Any, _P], _T]

class _Method(Generic[_P, _T]):
    def __get__(self, instance: object, owner: type) -> Callable[_P, _T]: ...

def _blocks(method: _Original[_P, Awaitable[_T]]) -> _Method[_P, _T]: ...
def _gives(result: type[_T], method: _Original[_P, object]) -> _Method[_P, _T]: ...
def _maps(method: _Original[_P, object]) -> _Method[_P, AbstractContextManager[Array]]: ...
def _function(result: _T, function: Callable[_P, object]) -> Callable[_P, _T]: ...

class Buffer(vc4rt.Buffer):
    context: Context
    parent: Buffer | None
    def create_sub_buffer(self, offset: int, size: int, flags: MemFlags | int = 0) -> Buffer: ...
    def add_destructor_callback(self, callback: Callable[[Buffer], object]) -> None: ...

class Image(vc4rt.Image):
    context: Context
    parent: Buffer | None

class Sampler(vc4rt.Sampler):
    context: Context

class Kernel(vc4rt.Kernel):
    context: Context
    program: Program

class Program(vc4rt.Program):
    context: Context
    build = _blocks(vc4rt.Program.build)
    compile = _blocks(vc4rt.Program.compile)
    kernel = _gives(Kernel, vc4rt.Program.kernel)
    kernels = _gives(list[Kernel], vc4rt.Program.kernels)

class Event(vc4rt.Event):
    context: Context
    queue: Queue | None
    wait = _blocks(vc4rt.Event.wait)
    def __iter__(self) -> Iterator[Status]: ...
    def add_callback(
        self, callback: Callable[[Event, int], object], status: Status | int = ...
    ) -> None: ...

class UserEvent(Event, vc4rt.UserEvent): ...

class Queue(vc4rt.Queue):
    context: Context
    finish = _blocks(vc4rt.Queue.finish)
    read = _blocks(vc4rt.Queue.read)
    write = _blocks(vc4rt.Queue.write)
    map = _maps(vc4rt.Queue.map)
    run = _gives(Event, vc4rt.Queue.run)
    enqueue_barrier = _gives(Event, vc4rt.Queue.enqueue_barrier)
    enqueue_copy = _gives(Event, vc4rt.Queue.enqueue_copy)
    enqueue_copy_buffer_to_image = _gives(Event, vc4rt.Queue.enqueue_copy_buffer_to_image)
    enqueue_copy_image = _gives(Event, vc4rt.Queue.enqueue_copy_image)
    enqueue_copy_image_to_buffer = _gives(Event, vc4rt.Queue.enqueue_copy_image_to_buffer)
    enqueue_copy_rect = _gives(Event, vc4rt.Queue.enqueue_copy_rect)
    enqueue_fill = _gives(Event, vc4rt.Queue.enqueue_fill)
    enqueue_fill_image = _gives(Event, vc4rt.Queue.enqueue_fill_image)
    enqueue_kernel = _gives(Event, vc4rt.Queue.enqueue_kernel)
    enqueue_map = _gives(Event, vc4rt.Queue.enqueue_map)
    enqueue_map_image = _gives(Event, vc4rt.Queue.enqueue_map_image)
    enqueue_marker = _gives(Event, vc4rt.Queue.enqueue_marker)
    enqueue_migrate = _gives(Event, vc4rt.Queue.enqueue_migrate)
    enqueue_qpu_code = _gives(Event, vc4rt.Queue.enqueue_qpu_code)
    enqueue_read = _gives(Event, vc4rt.Queue.enqueue_read)
    enqueue_read_image = _gives(Event, vc4rt.Queue.enqueue_read_image)
    enqueue_read_rect = _gives(Event, vc4rt.Queue.enqueue_read_rect)
    enqueue_task = _gives(Event, vc4rt.Queue.enqueue_task)
    enqueue_unmap = _gives(Event, vc4rt.Queue.enqueue_unmap)
    enqueue_write = _gives(Event, vc4rt.Queue.enqueue_write)
    enqueue_write_image = _gives(Event, vc4rt.Queue.enqueue_write_image)
    enqueue_write_rect = _gives(Event, vc4rt.Queue.enqueue_write_rect)

class Context(vc4rt.Context):
    build = _gives(Program, vc4rt.Context.build)
    compile = _gives(Program, vc4rt.Context.compile)
    create_buffer = _gives(Buffer, vc4rt.Context.create_buffer)
    create_image = _gives(Image, vc4rt.Context.create_image)
    create_program = _gives(Program, vc4rt.Context.create_program)
    create_program_with_binary = _gives(Program, vc4rt.Context.create_program_with_binary)
    create_program_with_il = _gives(Program, vc4rt.Context.create_program_with_il)
    create_queue = _gives(Queue, vc4rt.Context.create_queue)
    create_sampler = _gives(Sampler, vc4rt.Context.create_sampler)
    create_user_event = _gives(UserEvent, vc4rt.Context.create_user_event)
    link = _gives(Program, vc4rt.Context.link)
    load = _gives(Program, vc4rt.Context.load)
    wait_released = _blocks(vc4rt.Context.wait_released)
    def close(self) -> None: ...

_context: Context
open_context = _function(_context, vc4rt.open_context)
wait_for_events = _function(None, vc4rt.wait_for_events)
