"""Servers for the tests. All their sockets and files are in temporary folders."""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

VC4RT = (sys.executable, "-m", "vc4rt")
BOARD = (sys.executable, str(Path(__file__).with_name("board.py")))
SSHD = shutil.which("sshd", path="/usr/sbin:/usr/bin:/sbin")

COUNT = "kernel void count(global int *x) { x[get_global_id(0)]++; }"
SPIN = r"""kernel void spin(global volatile int *x) { printf("began\n"); while (!x[0]) x[1]++; }"""


@dataclass
class Served:
    path: Path
    process: subprocess.Popen

    @property
    def url(self):
        return f"unix://{self.path}"


@contextmanager
def serving(backend="qpu_sim", *options, command=VC4RT, path=None, **variables):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own can be too long for a socket
        path = path or Path(folder, "josé's gpu")
        words = [*command, "serve", "--backend", backend, "--socket", path, *options]
        env = os.environ | variables
        with subprocess.Popen(words, stdout=subprocess.PIPE, env=env) as process:
            try:
                assert b"serving" in process.stdout.readline()
                yield Served(path, process)
            finally:
                process.send_signal(signal.SIGCONT)
                process.terminate()
        assert process.returncode in (143, -signal.SIGKILL)
        assert path.exists() == (process.returncode < 0)


@contextmanager
def ssh_server(folder):
    """Run OpenSSH on loopback. Yield the ssh command for which it is the host ``pi``."""
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "server").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        AuthenticationMethods publickey
        PidFile none
        StrictModes no
        PermitUserRC no
        SetEnv HOME={folder} PATH={Path(sys.executable).parent}:/usr/bin:/bin
    """)
    (folder / "client").write_text(f"""
        HostName 127.0.0.1
        Port {port}
        User {getpass.getuser()}
        IdentityFile {folder}/user
        IdentityAgent none
        UserKnownHostsFile {folder}/known
        GlobalKnownHostsFile /dev/null
        BatchMode yes
        KexAlgorithms curve25519-sha256
    """)
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # as its package's service does
    log = folder / "log"
    with subprocess.Popen([SSHD, "-D", "-f", folder / "server", "-E", log]) as sshd:
        try:
            until(lambda: sshd.poll() or (log.exists() and "listening" in log.read_text()))
            assert sshd.poll() is None, log.read_text()
            yield shlex.join(["ssh", "-F", str(folder / "client")])
        finally:
            sshd.terminate()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
