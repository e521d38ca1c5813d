"""Random programs in which two tasks enqueue, wait, fail, cancel and release."""

from random import Random

import numpy as np
import trio

import vc4rt
from tests.explorer.monitors import INTENT, Intent, Monitor, rule
from tests.runtime.backend import PythonBackend, kernel
from vc4rt import ErrorCode, Status
from vc4rt.testing import FAULTS, explore

WORDS = 8


@kernel("global int* words", "int value")
def mix(launch, words, value):
    words.view("i4")[:] = words.view("i4") * 3 + np.frombuffer(value, "i4")


def explore_graph(seed, runs):
    """Return the monitor, which has checked every run."""
    monitor, backend = Monitor(), PythonBackend()

    async def scenario(ctx):
        rule("I-27", not backend.device.memories and not backend.device.jobs, "by the last run")
        await Graph(ctx, monitor, seed).play()

    explore(
        scenario,
        runs=runs,
        seed=seed,
        faults=FAULTS,
        races=False,
        strict_flush=seed % 4 == 3,
        backend=backend,
        plugins=[monitor],
        profile="vc4cl" if seed % 10 == 9 else "default",
        governor=vc4rt.Governor(interval=0.5) if seed % 3 == 2 else None,
    )
    return monitor


class Graph:
    def __init__(self, ctx, monitor, seed):
        self.ctx, self.monitor, self.random = ctx, monitor, Random(seed)
        self.events, self.buffers, self.queues = [], [], []
        self.mapping = set()  # callers; releasing their queue or buffer would leak the map

    async def play(self):
        ctx, random = self.ctx, self.random
        try:
            self.program = await ctx.build("mix fault")
            for _ in range(random.randint(1, 2)):
                await self.add_buffer()
        except vc4rt.Error as error:
            rule("only an allocation fails", error.code == ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE)
            return
        self.queues = [
            ctx.create_queue(
                out_of_order=random.random() < 0.4,
                profiling=random.random() < 0.5,
                max_pending=random.choice((2, 100, 100)),
            )
            for _ in range(random.randint(1, 3))
        ]
        async with trio.open_nursery() as self.nursery:
            for calls in (random.randint(3, 7), random.randint(0, 4)):
                self.nursery.start_soon(Caller(self, Random(random.random())).make_calls, calls)

    async def add_buffer(self):
        buffer = await self.ctx.create_buffer(4 * WORDS, dtype=np.int32)
        self.monitor.memory[buffer.id] = WORDS
        self.buffers += [buffer, buffer.create_sub_buffer(16, 16)]
        order, paid = [], self.monitor.owe("I-28")
        buffer.add_destructor_callback(lambda _: (paid(), rule("I-28", order)))
        buffer.add_destructor_callback(lambda _: order.append("newest"))


def part(buffer):
    """Return a function that finds the buffer's words in the monitor's copy of the memory."""
    whole, start, count = (buffer.parent or buffer).id, buffer.offset // 4, buffer.size // 4
    return lambda memory: memory[whole][start : start + count]


class Caller:
    def __init__(self, graph, random):
        self.graph, self.monitor, self.random = graph, graph.monitor, random

    async def make_calls(self, count):
        calls = {
            self.launch: 5, self.fill: 2, self.copy: 1, self.write: 1, self.read: 2, self.map: 1,
            self.fault: 1, self.order: 2, self.gate: 2, self.wait: 1, self.finish: 2,
            self.callback: 2, self.cancel: 2, self.release: 2, self.misuse: 1,
        }  # fmt: skip
        for call in self.random.choices(list(calls), list(calls.values()), k=count):
            self.queue = self.random.choice(self.graph.queues)
            self.buffer = self.random.choice(self.graph.buffers)
            try:
                with trio.move_on_after(self.random.choice((0.00015, 0.05, 1000, 1000))):
                    await call()
            except vc4rt.Error as error:
                rule("no actor crashes", "crashed" not in str(error), error)
            self.monitor.sample()
            if self.random.random() < 0.5:
                await trio.lowlevel.checkpoint()
        self.flush()

    def flush(self, but=None):
        for queue in self.graph.queues:
            if queue is not but and queue.reference_count:
                queue.flush()

    def some_events(self, most):
        events = [event for event in self.graph.events if event.reference_count]
        return self.random.sample(events, min(len(events), most))

    def intend(self, *held, effect=None):
        waits = self.some_events(self.random.choice((0, 1, 1, 2)))
        ids = tuple(event.id for event in waits)
        INTENT.set(Intent(ids, tuple(resource.id for resource in held), effect))
        return waits

    def enqueue(self, method, *args, held=(), effect=None):
        waits = self.intend(*held, effect=effect)
        timeout = self.random.choice((None, None, None, None, 0.05))
        self.graph.events.append(method(*args, wait_for=waits, timeout=timeout))
        waits.clear()  # I-5

    async def launch(self):
        words, value = part(self.buffer), self.random.randrange(100)

        def effect(memory):
            words(memory)[:] = words(memory) * 3 + value

        with self.graph.program.kernel("mix") as mix:
            mix.set_args(self.buffer, value)
            held = (self.buffer, mix, self.graph.program)
            self.enqueue(self.queue.enqueue_task, mix, held=held, effect=effect)
            mix.set_arg(1, -1)  # I-25

    async def fault(self):
        self.enqueue(self.queue.enqueue_task, self.graph.program.kernel("fault"), ())

    async def fill(self):
        words, value = part(self.buffer), self.random.randrange(100)
        self.enqueue(
            self.queue.enqueue_fill,
            *(self.buffer, value),
            held=[self.buffer],
            effect=lambda memory: words(memory).fill(value),
        )

    async def copy(self):
        target = self.random.choice(self.graph.buffers)
        here, there = part(self.buffer), part(target)

        def effect(memory):
            there(memory)[: len(here(memory))] = here(memory)

        both = (self.buffer, target)
        self.enqueue(self.queue.enqueue_copy, *both, held=both, effect=effect)

    async def order(self):
        self.enqueue(self.random.choice((self.queue.enqueue_marker, self.queue.enqueue_barrier)))

    async def write(self):
        words, value = part(self.buffer), self.random.randrange(100)
        data = np.full(self.buffer.shape, value, np.int32)
        waits = self.intend(self.buffer, effect=lambda memory: words(memory).fill(value))
        self.flush(but=self.queue)  # I-15
        try:
            await self.queue.write(self.buffer, data, wait_for=waits)
        finally:
            data[:] = -1  # I-11: the loan is over, even if the call was cancelled
        rule("I-10", not any(event.error for event in waits))

    async def read(self):
        words, out = part(self.buffer), []

        def effect(memory):
            rule("I-11 or I-12", not out or (out[0] == words(memory)).all())

        waits = self.intend(self.buffer, effect=effect)
        self.flush(but=self.queue)
        out.append((await self.queue.read(self.buffer, wait_for=waits)).copy())
        rule("I-10", not any(event.error for event in waits))

    async def map(self):
        self.graph.mapping.add(self)
        try:
            await self.add_one_through_a_map()
        finally:
            self.graph.mapping.remove(self)

    async def add_one_through_a_map(self):
        words, buffer = part(self.buffer), self.buffer
        waits = self.intend(buffer)
        self.flush(but=self.queue)
        async with self.queue.map(buffer, "rw", wait_for=waits) as array:
            seen = array.copy()
            array += 1
            refused("I-23", ErrorCode.INVALID_OPERATION, self.queue.enqueue_map, buffer)

            def effect(memory):
                rule("I-22", (seen == words(memory)).all())
                words(memory)[:] += 1

            self.monitor.effects.append((round(trio.current_time() * 1e9), 1, effect))

    async def gate(self):
        INTENT.set(None)
        gate = self.graph.ctx.create_user_event()
        self.graph.events.append(gate)
        ending = self.random.choice(("complete", "complete", "fail", "release"))
        self.graph.nursery.start_soon(open_gate, gate, ending, self.random.choice((0, 0.1)))

    async def wait(self):
        if events := self.some_events(2):
            self.flush()
            try:
                await vc4rt.wait_for_events(events)
            except vc4rt.DependencyError:
                rule("I-9", any(event.error for event in events))
            else:
                rule("I-9", all(event.status == Status.COMPLETE for event in events))
            for event in events:
                if event.status or not (event.queue and event.queue.profiling):
                    code = ErrorCode.PROFILING_INFO_NOT_AVAILABLE
                    refused("I-18", code, getattr, event, "times")

    async def finish(self):
        self.flush(but=self.queue)
        await self.queue.finish()

    async def callback(self):
        for event in self.some_events(1):
            wanted = self.random.choice((Status.SUBMITTED, Status.RUNNING, Status.COMPLETE))
            event.add_callback(checker(self.monitor, wanted), wanted)

    async def cancel(self):
        for event in self.some_events(1):
            if event.queue:
                event.cancel()

    async def release(self):
        commands = [event for event in self.some_events(2) if event.queue]
        others = () if self.graph.mapping else (self.buffer, self.queue)
        self.random.choice((self.graph.program, *others, *commands)).release()

    async def misuse(self):
        count = len(self.monitor.events)
        refused("I-4", ErrorCode.INVALID_EVENT_WAIT_LIST, self.queue.enqueue_marker, [None])
        rule("I-3", len(self.monitor.events) == count)
        refused("I-24", ErrorCode.INVALID_MEM_OBJECT, self.graph.buffers[1].create_sub_buffer, 0, 4)
        with self.graph.program.kernel("mix"):
            try:
                await self.graph.program.build()
            except vc4rt.Error:
                return
        rule("I-30", False)


def refused(name, code, call, *args):
    try:
        call(*args)
    except vc4rt.Error as error:
        rule(name, error.code == code or "released" in error.message, error)
    else:
        rule(name, False)


def checker(monitor, wanted):
    paid = monitor.owe("I-19 or I-20")

    def check(event, status):
        paid()
        rule("I-19", event.status <= wanted)
        rule("I-20", status == wanted or status == event.status < 0)
        rule("I-20", wanted != Status.COMPLETE or status == event.status)
        rule("I-21", event.id not in monitor.deleted)

    return check


async def open_gate(gate, ending, delay):
    await trio.sleep(delay)
    getattr(gate, ending)()
    if ending != "release" and not isinstance(gate.error, vc4rt.DeviceLostError):
        refused("I-7", ErrorCode.INVALID_OPERATION, gate.complete)
