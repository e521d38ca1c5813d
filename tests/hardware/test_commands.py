"""``vc4rt backends``, ``doctor`` and ``selftest``."""

from types import SimpleNamespace

import pytest
from vc4rt_mailbox_hw import MailboxHardware
from vc4rt_qpu_sim import QpuSimulator

from tests.hardware.standin import StandIn
from vc4rt import compiler
from vc4rt.cli import main, selftest
from vc4rt.plugins import discovery
from vc4rt.plugins.contracts import Finding
from vc4rt.plugins.hookspecs import hookimpl


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Start with only the simulator and an add-on, whatever this machine has."""
    plugins = {name: discovery.installed()[name] for name in ("qpu_sim", "fake_thermal")}
    monkeypatch.setattr(discovery, "installed", lambda: plugins)
    monkeypatch.setenv("VC4RT_BACKEND", "qpu_sim")
    monkeypatch.setattr("vc4rt.icd.installation.diagnose", list)
    monkeypatch.chdir(tmp_path)
    return lambda name, make: plugins.update({name: SimpleNamespace(load=lambda: make)})


def pc():
    machine = StandIn()
    machine.files, machine.nodes = {}, {}
    return MailboxHardware(system=machine)


def test_backends_lists_each_plugin_and_its_trouble(install, capsys):
    install("mailbox_hw", pc)
    install("broken", lambda: 1 / 0)
    assert main(["backends"]) == 0
    simulator, thermal, pi, broken = capsys.readouterr().out.splitlines()
    assert simulator.startswith("* qpu_sim") and "VideoCore IV" in simulator
    assert thermal.endswith("add-on")
    assert "unavailable: this is not a Raspberry Pi" in pi
    assert "unavailable" in broken and "ZeroDivisionError" in broken


def test_doctor_fails_only_for_the_chosen_backend(install, capsys):
    install("mailbox_hw", pc)
    assert main(["doctor"]) == 0
    output = capsys.readouterr().out
    assert "mailbox_hw (not in use)\n" in output
    assert "not a Raspberry Pi\n           cure: use the backend qpu_sim" in output
    assert main(["doctor", "--backend", "mailbox_hw"]) == 1


def test_doctor_fails_for_a_broken_icd(install, capsys, monkeypatch):
    monkeypatch.setattr("vc4rt.icd.installation.diagnose", lambda: [Finding("problem", "no start")])
    assert main(["doctor"]) == 1
    assert "(ICD)\n  problem  no start" in capsys.readouterr().out


def test_doctor_without_a_compiler(install, capsys, monkeypatch):
    monkeypatch.setattr(compiler, "available", lambda: False)
    install("mailbox_hw", lambda: MailboxHardware(system=StandIn()))
    assert main(["doctor", "--backend", "mailbox_hw"]) == 0
    output = capsys.readouterr().out
    assert "no compiler" in output and "vc4rt compile" in output and "12 QPUs" in output


@pytest.mark.parametrize("command", ["doctor", "selftest"])
def test_an_unknown_backend_lists_the_known_ones(install, capsys, command):
    assert main([command, "--backend", "vulkan"]) == 1
    assert "there are qpu_sim, fake_thermal" in "".join(capsys.readouterr())


def test_selftest_reports_a_breach(install, capsys, monkeypatch):
    class Dirty(QpuSimulator):
        @hookimpl
        def vc4rt_allocate(self, device, size):
            memory = device.machine.allocate(size)
            memory.view()[-1] = 1
            return memory

    monkeypatch.setattr(
        selftest, "BACKEND_CONTRACT", dict([*selftest.BACKEND_CONTRACT.items()][:2])
    )
    install("dirty", lambda: Dirty("checked"))
    assert main(["selftest", "--backend", "dirty", "--part", "contract"]) == 1
    assert "failed   new memory is zero" in capsys.readouterr().out
