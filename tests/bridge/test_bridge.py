import contextvars
import logging
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest
import trio

import vc4rt
from vc4rt import bridge

PATIENCE = 30
request = contextvars.ContextVar("request")


async def echo(value):
    await trio.lowlevel.checkpoint()
    return value


def test_every_thread_reaches_the_same_trio_thread():
    def visit(number):
        assert not bridge.on_loop()
        assert [bridge.run(echo, (number, i)) for i in range(50)] == [
            (number, i) for i in range(50)
        ]
        return bridge.call(trio.lowlevel.current_trio_token)

    with ThreadPoolExecutor(8) as pool:
        assert len(set(map(id, pool.map(visit, range(8))))) == 1


@pytest.mark.parametrize("kind", [ValueError, SystemExit, StopIteration])
def test_a_failure_comes_back_and_spares_the_thread(kind):
    def fail():
        raise kind("why")

    with pytest.raises(kind, match="why"):
        bridge.call(fail)
    assert bridge.run(echo, 1) == 1


def test_posts_and_calls_keep_their_order(caplog):
    seen = []
    for number in range(100):
        bridge.post(seen.append, number)
    with caplog.at_level(logging.ERROR, "vc4rt"):
        bridge.post(int, "no number")
        assert bridge.call(seen.copy) == list(range(100))
    assert "posted_call_failed" in caplog.text


def test_context_variables_go_across_and_do_not_come_back():
    async def swap():
        return request.get(), request.set("theirs")

    def visit():
        request.set("mine")
        return bridge.call(request.get), bridge.run(swap)[0], request.get()

    assert contextvars.copy_context().run(visit) == ("mine", "mine", "mine")


def test_on_the_trio_thread_a_call_is_direct_and_a_wait_is_refused():
    assert bridge.call(bridge.call, bridge.on_loop)
    with pytest.raises(vc4rt.Error, match="must not wait"):
        bridge.call(bridge.run, echo, 1)


def test_a_cancelled_task_says_so_once():
    outcomes = queue.Queue()
    task = bridge.Task(outcomes.put, trio.sleep_forever)
    task.cancel()
    task.cancel()
    assert isinstance(outcomes.get(timeout=PATIENCE).error, vc4rt.CommandCancelledError)
    bridge.run(echo, None)
    assert outcomes.empty()


@pytest.mark.parametrize(("failed", "ending"), [(False, None), (True, trio.Cancelled)])
def test_a_block_stays_open_between_calls(failed, ending):
    endings = []

    @asynccontextmanager
    async def manager():
        async with trio.open_nursery():
            try:
                yield "value"
                endings.append(None)
            except BaseException as error:
                endings.append(type(error))
                raise

    block = bridge.Block(manager())
    assert bridge.run(block.enter) == "value"
    assert not endings
    bridge.run(block.exit, failed)
    bridge.run(block.exit, failed)
    assert endings == [ending]


def test_a_block_reports_a_failure_at_either_end():
    @asynccontextmanager
    async def manager(early):
        if early:
            raise KeyError
        yield
        raise SystemExit

    block = bridge.Block(manager(early=True))
    with pytest.raises(KeyError):
        bridge.run(block.enter)
    assert not block.entered
    block = bridge.Block(manager(early=False))
    bridge.run(block.enter)
    with pytest.raises(SystemExit):
        bridge.run(block.exit)


def call_back_all(*functions):
    async def call_all():
        async def finish(pending):
            await pending

        with trio.fail_after(PATIENCE):
            async with trio.open_nursery() as nursery:
                for function in functions:
                    nursery.start_soon(finish, bridge.call_back(function))

    bridge.run(call_all)


def test_callbacks_take_turns_off_the_trio_thread():
    seen = []

    def note(number):
        seen.append((number, bridge.on_loop()))
        bridge.call(int)
        seen.append((number, bridge.on_loop()))

    call_back_all(*[lambda number=number: note(number) for number in range(30)])
    assert seen == [(number // 2, False) for number in range(60)]


def test_a_callback_that_waits_lets_the_next_one_run():
    second_ran, first_ended = trio.Event(), threading.Event()
    call_back_all(
        lambda: (bridge.run(second_ran.wait), first_ended.set()),
        lambda: bridge.call(second_ran.set),
    )
    assert first_ended.is_set()
