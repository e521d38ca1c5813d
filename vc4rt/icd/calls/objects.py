"""The calls that every kind of object has: retain, release and its queries."""

from __future__ import annotations

from vc4rt import Buffer, Context, Device, Event, Image, Kernel, Program, Queue, Sampler, queries
from vc4rt.errors import Error
from vc4rt.icd.callbacks import Bound
from vc4rt.icd.calls.registry import Result, answers
from vc4rt.icd.parameters import Query
from vc4rt.icd.state import State

Counted = Context | Queue | Buffer | Image | Sampler | Program | Kernel | Event
_NAMES = ("Context", "CommandQueue", "MemObject", "Sampler", "Program", "Kernel", "Event")


@answers(*(f"clRetain{name}" for name in _NAMES))
def retain(state: State, subject: Counted) -> None:
    subject.retain()
    state.handles.own(subject)


@answers(*(f"clRelease{name}" for name in _NAMES))
def release(state: State, subject: Counted) -> Result:
    """If this deletes a buffer or a context, return only once all is given back."""
    destructors = state.callbacks.destructors = []
    try:
        subject.release()
    finally:
        state.callbacks.destructors = None
    if subject.reference_count:
        return None
    state.handles.disown(subject)
    context = subject if isinstance(subject, Context) else subject.context
    if destructors or not context.reference_count:
        return _finish_release(state, destructors, context)
    return None


async def _finish_release(state: State, destructors: list[Bound], context: Context) -> None:
    await state.callbacks.now(destructors)
    try:
        context.get_info("REFERENCE_COUNT")
    except Error:  # it has been deleted
        if opened := state.contexts.get(context):
            await opened.closed.wait()


def _answer_queries(name: str, table: queries.Table) -> None:
    @answers(name)
    def get_info(state: State, subject: Counted, query: Query) -> None:
        query.answer(table, subject.get_info(query.name))


_answer_queries("clGetCommandQueueInfo", queries.QUEUE)
_answer_queries("clGetMemObjectInfo", queries.MEM)
_answer_queries("clGetSamplerInfo", queries.SAMPLER)
_answer_queries("clGetProgramInfo", queries.PROGRAM)
_answer_queries("clGetKernelInfo", queries.KERNEL)
_answer_queries("clGetEventInfo", queries.EVENT)


@answers("clGetProgramBuildInfo")
def get_build_info(state: State, program: Program, device: Device, query: Query) -> None:
    query.answer(queries.PROGRAM_BUILD, program.get_build_info(query.name))


@answers("clGetKernelWorkGroupInfo")
def get_work_group_info(state: State, kernel: Kernel, device: int, query: Query) -> None:
    if device:  # null stands for the only one
        state.handles.find(device, Device)
    query.answer(queries.KERNEL_WORK_GROUP, kernel.get_work_group_info(query.name))


@answers("clGetEventProfilingInfo")
def get_profiling_info(state: State, event: Event, query: Query) -> None:
    query.answer(queries.PROFILING, event.get_profiling_info(query.name))
