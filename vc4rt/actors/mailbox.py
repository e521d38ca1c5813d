"""The channel that messages arrive on, and the task that reads one."""

from __future__ import annotations

from typing import Protocol

from trio import Nursery
from trio.lowlevel import (
    Abort,
    Task,
    current_task,
    enable_ki_protection,
    reschedule,
    wait_task_rescheduled,
)


class Message:
    __slots__ = ()


class Endpoint:
    """A sender or receiver. Its name is unique in its context, and the same on every run."""

    __slots__ = ("id",)
    kind = "host"

    def __init__(self, id: int) -> None:
        self.id = id

    @property
    def name(self) -> str:
        return f"{self.kind} {self.id}" if self.id else self.kind

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def deliver(self, message: Message) -> None:
        raise NotImplementedError


# All the user's tasks send as one, since the order of their calls has meaning.
HOST = Endpoint(0)


class Mailbox(Endpoint):
    """An unbounded channel with one reader: a third of the cost of trio's own."""

    __slots__ = ("_messages", "_reader")
    kind = "waiter"

    def __init__(self, id: int) -> None:
        self.id = id
        self._messages: list[Message] = []
        self._reader: Task | None = None

    def deliver(self, message: Message) -> None:
        self._messages.append(message)
        if (reader := self._reader) is not None:
            self._reader = None
            reschedule(reader)

    @enable_ki_protection
    async def wait(self) -> list[Message]:
        """Sleep until there are messages, and return them without taking them."""
        if not self._messages:
            self._reader = current_task()
            await wait_task_rescheduled(self._stop_waiting)
        return self._messages

    def _stop_waiting(self, _: object) -> Abort:
        self._reader = None
        return Abort.SUCCEEDED


class Supervisor(Protocol):
    """Runs the actors' tasks, and hears when one of them breaks."""

    nursery: Nursery

    def crash(self, actor: Endpoint, cause: Exception) -> None: ...


class Actor(Mailbox):
    """A mailbox with a task of its own, which lasts from the first message until `done`."""

    __slots__ = ("_has_task", "_supervisor", "done")

    def __init__(self, supervisor: Supervisor, id: int) -> None:
        self.id = id
        self._messages = []
        self._reader = None
        self._supervisor = supervisor
        self._has_task = False
        self.done = False

    @enable_ki_protection
    def deliver(self, message: Message) -> None:
        self._messages.append(message)
        if (reader := self._reader) is not None:
            self._reader = None
            reschedule(reader)
        elif self._has_task:
            pass
        elif self.done:
            self._read_messages()  # a late message: the final state answers it
        else:
            self._has_task = True
            self._supervisor.nursery.start_soon(self._run, name=self.kind)

    @enable_ki_protection  # Ctrl-C goes to the user's task, which then closes the context
    async def _run(self) -> None:
        self._read_messages()
        while self._messages or not self.done:
            await self._work()
            self._read_messages()
        self._has_task = False

    _work = Mailbox.wait  # what the task does between messages

    def _read_messages(self) -> None:
        messages, self._messages = self._messages, []
        for message in messages:
            try:
                self.receive(message)
            except Exception as cause:
                self._crashed(cause)

    def receive(self, message: Message) -> None:
        raise NotImplementedError

    def _crashed(self, cause: Exception) -> None:
        """Its state is in doubt, so fail everything rather than leave anyone waiting."""
        self._supervisor.crash(self, cause)
