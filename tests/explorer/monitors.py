"""Checks the rules of docs/reference/opencl.md on a run. It observes through the public hooks."""

from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

import vc4rt
from vc4rt import CommandType, Status, hookimpl

# What the calling task's next command means, in terms of a plain copy of the memory.
INTENT = ContextVar("intent", default=None)


@dataclass
class Intent:
    wait_for: tuple = ()
    holds: tuple = ()
    effect: object = None


@dataclass
class Seen:
    info: object
    intent: Intent
    excused: bool  # a wait may have reported a failure before it was enqueued
    earlier: list = field(default_factory=list)  # the commands of its queue
    outcome: object = None

    @property
    def error(self):
        return self.outcome and self.outcome.error


def rule(name, holds, subject=""):
    __tracebackhide__ = True
    if not holds:
        raise AssertionError(f"{name} is broken {subject}")


class Monitor:
    def __init__(self):
        self.contexts_checked = 0
        self.endings = set()
        self.vc4rt_context_opened()

    @hookimpl
    def vc4rt_context_opened(self):
        self.commands, self.events, self.statuses, self.deleted = {}, {}, {}, set()
        self.effects, self.memory, self.owed = [], {}, {}
        self.failure_met = False

    def owe(self, name):
        """Return a function that must be called exactly once before the context is gone."""
        key = object()
        self.owed[key] = name
        return lambda: rule(name, self.owed.pop(key, None), "by a second call")

    def sample(self):
        for id, handle in self.events.items():
            if (event := handle()) is not None and hasattr(event, "_actor"):
                before, now = self.statuses.get(id, Status.QUEUED), event.status
                rule("I-2", now == before or now < before > 0, id)
                self.statuses[id] = now

    @hookimpl
    def vc4rt_object_created(self, info):
        if info.type == "cl_event":
            self.events[info.id] = info.handle

    @hookimpl
    def vc4rt_command_enqueued(self, command):
        self.sample()
        intent = INTENT.get() or Intent()
        INTENT.set(None)
        start = Status.QUEUED if command.queue else Status.SUBMITTED
        rule("I-1", self.statuses[command.id] == start, command.id)
        rule("I-3", self.events[command.id]().reference_count == 1, command.id)
        earlier = [c for c in self.commands.values() if c.info.queue == command.queue]
        self.commands[command.id] = Seen(command, intent, self.failure_met, earlier)

    @hookimpl
    def vc4rt_command_ended(self, command, outcome):
        self.sample()
        seen = self.commands[command.id]
        rule("I-2", seen.outcome is None, command.id)
        seen.outcome = outcome
        self.endings.add(type(outcome.error).__name__)
        rule("no actor crashes", "crashed" not in str(outcome.error), outcome.error)
        if command.queue is None:
            return
        rule("I-27 or I-29", self.deleted.isdisjoint((command.queue, *seen.intent.holds)))
        waits = [self.commands[id] for id in seen.intent.wait_for]
        if outcome.error is None or outcome.times:
            self._check_turn(seen, waits)
        if outcome.error is None:
            rule("I-18", outcome.times and sorted(outcome.times) == list(outcome.times))
            if seen.intent.effect:
                self.effects.append((outcome.times.end, 0, seen.intent.effect))
        if isinstance(outcome.error, vc4rt.DependencyError):
            named = [self.commands[id] for id in command.wait_for]
            rule("O-1", any(c.error for c in named + seen.earlier), command.id)
            rule("O-1", not isinstance(outcome.error.__cause__, vc4rt.DependencyError))

    def _check_turn(self, seen, waits):
        info, times = seen.info, seen.outcome.times

        def is_over(other):
            theirs = other.outcome and other.outcome.times
            return other.outcome and not (theirs and times and theirs.end > times.start)

        rule("I-6", all(is_over(wait) and not wait.error for wait in waits), info.id)
        if info.in_order:
            rule("I-12", all(map(is_over, seen.earlier)), info.id)
        if info.type in (CommandType.MARKER, CommandType.BARRIER) and not waits:
            rule("I-14", all(map(is_over, seen.earlier)), info.id)
        fences = [c for c in seen.earlier if info.in_order or c.info.type == CommandType.BARRIER]
        rule("I-14", all(map(is_over, fences)), info.id)
        spreading = [c for c in fences if not isinstance(c.error, vc4rt.CommandCancelledError)]
        rule("O-3", seen.excused or not any(c.error for c in spreading), info.id)

    @hookimpl
    def vc4rt_waited(self, event, queue, before):
        self.sample()
        if event:
            covered = [self.commands[event]]
        else:
            covered = [
                c for id, c in self.commands.items() if c.info.queue == queue and id < before
            ]
        rule("I-9" if event else "I-16", all(c.outcome for c in covered), event or queue)
        self.failure_met |= any(c.error for c in covered)

    @hookimpl
    def vc4rt_object_deleted(self, info):
        rule("one deletion", info.id not in self.deleted, info.id)
        self.deleted.add(info.id)
        if (seen := self.commands.get(info.id)) and seen.info.queue:
            rule("I-26", seen.outcome, info.id)
        if info.type == "cl_context":
            self._check_end()

    def _check_end(self):
        rule("every event ends", all(seen.outcome for seen in self.commands.values()))
        rule(", ".join(self.owed.values()), not self.owed, "by a call that never came")
        rule("I-29", self.deleted >= set(self.events))
        memory = {id: np.zeros(words, np.int32) for id, words in self.memory.items()}
        for _, _, effect in sorted(self.effects, key=lambda entry: entry[:2]):
            effect(memory)
        self.contexts_checked += 1
