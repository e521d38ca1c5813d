"""One link for each server, which the contexts of a process share.

A second link would cost another login, and a board that has no service would refuse it the GPU.
"""

from __future__ import annotations

import os
import threading
import weakref

from vc4rt.errors import DeviceLostError, Error, ErrorCode
from vc4rt_remote.address import Address
from vc4rt_remote.link import Link
from vc4rt_remote.transport import POLL_SECONDS, check_cancelled

_shared: weakref.WeakValueDictionary[Address, SharedLink] = weakref.WeakValueDictionary()
_lock = threading.Lock()


class SharedLink:
    """It connects on first use and after a loss, and hangs up once nothing refers to it."""

    def __init__(self, address: Address) -> None:
        self.link: Link | None = None
        self._address = address
        self._connecting = threading.Lock()

    @classmethod
    def to(cls, address: Address) -> SharedLink:
        with _lock:
            return _shared.setdefault(address, cls(address))

    def connected(self) -> Link:
        """May block."""
        while not self._connecting.acquire(timeout=POLL_SECONDS):
            check_cancelled()
        try:
            if self.link is None or self.link.lost:
                self.link = link = Link(self._address)
                # At exit it must outlast the contexts that are still closing.
                weakref.finalize(self, link.transport.hang_up).atexit = False
                link.result(link.request("ping"))  # the first readings come before its reply
            return self.link
        except DeviceLostError as error:
            raise Error(ErrorCode.DEVICE_NOT_AVAILABLE, error.message) from None
        finally:
            self._connecting.release()


def _disown_all() -> None:
    global _lock
    _lock = threading.Lock()
    for shared in _shared.values():
        shared._connecting = threading.Lock()
        if shared.link:
            shared.link.disown()


os.register_at_fork(after_in_child=_disown_all)
