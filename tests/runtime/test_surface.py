"""The public surface is frozen. After adding to it, run `python -m tests.runtime.test_surface`."""

import argparse
import dataclasses
import inspect
import re
import subprocess
import sys
from enum import Enum
from importlib import import_module
from pathlib import Path

import trio

import vc4rt
from tests.runtime.rig import open_rig
from vc4rt import signature
from vc4rt.api.resource import Resource
from vc4rt.cli import COMMANDS
from vc4rt.plugins import contracts, discovery, hookspecs, observations
from vc4rt.qpu import assembler, disassembler, hazards
from vc4rt.qpu import signature as qpu_signature

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("surface.txt")
BUNDLED = ("fake_thermal", "host_opencl", "live_objects", "mailbox_hw", "qpu_sim")


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    inner = inspect.unwrap(function)
    managed = inspect.isasyncgenfunction(inner) and inner is not function
    prefix = "async with " if managed else "await " * inspect.iscoroutinefunction(function)
    return re.sub(r"<\S+ object at \w+>", "...", f"{prefix}{name}{inspect.Signature(bare)}")


def describe(name, value, instance=None):
    if not callable(value):
        yield " ".join([f"{name}:", *value])
        return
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


def flags():
    for command in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"vc4rt.cli.{command}").configure(parser)
        yield f"vc4rt {command}"
        for action in parser._actions:
            words = [*(action.option_strings or [action.dest.upper()]), *(action.choices or ())]
            yield f"vc4rt {command} {' '.join(words)}"
    plugin = (ROOT / "vc4rt/testing/pytest_plugin.py").read_text(encoding="utf-8")
    yield from (f"pytest {flag}" for flag in re.findall(r'addoption\(\s*"(.*?)"', plugin))


def in_the_source(pattern):
    sources = [*ROOT.glob("vc4rt/**/*.py"), *ROOT.glob("plugins/**/*.py")]
    texts = (path.read_text(encoding="utf-8") for path in sources)
    return sorted({name for text in texts for name in re.findall(pattern, text)})


def variables():
    return in_the_source(r'"(VC4RT_\w+)"')


async def surface():
    async with open_rig(scheduler=None) as rig:
        ctx = rig.ctx
        made = [ctx, ctx.platform, ctx.device, rig.queue, rig.log, rig.program]
        made += [rig.program.kernel("nothing"), await rig.run("nothing"), ctx.create_user_event()]
    made += [vc4rt.Error(-1, ""), vc4rt.BuildError(-1, ""), vc4rt.testing.Failure("", "", "", "")]
    instances = {type(instance): instance for instance in made}
    exported = {name: getattr(vc4rt, name) for name in vc4rt.__all__ if name != "hookimpl"}
    for module in (hookspecs, contracts, observations, signature):
        exported |= {
            f"{module.__name__.removeprefix('vc4rt.')}.{name}": value
            for name, value in sorted(vars(module).items())
            if getattr(value, "__module__", None) == module.__name__
            and value not in exported.values()
            and not name.startswith("_")
        }
    for name in ("AddressSpace", "Parameter", "Signature"):
        exported[f"qpu.signature.{name}"] = getattr(qpu_signature, name)
    exported |= {f"testing.{name}": getattr(vc4rt.testing, name) for name in vc4rt.testing.__all__}
    exported["testing.BACKEND_CONTRACT"] = ()  # its checks may come and go
    exported |= {"aio": tuple(vc4rt.aio.__all__), "sync": tuple(vc4rt.sync.__all__)}
    for function in (assembler.assemble, disassembler.disassemble, hazards.check, hazards.Hazard):
        exported[f"{function.__module__.removeprefix('vc4rt.')}.{function.__name__}"] = function
    lines = [line for n, v in exported.items() for line in describe(n, v, instances.get(v))]
    for name in BUNDLED:
        plugin = discovery.installed()[name].load()
        lines.append(call(f"plugin {name}: {plugin.__name__}", plugin))
    return "\n".join([*lines, *flags(), *variables()]) + "\n"


async def test_the_surface_is_as_pinned():
    assert await surface() == PINNED.read_text(encoding="utf-8")


def test_type_checkers_see_what_is_exported():
    source = Path(vc4rt.__file__).read_text(encoding="utf-8")
    typed = re.findall(r"from vc4rt\.\S+ import (\w+) as \1", source)
    assert sorted(typed) == vc4rt.__all__
    assert Path(vc4rt.__file__).with_name("py.typed").exists()


def test_one_page_lists_every_variable():
    page = (ROOT / "docs/reference/environment.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^\| `(VC4RT_\w+)`", page, re.M)) == variables()


def test_one_table_lists_every_log_event():
    page = (ROOT / "docs/reference/api.md").read_text(encoding="utf-8")
    for level in ("debug", "info", "warning", "error"):
        (row,) = re.findall(rf"^\| {level} \|.*", page, re.M)
        events = in_the_source(rf'log\.{level}\(\s*"(.*?)"')
        assert events and [event for event in events if f"`{event}`" not in row] == []


def test_the_package_alone_reaches_its_modules():
    script = "import vc4rt; vc4rt.testing.explore, vc4rt.aio.open_context, vc4rt.sync.open_context"
    subprocess.run([sys.executable, "-c", script], check=True)


if __name__ == "__main__":
    PINNED.write_text(trio.run(surface), encoding="utf-8")
