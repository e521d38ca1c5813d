"""Runs commands one slice at a time, giving each queue a turn."""

from __future__ import annotations

import math
import sys
from collections import OrderedDict
from typing import TYPE_CHECKING

import trio

from vc4rt import log
from vc4rt.actors.command import Command
from vc4rt.actors.governor import Governor
from vc4rt.actors.mailbox import Actor
from vc4rt.actors.messages import Advance, End, Halt, Message, Run, Stop
from vc4rt.constants import Status
from vc4rt.errors import DeadlineError, DeviceLostError, Error, ErrorCode
from vc4rt.plugins.contracts import Job

if TYPE_CHECKING:
    from vc4rt.actors.system import System

_SUBMITTED, _RUNNING, _COMPLETED = Advance(Status.SUBMITTED), Advance(Status.RUNNING), End(None)


class DeviceActor(Actor):
    """Each queue has a *lane* of commands that are ready. Only the first of a lane has a job."""

    kind = "device"

    def __init__(self, system: System, governor: Governor | None) -> None:
        super().__init__(system, 0)
        self.busy = 0  # nanoseconds
        self._hot = False
        self._governor = governor
        self._next_reading = -math.inf
        self._lanes: OrderedDict[int, OrderedDict[Command, None]] = OrderedDict()
        self._jobs: dict[Command, Job] = {}
        self._last_lane = 0

    @property
    def throttled(self) -> bool:
        return self._hot and bool(self._lanes)  # an idle device takes no readings

    def receive(self, message: Message) -> None:
        if type(message) is Run:
            command = message.command
            if self.done:
                return  # its event has been told
            if self._lanes or self._governor:  # else it starts at once, and RUNNING says both
                self._system.send(self, command.event, _SUBMITTED)
            if (lane := self._lanes.get(command.queue)) is None:
                lane = self._lanes[command.queue] = OrderedDict()
            lane[command] = None
        elif type(message) is Stop:
            if message.command in self._lanes.get(message.command.queue, ()):
                self._end(message.command, message.command.stop)
        elif type(message) is Halt:
            self._halt(message.error)

    async def _work(self) -> list[Message]:
        if not self._lanes:
            return await self.wait()
        try:
            if command := self._choose():
                await self._run_slice(command)
                if self._lanes:
                    await trio.lowlevel.checkpoint()
            else:
                with trio.move_on_at(self._next_reading):
                    await self.wait()
        except Exception as cause:
            self._crashed(cause)
        return self._messages

    def _choose(self) -> Command | None:
        """The lane that ran last goes to the back only now, behind what came during its slice."""
        if self._last_lane in self._lanes:
            self._lanes.move_to_end(self._last_lane)
        for queue, lane in self._lanes.items():
            command = next(iter(lane))
            if not (command.is_launch and self._governor and self._too_hot(self._governor)):
                self._last_lane = queue
                return command
        return None

    def _too_hot(self, governor: Governor) -> bool:
        if (now := trio.current_time()) >= self._next_reading:
            self._next_reading = now + governor.interval
            temperature = self._system.temperature()
            if governor._holds(temperature, self._hot) != self._hot:
                self._hot = not self._hot
                event = "launches_held" if self._hot else "launches_resumed"
                log.info(event, context=self._system.id, temperature=temperature)
        return self._hot

    async def _run_slice(self, command: Command) -> None:
        if command.stop:
            self._end(command, command.stop)
            return
        system = self._system
        began = system.now()
        ended, error = True, None
        try:
            if first := command.started_at is None:
                command.started_at = began
                system.send(self, command.event, _RUNNING)
                assert command.work is not None
                self._jobs[command] = command.work()
            ended = await system.scheduler.advance(self._jobs[command], first)
        except Exception as cause:
            error = _as_error(cause, command)
        elapsed = system.now() - began
        self.busy += elapsed
        command.spent += elapsed
        if command.is_launch and system.watches_slices:
            system.notify(system.hook.vc4rt_slice_ended, seconds=elapsed / 1e9)
        if ended:
            self._end(command, error)
        elif command.time_limit is not None and command.spent > command.time_limit * 1e9:
            message = f"{command} was stopped at the kernel_timeout of {command.time_limit:g} s"
            self._end(command, DeadlineError(ErrorCode.OUT_OF_RESOURCES, message))

    def _end(self, command: Command, error: Error | None) -> None:
        lane = self._lanes[command.queue]
        del lane[command]
        if not lane:
            del self._lanes[command.queue]
        if job := self._jobs.pop(command, None):
            try:
                _close(job, command)
            except Exception as cause:
                error = error or _as_error(cause, command)
        if command.output:
            self._system.notify(_print, text=command.output)
        command.ended_at = self._system.now()
        self._system.send(self, command.event, End(error) if error else _COMPLETED)
        if isinstance(error, DeviceLostError):
            self._system.lose(error)

    def _halt(self, error: Error) -> None:
        self.done = True
        for command in list(self._jobs):
            self._end(command, error)
        self._lanes.clear()
        for event in list(self._system.unfinished.values()):
            self._system.send(self, event, End(error))


def _close(job: Job, command: Command) -> None:
    try:
        if command.is_launch:
            command.counters, command.output = job.counters, job.output
    finally:
        job.close()


def _print(text: str) -> None:
    print(text, end="", file=sys.stdout, flush=True)


def _as_error(cause: Exception, command: Command) -> Error:
    if isinstance(cause, Error):
        return cause.with_traceback(None)  # its frames would keep the job's memory
    out_of_memory = isinstance(cause, MemoryError)
    code = ErrorCode.OUT_OF_HOST_MEMORY if out_of_memory else ErrorCode.OUT_OF_RESOURCES
    error = Error(code, f"{command} failed in the backend: {cause!r}")
    error.__cause__ = cause
    return error
