"""The exceptions that vc4rt raises, and OpenCL's error codes."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum


class ErrorCode(IntEnum):
    """The error codes of OpenCL 1.2, without their ``CL_`` prefix."""

    DEVICE_NOT_FOUND = -1
    DEVICE_NOT_AVAILABLE = -2
    COMPILER_NOT_AVAILABLE = -3
    MEM_OBJECT_ALLOCATION_FAILURE = -4
    OUT_OF_RESOURCES = -5
    OUT_OF_HOST_MEMORY = -6
    PROFILING_INFO_NOT_AVAILABLE = -7
    MEM_COPY_OVERLAP = -8
    IMAGE_FORMAT_MISMATCH = -9
    IMAGE_FORMAT_NOT_SUPPORTED = -10
    BUILD_PROGRAM_FAILURE = -11
    MAP_FAILURE = -12
    MISALIGNED_SUB_BUFFER_OFFSET = -13
    EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST = -14
    COMPILE_PROGRAM_FAILURE = -15
    LINKER_NOT_AVAILABLE = -16
    LINK_PROGRAM_FAILURE = -17
    DEVICE_PARTITION_FAILED = -18
    KERNEL_ARG_INFO_NOT_AVAILABLE = -19
    INVALID_VALUE = -30
    INVALID_DEVICE_TYPE = -31
    INVALID_PLATFORM = -32
    INVALID_DEVICE = -33
    INVALID_CONTEXT = -34
    INVALID_QUEUE_PROPERTIES = -35
    INVALID_COMMAND_QUEUE = -36
    INVALID_HOST_PTR = -37
    INVALID_MEM_OBJECT = -38
    INVALID_IMAGE_FORMAT_DESCRIPTOR = -39
    INVALID_IMAGE_SIZE = -40
    INVALID_SAMPLER = -41
    INVALID_BINARY = -42
    INVALID_BUILD_OPTIONS = -43
    INVALID_PROGRAM = -44
    INVALID_PROGRAM_EXECUTABLE = -45
    INVALID_KERNEL_NAME = -46
    INVALID_KERNEL_DEFINITION = -47
    INVALID_KERNEL = -48
    INVALID_ARG_INDEX = -49
    INVALID_ARG_VALUE = -50
    INVALID_ARG_SIZE = -51
    INVALID_KERNEL_ARGS = -52
    INVALID_WORK_DIMENSION = -53
    INVALID_WORK_GROUP_SIZE = -54
    INVALID_WORK_ITEM_SIZE = -55
    INVALID_GLOBAL_OFFSET = -56
    INVALID_EVENT_WAIT_LIST = -57
    INVALID_EVENT = -58
    INVALID_OPERATION = -59
    INVALID_GL_OBJECT = -60
    INVALID_BUFFER_SIZE = -61
    INVALID_MIP_LEVEL = -62
    INVALID_GLOBAL_WORK_SIZE = -63
    INVALID_PROPERTY = -64
    INVALID_IMAGE_DESCRIPTOR = -65
    INVALID_COMPILER_OPTIONS = -66
    INVALID_LINKER_OPTIONS = -67
    INVALID_DEVICE_PARTITION_COUNT = -68
    PLATFORM_NOT_FOUND_KHR = -1001


class Error(Exception):
    """A failed call or command. ``code`` is the OpenCL code, an `ErrorCode` if it has a name."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code: int = _NAMED.get(code, code)
        self.message = message

    def __str__(self) -> str:
        name = self.code.name if isinstance(self.code, ErrorCode) else f"code {self.code}"
        return f"{self.message} ({name})"


class BuildError(Error):
    """A failed build, compile or link. ``log`` has the compiler's whole output."""

    def __init__(self, code: int, message: str, log: str = "") -> None:
        super().__init__(code, message)
        self.log = log or message


class DeviceLostError(Error):
    """The device stopped answering, so nothing that was pending on it can end well."""


class CommandCancelledError(Error):
    """The command was cancelled, or its context was closed before it ended."""


class DeadlineError(Error):
    """The command had not ended when its time was up."""


class DependencyError(Error):
    """Something that was waited on failed. ``__cause__`` is the first failure of the chain."""


class CheckError(Error):
    """Check mode has found a fault in the command. The message is the report."""

    def __str__(self) -> str:
        return self.message


def root_cause(error: Error) -> Error:
    cause = error.__cause__
    return cause if isinstance(error, DependencyError) and isinstance(cause, Error) else error


def failure_after(failure: Error, message: str) -> Error:
    root = root_cause(failure)
    code = ErrorCode.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
    error = DependencyError(code, f"{message}: {root}")
    error.__cause__ = root
    return error


def backend_error(cause: Exception, doing: str, code: int = ErrorCode.OUT_OF_RESOURCES) -> Error:
    """Whatever a plugin has raised, as an `Error`."""
    if isinstance(cause, Error):
        return cause.with_traceback(None)  # its frames may keep device memory
    if isinstance(cause, MemoryError) or getattr(cause, "errno", None) == errno.ENOMEM:
        code = ErrorCode.OUT_OF_HOST_MEMORY
    error = Error(code, f"{doing} failed in the backend: {cause!r}")
    error.__cause__ = cause
    return error


@contextmanager
def backend_call(doing: str, code: int = ErrorCode.OUT_OF_RESOURCES) -> Iterator[None]:
    """Let only an `Error` out of a block that calls a plugin."""
    try:
        yield
    except Error:
        raise
    except Exception as cause:
        raise backend_error(cause, doing, code) from cause


def copy_of(error: Error) -> Error:
    """A copy to raise. A stored error would gather the frames of every waiter."""
    copy = type(error).__new__(type(error), *error.args)
    copy.__dict__.update(error.__dict__)
    copy.__cause__ = error.__cause__
    return copy


_NAMED: dict[int, ErrorCode] = {code.value: code for code in ErrorCode}
