"""What tools/install.py does on each kind of system. `make test` starts with a real run of it."""

import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tools import install


@pytest.fixture
def commands(monkeypatch, tmp_path):
    def commands(*options, is_32_bit=False, numpy=(2, 2, 4)):
        ran = []
        monkeypatch.setattr(install, "run", lambda *w, **env: ran.append(([*map(str, w)], env)))
        monkeypatch.setattr(install, "IS_32_BIT", is_32_bit)
        monkeypatch.setattr(install, "_numpy_version", lambda: list(numpy))
        monkeypatch.setattr(install.shutil, "which", lambda name: name)
        monkeypatch.setattr(sys, "argv", ["install.py", str(tmp_path), *options])
        install.main()
        return ran

    return commands


def words(commands):
    return {word.partition("=")[0] for command, _ in commands for word in command}


def test_a_64_bit_system_gets_the_compiler_and_leaves_tmp_alone(commands, tmp_path):
    _, *pips = ran = commands()
    assert {"llvmlite", "ziglang"} <= words(ran) and "apt-get" not in words(ran)
    assert [Path(variables["TMPDIR"]).parent for _, variables in pips] == [tmp_path] * 2
    assert not {"llvmlite", "ziglang"} & words(commands("--no-compiler"))


@pytest.mark.parametrize(("numpy", "apt"), [((), True), ((1, 24, 2), True), ((2, 2, 4), False)])
def test_a_32_bit_system_gets_no_compiler_whatever_its_kernel(commands, numpy, apt):
    found = words(commands(is_32_bit=True, numpy=numpy))
    assert not {"llvmlite", "ziglang"} & found and {"--no-deps", "--system-site-packages"} <= found
    assert ({"python3-numpy", "libopenblas0"} <= found) == apt


@pytest.mark.parametrize("machine", ["x86_64", "aarch64", "arm64", "armv6l", "armv7l", "armv8l"])
def test_a_plain_install_brings_the_compiler_where_it_has_wheels(machine):
    tools = [Requirement(r) for r in install.requirements(True) if r.startswith(install.COMPILER)]
    wanted = [tool.marker.evaluate({"platform_machine": machine}) for tool in tools]
    assert wanted == ["64" in machine] * 2
