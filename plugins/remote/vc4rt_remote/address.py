"""Where a server is, and the command that reaches it."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from vc4rt.errors import Error, ErrorCode

_FORMS = "unix://PATH or ssh://[USER@]HOST[:PORT][/SOCKET]"
# No name may start with a hyphen, or hold what a ProxyCommand's shell would act on.
_SSH = re.compile(
    r"ssh://(?:(?P<user>\w[\w.@-]*)@)?(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[\w:][\w:.%]*)\])"
    r"(?::(?P<port>[0-9]{1,5}))?(?:/|(?P<socket>/[^\0]+))?"
)
# A command that ssh runs does not get the folder in which pip and pipx put a user's programs.
_SERVE = 'env PATH="$PATH:$HOME/.local/bin" vc4rt serve --stdio'
_SSH_OPTIONS = ("-T", "-x", "-oClearAllForwardings=yes", "-oRemoteCommand=none")
_DEFAULT_TIMEOUT = 5.0
_SHORTEST_TIMEOUT, _LONGEST_TIMEOUT = 1.0, 86_400.0


@dataclass(frozen=True)
class Address:
    url: str
    way: Path | tuple[str, ...]  # a socket, or a command that speaks for the server
    timeout: float  # the seconds of silence after which the link counts as broken


def parse(url: str | None, timeout: float | None) -> Address:
    source = "the address" if url else "VC4RT_REMOTE"
    if not (url := url or os.environ.get("VC4RT_REMOTE")):
        raise Error(ErrorCode.DEVICE_NOT_FOUND, f"no server is named: set {source} to {_FORMS}")
    seconds = _timeout(timeout)
    if isinstance(url, str) and (path := re.fullmatch(r"unix://([^\0]+)", url)):
        return Address(url, Path(path[1]).absolute(), seconds)
    if isinstance(url, str) and (parts := _SSH.fullmatch(url)):
        return Address(url, _ssh_command(parts, seconds), seconds)
    raise Error(ErrorCode.INVALID_VALUE, f"{source} is {url!r}, and must be {_FORMS}")


def _timeout(given: float | None) -> float:
    setting = os.environ.get("VC4RT_REMOTE_TIMEOUT") or _DEFAULT_TIMEOUT if given is None else given
    try:
        if _SHORTEST_TIMEOUT <= float(setting) <= _LONGEST_TIMEOUT:
            return float(setting)
    except (TypeError, ValueError):
        pass
    raise Error(
        ErrorCode.INVALID_VALUE,
        f"the timeout (VC4RT_REMOTE_TIMEOUT) is {setting!r}, and must be from "
        f"{_SHORTEST_TIMEOUT:g} to {_LONGEST_TIMEOUT:g} seconds",
    )


def _ssh_command(parts: re.Match[str], timeout: float) -> tuple[str, ...]:
    try:
        ssh = shlex.split(os.environ.get("VC4RT_SSH_COMMAND", "")) or ["ssh"]
    except ValueError as error:
        raise Error(ErrorCode.INVALID_VALUE, f"VC4RT_SSH_COMMAND is malformed: {error}") from None
    limit = round(2 * timeout)  # the second option ends an ssh that outlives us on a dead network
    options = [*_SSH_OPTIONS, f"-oConnectTimeout={limit}", f"-oServerAliveInterval={limit}"]
    if parts["user"]:
        options += "-l", parts["user"]
    if parts["port"]:
        options += "-p", parts["port"]
    serve = os.environ.get("VC4RT_REMOTE_COMMAND") or _SERVE
    if parts["socket"]:
        serve += f" --socket {shlex.quote(parts['socket'])}"  # ssh always runs it in a shell
    return (*ssh, *options, "--", parts["host"] or parts["ipv6"], serve)
