"""A scope for the commands of one request."""

from __future__ import annotations

from typing import TYPE_CHECKING

from vc4rt import queries
from vc4rt.api.resource import Resource
from vc4rt.core.scope import ScopeState

if TYPE_CHECKING:
    from vc4rt.api.context import Context


class Scope(Resource):
    """The commands that are enqueued inside one `Context.open_scope` block, on any queue."""

    _queries = queries.Table("scope")
    _state: ScopeState

    def __init__(self, context: Context, state: ScopeState) -> None:
        self.context = context
        super().__init__(state)

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` was called, or an exception left the block."""
        return self._state.cancelled

    def cancel(self) -> None:
        """Cancel its commands, and any that join it later. Once it has ended, do nothing."""
        if self._state.is_open and self._state.session.thread is not None:
            self._state.session.check()
            self._state.cancel()
