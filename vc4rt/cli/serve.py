"""``vc4rt serve``: own the device, and run the work of clients that use the backend ``remote``."""

from __future__ import annotations

import argparse
import grp
import logging
import os
import re
import socket
import sys
import time
from contextlib import closing, suppress
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from vc4rt import profiles
from vc4rt.cli.terminal import CommandError, add_backend_option
from vc4rt.errors import ErrorCode, backend_call
from vc4rt.remote import sockets

if TYPE_CHECKING:
    from vc4rt.remote.shared import SharedBackend


def configure(parser: argparse.ArgumentParser) -> None:
    add_backend_option(parser)
    add = parser.add_argument
    add("--socket", type=Path, metavar="PATH", help="the Unix socket to listen on")
    add("--group", metavar="NAME", help="also let the members of this group connect")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--stdio", action="store_true", help="serve one client on standard input and output")
    mode("--unit", action="store_true", help="print a systemd unit that runs this command")
    parser.epilog = "On a Raspberry Pi, access to the socket amounts to root."
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> None:
    if arguments.stdio and (arguments.group or (arguments.socket and arguments.backend)):
        arguments.refuse("--stdio takes only --socket, to join a server, or --backend")
    if not (arguments.socket or arguments.stdio or arguments.unit):
        arguments.refuse("give --socket PATH")
    if arguments.backend == "remote":
        raise CommandError("the backend remote is the client of a server, and has no device")
    if arguments.group:
        try:
            grp.getgrnam(arguments.group)
        except KeyError:
            raise CommandError(f"there is no group named {arguments.group!r}") from None
    if arguments.unit:
        print(_unit(arguments), end="")
    elif arguments.stdio:
        _serve_standard_streams(arguments.backend, arguments.socket)
    else:
        _serve_socket(arguments.backend, arguments.socket, arguments.group)


def _serve_socket(backend: str | None, path: Path, group: str | None) -> NoReturn:
    from vc4rt.remote.server import Server

    shared = _load(backend)
    with backend_call("opening the device", ErrorCode.DEVICE_NOT_AVAILABLE):
        name = shared.describe(profiles.DEFAULT)["NAME"]
        claim = shared.hook.vc4rt_open_device(profile=profiles.DEFAULT)  # kept between clients
    with closing(claim), closing(Server(shared)) as server, sockets.listen(path, group) as listener:
        print(f"serving {name} at unix://{path.absolute()}", flush=True)
        _notify_systemd()
        while True:
            try:
                stream, _ = listener.accept()
            except OSError as error:  # as when it has run out of descriptors
                print(f"vc4rt: a client could not connect: {error.strerror}", file=sys.stderr)
                time.sleep(1)
            else:
                server.admit(stream)


def _serve_standard_streams(backend: str | None, path: Path | None) -> None:
    """Join the machine's server if it has one, and else be a server for this client alone."""
    streams = sockets.take_standard_streams()
    if path or (not backend and sockets.SERVICE_SOCKET.exists()):
        with sockets.connect(path or sockets.SERVICE_SOCKET) as stream:
            sockets.relay(stream, *streams)
        return
    from vc4rt.remote.server import Server

    ours, theirs = socket.socketpair()
    with closing(Server(_load(backend))) as server, ours:
        server.admit(theirs)
        sockets.relay(ours, *streams)


def _load(name: str | None) -> SharedBackend:
    from vc4rt.plugins import discovery
    from vc4rt.remote.shared import SharedBackend

    logging.basicConfig(format="vc4rt: %(message)s")
    if os.environ.get("VC4RT_BACKEND") == "remote":  # which was meant for this machine's clients
        del os.environ["VC4RT_BACKEND"]
    backend = discovery.load(name or discovery.default_backend())
    return SharedBackend(backend, discovery.add_from_environment(()))


def _notify_systemd() -> None:
    if address := os.environ.pop("NOTIFY_SOCKET", ""):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifier, suppress(OSError):
            notifier.sendto(b"READY=1", re.sub("^@", "\0", address))


def _unit(arguments: argparse.Namespace) -> str:
    path = (arguments.socket or sockets.SERVICE_SOCKET).absolute()
    words = [sys.executable, "-m", "vc4rt", "serve", "--socket", str(path)]
    for option in ("backend", "group"):
        if value := getattr(arguments, option):
            words += f"--{option}", value
    template = resources.files("vc4rt.remote").joinpath("vc4rt.service").read_text("utf-8")
    return template.format(command=" ".join(map(_for_systemd, words)))


def _for_systemd(word: str) -> str:
    """Escape what systemd would split, unquote or expand."""
    escaped = re.sub(r"""[\0- "'\\;]""", lambda match: f"\\x{ord(match[0]):02x}", word)
    return escaped.replace("%", "%%").replace("$", "$$")
