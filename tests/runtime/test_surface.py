"""The public surface is frozen. After adding to it, run `python -m tests.runtime.test_surface`."""

import dataclasses
import inspect
import re
from enum import Enum
from pathlib import Path

import trio

import vc4rt
from tests.runtime.rig import open_rig
from vc4rt.plugins import contracts, hookspecs, observations
from vc4rt.resource import Resource

PINNED = Path(__file__).with_name("surface.txt")


def call(name, function):
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    inner = inspect.unwrap(function)
    managed = inspect.isasyncgenfunction(inner) and inner is not function
    prefix = "async with " if managed else "await " * inspect.iscoroutinefunction(function)
    return f"{prefix}{name}{inspect.Signature(bare)}"


def describe(name, value, instance=None):
    if not isinstance(value, type):
        yield call(name, value)
        return
    if issubclass(value, Enum):
        yield from (f"{name}.{key} = {item.value}" for key, item in value.__members__.items())
        return
    made_by_users = not issubclass(value, Resource | vc4rt.Device)
    if made_by_users and inspect.isfunction(value.__init__) and not hasattr(value, "_is_protocol"):
        yield call(name, value.__init__)
    else:
        yield name
    members = {}
    for base in reversed(value.__mro__):
        if base.__module__.startswith("vc4rt"):
            members |= vars(base)
    members |= dict.fromkeys(vars(instance) if instance else ())
    if dataclasses.is_dataclass(value):  # its signature has named the fields
        members = {k: v for k, v in members.items() if k not in value.__dataclass_fields__}
    for key, member in sorted(members.items()):
        if not key.startswith("_") or key in ("__aiter__", "__enter__"):
            yield call(f"{name}.{key}", member) if inspect.isfunction(member) else f"{name}.{key}"


async def surface():
    async with open_rig(scheduler=None) as rig:
        ctx = rig.ctx
        made = [ctx, ctx.platform, ctx.device, rig.queue, rig.log, rig.program]
        made += [rig.program.kernel("nothing"), await rig.run("nothing"), ctx.create_user_event()]
        made += [vc4rt.Error(-1, ""), vc4rt.BuildError(-1, "")]
    instances = {type(instance): instance for instance in made}
    exported = {name: getattr(vc4rt, name) for name in vc4rt.__all__ if name != "hookimpl"}
    for module in (hookspecs, contracts, observations):
        exported |= {
            f"{module.__name__.removeprefix('vc4rt.')}.{name}": value
            for name, value in sorted(vars(module).items())
            if getattr(value, "__module__", None) == module.__name__
            and value not in exported.values()
            and not name.startswith("_")
        }
    lines = [line for n, v in exported.items() for line in describe(n, v, instances.get(v))]
    return "\n".join(lines) + "\n"


async def test_the_surface_is_as_pinned():
    assert await surface() == PINNED.read_text(encoding="utf-8")


def test_type_checkers_see_what_is_exported():
    source = Path(vc4rt.__file__).read_text(encoding="utf-8")
    typed = re.findall(r"from vc4rt\.\S+ import (\w+) as \1", source)
    assert sorted(typed) == vc4rt.__all__
    assert Path(vc4rt.__file__).with_name("py.typed").exists()


if __name__ == "__main__":
    PINNED.write_text(trio.run(surface), encoding="utf-8")
