"""The two derived APIs have all of the trio API."""

import inspect
import re

import pytest

import vc4rt
from vc4rt import aio, sync
from vc4rt.api.callbacks import callback_parameter
from vc4rt.api.resource import Resource

CLASSES = [
    name
    for name in vc4rt.__all__
    if isinstance(kind := getattr(vc4rt, name), type) and issubclass(kind, Resource)
]


def members(name):
    everything = inspect.getmembers_static(getattr(vc4rt, name))
    return {key: member for key, member in everything if not key.startswith("_")}


@pytest.mark.parametrize("flavour", [aio, sync])
def test_every_member_is_there_with_its_signature_and_help(flavour):
    assert set(flavour.__all__) == {*CLASSES, "open_context", "wait_for_events"}
    pairs = [(getattr(vc4rt, n), getattr(flavour, n)) for n in ("open_context", "wait_for_events")]
    for name in CLASSES:
        for key, member in members(name).items():
            derived = inspect.getattr_static(getattr(flavour, name), key)
            assert type(derived) is type(member)
            assert derived.__doc__ == member.__doc__
            if inspect.isfunction(member):
                pairs.append((member, derived))
    for original, derived in pairs:
        assert inspect.signature(derived) == inspect.signature(original)
        waits = flavour is aio and inspect.iscoroutinefunction(original)
        assert inspect.iscoroutinefunction(derived) == waits


def test_every_parameter_that_takes_a_function_is_marked():
    functions = [m for name in CLASSES for m in members(name).values() if inspect.isfunction(m)]
    found = {
        function: name
        for function in (*functions, vc4rt.open_context)
        for name, kind in function.__annotations__.items()
        if re.search("Callable|Callback", kind)
    }
    assert len(found) >= 6
    assert {function: callback_parameter(function).name for function in found} == found
