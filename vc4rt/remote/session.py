"""Answers one client's requests, in order, by calling the backend's hooks."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

import numpy as np

from vc4rt import profiles
from vc4rt.errors import Error, ErrorCode, backend_error
from vc4rt.plugins.contracts import (
    BuildRequest,
    BuiltProgram,
    Bytes,
    CodeLaunch,
    Job,
    KernelLaunch,
    Memory,
    ProgramInput,
    Span,
)
from vc4rt.plugins.observations import Box
from vc4rt.qpu import binary
from vc4rt.remote import values
from vc4rt.remote.checks import check_launch, checked_box
from vc4rt.remote.connection import Connection
from vc4rt.remote.frames import ProtocolError
from vc4rt.remote.holdings import Holdings, OpenDevice
from vc4rt.remote.shared import SharedBackend
from vc4rt.remote.values import are_counts, require
from vc4rt.signature import BinaryType

_SLICE_SECONDS = 0.01
_MOST_BUILDS = 256  # at once

Answer = tuple[object, bytes | memoryview]  # a result and a payload
Work = Callable[[], Answer]
_DONE: Answer = None, b""


@dataclass(slots=True)
class _Launch:
    job: Job
    began: float
    report_at: float = 0.0
    output: str = ""  # as last reported


@dataclass
class _Build:
    """It runs on a thread of its own, so that it holds up no launch and can be cancelled."""

    request: BuildRequest
    built: Future[BuiltProgram]

    def free(self) -> None:
        self.request.cancelled.set()
        if not self.built.exception():
            self.built.result().free()


class Session:
    """A fault in the backend fails one request. A fault in a request ends the session."""

    def __init__(self, connection: Connection, shared: SharedBackend) -> None:
        self._connection, self._shared, self._hook = connection, shared, shared.hook
        self._holdings = Holdings()
        self._placed = False  # the payload of the next request has gone straight to its memory
        self._build_slots = threading.Semaphore(_MOST_BUILDS)

    def run(self) -> None:
        """Raise EOFError or OSError once the client has gone, and leave nothing of it behind."""
        try:
            while True:
                self._answer(*self._connection.receive(self._place))
        finally:
            self._holdings.free_all()

    def _answer(self, message: Any, payload: memoryview) -> None:
        try:
            verb, tag, *arguments = message
            require(type(tag) is int and tag > 0, "a tag is not a positive integer")
            work = _REQUESTS[verb](self, tag, payload, *arguments)
        except (TypeError, ValueError, LookupError, AttributeError) as cause:
            raise ProtocolError(f"a request is malformed: {cause!r:.200}") from None
        except Error as error:
            self._connection.send(tag, error, None)
            return
        if work:
            self._reply(tag, verb, work)

    def _reply(self, tag: int, verb: str, work: Work) -> None:
        try:
            self._connection.send(tag, None, *work())
        except _LaunchFailedError as failure:
            self._connection.send(tag, *failure.args)
        except Exception as cause:
            self._connection.send(tag, backend_error(cause, f"the request {verb}"), None)

    # Each request is checked at once, and returns the work that gives its reply.

    def _ping(self, tag: int, _: memoryview) -> Work:
        return lambda: _DONE

    def _describe(self, tag: int, _: memoryview, name: str) -> Work:
        profile, videocore = profiles.PROFILES[name], self._shared.videocore
        if videocore:
            return lambda: ((astuple(videocore.chip()), None), b"")
        return lambda: ((None, dict(self._shared.describe(profile))), b"")

    def _diagnose(self, tag: int, _: memoryview) -> Work:
        return lambda: ([astuple(f) for each in self._hook.vc4rt_diagnose() for f in each], b"")

    def _open(self, tag: int, _: memoryview, name: str) -> Work:
        profile = profiles.PROFILES[name]
        self._holdings.check_new(tag)

        def work() -> Answer:
            limits = self._shared.describe(profile)
            opened = OpenDevice(self._hook.vc4rt_open_device(profile=profile), limits)
            self._holdings.add(tag, "device", opened, opened, opened.device.close)
            runs_code = bool(self._hook.vc4rt_launch_code.get_hookimpls())
            formats = (
                self._shared.image_formats(opened.device) if limits.get("IMAGE_SUPPORT") else ()
            )
            return (self._shared.videocore is not None, runs_code, formats), b""

        return work

    def _free(self, tag: int, _: memoryview) -> None:
        self._holdings.free(tag)

    # Memory

    def _allocate(self, tag: int, _: memoryview, device: int, size: int) -> Work:
        owner: OpenDevice = self._holdings.get(device, "device")
        require(are_counts((size,), 1), "a size is not positive")
        self._holdings.check_new(tag)

        def work() -> Answer:
            memory = self._shared.allocate(owner.device, size, owner.limits["GLOBAL_MEM_SIZE"])
            self._holdings.add(tag, "memory", memory, owner, partial(self._shared.free, memory))
            return memory.address, b""

        return work

    def _region(self, tag: int, fields: Any) -> tuple[Memory, Box]:
        memory: Memory = self._holdings.get(tag, "memory")
        return memory, checked_box(fields, memory)

    def _read(self, tag: int, _: memoryview, source: Any) -> Work:
        memory, box = self._region(*source)
        return lambda: (None, _gather(memory, box).data)

    def _place(self, message: Any, size: int) -> memoryview | None:
        with suppress(Exception):  # `_write` will find the same fault
            if message[0] == "write":
                memory, box = self._region(*message[2])
                if (view := memory.view()) is not None and size == box.width == box.size:
                    self._placed = True
                    return view[box.start : box.end].data
        return None

    def _write(self, tag: int, payload: memoryview, target: Any) -> Work:
        if self._placed:
            self._placed = False
            return lambda: _DONE
        memory, box = self._region(*target)
        require(len(payload) == box.size, "a write's payload does not fit its region")
        return lambda: _scatter(memory, box, np.frombuffer(payload, np.uint8))

    def _fill(self, tag: int, payload: memoryview, target: Any) -> Work:
        memory, box = self._region(*target)
        require(payload and box.size % len(payload) == 0, "a pattern does not fit its region")
        data = bytes(payload) * (box.size // len(payload))
        return lambda: _scatter(memory, box, np.frombuffer(data, np.uint8))

    def _copy(self, tag: int, _: memoryview, target: Any, source: Any) -> Work:
        (memory, box), (other, other_box) = self._region(*target), self._region(*source)
        require(box.size == other_box.size, "the regions of a copy differ in size")
        return lambda: _scatter(memory, box, _gather(other, other_box))

    # Programs

    def _identify(self, tag: int, payload: memoryview, device: int, form: Any) -> Work:
        owner: OpenDevice = self._holdings.get(device, "device")
        require(form in ("il", "binary"), "a form is unknown")
        program = ProgramInput(form, bytes(payload))
        return lambda: (self._hook.vc4rt_identify(device=owner.device, program=program), b"")

    def _build(self, tag: int, payload: memoryview, device: int, packed: Any) -> None:
        owner: OpenDevice = self._holdings.get(device, "device")
        build = _Build(values.unpack_build(packed, payload), Future())
        self._holdings.check_new(tag)

        def work() -> Answer:
            try:
                program = self._hook.vc4rt_build(device=owner.device, request=build.request)
                if program is None:
                    raise Error(ErrorCode.COMPILER_NOT_AVAILABLE, "the backend builds no programs")
                made = b"" if self._shared.videocore else program.binary
            except Exception as error:
                build.built.set_exception(error)
                raise
            finally:
                self._build_slots.release()
            build.built.set_result(program)
            kernels = [values.pack_signature(each) for each in program.kernels.values()]
            return (BinaryType(program.binary_type), program.log, kernels), made

        self._build_slots.acquire()
        threading.Thread(target=self._reply, args=(tag, "build", work), daemon=True).start()
        self._holdings.add(tag, "program", build, owner, build.free)

    def _specialise(self, tag: int, payload: memoryview, device: int) -> None:
        owner: OpenDevice = self._holdings.get(device, "device")
        try:
            self._holdings.check_new(tag)
            self._holdings.add(tag, "version", binary.load_version(bytes(payload)), owner)
        except Error as error:  # the launch that needs it is already on its way
            raise ProtocolError(error.message) from None

    # Launches

    def _launch(
        self, tag: int, _: memoryview, seconds: float, program: int, version: int, *rest: Any
    ) -> Work:
        holdings = self._holdings
        owner, uses = holdings.owner(program, "program"), [program]
        built = holdings.get(program, "program").built
        require(built.done() and not built.exception(), "a launch's program is not built")
        chosen: Any = built.result()
        kernel, packed, *sizes = rest
        if version:
            code = holdings.get(version, "version", owner)
            fits = code.kernel.signature.parameters == chosen.kernels[kernel].parameters
            require(fits, "a version does not fit its kernel")
            chosen = chosen.pinned(code)
        arguments = self._arguments(packed, owner, uses)
        launch = KernelLaunch(chosen, kernel, arguments, *sizes)
        check_launch(launch, owner.limits)
        return self._begin(tag, seconds, self._hook.vc4rt_launch, launch, owner, uses)

    def _launch_code(
        self, tag: int, code: memoryview, seconds: float, device: int, uniforms: Any, packed: Any
    ) -> Work:
        owner: OpenDevice = self._holdings.get(device, "device")
        uses: list[int] = []
        spans = tuple(a for a in self._arguments(packed, owner, uses) if isinstance(a, Span))
        require(code and len(code) % 8 == 0, "code is not a whole number of instructions")
        require(
            uniforms and all(are_counts(each, 0) for each in uniforms), "uniforms are malformed"
        )
        launch = CodeLaunch(bytes(code), uniforms, spans)
        return self._begin(tag, seconds, self._hook.vc4rt_launch_code, launch, owner, uses)

    def _advance(self, tag: int, _: memoryview, seconds: float) -> Work:
        return partial(self._run, tag, self._holdings.get(tag, "job"), _lease(seconds))

    def _arguments(self, packed: Any, owner: OpenDevice, uses: list[int]) -> tuple[Any, ...]:
        def memory_of(tag: int) -> Any:
            uses.append(tag)
            return self._holdings.get(tag, "memory", owner)

        return tuple([values.unpack_argument(each, memory_of) for each in packed])

    def _begin(
        self,
        tag: int,
        seconds: float,
        hook: Callable[..., Job],
        launch: object,
        owner: OpenDevice,
        uses: list[int],
    ) -> Work:
        seconds = _lease(seconds)
        self._holdings.check_new(tag)

        def work() -> Answer:
            job = hook(device=owner.device, launch=launch)
            running = _Launch(job, time.monotonic())
            self._holdings.add(tag, "job", running, owner, job.close, tuple(uses))
            return self._run(tag, running, seconds)

        return work

    def _run(self, tag: int, launch: _Launch, seconds: float) -> Answer:
        """Take turns until the launch ends, its time is up, or the client wants something else."""
        ended, pending = True, getattr(launch.job, "pending", None)
        try:
            if pending and wait([pending], _SLICE_SECONDS).not_done:
                ended = False
            while not pending or pending.done():
                ended, spent = self._shared.advance(launch.job, min(seconds, _SLICE_SECONDS))
                seconds -= spent
                if ended or seconds < _SLICE_SECONDS / 2 or self._connection.has_news:
                    break
            return (ended, _report(launch, ended)), b""
        except Exception as cause:
            ended, report = True, None
            with suppress(Exception):
                report = _report(launch, ended)
            raise _LaunchFailedError(backend_error(cause, "the launch"), (ended, report)) from None
        finally:
            if ended:
                self._holdings.free(tag)


class _LaunchFailedError(Exception):
    """Its arguments are the error, and what the launch had done by then."""


_REQUESTS: dict[str, Callable[..., Work | None]] = {
    "ping": Session._ping,
    "describe": Session._describe,
    "diagnose": Session._diagnose,
    "open": Session._open,
    "free": Session._free,
    "allocate": Session._allocate,
    "read": Session._read,
    "write": Session._write,
    "fill": Session._fill,
    "copy": Session._copy,
    "identify": Session._identify,
    "build": Session._build,
    "specialise": Session._specialise,
    "launch": Session._launch,
    "launch_code": Session._launch_code,
    "advance": Session._advance,
}


def _lease(seconds: float) -> float:
    require(seconds >= 0, "a launch's time is negative")
    return min(seconds, 1.0)


def _report(launch: _Launch, ended: bool) -> object:
    """Counters and output. A client that cancels cannot wait for them, so it also gets them early.

    That costs time, so it happens ever more seldom.
    """
    now = time.monotonic()
    if not ended and now < launch.report_at:
        return None
    launch.report_at = now + min((now - launch.began) / 2, 1.0)
    earlier, launch.output = launch.output, launch.job.output
    output = None if launch.output == earlier else launch.output
    return values.pack_counters(launch.job.counters), output


def _gather(memory: Memory, box: Box) -> Bytes:
    if (view := memory.view()) is not None and box.size == box.width:
        return view[box.start : box.end]
    data = np.empty(box.size, np.uint8)
    for start, row in zip(box.row_starts(), data.reshape(-1, box.width), strict=True):
        memory.read(start, row)
    return data


def _scatter(memory: Memory, box: Box, data: Bytes) -> Answer:
    for start, row in zip(box.row_starts(), data.reshape(-1, box.width), strict=True):
        memory.write(start, row)
    return _DONE
