"""How the compiler reports a fault in the program. The driver chooses the final error code."""

from __future__ import annotations

from vc4rt.errors import BuildError, ErrorCode


class ProgramError(BuildError):
    """A fault, told by a log in clang's style. The message is the log's first error."""

    def __init__(self, log: str) -> None:
        errors = (line for line in log.splitlines() if "error: " in line)
        message = next(errors, log).removeprefix("error: ")
        super().__init__(ErrorCode.BUILD_PROGRAM_FAILURE, message, log)


class MalformedError(BuildError):
    """Bitcode or SPIR-V that breaks the rules of its format."""

    def __init__(self, message: str) -> None:
        super().__init__(ErrorCode.INVALID_BINARY, message.splitlines()[0], message)
