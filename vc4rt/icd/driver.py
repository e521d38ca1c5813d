"""Starts the driver in the host process. The shim's boot script calls `start`."""

from __future__ import annotations

import os
import sys
import threading
from pathlib import Path

from vc4rt import Platform, bridge
from vc4rt.errors import Error
from vc4rt.icd import host, library
from vc4rt.icd.server import serve
from vc4rt.icd.shim import Shim
from vc4rt.plugins import discovery


def start(links: int, fingerprint: str) -> None:
    """Return once calls are being answered. The shim offers no platform if this raises."""
    if fingerprint != library.fingerprint():
        raise ImportError("its library is from another vc4rt; run `vc4rt icd install` again")
    shim = Shim.from_address(links)
    if shim.embedded:
        sys.stdout = host.StandardOutput(shim)
    if discovery.default_backend() == "host_opencl":
        return  # it asks the loader for the platforms, and the loader is waiting for us
    if folder := os.environ.get("VC4RT_EXPLORE"):
        from vc4rt.testing.programs import driver as explored

        explored.start(shim, Path(folder))
        return
    platform = Platform()
    try:
        _ = platform.device  # off the trio thread, since a backend may ask its hardware
    except Error as error:
        host.complain(f"there is no device: {error}")
    serving = threading.Event()
    bridge.Task(lambda _: serving.set(), serve, shim, platform, serving.set)
    serving.wait()
