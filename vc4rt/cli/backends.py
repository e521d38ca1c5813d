"""``vc4rt backends``: each installed plugin, and why one is unavailable."""

from __future__ import annotations

import argparse

from vc4rt import profiles
from vc4rt.errors import Error
from vc4rt.plugins import discovery


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The backend marked * is the one that a context uses unless it names another."


def run(arguments: argparse.Namespace) -> None:
    names, default = discovery.installed(), discovery.default_backend()
    width = max(map(len, names), default=0)
    for name in names:
        print(f"{'*' if name == default else ' '} {name:{width}}  {_status(name)}")


def _status(name: str) -> str:
    try:
        plugin = discovery.load(name)
        if not discovery.is_backend(plugin):
            return "add-on"
        hook = discovery.make_manager(plugin, ()).hook
        return f"backend: {hook.vc4rt_describe_device(profile=profiles.DEFAULT)['NAME']}"
    except Exception as error:  # a broken plugin must not hide the others
        return f"unavailable: {explain(error)}"


def explain(error: Exception) -> str:
    return error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
