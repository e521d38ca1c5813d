"""The task that answers the shim's calls. No exception gets past it."""

from __future__ import annotations

import itertools
import os
import sys
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

import trio

from vc4rt import Platform
from vc4rt.checking.source import users_line
from vc4rt.core import check_mode
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd import calls, host, parameters
from vc4rt.icd.callbacks import Callbacks
from vc4rt.icd.calls import contexts
from vc4rt.icd.handles import Handles
from vc4rt.icd.shim import Call, Shim
from vc4rt.icd.state import State
from vc4rt.icd.table import ENTRIES
from vc4rt.plugins.observations import CALLER, Origin

_BURST = 64  # calls in a row, before the actors get a turn


class _Handler(NamedTuple):
    name: str
    decode: Callable[[list[int]], list[Any]]
    function: Callable[..., Any]


async def serve(shim: Shim, platform: Platform, started: Callable[[], None]) -> None:
    async with serving(shim, platform) as server:
        started()
        while True:
            await trio.lowlevel.wait_readable(shim.bell)
            server.answer_burst()


@asynccontextmanager
async def serving(shim: Shim, platform: Platform) -> AsyncIterator[Server]:
    """Keep the shim's queue open. The calls that are left in it at the end are refused."""
    async with trio.open_nursery() as nursery:
        state = State(
            platform,
            Handles(shim.dispatch),
            Callbacks(nursery.start_soon),
            nursery,
            {entry.name: shim.entries[number] for number, entry in enumerate(ENTRIES)},
            None if shim.embedded else host.PendingTransfers(),
        )
        server = Server(shim, state)
        shim.open_queue()
        try:
            yield server
        finally:
            state.callbacks.silenced = True
            shim.close_queue()
            while call := shim.take():
                shim.answer(call, 0, ErrorCode.INVALID_OPERATION)


class Server:
    def __init__(self, shim: Shim, state: State) -> None:
        self.shim, self.state = shim, state
        self._verbose = os.environ.get("VC4RT_ICD_DEBUG", "0") not in ("", "0")
        self._quotes_callers = check_mode.is_wanted()
        self._call_numbers = itertools.count(1)
        rows = [(entry.name, entry.kinds, calls.function_of(entry.name)) for entry in ENTRIES]
        rows.append(("exit", (), contexts.stop_work))
        self._handlers = [
            _Handler(name, parameters.decoder(kinds, state.handles), partial(function, state))
            for name, kinds, function in rows
        ]

    def answer_burst(self) -> None:
        shim, state = self.shim, self.state
        call = shim.take()
        for remaining in reversed(range(_BURST)):
            if not call:
                break
            entry, state.caller, *words = Call.from_address(call)[:]
            name, decode, function = self._handlers[entry]
            if self._quotes_callers:
                CALLER.set(self.origin_of(call))
            try:
                result, status = function(*decode(words)) or 0, 0
            except Exception as failure:
                result, status = 0, self._status(name, failure)
            if not isinstance(result, int):
                state.callbacks.waits(state.caller)
                state.nursery.start_soon(self._finish, call, name, result, name=name)
                break
            if remaining:
                call = shim.answer_and_take(call, result, status)
            else:
                shim.answer(call, result, status)
        shim.stop_listening()
        if state.transfers:
            state.transfers.forget_ended()

    def name_of(self, call: int) -> str:
        return self._handlers[Call.from_address(call)[0]].name

    def origin_of(self, call: int) -> Origin:
        """Ask once for each call. It is the caller's line of Python, or else the call's number."""
        number, thread = next(self._call_numbers), Call.from_address(call)[1]
        line = users_line(sys._current_frames().get(thread))
        return line or Origin(f"call {number}, {self.name_of(call)}", 0)

    async def perform(self, call: int) -> tuple[int, int, bool]:
        """For the explorer, which answers it: the result, the status, and whether it waited."""
        entry, self.state.caller, *words = Call.from_address(call)[:]
        name, decode, function = self._handlers[entry]
        if self.state.transfers:
            self.state.transfers.forget_ended()
        try:
            result = function(*decode(words)) or 0
        except Exception as failure:
            return 0, self._status(name, failure), False
        if isinstance(result, int):
            return result, 0, False
        self.state.callbacks.waits(self.state.caller)
        return *await self._await_result(name, result), True

    async def _finish(self, call: int, name: str, rest: Awaitable[int | None]) -> None:
        result, status = 0, int(ErrorCode.INVALID_OPERATION)  # if the process ends first
        try:
            result, status = await self._await_result(name, rest)
        finally:
            self.shim.answer(call, result, status)

    async def _await_result(self, name: str, rest: Awaitable[int | None]) -> tuple[int, int]:
        try:
            return await rest or 0, 0
        except calls.FailedWithResult as failure:
            return failure.result, self._status(name, failure.error)
        except Exception as failure:
            return 0, self._status(name, failure)

    def _status(self, name: str, failure: Exception) -> int:
        if isinstance(failure, Error):
            if self._verbose:
                host.complain(f"{name}: {failure}")
            return failure.code
        if isinstance(failure, MemoryError):
            return ErrorCode.OUT_OF_HOST_MEMORY
        host.complain(
            f"{name} failed unexpectedly:\n{''.join(traceback.format_exception(failure))}"
        )
        return ErrorCode.OUT_OF_RESOURCES
