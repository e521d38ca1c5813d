"""What the handles of a context's objects have in common."""

from __future__ import annotations

from typing import Any, ClassVar, Self, TypeVar

from vc4rt import queries
from vc4rt.core import checks
from vc4rt.core.lifetime import State
from vc4rt.core.session import Session
from vc4rt.errors import Error, ErrorCode

S = TypeVar("S", bound=State)


class Resource:
    """An object that is deleted once its count is zero and no command or child holds it.

    Leaving a ``with`` block releases it, and so does dropping its last Python reference.
    """

    _queries: ClassVar[queries.Table]
    _state: State
    _attached = False

    def __init__(self, state: State) -> None:
        self.id = state.id
        self._state = state
        self._attached = True
        state.attach(self, type(self)._on_delete)  # noqa: SLF001

    def __repr__(self) -> str:
        return f"<vc4rt.{type(self).__name__} {self.id}{self._summary}>"

    def __str__(self) -> str:
        return str(self._state)

    def __reduce__(self) -> str:
        raise TypeError(f"{self} belongs to its context, and cannot be copied or pickled")

    def __enter__(self) -> Self:
        self._state.check()
        return self

    def __exit__(self, *_: object) -> None:
        if self._state.reference_count:
            self._state.release()

    def __del__(self) -> None:
        if self._attached and not self._state.deleted:
            self._state.registry.drop(self._state, self)

    @property
    def reference_count(self) -> int:
        return self._state.reference_count

    def get_info(self, query: str | int) -> Any:
        """Answer a query of ``vc4rt.queries``, given by name or by number."""
        self._state.check_exists()
        return self._queries.answer(query, self)

    def retain(self) -> None:
        self._state.retain()

    def release(self) -> None:
        """Give up one reference. Never blocks, and does nothing once the context has closed."""
        self._state.release()

    @property
    def _summary(self) -> str:
        """What its repr says after the id."""
        return ""

    def _on_delete(self) -> None:
        """Let go of the user's objects, which only a handle keeps, so that a cycle is garbage."""


def state_of(resource: Resource) -> State:
    return resource._state  # noqa: SLF001


def checked(value: object, kind: type[S], name: str, session: Session | None, code: int = 0) -> S:
    """The state of an argument that must be of this kind, from this context and not released."""
    if not isinstance(value, Resource) or not isinstance(state := state_of(value), kind):
        raise checks.wrong_type(name, f"a vc4rt.{kind.noun.title()}", value, code or kind.invalid)
    if state.session is not session:
        if session is not None:
            raise Error(ErrorCode.INVALID_CONTEXT, f"{name} belongs to another context")
        state.session.check(kind.invalid)
    if not state.reference_count:
        raise Error(code or kind.invalid, f"{name} has been released: {value!r}")
    return state
