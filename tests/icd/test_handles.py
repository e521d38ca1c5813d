import ctypes
import random

import pytest

from vc4rt import Error, Platform
from vc4rt.icd.handles import Handles


class Subject(Platform):
    def __init__(self):
        pass


def test_a_stale_handle_is_refused_and_still_points_to_the_table():
    handles = Handles(0x1234)
    handle = handles.own(subject := Subject())
    handles.disown(subject)
    assert handles.find(handle, Platform) is subject
    del subject
    with pytest.raises(Error, match="no live platform"):
        handles.find(handle, Platform)
    assert ctypes.c_size_t.from_address(handle).value == 0x1234


def test_addresses_are_bounded_and_reused_only_after_the_quarantine():
    quarantine, chance = 5000, random.Random(6)
    handles, kept, last_made = Handles(1, quarantine), {}, {}
    for step in range(40_000):
        handle = handles.of(subject := Subject())
        assert handle not in kept
        assert step - last_made.get(handle, -quarantine) >= quarantine
        last_made[handle] = step
        if chance.random() < 0.1:
            kept[handle] = subject
    assert len(last_made) < 3 * quarantine
    assert all(handles.find(handle, Platform) is subject for handle, subject in kept.items())
