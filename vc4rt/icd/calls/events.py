"""Events, and the calls that wait."""

from __future__ import annotations

from vc4rt import Context, Event, Queue, UserEvent, wait_for_events
from vc4rt.errors import DeviceLostError, Error, ErrorCode
from vc4rt.icd import callbacks
from vc4rt.icd.calls.registry import Result, answers
from vc4rt.icd.parameters import List
from vc4rt.icd.state import State


@answers("clCreateUserEvent")
def create_user_event(state: State, context: Context) -> int:
    return state.handles.own(context.create_user_event())


@answers("clSetUserEventStatus")
def set_status(state: State, event: Event, status: int) -> None:
    if not isinstance(event, UserEvent):
        raise Error(ErrorCode.INVALID_EVENT, f"{event} is no user event")
    event.set_status(status)


@answers("clSetEventCallback")
def add_callback(state: State, event: Event, status: int, notify: int, data: int) -> None:
    callback, handle = callbacks.function(callbacks.ABOUT_EVENT, notify), state.handles.of(event)
    event.add_callback(
        lambda _, reached: state.callbacks.in_turn(callback, handle, reached, data), status
    )


@answers("clWaitForEvents")
def wait(state: State, listed: List) -> Result:
    return wait_for_events(listed.objects(Event, "event_list", required=True))


@answers("clFlush")
def flush(state: State, queue: Queue) -> None:
    queue.flush()


@answers("clFinish")
async def finish(state: State, queue: Queue) -> None:
    """A command's failure is its event's to tell, unless nothing can run any more."""
    queue.flush()  # refuses a released queue
    try:
        await queue.finish()
    except DeviceLostError:
        raise
    except Error:
        pass
