"""Finds plugins through their entry points, and loads only those that are asked for."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

import pluggy

from vc4rt import log
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins import hookspecs

DEVICE_TREE = Path("/proc/device-tree/compatible")
_VIDEOCORE_IV_CHIPS = {b"brcm,bcm%d" % n for n in (2708, 2709, 2710, 2835, 2836, 2837)}


@cache
def installed() -> dict[str, EntryPoint]:
    """Return every plugin's entry point by name, loading none."""
    return {entry.name: entry for entry in sorted(entry_points(group="vc4rt"))}


def default_backend() -> str:
    if name := os.environ.get("VC4RT_BACKEND"):
        return name
    try:
        compatible = DEVICE_TREE.read_bytes().split(b"\0")
    except OSError:
        compatible = []
    return "mailbox_hw" if _VIDEOCORE_IV_CHIPS.intersection(compatible) else "qpu_sim"


def add_from_environment(given: tuple[object, ...]) -> tuple[object, ...]:
    """Put the add-ons that ``VC4RT_PLUGINS`` names before those given, and none of a kind twice."""
    named = []
    for name in dict.fromkeys(os.environ.get("VC4RT_PLUGINS", "").replace(",", " ").split()):
        try:
            add_on = load(name)
        except Error as error:
            raise Error(error.code, f"VC4RT_PLUGINS: {error.message}") from error.__cause__
        if is_backend(add_on):
            message = f"VC4RT_PLUGINS names {name}, which is a backend: use VC4RT_BACKEND"
            raise Error(ErrorCode.INVALID_VALUE, message)
        if not any(isinstance(other, type(add_on)) for other in given):
            named.append(add_on)
    return (*named, *given)


def load(plugin: object) -> object:
    """Make the plugin that a name stands for. Anything else already is one."""
    if isinstance(plugin, type):
        raise Error(ErrorCode.INVALID_VALUE, f"pass an instance of {plugin.__name__}, not a class")
    if not isinstance(plugin, str):
        return plugin
    if plugin not in installed():
        known = ", ".join(installed())
        raise Error(ErrorCode.DEVICE_NOT_FOUND, f"no plugin is named {plugin!r}; there are {known}")
    try:
        return installed()[plugin].load()()
    except Error:
        raise
    except Exception as cause:
        log.warning("plugin_failed", plugin=plugin, error=repr(cause))
        message = f"plugin {plugin!r} failed to load: {cause!r}"
        raise Error(ErrorCode.DEVICE_NOT_AVAILABLE, message) from cause


def is_backend(plugin: object) -> bool:
    """An add-on may wrap `vc4rt_open_device`, but only a backend implements it."""
    options = getattr(getattr(plugin, "vc4rt_open_device", None), "vc4rt_impl", None)
    return options is not None and not (options["wrapper"] or options["hookwrapper"])


def make_manager(backend: object, add_ons: Iterable[object]) -> pluggy.PluginManager:
    """Register one backend and its add-ons, of which the last answers first."""
    manager = pluggy.PluginManager("vc4rt")
    manager.add_hookspecs(hookspecs)
    for position, plugin in enumerate((backend, *add_ons)):
        name = type(plugin).__name__
        if is_backend(plugin) != (position == 0):
            fault = "a backend, so pass it as backend=" if position else "not a backend"
            raise Error(ErrorCode.INVALID_VALUE, f"{name} is {fault}")
        try:
            manager.register(plugin, f"{name} {position}")
            manager.check_pending()
        except (pluggy.PluginValidationError, ValueError) as cause:
            raise Error(ErrorCode.INVALID_VALUE, f"{name} is no valid plugin: {cause}") from cause
        if not manager.get_hookcallers(plugin):
            message = f"{name} is no valid plugin: it has no method marked @vc4rt.hookimpl"
            raise Error(ErrorCode.INVALID_VALUE, message)
    return manager
