"""Code is translated when that pays, once for each machine, and never at the cost of a result."""

import threading

import pytest
from vc4rt_qpu_sim.fast import engine, toolchain
from vc4rt_qpu_sim.fast.program import program_for

from tests.fast_engine.rig import END, SLOTS, Rig
from vc4rt import Error, ErrorCode
from vc4rt.qpu.assembler import assemble


def loop(rounds, body=5):
    """Return code that runs about ``rounds * (body + 5)`` instructions."""
    adds = "add r0, r0, 1\n" * body
    return assemble(f"ldi r1, {rounds}\ntop:\n{adds}sub.sf r1, r1, 1\nbrr.any_zc top\n{SLOTS}{END}")


def run(code, launches=1):
    """Return whether any of the code ends up translated."""
    rig = Rig("default")
    for _ in range(launches):
        rig.run(code)
        assert program_for(code).settle(60)
    return program_for(code).decoded.translations.any()


@pytest.fixture(autouse=True)
def compilations(monkeypatch):
    program_for.cache_clear()
    sources, compile_library = [], toolchain.compile_library
    monkeypatch.setattr(
        toolchain, "compile_library", lambda *job: sources.append(job) or compile_library(*job)
    )
    return sources


def test_short_launches_are_never_translated():
    assert not run(loop(4000), launches=600)


def test_medium_launches_are_translated_once_they_add_up():
    assert not run(loop(100_000), launches=10)
    assert run(loop(100_000), launches=15)


def test_a_long_launch_leaves_its_code_translated(monkeypatch):
    monkeypatch.setattr(engine, "_PATIENCE", 60)
    Rig("default").run(code := loop(300_000))
    assert program_for(code).decoded.translations.any()


def test_long_code_that_is_nowhere_hot_is_not_translated():
    assert not run(loop(1000, body=3000))


def test_another_process_finds_the_translation_on_disk(compilations):
    assert run(loop(300_000))
    program_for.cache_clear()
    assert run(loop(300_000))
    assert len(compilations) == 1


def test_if_the_c_compiler_fails_the_interpreter_carries_on(monkeypatch):
    def fail(source, seconds):
        raise Error(ErrorCode.OUT_OF_RESOURCES, "no space left on device")

    monkeypatch.setattr(toolchain, "compile_library", fail)
    assert Rig("default").run(loop(300_000)).counters.instructions == 3_000_004


def test_a_launch_does_not_wait_long_for_a_c_compiler_that_hangs(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(engine, "_PATIENCE", 0.05)
    monkeypatch.setattr(toolchain, "compile_library", lambda *_: released.wait(60) and b"")
    Rig("default").run(code := loop(300_000))
    assert not program_for(code).settle(0)
    released.set()
    assert program_for(code).settle(60)


@pytest.mark.usefixtures("sigchld_ignored")
def test_the_c_compiler_works_and_keeps_its_message_where_sigchld_is_ignored():
    source = '__attribute__((visibility("default"))) int seven(void) { return 7; }'
    assert toolchain.load_library(toolchain.compile_library(source)).seven() == 7
    with pytest.raises(Error, match="unknown type name 'oops'"):
        toolchain.compile_library("oops x;")
