"""Runs commands one slice at a time, giving each queue a turn."""

from __future__ import annotations

import math
import sys
from collections import OrderedDict
from functools import partial

import trio

from vc4rt import log
from vc4rt.actors.command import Command
from vc4rt.actors.governor import Governor, is_too_hot
from vc4rt.actors.mailbox import Actor, Message
from vc4rt.actors.messages import Advance, End, Halt, Resume, Run, Stop
from vc4rt.actors.system import System
from vc4rt.constants import Status
from vc4rt.errors import DeadlineError, DeviceLostError, Error, ErrorCode, backend_error
from vc4rt.plugins.contracts import Job
from vc4rt.plugins.sensors import read_temperature

_SUBMITTED, _RUNNING, _COMPLETED = Advance(Status.SUBMITTED), Advance(Status.RUNNING), End(None)


class DeviceActor(Actor):
    """Each queue has a list of commands that are ready. Only the first of a list has a job."""

    kind = "device"

    def __init__(self, system: System, governor: Governor | None) -> None:
        super().__init__(system, 0)
        self._system = system
        system.device = self
        self.busy = 0  # nanoseconds
        self._hot = False
        self._governor = governor
        self._next_reading = -math.inf
        self._ready: OrderedDict[int, OrderedDict[Command, None]] = OrderedDict()
        self._jobs: dict[Command, Job] = {}
        self._deferred: set[Command] = set()  # their jobs wait for something off the device
        self._last_queue = 0

    @property
    def throttled(self) -> bool:
        return self._hot and bool(self._ready)  # an idle device takes no readings

    def receive(self, message: Message) -> None:
        if type(message) is Run:
            command = message.command
            if self.done:
                return  # its event has been told
            if self._ready or self._governor:  # else it starts at once, and RUNNING says both
                self._system.send(self, command.event, _SUBMITTED)
            if (ready := self._ready.get(command.queue)) is None:
                ready = self._ready[command.queue] = OrderedDict()
            ready[command] = None
        elif type(message) is Stop:
            if message.command in self._ready.get(message.command.queue, ()):
                self._end(message.command, message.command.stop)
        elif type(message) is Resume:
            self._deferred.discard(message.command)
        elif type(message) is Halt:
            self._halt(message.error)

    async def _work(self) -> list[Message]:
        if not self._ready or self._system.lost:  # after a loss, nothing more may start
            return await self.wait()
        try:
            if command := self._choose():
                await self._run_slice(command)
                if self._ready:
                    await trio.lowlevel.checkpoint()
            else:
                with trio.move_on_at(self._next_reading if self._governor else math.inf):
                    await self.wait()
        except Exception as cause:
            self._crashed(cause)
        return self._messages

    def _choose(self) -> Command | None:
        """The queue that ran last goes to the back only now, behind what came during its slice."""
        if self._last_queue in self._ready:
            self._ready.move_to_end(self._last_queue)
        for queue, ready in self._ready.items():
            command = next(iter(ready))
            held = command.is_launch and self._governor and self._too_hot(self._governor)
            if not held and command not in self._deferred:
                self._last_queue = queue
                return command
        return None

    def _too_hot(self, governor: Governor) -> bool:
        if (now := trio.current_time()) >= self._next_reading:
            self._next_reading = now + governor.interval
            temperature = read_temperature(self._system.hook)
            if is_too_hot(governor, temperature, self._hot) != self._hot:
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
                if command not in self._jobs and not self._start(command):
                    command.started_at = None
                    return
            ended = await system.scheduler.advance(self._jobs[command], first)
        except Exception as cause:
            error = backend_error(cause, str(command))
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

    def _start(self, command: Command) -> bool:
        """Make the job, and return whether it can run now. Waiting takes none of its time."""
        self._system.send(self, command.event, _RUNNING)
        assert command.work is not None
        job = self._jobs[command] = command.work()
        if (pending := getattr(job, "pending", None)) is None:
            return True
        resume = partial(self._system.send, self, self, Resume(command))
        if deferred := self._system.scheduler.defer(pending, resume):
            self._deferred.add(command)
        return not deferred

    def _end(self, command: Command, error: Error | None) -> None:
        ready = self._ready[command.queue]
        del ready[command]
        self._deferred.discard(command)
        if not ready:
            del self._ready[command.queue]
        if job := self._jobs.pop(command, None):
            try:
                _close(job, command)
            except Exception as cause:
                error = error or backend_error(cause, str(command))
        if command.output:
            self._system.notify(_print, text=command.output)
        command.ended_at = self._system.now()
        self._system.send(self, command.event, End(error) if error else _COMPLETED)
        if isinstance(error, DeviceLostError):
            self._system.lose(self, error)

    def _halt(self, error: Error) -> None:
        self.done = True
        for command in list(self._jobs):
            self._end(command, error)
        self._ready.clear()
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
