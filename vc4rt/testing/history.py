"""Watches one run: writes its timeline, builds its order of commands, and looks for races."""

from __future__ import annotations

from collections.abc import Callable

from vc4rt.actors.mailbox import HOST, Endpoint, Message
from vc4rt.actors.messages import Advance, Drain, End, Enqueue, Stop, Subscribe
from vc4rt.checking.order import Node, Order
from vc4rt.checking.races import RaceDetector
from vc4rt.constants import CommandType, Status
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.plugins.observations import CommandInfo, Deletion, ObjectInfo, Origin, Outcome
from vc4rt.testing.findings import Finding
from vc4rt.testing.tasks import ControlledTask, current_task
from vc4rt.testing.timeline import Timeline


class History:
    """An add-on for one run at a time. The scheduler also shows it each message that is sent."""

    def begin(self, timeline: Timeline, on_race: Callable[[Finding], None]) -> None:
        self.order = Order()
        self.waits: dict[ControlledTask, int | Drain] = {}  # for an event, or for a queue
        self.objects_made = 0
        self.has_callbacks = False
        self.scenario_returned = False
        self.stranded: tuple[Node, Node] | None = None  # a command, and the gate left unset
        self._running: dict[ControlledTask | None, Node] = {}  # by the task of its device
        self._timeline = timeline
        self._on_race = on_race
        self._races = RaceDetector()
        self._drained_queues: dict[ControlledTask, int] = {}
        self._flushed: set[int] = set()
        self._left_unset: dict[int, Error] = {}
        self._dropped: set[int] = set()

    @property
    def is_launching(self) -> bool:
        """Whether the command that this task's device started last is a kernel."""
        kernels = (CommandType.NDRANGE_KERNEL, CommandType.TASK)
        return (node := self._running.get(current_task())) is not None and node.info.type in kernels

    def awaited_by(self, task: ControlledTask) -> Node | None:
        wait = self.waits.get(task)
        if isinstance(wait, Drain):
            return self.order.oldest_pending(self._drained_queues[task], wait.before)
        return None if wait is None else self.order.nodes[wait]

    def first_pending(self) -> Node | None:
        nodes = self.order.nodes.values()
        return next((n for n in nodes if not n.ended and n.info.queue is not None), None)

    def was_flushed(self, node: Node) -> bool:
        return node.info.id in self._flushed

    def sent(self, sender: Endpoint, receiver: Endpoint, message: Message) -> None:
        if type(message) is Advance:
            if message.status == Status.RUNNING:
                node = self._running[current_task()] = self.order.nodes[receiver.id]
                self._add("device", "start", node, f"starts {node}")
        elif sender is not HOST:
            pass
        elif type(message) is Enqueue:
            self._flushed.add(message.command.event.id)
        elif type(message) is End:
            self.order.set_by_host(receiver.id)
            if message.error and self.scenario_returned:
                self._left_unset[receiver.id] = message.error
            node = self.order.nodes[receiver.id]
            self._add_by_host("set", node, f"{'fails' if message.error else 'sets'} {node}")
        elif type(message) is Stop:
            node = self.order.nodes[message.command.event.id]
            self._add_by_host("stop", node, f"stops {node}")
        elif type(message) is Subscribe and message.subscriber.kind == "callback":
            self.has_callbacks = True
        elif type(message) is Subscribe and (task := current_task()):
            if message.subscriber.kind == "waiter":
                self.waits[task] = receiver.id
        elif type(message) is Drain and (task := current_task()):
            self.waits[task], self._drained_queues[task] = message, receiver.id

    @hookimpl
    def vc4rt_object_created(self) -> None:
        self.objects_made += 1

    @hookimpl
    def vc4rt_object_deleted(self, info: ObjectInfo, cause: Deletion) -> None:
        if cause == "dropped" and info.id in self._left_unset:
            self._dropped.add(info.id)

    @hookimpl
    def vc4rt_command_enqueued(self, command: CommandInfo) -> None:
        node = self.order.add(command)
        self._races.enqueued(node)
        text = f"enqueues {node} on queue {command.queue}" if command.queue else f"makes {node}"
        if command.wait_for:
            text += f" after {', '.join(map(str, command.wait_for))}"
        facts: list[str | int] = [command.id, command.label, command.queue or 0, *command.wait_for]
        self._timeline.add(
            self._host(), "enqueue", *facts, text=text, origin=command.origin, event=command.id
        )

    @hookimpl
    def vc4rt_races_waived(self, allocation: int) -> None:
        self._races.waive(allocation)

    @hookimpl
    def vc4rt_command_cancelled(self, event: int) -> None:
        self.order.host_cancelled(event)

    @hookimpl
    def vc4rt_command_ended(self, command: CommandInfo, outcome: Outcome) -> None:
        node = self.order.end(command.id)
        if command.queue is None:
            return
        if error := outcome.error:
            code = error.code.name if isinstance(error.code, ErrorCode) else error.code
            self._add(f"queue {command.queue}", "fail", node, f"{node} fails with {code}")
            for gate in self._dropped.intersection(command.wait_for):
                if error.__cause__ is self._left_unset[gate]:
                    self.stranded = self.stranded or (node, self.order.nodes[gate])
        else:
            self._add(f"queue {command.queue}", "complete", node, f"{node} is complete")
        if outcome.times and (race := self._races.ran(node, outcome.counters)):
            self._on_race(Finding("race", *race))

    @hookimpl
    def vc4rt_waited(self, event: int | None, queue: int | None, before: int) -> None:
        if event is not None:
            self.order.host_waited(event)
            self._add_by_host("wait", self.order.nodes[event], f"has waited for event {event}")
        elif queue is not None:
            self.order.host_finished(queue, before)
            text = f"has finished queue {queue}"
            self._timeline.add(self._host(), "finish", queue, text=text, origin=self._line())

    def _host(self) -> str:
        return task.title if (task := current_task()) else "runtime"

    def _line(self) -> Origin | None:
        return task.current_line() if (task := current_task()) else None

    def _add(self, who: str, fact: str, node: Node, text: str) -> None:
        self._timeline.add(who, fact, node.info.id, text=text, event=node.info.id)

    def _add_by_host(self, fact: str, node: Node, text: str) -> None:
        origin, event = self._line(), node.info.id
        self._timeline.add(self._host(), fact, event, text=text, origin=origin, event=event)
