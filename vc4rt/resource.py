"""Reference counts and lifetimes, the same for every object."""

from __future__ import annotations

from threading import get_ident
from typing import Any, ClassVar, Self

from trio.lowlevel import enable_ki_protection

from vc4rt import checks, queries
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.observations import Deletion
from vc4rt.session import Session


class Resource:
    """An object that is deleted once its count is zero and no command or child holds it.

    Leaving a ``with`` block releases it, and so does dropping its last Python reference.
    """

    _c_type: ClassVar[str]
    _invalid: ClassVar[ErrorCode]  # the code for a released or foreign one
    _queries: ClassVar[queries.Table]
    _urgent: ClassVar[bool] = True  # when dropped, it is worth waking the loop to delete it

    _deleted = True  # until `__init__` has run
    _cause: Deletion = "released"

    def __init__(self, session: Session, owner: Resource | None) -> None:
        self.id = next(session.ids)
        self.reference_count = 1
        self._session = session
        self._owner = owner
        self._holds = 0
        self._deleted = False
        if owner is not None:
            owner._holds += 1
        self._info = session.add(self)

    def __repr__(self) -> str:
        return f"<vc4rt.{type(self).__name__} {self.id}>"

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()} {self.id}"

    def __reduce__(self) -> str:
        raise TypeError(f"{self} belongs to its context, and cannot be copied or pickled")

    def __enter__(self) -> Self:
        self._check()
        return self

    def __exit__(self, *_: object) -> None:
        if self.reference_count:
            self.release()

    def __del__(self) -> None:
        if not self._deleted:
            self._session.drop(self, urgent=self._urgent)

    def get_info(self, query: str | int) -> Any:
        """Answer a query of ``vc4rt.queries``, given by name or by number."""
        self._check_exists()
        return self._queries.answer(query, self)

    def retain(self) -> None:
        self._session.check(self._invalid)
        self._check_exists()
        self.reference_count += 1

    @enable_ki_protection
    def release(self) -> None:
        """Give up one reference. Never blocks, and does nothing once the context has closed."""
        if self._session.thread is None:
            return
        self._check()
        self.reference_count -= 1
        if not self.reference_count:
            self._last_released()

    def _check(self) -> None:
        if not self.reference_count or self._session.thread != get_ident():
            self._session.check(self._invalid)
            raise Error(self._invalid, f"{self} has been released")

    def _check_exists(self) -> None:
        if self._deleted:
            self._check()

    @classmethod
    def _checked(cls, value: object, name: str, session: Session, code: int = 0) -> Self:
        """Check an argument that must be one of these, from this context and not released."""
        if not isinstance(value, cls):
            raise checks.wrong_type(name, f"a vc4rt.{cls.__name__}", value, code or cls._invalid)
        if value._session is not session:
            raise Error(ErrorCode.INVALID_CONTEXT, f"{name} belongs to another context")
        if not value.reference_count:
            raise Error(code or cls._invalid, f"{name} has been released: {value!r}")
        return value

    def _last_released(self) -> None:
        if not self._holds:
            self._delete()

    def _let_go(self) -> None:
        """Undo one ``_holds += 1``."""
        self._holds -= 1
        if not self._holds and not self.reference_count:
            self._delete()

    @enable_ki_protection
    def _abandon(self, cause: Deletion) -> None:
        if self.reference_count:
            self._cause = "retained" if cause == "dropped" and self.reference_count > 1 else cause
            self.reference_count = 0
            self._last_released()

    def _delete(self) -> None:
        if self._deleted:
            return
        self._deleted = True
        session = self._session
        del session.objects[self.id]
        self._destroy()
        if self._info:
            hook = session.hook.vc4rt_object_deleted
            session.system.notify(hook, info=self._info, cause=self._cause)
        if self._owner is not None:
            self._owner._let_go()

    def _destroy(self) -> None:
        """Give back what it has."""
