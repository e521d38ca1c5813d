"""``with`` blocks over the trio API's ``async with``, which no interrupt can leave open."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from vc4rt import bridge
from vc4rt.bridge.proxy import Call, entered
from vc4rt.bridge.tracebacks import shorten


class BlockKeeper:
    """Enters and leaves one block for a thread that waits meanwhile.

    Ctrl-C can strike as ``__exit__`` is called, before any ``try`` of ours. But only the ``with``
    statement refers to the bound ``__exit__``, so its death says that the statement is over.
    """

    def __init__(self, call: Call) -> None:
        self._block = call.block()
        self._bound_exit: object = None  # a weak reference
        self._in_statement = False

    def __del__(self) -> None:
        """Nothing refers to it, as when a notebook's cell is run again, so give everything back."""
        if hasattr(self, "_block") and self._block.is_open:
            bridge.Task(lambda _: None, self._block.exit, True)

    def enter(self, call: Call) -> Any:
        try:
            return bridge.run(call.enter, self._block)
        except BaseException as error:
            self.force_exit()
            shorten(error)
            raise

    def exit(self, failed: bool) -> None:
        try:
            if self._block.entered:
                bridge.run(self._block.exit, failed)
            self._bound_exit = None
        except BaseException as error:
            self.force_exit()
            shorten(error)
            raise

    def force_exit(self) -> None:
        """Leave the block if it is still open. The interrupt matters more than how that goes."""
        self._bound_exit = None
        if self._block.is_open:
            with suppress(Exception):
                bridge.run(self._block.exit, True)

    def watch(self, bound_exit: object) -> None:
        """Python looks ``__exit__`` up first, and then calls ``__enter__``."""
        self._in_statement = False
        self._bound_exit = weakref.ref(bound_exit, self._exit_dropped)

    def statement_began(self) -> None:
        self._in_statement = True

    def _exit_dropped(self, _: object) -> None:
        self._bound_exit = None
        if self._in_statement:
            self.force_exit()


class WatchedExit:
    """An ``__exit__`` method that shows each of its bound forms to the instance's keeper."""

    def __init__(
        self, method: Callable[..., None], keeper_of: Callable[[Any], BlockKeeper]
    ) -> None:
        self._method, self._keeper_of = method, keeper_of

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., None]:
        if instance is None:
            return self._method
        bound = partial(self._method, instance)
        self._keeper_of(instance).watch(bound)
        return bound


class WithBlock:
    """What a method for ``async with`` returns in its blocking form."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.keeper = BlockKeeper(call)

    def __enter__(self) -> Any:
        self.keeper.statement_began()
        return entered(self.keeper.enter(self._call))

    def _exit(self, kind: type[BaseException] | None, *_: object) -> None:
        self.keeper.exit(failed=kind is not None)

    __exit__ = WatchedExit(_exit, lambda self: self.keeper)
