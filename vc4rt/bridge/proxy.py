"""Proxies that stand for the trio objects on other threads, derived from the trio classes.

So each operation is written once. `vc4rt.aio` and `vc4rt.sync` each have a subclass of
`ProxyFactory`, which says only how their callers wait and where their callbacks run.
"""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Set, ValuesView
from dataclasses import replace
from functools import partial, wraps
from typing import Any, ClassVar, NoReturn
from weakref import WeakValueDictionary

from vc4rt import bridge
from vc4rt.api.callbacks import callback_parameter
from vc4rt.api.resource import Resource, state_of
from vc4rt.bridge.tracebacks import shorten
from vc4rt.core.lifetime import State
from vc4rt.core.scope import ScopeState
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.observations import CALLER, LiveObject, Origin, find_origin

Function = Callable[..., Any]

_SPECIAL_METHODS = ("__array__", "__enter__", "__exit__")


class Proxy:
    """Has the attributes and methods of its target, and is safe on any thread."""

    __slots__ = ("__weakref__", "_factory", "_target")
    _factory: ProxyFactory
    _target: Resource

    def __init__(self, factory: ProxyFactory, target: Resource) -> None:
        self._factory = factory
        self._target = target

    def __repr__(self) -> str:
        return repr(self._target).replace("vc4rt", type(self).__module__, 1)

    def __str__(self) -> str:
        return str(self._target)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self} belongs to its context, and cannot be copied or pickled")

    def __dir__(self) -> list[str]:
        names = {*dir(type(self)), *vars(self._target)}
        return [name for name in names if not name.startswith("_")]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = getattr(self._target, name)  # a plain attribute, which any thread may read
        return bridge.call(self._factory.wrap, value) if isinstance(value, Resource) else value

    def __setattr__(self, name: str, value: object) -> None:
        if name in Proxy.__slots__:
            object.__setattr__(self, name, value)
            return
        try:
            bridge.call(setattr, self._target, name, value)
        except Exception as error:
            shorten(error)
            raise


def call_on(
    proxy: Proxy, function: Function, args: tuple[Any, ...], options: dict[str, Any]
) -> Call:
    """Prepare a call of one of a proxy's methods."""
    return Call(factory_of(proxy), function, (proxy, *args), options)


def factory_of(proxy: Proxy) -> ProxyFactory:
    return proxy._factory  # noqa: SLF001


def entered(value: Any) -> Any:
    """Pass on what a block has given. A scope was opened on trio's thread, but is the caller's."""
    if isinstance(value, Proxy) and isinstance(state := state_of(targets(value)), ScopeState):
        state.enter()
    return value


class Call:
    """One call of the trio API: prepared on the caller's thread, and made on trio's."""

    __slots__ = ("_args", "_factory", "_function", "_made", "_options", "_origin", "_undone")

    def __init__(
        self,
        factory: ProxyFactory,
        function: Function,
        args: tuple[Any, ...],
        options: dict[str, Any],
    ) -> None:
        self._factory = factory
        self._function = function
        self._args = [targets(value) for value in args]
        self._options = {name: targets(value) for name, value in options.items()}
        self._origin: Origin = find_origin()
        self._made: list[State] = []
        self._undone = False
        if parameter := callback_parameter(function):
            name, index, synchronous = parameter
            if index < len(args):
                self._args[index] = self._callback(args[index], synchronous)
            elif name in options:
                self._options[name] = self._callback(options[name], synchronous)

    def plain(self) -> Any:
        newest = self._begin()
        return self._end(self._function(*self._args, **self._options), newest)

    async def awaited(self) -> Any:
        newest = self._begin()
        return self._end(await self._function(*self._args, **self._options), newest)

    def undo(self) -> None:
        """Release what the call made, since its caller was interrupted and will never see it."""
        bridge.post(self._discard)

    def block(self) -> bridge.Block[Any]:
        return bridge.Block(self._function(*self._args, **self._options))

    async def enter(self, block: bridge.Block[Any]) -> Any:
        CALLER.set(self._origin)
        return self._factory.wrap(await block.enter())

    def _begin(self) -> int:
        """Return the id of the newest object so far."""
        CALLER.set(self._origin)
        return state_of(self._args[0]).registry.newest_id

    def _end(self, result: object, newest: int) -> Any:
        for item in result if type(result) is list else (result,):
            if isinstance(item, Resource) and item.id > newest:
                self._made.append(state_of(item))
        if self._undone:
            self._discard()
        return self._factory.wrap(result)

    def _discard(self) -> None:
        self._undone = True
        while self._made:
            self._made.pop().discard()

    def _callback(self, callback: object, synchronous: bool) -> object:
        if not callable(callback):
            return callback  # for the trio API to refuse
        factory = self._factory
        if inspect.iscoroutinefunction(callback) and (synchronous or not factory.awaits_callbacks):
            message = "this callback cannot be async, since nothing would await it"
            raise Error(ErrorCode.INVALID_VALUE, message)
        deliver = factory.notify if synchronous else factory.call_back

        def call(*args: object) -> object:
            return deliver(partial(_as_user, callback, *map(factory.wrap, args)))

        return call


def targets(value: Any) -> Any:
    """Replace proxies, alone or in a collection, by their targets."""
    if value is None or isinstance(value, Proxy | int):
        return _target(value)
    if isinstance(value, tuple):
        return tuple([_target(item) for item in value])
    if isinstance(value, list | deque | Set | ValuesView | Iterator):
        return [_target(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _target(item) for key, item in value.items()}
    return value


def _target(value: object) -> object:
    return value._target if isinstance(value, Proxy) else value  # noqa: SLF001


def _as_user(callback: Function, *args: object) -> object:
    CALLER.set(None)  # what it makes comes from its own lines, not the one that registered it
    return callback(*args)


class ProxyFactory(ABC):
    """The proxies of one context."""

    awaits_callbacks: ClassVar[bool]
    _classes: ClassVar[dict[type, type[Proxy]]]

    def __init_subclass__(cls) -> None:
        cls._classes = {}

    def __init__(self) -> None:
        self._proxies: WeakValueDictionary[int, Proxy] = WeakValueDictionary()

    @staticmethod
    @abstractmethod
    def waiting(function: Function) -> Function:
        """Make this API's form of an async method."""

    @staticmethod
    @abstractmethod
    def managing(function: Function) -> Function:
        """Make this API's form of a method for ``async with``."""

    @staticmethod
    @abstractmethod
    def iterating(function: Function) -> tuple[str, Function]:
        """Name and make this API's form of ``__aiter__``."""

    @abstractmethod
    def call_back(self, callback: Callable[[], object]) -> Awaitable[object]:
        """From the trio thread, start a callback where the user expects it."""

    @abstractmethod
    def notify(self, callback: Callable[[], object]) -> None:
        """The same for a destructor callback, for which trio cannot wait."""

    def wrap(self, value: Any) -> Any:
        """On the trio thread, replace each object in a result by its one proxy."""
        if isinstance(value, Resource):
            if (proxy := self._proxies.get(value.id)) is None:
                proxy = self._proxies[value.id] = self._classes[type(value)](self, value)
            return proxy
        if type(value) is list:
            return [self.wrap(item) for item in value]
        if type(value) is LiveObject:
            return replace(value, handle=self.wrap(value.handle))
        return value

    @classmethod
    def derive(cls, original: type[Resource], **overrides: object) -> Any:
        """Make this API's class for a trio class, after that of any base."""
        members: dict[str, object] = {
            "__slots__": (),
            "__module__": cls.__module__,
            "__doc__": original.__doc__,
        }
        for name, member in inspect.getmembers_static(original):
            if name == "__aiter__":
                members.update([cls.iterating(member)])
            elif name.startswith("_") and name not in _SPECIAL_METHODS:
                continue
            elif isinstance(member, property) and member.fget:
                members[name] = property(_plain(member.fget))
            elif inspect.iscoroutinefunction(member):
                members[name] = wraps(member)(cls.waiting(member))
            elif inspect.isasyncgenfunction(getattr(member, "__wrapped__", None)):
                members[name] = wraps(member)(cls.managing(member))
            elif inspect.isfunction(member):
                members[name] = _plain(member)
        base = cls._classes.get(original.__mro__[1], Proxy)
        derived = cls._classes[original] = type(original.__name__, (base,), members | overrides)
        return derived


def _plain(function: Function) -> Function:
    @wraps(function)
    def method(self: Proxy, /, *args: Any, **options: Any) -> Any:
        call = call_on(self, function, args, options)
        try:
            return bridge.call(call.plain)
        except BaseException as error:
            call.undo()
            shorten(error)
            raise

    return method
