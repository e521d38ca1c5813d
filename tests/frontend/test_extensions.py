import re
import subprocess

import pytest

from vc4rt.compiler.frontend import clang
from vc4rt.compiler.frontend.extensions import REGISTRY, VERSIONS, device_extensions, offered
from vc4rt.profiles import DEFAULT, VC4CL


def run(command, source, *flags):
    command = [*command, "-triple", "spir", *flags, "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


def macros(command):
    text = run(command, "", "-E", "-dM").stdout
    return set(re.findall(r"^#define ((?:__)?(?:open)?cl(?:es)?_\w+)", text, re.MULTILINE))


def plain_clang(version):
    standard = f"-cl-std=CL{version / 100}"
    return [*clang.command(DEFAULT)[:3], "-x", "cl", standard]


@pytest.mark.parametrize("version", VERSIONS)
def test_the_registry_agrees_with_clang(version):
    known = {name for name, each in REGISTRY.items() if each.since <= version}
    # clang has only declarations for ARM's, and defines __opencl_c_int64 in every version.
    known = {name for name in known if "_arm_" not in name} | {"__opencl_c_int64"}
    assert macros(plain_clang(version)) == known


@pytest.mark.parametrize("profile", [DEFAULT, VC4CL], ids=lambda profile: profile.name)
@pytest.mark.parametrize("version", [100, 110, 120, 300])
def test_a_kernel_sees_the_macros_of_what_the_device_has(profile, version):
    seen = macros(clang.command(profile, version)) - {"__opencl_c_named_address_space_builtins"}
    assert seen == set(offered(profile, version))
    assert ("cles_khr_int64" in seen) == (profile.int64 and version > 100)
    assert ("__opencl_c_int64" in seen) == (profile.int64 and version == 300)
    assert {name for name, each in REGISTRY.items() if version in each.core} <= seen


@pytest.mark.parametrize("profile", [DEFAULT, VC4CL], ids=lambda profile: profile.name)
def test_a_pragma_warns_unless_the_device_has_the_extension(profile):
    names = [name for name, each in REGISTRY.items() if each.pragma]
    source = "".join(f"#pragma OPENCL EXTENSION {name} : enable\n" for name in names)
    log = run(clang.command(profile), source, "-fsyntax-only").stderr
    warned = set(re.findall(r"warning: unsupported OpenCL extension '(\w+)'", log))
    assert warned == set(names) - set(device_extensions(profile))


@pytest.mark.parametrize("version", VERSIONS)
def test_clang_agrees_on_which_pragmas_are_needless(version):
    pragmas = {name: each for name, each in REGISTRY.items() if each.pragma}
    source = "".join(f"#pragma OPENCL EXTENSION {name} : enable\n" for name in pragmas)
    log = run(plain_clang(version), source, "-fsyntax-only", "-Wpedantic-core-features").stderr
    needless = {name for name, each in pragmas.items() if version in each.core + each.optional_core}
    assert set(re.findall(r"'(\w+)' is core feature", log)) == needless
