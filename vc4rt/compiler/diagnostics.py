"""How the front half of the compiler reports a fault in the program."""

from __future__ import annotations

from vc4rt.errors import BuildError, ErrorCode


class ProgramError(BuildError):
    """A fault, told by a log in clang's style. The message is the log's first error."""

    def __init__(self, log: str, code: int = ErrorCode.BUILD_PROGRAM_FAILURE) -> None:
        errors = (line for line in log.splitlines() if "error: " in line)
        super().__init__(code, next(errors, log).removeprefix("error: "), log)
