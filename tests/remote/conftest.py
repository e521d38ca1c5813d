import shlex

import pytest
from vc4rt_remote import Remote

from tests.remote import rig


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """A busy test machine is not a broken link."""
    monkeypatch.setenv("VC4RT_REMOTE_TIMEOUT", "60")


@pytest.fixture(scope="package")
def simulator():
    with rig.serving(VC4RT_PLUGINS="fake_thermal", VC4RT_SIM_MEMORY=str(32 << 20)) as served:
        yield served


@pytest.fixture(scope="package")
def board():
    with rig.serving("mailbox_hw", command=rig.BOARD) as served:
        yield served


@pytest.fixture(scope="package")
def sshd(require, tmp_path_factory):
    require(present=bool(rig.SSHD), what="openssh-server")
    require("ssh")
    with rig.ssh_server(tmp_path_factory.mktemp("ssh")) as command:
        yield command


@pytest.fixture
def ssh(sshd, monkeypatch):
    monkeypatch.setenv("VC4RT_SSH_COMMAND", sshd)


@pytest.fixture(scope="package")
def backends():
    """They keep their links from one test to the next."""
    return {}


@pytest.fixture
def backend(request, backends, monkeypatch):
    """The board, by its socket, through ssh to that socket, or as ssh starts it with no service."""
    if request.param.startswith("ssh"):
        request.getfixturevalue("ssh")
    if request.param == "ssh-alone":
        monkeypatch.setenv("VC4RT_REMOTE_COMMAND", shlex.join([*rig.BOARD, "serve", "--stdio"]))
        url = "ssh://pi"
    else:
        path = request.getfixturevalue("board").path
        url = f"unix://{path}" if request.param == "unix" else f"ssh://pi{path}"
    return backends.setdefault(request.param, Remote(url))
