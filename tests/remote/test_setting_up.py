"""Addresses, ssh's own failures, and the command ``vc4rt serve``."""

import grp
import os
import shlex
import socket
import stat
import subprocess

import pytest
from vc4rt_remote import Remote, address

import vc4rt
from tests.remote.rig import BOARD, serving
from vc4rt.cli import main


@pytest.mark.parametrize(
    "url",
    [
        "ssh://-oProxyCommand=x",
        "ssh://-x@pi",
        "ssh://me@-x",
        "ssh://[-x]",
        "ssh://pi;x",
        "ssh://$(x)",
        "ssh://pi\n",
        "ssh://pi:ssh",
        "ssh://",
        "unix://",
        "tcp://pi:1",
        "pi",
        5,
    ],
)
def test_a_bad_address_is_refused_before_anything_starts(url):
    with pytest.raises(vc4rt.Error, match="must be unix://PATH or ssh://"):
        Remote(url)


@pytest.mark.parametrize(
    ("url", "ending"),
    [
        ("ssh://pi.local", "-- pi.local serve"),
        ("ssh://me@pi:2222/", "-l me -p 2222 -- pi serve"),
        ("ssh://[fe80::1%usb0]", "-- fe80::1%usb0 serve"),
        ("ssh://pi/a b;c", "-- pi serve --socket '/a b;c'"),
    ],
)
def test_the_ssh_command(url, ending, monkeypatch):
    monkeypatch.setenv("VC4RT_REMOTE_COMMAND", "serve")
    assert " ".join(address.parse(url, None).way).endswith(ending)


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"VC4RT_REMOTE": ""}, "set VC4RT_REMOTE to"),
        ({"VC4RT_REMOTE": "unix://absent"}, "No such file.*is `vc4rt serve` running"),
        ({"VC4RT_REMOTE_TIMEOUT": "soon"}, "must be from 1 to"),
        ({"VC4RT_SSH_COMMAND": "./absent"}, "No such file.*absent"),
        ({"VC4RT_REMOTE": "ssh://nobody-at-all@pi"}, "Permission denied"),
        ({"VC4RT_REMOTE_COMMAND": "./absent"}, "link vc4rt into ~/.local/bin"),
        ({"VC4RT_REMOTE_COMMAND": "echo Welcome"}, "the login printed b'Welcome"),
        ({"VC4RT_REMOTE": "ssh://pi/no/such/socket"}, "/no/such/socket: No such file"),
    ],
    ids=range(8),
)
def test_a_failure_to_connect_names_its_cause(variables, complaint, ssh, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in ({"VC4RT_REMOTE": "ssh://pi"} | variables).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(vc4rt.Error, match=complaint):
        _ = vc4rt.Platform("remote").device


def test_ssh_joins_the_service_if_there_is_one(ssh, simulator, monkeypatch):
    command = ["env", f"SERVICE_SOCKET={simulator.path}", *BOARD, "serve", "--stdio"]
    monkeypatch.setenv("VC4RT_REMOTE_COMMAND", shlex.join(command))
    assert vc4rt.Platform(Remote("ssh://pi")).device.name == "VideoCore IV (simulated)"


def test_the_socket_is_private(simulator):
    assert stat.S_IMODE(simulator.path.stat().st_mode) == 0o600


@pytest.mark.long
def test_a_group_may_be_let_in_and_systemd_hears_when_it_is_ready():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(60)
        notify, group = f"@{systemd.getsockname()[1:].decode()}", grp.getgrgid(os.getgid()).gr_name
        with serving("qpu_sim", "--group", group, NOTIFY_SOCKET=notify) as served:
            assert systemd.recv(99) == b"READY=1"
            assert stat.S_IMODE(served.path.stat().st_mode) == 0o660


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "give --socket PATH"),
        (["--socket", "notes"], "notes: it exists, and is not a socket"),
        (["--socket", "no/folder"], "no/folder: No such file"),
        (["--socket", "x" * 200], "too long"),
        (["--socket", "live"], "another server is listening"),
        (["--socket", "s", "--group", "no such"], "there is no group"),
        (["--socket", "s", "--backend", "remote"], "has no device"),
        (["--socket", "s", "--backend", "report"], "not a backend"),
    ],
    ids=range(8),
)
def test_serve_refuses(words, complaint, simulator, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "live").symlink_to(simulator.path)
    assert main(["serve", "--backend", "qpu_sim", *words]) in (1, 2)
    assert complaint in capsys.readouterr().err
    assert sorted(os.listdir()) == ["live", "notes"] and simulator.path.exists()


def test_systemd_accepts_the_unit(tmp_path, capsys, require):
    require("systemd-analyze")
    assert main(["serve", "--unit", "--socket", "/run/vc4rt/50% off", "--backend", "qpu_sim"]) == 0
    unit = tmp_path / "vc4rt.service"
    unit.write_text(capsys.readouterr().out)
    assert r"-m vc4rt serve --socket /run/vc4rt/50%%\x20off --backend qpu_sim" in unit.read_text()
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert checked.returncode == 0 and "vc4rt.service" not in checked.stderr, checked.stderr
