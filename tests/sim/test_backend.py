import numpy as np
import pytest
from vc4rt_qpu_sim import QpuSimulator

from vc4rt import profiles
from vc4rt.errors import Error, ErrorCode

MIB = 1 << 20


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    monkeypatch.delenv("VC4RT_SIM_ENGINE", raising=False)
    monkeypatch.delenv("VC4RT_SIM_MEMORY", raising=False)


def machine(memory=MIB):
    return QpuSimulator("checked", memory=memory).open_machine()


def test_settings_come_from_arguments_and_then_the_environment(monkeypatch):
    monkeypatch.setenv("VC4RT_SIM_ENGINE", "checked")
    monkeypatch.setenv("VC4RT_SIM_MEMORY", str(MIB))
    assert (QpuSimulator().engine, QpuSimulator().chip().memory_bytes) == ("checked", MIB)
    simulator = QpuSimulator("fast", memory=2 * MIB)
    assert (simulator.engine, simulator.chip().memory_bytes) == ("fast", 2 * MIB)


@pytest.mark.parametrize(
    "setting",
    [{"engine": "quick"}, {"memory": 0}, {"memory": 1 << 32}, {"seed": -1}, {"threads": 0}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(Error, match=next(iter(setting))) as caught:
        QpuSimulator(**setting)
    assert caught.value.code == ErrorCode.INVALID_VALUE


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("VC4RT_SIM_MEMORY", "plenty")
    with pytest.raises(Error, match=r"VC4RT_SIM_MEMORY .*'plenty'"):
        QpuSimulator()


def test_all_of_the_memory_can_be_had_and_no_more():
    simulated = machine()
    halves = [simulated.allocate(MIB // 2) for _ in range(2)]
    with pytest.raises(Error) as caught:
        simulated.allocate(1)
    assert caught.value.code == ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE
    for half in halves:
        half.free()
    assert simulated.allocate(MIB).size == MIB


def test_allocations_are_aligned_and_apart():
    simulated = machine()
    first, second = simulated.allocate(128), simulated.allocate(1)
    assert first.address % 128 == second.address % 128 == 0
    assert second.address >= first.address + 256


@pytest.mark.parametrize("size", [100, 300_001])
def test_memory_starts_as_zeros_whatever_an_old_view_wrote(size):
    simulated = machine()
    neighbour, old = simulated.allocate(100), simulated.allocate(size)
    neighbour.write(0, np.ones(100, np.uint8))
    view = old.view()
    old.free()
    view[:] = 0xFF
    new = simulated.allocate(size)
    assert new.address == old.address
    assert not new.view().any()
    assert neighbour.view().all()


def test_freed_memory_is_refused_and_an_old_view_is_harmless():
    simulated = machine()
    memory = simulated.allocate(64)
    view = memory.view()
    memory.free()
    memory.free()
    with pytest.raises(Error, match="freed"):
        memory.write(0, np.ones(4, np.uint8))
    simulated.close()
    view[:] = 1
    assert view.all()


def test_without_its_tools_the_fast_engine_gives_way_unless_it_was_asked_for(monkeypatch):
    warnings = []
    monkeypatch.setattr("vc4rt_qpu_sim.fast.available", lambda: False)
    monkeypatch.setattr("vc4rt.log.warning", lambda event, **fields: warnings.append(event))
    QpuSimulator().open_machine()
    assert warnings == ["engine_unavailable"]
    with pytest.raises(Error, match="needs the ziglang") as caught:
        QpuSimulator("fast").open_machine()
    assert caught.value.code == ErrorCode.DEVICE_NOT_AVAILABLE


def test_closing_a_device_ends_the_compilers_process(monkeypatch):
    calls = []
    monkeypatch.setattr("vc4rt.compiler.unload", lambda: calls.append("unload"))
    QpuSimulator("checked").vc4rt_open_device(profiles.DEFAULT).close()
    assert calls == ["unload"]
