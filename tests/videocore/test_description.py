import re
from pathlib import Path

import pytest

from vc4rt import compiler, profiles
from vc4rt.videocore.description import Chip, describe

CHIP = Chip("test", 64 << 20)
HEADER = Path("/usr/include/CL/cl.h")


def test_answers_every_query_of_the_khronos_header(require):
    require(present=HEADER.exists(), what="the OpenCL headers")
    defined = re.findall(r"#define CL_(?:DEVICE_)?(\w+)\s+0x(10[0-4]\w)\b", HEADER.read_text())
    answered = {int(code, 16) for name, code in defined if name in describe(CHIP, profiles.DEFAULT)}
    # The platform and the parent are handles, and 0x1033 belongs to cl_khr_fp16.
    assert set(range(0x1000, 0x104A)) - answered == {0x1031, 0x1033, 0x1042}


@pytest.mark.parametrize(("name", "group", "full"), [("default", 256, True), ("vc4cl", 12, False)])
def test_the_profile_shows(name, group, full):
    info = describe(CHIP, profiles.PROFILES[name])
    assert info["MAX_WORK_ITEM_SIZES"] == (info["MAX_WORK_GROUP_SIZE"],) * 3 == (group,) * 3
    assert ("cles_khr_int64" in info["EXTENSIONS"].split()) == full
    assert bool(info["NATIVE_VECTOR_WIDTH_LONG"]) == bool(info["PRINTF_BUFFER_SIZE"]) == full
    assert info["QUEUE_PROPERTIES"] == 2 + full


@pytest.mark.parametrize("available", [True, False])
def test_what_needs_the_compiler_is_offered_only_with_it(monkeypatch, available):
    monkeypatch.setattr(compiler, "available", lambda: available)
    info = describe(CHIP, profiles.DEFAULT)
    offered = [name in info["EXTENSIONS"].split() for name in ("cl_khr_spir", "cl_khr_il_program")]
    assert offered == ["IL_VERSION" in info, "SPIR_VERSIONS" in info] == [available] * 2
    assert info["COMPILER_AVAILABLE"] == info["LINKER_AVAILABLE"] == available
