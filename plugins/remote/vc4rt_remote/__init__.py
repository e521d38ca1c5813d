"""The backend ``remote``: a device that `vc4rt serve` owns, in another process or on a board."""

from vc4rt_remote.backend import Remote

__all__ = ["Remote"]
