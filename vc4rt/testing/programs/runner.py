"""Starts the program once for each run, with a driver of its own that needs no installation."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vc4rt.icd import installation
from vc4rt.testing.errors import ScenarioError
from vc4rt.testing.findings import Finding
from vc4rt.testing.programs.journal import Orders, take_accounts
from vc4rt.testing.run import Result
from vc4rt.testing.strategies import Chooser

_OUTPUT_BYTES, _OUTPUT_LINES = 4000, 20  # of its end, in a report


class ProgramRunner:
    """Close it after the last run."""

    def __init__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        make_orders: Callable[[Chooser, bool], Orders],
        timeout: float,
    ) -> None:
        self.threaded = False  # in some run
        self.output = ""  # the end of the last run's
        self._command, self._make_orders, self._timeout = command, make_orders, timeout
        self._scratch = tempfile.TemporaryDirectory(prefix="vc4rt-explore-")
        self._folder = Path(self._scratch.name)
        self._environment = {
            "PYTHONHASHSEED": "0",
            **os.environ,
            **variables,
            "OCL_ICD_VENDORS": str(installation.install(self._folder / "vendors")),
            "PYOPENCL_NO_CACHE": "1",  # or else its first run makes other calls than the rest
            "VC4RT_EXPLORE": str(self._folder),
        }
        self._environment.pop("OCL_ICD_FILENAMES", None)  # further drivers, for Khronos's loader

    def close(self) -> None:
        self._scratch.cleanup()

    def run(self, chooser: Chooser, *, repeats: bool = False) -> Result:
        """With no input, and with the output kept for a report."""
        self._make_orders(chooser, repeats).write(self._folder)
        with tempfile.TemporaryFile(dir=self._folder) as output:
            process = subprocess.Popen(
                self._command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                status: int | None = process.wait(self._timeout)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # and whatever it has started
                process.wait()
            output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
            lines = output.read().decode(errors="replace").splitlines()
        self.output = "\n".join(f"  {line}" for line in lines[-_OUTPUT_LINES:])
        return self._result(status)

    def run_in_view(self, chooser: Chooser) -> Result:
        """On this terminal and with no time limit, so that the command may be a debugger."""
        self._make_orders(chooser, True).write(self._folder)
        return self._result(subprocess.run(self._command, env=self._environment).returncode)

    def _result(self, status: int | None) -> Result:
        accounts = take_accounts(self._folder)
        if not accounts:
            raise self._unwatched(
                f"the program {self._ending(status)} and opened no context through the ICD, so "
                "nothing was explored. For vc4rt's own Python APIs, use vc4rt.testing.explore"
            )
        if len(accounts) > 1:
            raise self._unwatched(
                f"{len(accounts)} processes opened contexts, and a schedule covers only one. "
                "Explore each program by itself"
            )
        result, fatal, threaded = accounts[0]
        if fatal:
            raise self._unwatched(fatal)
        self.threaded |= threaded
        if result.finding or status == 0:
            return result
        finding = Finding("failed run", f"the program {self._ending(status)}", (status,))
        return replace(result, finding=finding)

    def _ending(self, status: int | None) -> str:
        if status is None:
            return f"was still running after the --timeout of {self._timeout:g} s"
        if status < 0:
            return f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def _unwatched(self, message: str) -> ScenarioError:
        return ScenarioError(
            f"{message}\nIts output ended:\n{self.output}" if self.output else message
        )
