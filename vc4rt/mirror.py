"""Handles that stand for the trio objects on other threads, derived from the trio classes.

So each operation is written once. A *flavour* is a subclass of `Mirror`: it says only how its
callers wait, and where their callbacks run.
"""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Set, ValuesView
from dataclasses import replace
from functools import cache, partial, wraps
from typing import Any, ClassVar, NoReturn
from weakref import WeakValueDictionary

from vc4rt import bridge
from vc4rt.buffer import Buffer
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.observations import CALLER, LiveObject, Origin, find_origin
from vc4rt.resource import Resource

Function = Callable[..., Any]

_CALLBACK_PARAMETERS = ("callback", "on_error")
_SPECIAL_METHODS = ("__enter__", "__exit__")


class Handle:
    """Has the attributes and methods of its target, and is safe on any thread."""

    __slots__ = ("__weakref__", "_mirror", "_target")
    _mirror: Mirror
    _target: Resource

    def __init__(self, mirror: Mirror, target: Resource) -> None:
        self._mirror = mirror
        self._target = target

    def __repr__(self) -> str:
        return f"<{type(self).__module__}.{type(self).__name__} {self._target.id}>"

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
        return bridge.call(self._mirror.reflect, value) if isinstance(value, Resource) else value

    def __setattr__(self, name: str, value: object) -> None:
        if name in Handle.__slots__:
            object.__setattr__(self, name, value)
        else:
            bridge.call(setattr, self._target, name, value)


class Call:
    """One call of the trio API: prepared on the caller's thread, and made on trio's."""

    __slots__ = ("_args", "_function", "_mirror", "_options", "_origin")

    def __init__(
        self, mirror: Mirror, function: Function, args: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        self._mirror = mirror
        self._function = function
        self._args = [targets(value) for value in args]
        self._options = {name: targets(value) for name, value in options.items()}
        self._origin: Origin = find_origin()
        if place := _callback_parameter(function):
            index, name = place
            if index < len(args):
                self._args[index] = self._callback(args[index])
            elif name in options:
                self._options[name] = self._callback(options[name])

    def plain(self) -> Any:
        CALLER.set(self._origin)
        return self._mirror.reflect(self._function(*self._args, **self._options))

    async def awaited(self) -> Any:
        CALLER.set(self._origin)
        return self._mirror.reflect(await self._function(*self._args, **self._options))

    def block(self) -> bridge.Block[Any]:
        return bridge.Block(self._function(*self._args, **self._options))

    async def enter(self, block: bridge.Block[Any]) -> Any:
        CALLER.set(self._origin)
        return self._mirror.reflect(await block.enter())

    def _callback(self, callback: object) -> object:
        if not callable(callback):
            return callback  # for the trio API to refuse
        mirror = self._mirror
        destructor = self._function is Buffer.add_destructor_callback
        if inspect.iscoroutinefunction(callback) and (destructor or not mirror.awaits_callbacks):
            message = "this callback cannot be async, since nothing would await it"
            raise Error(ErrorCode.INVALID_VALUE, message)
        deliver = mirror.notify if destructor else mirror.call_back

        def call(*args: object) -> object:
            return deliver(partial(_as_user, callback, *map(mirror.reflect, args)))

        return call


def targets(value: Any) -> Any:
    """Replace handles, alone or in a collection, by their targets."""
    if value is None or isinstance(value, Handle | int):
        return _target(value)
    if isinstance(value, tuple):
        return tuple([_target(item) for item in value])
    if isinstance(value, list | deque | Set | ValuesView | Iterator):
        return [_target(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _target(item) for key, item in value.items()}
    return value


def _target(value: object) -> object:
    return value._target if isinstance(value, Handle) else value


def _as_user(callback: Function, *args: object) -> object:
    CALLER.set(None)  # what it makes comes from its own lines, not the one that registered it
    return callback(*args)


@cache
def _callback_parameter(function: Function) -> tuple[int, str] | None:
    for index, name in enumerate(inspect.signature(function).parameters):
        if name in _CALLBACK_PARAMETERS:
            return index, name
    return None


class Mirror(ABC):
    """The handles of one context."""

    awaits_callbacks: ClassVar[bool]
    _classes: ClassVar[dict[type, type[Handle]]]

    def __init_subclass__(cls) -> None:
        cls._classes = {}

    def __init__(self) -> None:
        self._handles: WeakValueDictionary[int, Handle] = WeakValueDictionary()

    @staticmethod
    @abstractmethod
    def waiting(function: Function) -> Function:
        """Make this flavour's form of an async method."""

    @staticmethod
    @abstractmethod
    def managing(function: Function) -> Function:
        """Make this flavour's form of a method for ``async with``."""

    @staticmethod
    @abstractmethod
    def iterating(function: Function) -> tuple[str, Function]:
        """Name and make this flavour's form of ``__aiter__``."""

    @abstractmethod
    def call_back(self, callback: Callable[[], object]) -> Awaitable[object]:
        """From the trio thread, start a callback where the user expects it."""

    @abstractmethod
    def notify(self, callback: Callable[[], object]) -> None:
        """The same for a destructor callback, for which trio cannot wait."""

    def reflect(self, value: Any) -> Any:
        """On the trio thread, replace each object in a result by its one handle."""
        if isinstance(value, Resource):
            if (handle := self._handles.get(value.id)) is None:
                handle = self._handles[value.id] = self._classes[type(value)](self, value)
            return handle
        if type(value) is list:
            return [self.reflect(item) for item in value]
        if type(value) is LiveObject:
            return replace(value, handle=self.reflect(value.handle))
        return value

    @classmethod
    def derive(cls, original: type[Resource], **overrides: Function) -> Any:
        """Make this flavour's class for a trio class, after that of any base."""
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
        base = cls._classes.get(original.__mro__[1], Handle)
        derived = cls._classes[original] = type(original.__name__, (base,), members | overrides)
        return derived


def _plain(function: Function) -> Function:
    @wraps(function)
    def method(self: Handle, /, *args: Any, **options: Any) -> Any:
        return bridge.call(Call(self._mirror, function, (self, *args), options).plain)

    return method
